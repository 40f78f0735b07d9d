"""The fleet's draw and its count of awake nodes, as a step function of time."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence

from wattnap.core.model.profile import JOULES_PER_KWH


class Timeline:
    """Columns of watts, awake nodes and busy nodes. Each value holds until the next time."""

    def __init__(self) -> None:
        self.times = array("d")
        self.watts = array("d")
        self.awake = array("i")
        self.busy = array("i")

    def note(self, time: float, watts: float, awake: int, busy: int) -> None:
        """Append the values that hold from this time on."""
        self.times.append(time)
        self.watts.append(watts)
        self.awake.append(awake)
        self.busy.append(busy)

    def kwh(self, begin: float, end: float) -> float:
        """Return the energy used between two times.

        A price or a carbon intensity is weighted with this, one interval at a time.
        """
        return self._integral(self.watts, begin, end) / JOULES_PER_KWH

    def means(self, values: Sequence[float], begin: float, end: float, count: int) -> list[float]:
        """Return the mean of one of the columns in each of `count` equal intervals."""
        width = (end - begin) / count
        starts = (begin + index * width for index in range(count))
        return [self._integral(values, start, start + width) / width for start in starts]

    def _integral(self, values: Sequence[float], begin: float, end: float) -> float:
        times, total = self.times, 0.0
        first = max(bisect_right(times, begin) - 1, 0)
        for index in range(first, bisect_right(times, end)):
            until = min(times[index + 1], end) if index + 1 < len(times) else end
            total += values[index] * (until - max(times[index], begin))
        return total
