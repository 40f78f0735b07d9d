"""Jobs that are gated when they arrive, and released by the operator's own `defer`.

A job's declared duration is its logged one, and its deadline lets it start `slack` late.
"""

import math
from array import array

from wattnap.core.deferral.capacity import expected_end
from wattnap.core.deferral.planner import Flexible, Timetable, defer
from wattnap.core.energy.signal import Signal
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import PodView, Snapshot
from wattnap_sim.replay.cluster.nodes import Cluster
from wattnap_sim.replay.cluster.scheduler import Scheduler
from wattnap_sim.replay.jobs import Jobs
from wattnap_sim.replay.scenario import ReplayJob, Scenario


class FlexibleJobs(Jobs):
    """A job queue that gates each arriving job until `defer` releases it."""

    def __init__(
        self, scenario: Scenario, cluster: Cluster, scheduler: Scheduler, policy: Policy
    ) -> None:
        super().__init__(scenario, cluster, scheduler)
        # As in the operator, gated work is no queue for a strategy to keep nodes for.
        self._unannounced.clear()
        self._scenario, self._policy = scenario, policy
        self._gated: dict[str, tuple[ReplayJob, Flexible]] = {}
        self._released: dict[str, float] = {}
        self._started: dict[str, float] = {}
        self._ends: dict[str, float] = {}
        self._signals: dict[str, Signal] = {}
        self._published_at = -math.inf
        self._timetable = Timetable()

    def next_change(self) -> float:
        """Return the next time that a job arrives, ends or may be released."""
        news = self._published_at if self._gated else math.inf
        return min(super().next_change(), self._timetable.requeue_time, news)

    def advance(self, now: float) -> None:
        """Process the arrivals and ends up to `now`, and release the jobs whose time has come."""
        super().advance(now)
        if now >= self._published_at:
            known = {name: each.known(now) for name, each in self._scenario.series.items()}
            self._signals = {name: signal for name, (signal, _) in known.items()}
            self._published_at = min((then for _, then in known.values()), default=math.inf)
        for task, _ in self._waiting:
            self._note_end(task, now)
        snapshot = Snapshot(
            self._cluster.views,
            self._all_pending(),
            signals=self._signals,
            month_kwh=self.month_kwh,
        )
        work = [each for _, each in self._gated.values()]
        self._timetable = timetable = defer(
            work, self._ends, snapshot, self._policy, self.caps, self._timetable, now
        )
        for key in [key for key in self._gated if timetable.slots[key].start <= now]:
            task = self._gated.pop(key)[0]
            self._released[key] = now
            super()._arrive(task, now)
        super().advance(now)
        self.expected = [each for each in timetable.expected if each.at > now]

    def finish(self) -> None:
        """Count each job's wait from its release, since deferral is not a wait."""
        uids = [task.work.uid for task in self._scenario.tasks]
        self.releases = array("d", (self._released[uid] for uid in uids))
        self.waits = array("d", (self._started[uid] - self._released[uid] for uid in uids))

    def _all_pending(self) -> list[PodView]:
        return [pod for task, pods in self._waiting for pod in _each(task, pods)]

    def _arrive(self, task: ReplayJob, now: float) -> None:
        uid, scenario = task.work.uid, self._scenario
        pods = [PodView(uid, uid, part.needs, task.work.user) for part in task.shape.parts]
        # Work that was put off beyond the span would look like energy saved.
        deadline = min(now + scenario.settings.slack_seconds + task.run_seconds, scenario.end)
        self._gated[uid] = task, Flexible(uid, _each(task, pods), task.run_seconds, deadline)

    def _start(self, task: ReplayJob, pods: list[PodView], now: float) -> bool:
        if started := super()._start(task, pods, now):
            self._started[task.work.uid] = now
            self._note_end(task, now)
        return started

    def _note_end(self, task: ReplayJob, now: float) -> None:
        uid = task.work.uid
        self._ends[uid] = expected_end(self._released[uid], now, task.run_seconds)


def _each(task: ReplayJob, pods: list[PodView]) -> tuple[PodView, ...]:
    parts = zip(task.shape.parts, pods, strict=True)
    return tuple(pod for part, pod in parts for _ in range(part.count))
