"""Follows one machine through time, and picks the readings that can be learned from.

Meters average and load figures lag, so a reading counts only if the load held still from the
reading before it until the reading after it.
"""

import math
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.metering.power_curve import CurveEvidence, add_reading, is_plausible
from wattnap.core.metering.profile_fit import BOOTS_KEPT, LearnedProfile, LoadSource, Tasks
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import Profile

_STEADY_LOAD = 0.06
_TASKS_KEPT = 1000
_TASK_MEMORY_SECONDS = 7 * 86400
_LONGEST_GAP_SECONDS = 300


class Sample(Struct, frozen=True):
    """One reading of a wattmeter, with its time."""

    at: float
    watts: float


class _Interval(Struct):
    """The range of the load between two readings."""

    least: float = math.inf
    most: float = -math.inf


class Watcher:
    """Updates one machine's LearnedProfile from its states, loads and readings."""

    def __init__(self, learned: LearnedProfile) -> None:
        self.learned = learned
        self._state = DeviceState()
        self._sample_at = -math.inf
        self._held: tuple[float, float] | None = None
        """The load and the watts that wait for the next reading."""
        self._before, self._after = _Interval(), _Interval(-math.inf, math.inf)
        self._boot_watts: list[float] = []
        self._worked_at = -math.inf
        self._working_watts: float | None = None

    def see_state(self, state: DeviceState) -> None:
        """Take note of the device's state, and learn from a boot that has just ended."""
        before, self._state = self._state, state
        if state.phase is before.phase:
            return
        # After a repeated command, or a power-on by hand, nobody knows when the boot began.
        if (before.phase, state.phase, before.attempts) == (Phase.WAKING, Phase.AWAKE, 1):
            # A resume is no boot.
            self._add_boot(state.woke_at - before.since if before.depth is Depth.POWER_OFF else 0)
        self._boot_watts = []
        self.see_load(None, self.learned.source)

    def see_load(self, load: float | None, source: LoadSource) -> None:
        """Take note of the load, or of None if it is unknown.

        A change of source drops the curve, since curves against use and against requests do not
        mix.
        """
        if source is not self.learned.source:
            self.learned = replace(self.learned, evidence=CurveEvidence(), source=source)
            load = None
        self._after.least = min(self._after.least, -math.inf if load is None else load)
        self._after.most = max(self._after.most, math.inf if load is None else load)

    def see_sample(self, prior: Profile, sample: Sample, load: float | None) -> bool:
        """Take in a reading, or return False if it was seen before.

        Call `see_state` and `see_load` first.
        """
        if sample.at <= self._sample_at:
            return False
        self._sample_at = sample.at
        before, after, state = self._before, self._after, self._state
        if self._held and max(before.most, after.most) - min(before.least, after.least) <= (
            _STEADY_LOAD
        ):
            evidence = add_reading(self.learned.evidence, prior, *self._held)
            self.learned = replace(self.learned, evidence=evidence)
        running = state.phase in (Phase.AWAKE, Phase.DRAINING)
        self._held = (load, sample.watts) if running and load is not None else None
        self._before, self._after = after, _Interval()
        self.see_load(load, self.learned.source)
        booting = state.phase is Phase.WAKING and sample.at >= state.since
        if booting and is_plausible(prior, sample.watts):
            self._boot_watts.append(sample.watts)
        return True

    def see_work(self, now: float, watts: float | None, finished: int = 0) -> None:
        """Count the time, the energy and the finished pods since the last call.

        `watts` is the machine's draw from now on if it has pods, else None.
        """
        elapsed, drawn = now - self._worked_at, self._working_watts
        self._worked_at, self._working_watts = now, watts
        if drawn is None or not 0 <= elapsed <= _LONGEST_GAP_SECONDS:
            elapsed = drawn = 0
        if elapsed or finished:
            old = self.learned.tasks
            kept = math.exp(-elapsed / _TASK_MEMORY_SECONDS - finished / _TASKS_KEPT)
            tasks = Tasks(
                old.finished * kept + finished,
                old.seconds * kept + elapsed,
                old.joules * kept + drawn * elapsed,
            )
            self.learned = replace(self.learned, tasks=tasks)

    def _add_boot(self, seconds: float) -> None:
        if not 0 < seconds < math.inf:
            return
        learned = self.learned
        watts = (fmean(self._boot_watts),) if self._boot_watts else ()
        self.learned = replace(
            learned,
            boot_seconds=(*learned.boot_seconds, seconds)[-BOOTS_KEPT:],
            boot_watts=(*learned.boot_watts, *watts)[-BOOTS_KEPT:],
        )
