"""The price of waiting, and the feedback that moves it until the mean added wait is the target.

The price is the seconds that a node may idle to save one job one second. The least energy for a
given wait needs the same price at all times, and waits come in lumps, so it moves slowly: a level
follows the waits in shrinking steps, and a debt of excess wait raises the price until it is paid.
The constants were chosen by replaying the logs of `wattnap bench strategies`.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct

_Finite = Annotated[float, Meta(ge=-1e15, le=1e15)]

_AIM = 0.95
"""The target is a limit, and feedback lags behind a workload that changes."""
_FIRST_GUESS = 0.05
"""For each node of the pool, at a target of half a boot."""
_LOWEST_LEVEL, _HIGHEST_LEVEL = -3, 8
_MEMORY_JOBS = 20_000
_LUMP_BOOTS = 1.2
"""Wait beyond this comes of a chain of late jobs. It is paid back, but does not move the level."""


class WaitPrice(Struct, rename="camel"):
    """The state of the feedback loop that sets the price of waiting."""

    target_seconds: _Finite = 0
    jobs: Annotated[int, Meta(ge=0, le=_MEMORY_JOBS)] = 0
    level: Annotated[float, Meta(ge=_LOWEST_LEVEL, le=_HIGHEST_LEVEL)] = 0
    """The logarithm of the factor by which the first guess has proved wrong."""
    debt: _Finite = 0
    """The added wait beyond the aim so far, as a multiple of the aim."""
    mean_seconds: _Finite = 0

    def aim(self, target_seconds: float) -> None:
        """Set the target wait. A new target restarts the count of jobs and the debt."""
        if target_seconds != self.target_seconds:
            self.target_seconds, self.jobs, self.debt = target_seconds, 0, 0

    def charge(self, added_seconds: float, boot_seconds: float) -> None:
        """Take in one job's added wait, and move the level and the debt."""
        self.jobs = min(self.jobs + 1, _MEMORY_JOBS)
        self.mean_seconds += (added_seconds - self.mean_seconds) / self.jobs
        aim, payback = _AIM * self.target_seconds, self._payback_jobs()
        # A debt past what the price answers to would be paid for long after its cause had gone.
        self.debt = _within(self.debt + added_seconds / aim - 1, -payback, 4 * payback)
        excess = min(added_seconds, _LUMP_BOOTS * boot_seconds) / aim - 1
        excess += _within(self.debt / payback, -0.1, 0.3)
        # No step is large, even where a boot is many targets long.
        step = min(excess / (20 + self.jobs / 2), 0.5)
        self.level = _within(self.level + step, _LOWEST_LEVEL, _HIGHEST_LEVEL)

    def value(self, nodes: int, boot_seconds: float) -> float:
        """Return the price: the seconds that a node may idle to save one job one second."""
        guess = _FIRST_GUESS * nodes * max(boot_seconds / self.target_seconds - 1, 0.05)
        payback = _within(self.debt / self._payback_jobs(), -0.3, 0.6)
        # Once the mean itself nears the target, holding it matters more than a steady price.
        alarm = _within(12 * (self.debt / (self.jobs + 300) - 0.04), 0, 1)
        return guess * math.exp(self.level + payback + alarm)

    def _payback_jobs(self) -> float:
        return 200 + 0.3 * self.jobs


def _within(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))
