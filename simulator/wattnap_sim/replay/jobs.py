"""Takes a scenario's jobs from submission to their end, first in, first out, and reports each
stage to the core as it happens."""

import math
from array import array
from collections import deque
from collections.abc import Mapping, Sequence

from wattnap.core.energy.caps import Cap
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.core.model.snapshot import PodView, UpcomingPods
from wattnap.core.reasons import Reason, Why
from wattnap_sim.replay.cluster.agenda import Agenda
from wattnap_sim.replay.cluster.locality import Locality
from wattnap_sim.replay.cluster.nodes import Binding, Cluster
from wattnap_sim.replay.cluster.scheduler import Scheduler, Seats
from wattnap_sim.replay.scenario import ReplayJob, Scenario
from wattnap_sim.replay.services import Services

_RUNNING = Why(Reason.RUNNING_JOB, "a job runs on it")


class Jobs:
    """The job queue of a replay, which starts jobs in order as nodes have room."""

    def __init__(self, scenario: Scenario, cluster: Cluster, scheduler: Scheduler) -> None:
        self._cluster, self._scheduler = cluster, scheduler
        self._logged_speed = scenario.settings.logged_speed
        self._coming = deque(scenario.tasks)
        self._unannounced = deque(w for w in scenario.queued if w.submitted_at >= scenario.begin)
        self._waiting: deque[tuple[ReplayJob, list[PodView]]] = deque()
        self._running: Agenda[tuple[Work, list[Binding]]] = Agenda()
        self._pending: list[PodView] | None = None
        self.locality: Locality | None = None
        self.services: Services | None = None
        self.events: list[WorkEvent] = []
        self.waits = array("d")
        """Of the jobs that have started, in the order of `scenario.tasks`."""
        self.releases: Sequence[float] = ()
        self.expected: Sequence[UpcomingPods] = ()
        self.caps: Mapping[str, Cap] = {}
        self.month_kwh: Mapping[str, float] = {}
        """These two are for planning flexible jobs within the rules."""

    def finish(self) -> None:
        """Settle the waits, once every job has started. Only FlexibleJobs needs to."""

    def next_change(self) -> float:
        """Return the next time that a job arrives or ends."""
        return min(self._coming[0].arrival if self._coming else math.inf, self._running.next_time)

    def next_submission(self) -> float:
        """Return the next time that a queued job is announced to the core."""
        return self._unannounced[0].submitted_at if self._unannounced else math.inf

    def advance(self, now: float) -> None:
        """Process submissions, ends and arrivals up to `now`, and start the jobs that fit."""
        events, coming, unannounced = self.events, self._coming, self._unannounced
        while unannounced and unannounced[0].submitted_at <= now:
            work = unannounced.popleft()
            events.append(WorkEvent(work.submitted_at, Stage.QUEUED, work))
        if self._running.next_time <= now:
            for work, bindings in self._running.pop():
                for binding in bindings:
                    self._cluster.release(*binding)
                self._cluster.ends_at.pop(work.uid, None)
                if self.services:
                    self.services.finished(work.uid)
                events.append(WorkEvent(now, Stage.FINISHED, work))
        if self.services:
            self.services.schedule()
        while coming and coming[0].arrival <= now:
            self._arrive(coming.popleft(), now)
        while self._waiting and self._start(*self._waiting[0], now):
            self._waiting.popleft()
            self._pending = None

    def pending(self) -> list[PodView]:
        """Return the pods at the head of the queue, up to as many as would fill every node.

        The rest could wake no further node.
        """
        if self._pending is None:
            self._pending, nodes = [], 0.0
            for task, pods in self._waiting:
                for part, pod in zip(task.shape.parts, pods, strict=True):
                    self._pending += [pod] * part.count
                nodes += task.shape.nodes
                if nodes >= len(self._cluster.nodes):
                    break
        return self.services.pending + self._pending if self.services else self._pending

    def _arrive(self, task: ReplayJob, now: float) -> None:
        uid = task.work.uid
        # Equal pods share one view, as nothing in a replay tells them apart.
        pods = [
            PodView(
                uid,
                uid,
                part.needs,
                task.work.user,
                eviction_blocker=_RUNNING,
                unschedulable=True,
                blocks=task.blocks,
            )
            for part in task.shape.parts
        ]
        if task.service and self.services:
            pods = [self.services.view(task, task.service, pods[0])]
        self._waiting.append((task, pods))
        self._pending = None
        self.events.append(WorkEvent(now, Stage.ARRIVED, task.work))

    def _place(self, task: ReplayJob, now: float) -> list[Seats] | None:
        if task.node and (placed := self._scheduler.place_on(task.shape, task.node)):
            return placed
        if task.service and self.services:
            return self.services.seat(task, task.service)
        if task.blocks and self.locality:
            return self.locality.place(task.work.uid, task.shape, task.blocks, now)
        return self._scheduler.place(task.shape)

    def _start(self, task: ReplayJob, pods: list[PodView], now: float) -> bool:
        ends_at = self._scheduler.ends_at = now + (task.work.requested_seconds or math.inf)
        placed, self._scheduler.ends_at = self._place(task, now), math.inf
        if placed is None:
            return False
        self._cluster.ends_at[task.work.uid] = ends_at
        bindings = [
            (nodes, pod, count)
            for pod, seats in zip(pods, placed, strict=True)
            for nodes, count in seats
        ]
        for binding in bindings:
            self._cluster.bind(*binding)
        if task.service and self.services:
            self.services.started(task, task.service, bindings)
        run_seconds = task.run_seconds
        if logged := self._logged_speed:
            run_seconds *= logged / min(n[0].machine.truth.speed or logged for n, _, _ in bindings)
        self._running.add(now + run_seconds, (task.work, bindings))
        self.waits.append(now - task.arrival)
        self.events.append(WorkEvent(now, Stage.STARTED, task.work))
        return True
