"""A signal over the time to come: its values where they are known, and a guess where not.

Day-ahead prices reach 11 to 35 hours ahead, which is less than a long job needs. The guess
is the last week's daily profile, plus the last hours' departure from it, which fades.
"""

import math
from bisect import bisect_right
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from wattnap.core.energy.signal import Signal

DAY_SECONDS = 86400
HISTORY_DAYS = 7
_DECAY = 0.9
_RECENT_HOURS = 6
_FADING_SECONDS = 36 * 3600
_SATURDAY = 5


class Outlook:
    """A signal over a span of time, with its gaps guessed, prepared for fast integration."""

    def __init__(self, signal: Signal, start: float, end: float) -> None:
        """Prepare the span.

        The signal must have a value at `start`.
        """
        self.signal, self.end = signal, end
        self._zone = ZoneInfo(signal.time_zone)
        known = list(signal.pieces(start, end))
        self._highest = max(value for _, _, value in known)
        self.scale = max(abs(value) for _, _, value in known) or 1
        """What makes sums over signals of different units comparable."""
        self.edges, self._values, self._sums = [start], list[float](), [0.0]
        for since, until, value in known:
            self._guess_until(since)
            self._append(until, value)
        self._guess_until(end)

    def integral(self, start: float, seconds: float) -> float:
        """Return the integral of the signal over `seconds` from `start`."""
        return self._sum_until(start + seconds) - self._sum_until(start)

    def _sum_until(self, time: float) -> float:
        index = bisect_right(self.edges, time, 1, len(self._values)) - 1
        return self._sums[index] + self._values[index] * (time - self.edges[index])

    def _append(self, until: float, value: float) -> None:
        self._sums.append(self._sums[-1] + value * (until - self.edges[-1]))
        self._values.append(value)
        self.edges.append(until)

    def _guess_until(self, end: float) -> None:
        """In the steps of the last day before the gap."""
        gap = self.edges[-1]
        if gap >= end:
            return
        steps = [until for _, until, _ in self.signal.pieces(gap - DAY_SECONDS, gap)]
        days = range(1, int((end - gap) // DAY_SECONDS) + 2)
        edges = (step + day * DAY_SECONDS for day in days for step in steps)
        recent = [gap - (hour + 0.5) * 3600 for hour in range(_RECENT_HOURS)]
        seen = ((self.signal.at(time), self._usual(time, gap)) for time in recent)
        excess = sum(a - b for a, b in seen if a is not None and b is not None) / _RECENT_HOURS
        for since, until in pairwise([gap, *(edge for edge in edges if edge < end), end]):
            usual = self._usual((since + until) / 2, gap)
            left = excess * math.exp((gap - since) / _FADING_SECONDS)
            # Without a history there is no cause to wait for what is not known.
            self._append(until, self._highest if usual is None else usual + left)

    def _usual(self, time: float, gap: float) -> float | None:
        """Return the mean at that time of day in the week before the gap, by the likest days."""
        weekday = datetime.fromtimestamp(time, self._zone).weekday()
        total = weights = 0.0
        first = int((time - gap) // DAY_SECONDS) + 1
        for days in range(first, first + HISTORY_DAYS):
            if (value := self.signal.at(time - days * DAY_SECONDS)) is not None:
                weight = _DECAY ** (days - first) * _likeness(weekday, (weekday - days) % 7)
                total, weights = total + weight * value, weights + weight
        return total / weights if weights else None


def _likeness(weekday: int, other: int) -> float:
    if weekday == other:
        return 2
    return 1 if (weekday >= _SATURDAY) == (other >= _SATURDAY) else 0.2
