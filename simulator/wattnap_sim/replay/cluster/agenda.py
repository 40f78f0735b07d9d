"""A queue of items that are due at known times. Items due together cost one heap operation."""

import heapq
import math
from typing import Generic, TypeVar

T = TypeVar("T")


class Agenda(Generic[T]):
    """A priority queue by time, whose earliest time is `next_time`."""

    def __init__(self) -> None:
        self._times = [math.inf]
        self._due: dict[float, list[T]] = {}
        self.next_time = math.inf

    def add(self, time: float, item: T) -> None:
        """Schedule an item for a time."""
        if time in self._due:
            self._due[time].append(item)
        else:
            self._due[time] = [item]
            heapq.heappush(self._times, time)
            self.next_time = self._times[0]

    def pop(self) -> list[T]:
        """Remove and return all items that are due at `next_time`."""
        due = self._due.pop(heapq.heappop(self._times))
        self.next_time = self._times[0]
        return due
