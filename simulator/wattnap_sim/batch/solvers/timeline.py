"""The free amount of one resource, as a step function of time."""

from bisect import bisect_right


class FreeCapacity:
    """The free amount of one resource over time.

    `free[i]` holds from `times[i]` until the next time. The last entry is the whole capacity.
    """

    __slots__ = ("free", "times")

    def __init__(self, capacity: int) -> None:
        self.times = [0]
        self.free = [capacity]

    def at(self, time: int) -> int:
        """Return the amount that is free at a time."""
        return self.free[bisect_right(self.times, time) - 1]

    def earliest(self, start: int, steps: int, amount: int) -> int:
        """Return the earliest time from `start` at which the amount is free for `steps`.

        The capacity must cover the amount.
        """
        times, free = self.times, self.free
        index, last = bisect_right(times, start) - 1, len(times) - 1
        while index < last:
            if free[index] < amount:
                start = times[index + 1]
            elif times[index + 1] >= start + steps:
                break
            index += 1
        return start

    def has(self, start: int, end: int, amount: int) -> bool:
        """Return whether the amount is free from `start` until `end`."""
        times = self.times
        first, last = bisect_right(times, start) - 1, bisect_right(times, end - 1)
        return first >= last or min(self.free[first:last]) >= amount

    def take(self, start: int, end: int, amount: int) -> None:
        """Reserve an amount from `start` until `end`. A negative amount gives back."""
        times, free = self.times, self.free
        first = bisect_right(times, start) - 1
        if times[first] != start:
            first += 1
            times.insert(first, start)
            free.insert(first, free[first - 1])
        last = bisect_right(times, end, first) - 1
        if times[last] != end:
            last += 1
            times.insert(last, end)
            free.insert(last, free[last - 1])
        for index in range(first, last):
            free[index] -= amount
        # Merged, a machine's full past is one entry, however many tasks it ran.
        if free[last] == free[last - 1]:
            del times[last], free[last]
        if first and free[first] == free[first - 1]:
            del times[first], free[first]
