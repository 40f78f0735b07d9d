"""Expects each running job to end at its requested time, or after as long as its user's last."""

import heapq
from dataclasses import dataclass

from wattnap.core.model.job_events import Work

_DUE_BOOTS = 1.5
_SOON_BOOTS = (-0.3, 1.3)
"""An end counts as near from this long after it was expected, back to this long before."""
_CLOSE_BOOTS = 0.5
_TRUST_STEP = 0.2


@dataclass(slots=True)
class RunHabit:
    """How long a user's last job ran, and the fading share of jobs that ran as long as the last."""

    seconds: float = 0
    trust: float = 0.2


class RunTimes:
    """The running work, by when it is expected to end."""

    def __init__(self) -> None:
        self.due: dict[str, float] = {}
        """The nodes of each piece of work whose requested time is nearly up."""
        self.ending: dict[str, tuple[float, float, Work]] = {}
        """The work that habit says is about to end, with that time and the trust in it."""
        self._running: dict[str, tuple[float, Work]] = {}
        self._deadlines: list[tuple[float, str]] = []
        self._expected: list[tuple[float, str, float]] = []

    def start(self, work: Work, habit: RunHabit, time: float) -> None:
        """Record that the work has started."""
        self._running[work.uid] = time, work
        if work.requested_seconds:
            heapq.heappush(self._deadlines, (time + work.requested_seconds, work.uid))
        if habit.seconds:
            heapq.heappush(self._expected, (time + habit.seconds, work.uid, habit.trust))

    def finish(self, work: Work, habit: RunHabit, time: float, boot_seconds: float) -> None:
        """Record that the work has ended, and learn from how long it ran."""
        self.due.pop(work.uid, None)
        self.ending.pop(work.uid, None)
        if running := self._running.pop(work.uid, None):
            seconds = time - running[0]
            close = abs(seconds - habit.seconds) < _CLOSE_BOOTS * boot_seconds
            habit.seconds, habit.trust = seconds, habit.trust + _TRUST_STEP * (close - habit.trust)

    def advance(self, now: float, boot_seconds: float) -> None:
        """Bring `due` and `ending` up to `now`."""
        while self._deadlines and self._deadlines[0][0] <= now + _DUE_BOOTS * boot_seconds:
            if running := self._running.get(uid := heapq.heappop(self._deadlines)[1]):
                self.due[uid] = running[1].nodes
        while self._expected and self._expected[0][0] < now + _SOON_BOOTS[1] * boot_seconds:
            time, uid, trust = heapq.heappop(self._expected)
            if running := self._running.get(uid):
                self.ending[uid] = time, trust, running[1]
        if self.ending:
            past = now + _SOON_BOOTS[0] * boot_seconds
            self.ending = {uid: each for uid, each in self.ending.items() if each[0] >= past}
