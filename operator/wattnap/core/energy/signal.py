"""A price, a carbon intensity or a temperature over time: piecewise constant, with gaps.

Times are epoch seconds. A piece includes its start and excludes its end.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Self

from msgspec import Struct

Piece = tuple[float, float, float]
"""A start, an end and a value."""


class SignalKind(StrEnum):
    """The quantity that a signal measures."""

    PRICE = "Price"
    CARBON = "Carbon"
    TEMPERATURE = "Temperature"


class Signal(Struct, frozen=True, cache_hash=True):
    """A step function of time with a unit, stored as sorted pieces."""

    kind: SignalKind
    unit: str
    starts: tuple[float, ...] = ()
    ends: tuple[float, ...] = ()
    values: tuple[float, ...] = ()
    time_zone: str = "UTC"
    """Whose midnights bound "the day" of a percentile."""
    sampled: bool = False
    """A reading that stands until it is stale. Its end says nothing about the future."""

    @classmethod
    def of(
        cls,
        kind: SignalKind,
        unit: str,
        pieces: Iterable[Piece],
        time_zone: str = "UTC",
        *,
        sampled: bool = False,
    ) -> Self:
        """Build a signal from pieces in any order.

        Neighbours of one value are joined, and an overlap is an error.
        """
        starts: list[float] = []
        ends: list[float] = []
        values: list[float] = []
        for start, end, value in sorted(piece for piece in pieces if piece[1] > piece[0]):
            if ends and start < ends[-1]:
                raise ValueError(f"two pieces overlap at {start}")
            if ends and start == ends[-1] and value == values[-1]:
                ends[-1] = end
            else:
                starts.append(start)
                ends.append(end)
                values.append(value)
        return cls(kind, unit, tuple(starts), tuple(ends), tuple(values), time_zone, sampled)

    def at(self, t: float) -> float | None:
        """Return the value at a time, or None where it is unknown or stale."""
        index = bisect_right(self.ends, t)
        return self.values[index] if index < len(self.ends) and self.starts[index] <= t else None

    def pieces(self, start: float, end: float) -> Iterator[Piece]:
        """Yield the known pieces between two times, in order and clipped to them."""
        for index in range(bisect_right(self.ends, start), len(self.ends)):
            begins = max(self.starts[index], start)
            if begins >= end:
                return
            yield begins, min(self.ends[index], end), self.values[index]

    def next_change(self, t: float) -> float:
        """Return the first time after `t` at which `at` answers differently, or infinity."""
        index = bisect_right(self.ends, t)
        if index == len(self.ends):
            return math.inf
        return self.starts[index] if self.starts[index] > t else self.ends[index]
