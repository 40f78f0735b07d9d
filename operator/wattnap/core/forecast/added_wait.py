"""Estimates the wait that sleeping added to each job, from events alone.

A job's wait is no measure of it: on a full pool the job would have waited anyway, and a job that
starts late holds its nodes late, which delays others. So this plays the same jobs, with the run
times that it saw, on a shadow pool that is always on, and takes the difference.

The shadow knows no constraints and no fragments. Lest sleeping be blamed for those, a job is
charged at most the time that pods waited for wakes meanwhile, plus what it inherited.
"""

import heapq
import math
from dataclasses import dataclass

from wattnap.core.model.job_events import Stage, WorkEvent

_LAG_BOOTS = 4
"""A job is settled this long after its start, when the run times that matter to it are known."""


@dataclass(slots=True)
class _Job:
    nodes: float
    arrived_at: float
    short_before: float
    started_at: float = math.inf
    blame_seconds: float = 0
    run_seconds: float | None = None
    shadow_start: float | None = None


class AddedWait:
    """Compares each job's real start with its start on a shadow pool that is always on."""

    def __init__(self) -> None:
        self._jobs: dict[str, _Job] = {}
        self._waiting = 0
        self._short_seconds = 0.0
        """A clock that runs while pods wait for a node to wake."""
        self._short_since: float | None = None
        self._inherited_seconds = 0.0
        """The largest blame among the jobs that finished while others have been waiting."""
        self._unsettled: list[tuple[float, int, _Job]] = []
        self._starts = 0
        self._shadow_busy, self._shadow_now = 0.0, -math.inf
        self._shadow_ends: list[tuple[float, float]] = []

    def note_short(self, short: bool, now: float) -> None:
        """Record whether pods are waiting for a wake from now on."""
        self._short_seconds = self._short_clock(now)
        self._short_since = now if short else None

    def note(self, event: WorkEvent, counts: bool) -> None:
        """Record a job's arrival, start or end.

        Work that does not count takes room in the shadow, but is never settled.
        """
        time, uid = event.time, event.work.uid
        if event.stage is Stage.ARRIVED and uid not in self._jobs:
            arrived_at = time if counts else math.inf
            self._jobs[uid] = _Job(event.work.nodes, arrived_at, self._short_clock(time))
            self._waiting += 1
        elif event.stage is Stage.STARTED and uid in self._jobs:
            self._start(self._jobs[uid], time)
        elif event.stage is Stage.FINISHED and uid in self._jobs:
            self._finish(self._jobs.pop(uid), time)

    def settle(self, now: float, nodes: int, boot_seconds: float) -> list[float]:
        """Return the added waits of the jobs that can now be judged."""
        added, ends = [], self._shadow_ends
        while (
            self._unsettled and self._unsettled[0][2].started_at < now - _LAG_BOOTS * boot_seconds
        ):
            job = heapq.heappop(self._unsettled)[2]
            start = max(job.arrived_at, self._shadow_now)
            while ends and ends[0][0] <= job.started_at:
                if ends[0][0] > start and self._shadow_busy + job.nodes <= nodes + 1e-6:
                    break
                end, freed = heapq.heappop(ends)
                start, self._shadow_busy = max(start, end), self._shadow_busy - freed
            self._shadow_now = start = min(start, job.started_at)
            self._shadow_start(job, start)
            added.append(min(job.started_at - start, job.blame_seconds))
        return added

    def _short_clock(self, now: float) -> float:
        running = 0 if self._short_since is None else max(0, now - self._short_since)
        return self._short_seconds + running

    def _start(self, job: _Job, time: float) -> None:
        if job.started_at < math.inf:
            return
        job.started_at = time
        if job.arrived_at == math.inf:
            self._shadow_start(job, time)
        else:
            exposed = self._short_clock(time) - job.short_before + self._inherited_seconds
            job.blame_seconds = max(0, min(time - job.arrived_at, exposed))
            self._starts += 1
            heapq.heappush(self._unsettled, (job.arrived_at, self._starts, job))
        self._stop_waiting()

    def _finish(self, job: _Job, time: float) -> None:
        if job.started_at == math.inf:
            self._stop_waiting()
            return
        job.run_seconds = time - job.started_at
        if self._waiting:
            self._inherited_seconds = max(self._inherited_seconds, job.blame_seconds)
        self._shadow_end(job)

    def _stop_waiting(self) -> None:
        self._waiting -= 1
        if not self._waiting:
            self._inherited_seconds = 0

    def _shadow_start(self, job: _Job, time: float) -> None:
        job.shadow_start = time
        self._shadow_busy += job.nodes
        self._shadow_end(job)

    def _shadow_end(self, job: _Job) -> None:
        if job.shadow_start is not None and job.run_seconds is not None:
            heapq.heappush(self._shadow_ends, (job.shadow_start + job.run_seconds, job.nodes))
