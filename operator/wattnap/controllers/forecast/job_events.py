"""Turns the changes of pods and Jobs into the events that a replay makes of a job log.

A change costs the same however many pods there are. Pods of one owner that come in quick
succession are one piece of work, which is reported once they have stopped coming. It has started
when all are bound, and finished when more than half have gone.
"""

import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from wattnap.controllers.forecast.pool_matcher import PoolMatcher
from wattnap.controllers.state.time_limits import job_of, requested_seconds
from wattnap.core.model.constraints import Needs
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.core.model.snapshot import PodView
from wattnap.kube.client.scheduling_gates import is_flexible
from wattnap.kube.types.jobs import Job
from wattnap.kube.types.objects import Meta
from wattnap.kube.types.pods import Pod

_QUIET_SECONDS = 0.5
_GATHER_SECONDS = 5
_REPLACE_SECONDS = 600
"""How long the place of an evicted pod is kept for its replacement."""


@dataclass(slots=True, eq=False)
class _Batch:
    sample: Pod
    queued: bool
    came_at: float
    submitted_at: float
    origins: "set[_Batch]" = field(default_factory=set)
    """The queued work that it comes of."""
    needs: Counter[Needs] = field(default_factory=Counter)
    awaited: int = 0
    """How many pods its Job is known to start. It makes them in rounds, with pauses."""
    node: str = ""
    gone: int = 0
    unbound: set[str] = field(default_factory=set)
    changed_at: float = 0
    bound_at: float = 0
    work: Work | None = None
    """Set from when it is reported until it ends."""
    started: bool = False


class Tracker:
    """Groups pods into pieces of work, and queues an event as each arrives, starts and ends."""

    def __init__(
        self, homes: PoolMatcher, jobs: Mapping[str, Job], is_evicted: Callable[[Pod], bool]
    ) -> None:
        self._matcher, self._jobs, self._is_evicted = homes, jobs, is_evicted
        self._batch_of: dict[str, _Batch] = {}
        """By the UID of a pod."""
        self._suspended: dict[str, _Batch] = {}
        """By the UID of a Job."""
        self._gathering: dict[tuple[str, bool, int], _Batch] = {}
        self._reported: set[_Batch] = set()
        self._places: dict[str, deque[tuple[float, _Batch]]] = {}
        """By the UID of the evicted pods' owner."""
        self._events: list[WorkEvent] = []
        self._serial = itertools.count()

    @property
    def requeue_time(self) -> float:
        """The next time at which a group of pods counts as complete, and is reported."""
        return min(map(_complete_at, self._gathering.values()), default=math.inf)

    def on_pod(self, pod: Pod, view: PodView, new: bool, now: float) -> None:
        """Record a new or changed pod."""
        batch = self._batch_of.get(view.uid)
        if view.daemon or not (batch or new):
            return
        if batch is None:
            batch = self._admit(pod, view, now)
        elif batch.queued and not pod.spec.scheduling_gates:
            batch.needs -= Counter([_counted_as(batch, view.needs)])
            batch = self._join(pod, view, now, now, batch)
        if view.terminating and self._is_evicted(pod):
            self.on_pod_gone(pod, now)
        elif pod.spec.node_name and view.uid in batch.unbound:
            batch.unbound.remove(view.uid)
            batch.node = pod.spec.node_name
            batch.bound_at = max(batch.bound_at, _came_at(pod.metadata, now) if new else now)
            self._progress(batch, now)

    def on_pod_gone(self, pod: Pod, now: float) -> None:
        """Record that a pod has gone. An evicted pod keeps its place for its replacement."""
        if batch := self._batch_of.pop(pod.metadata.uid, None):
            if self._is_evicted(pod):
                self._places.setdefault(_owner(pod), deque()).append((now, batch))
                return
            batch.gone += 1
            batch.unbound.discard(pod.metadata.uid)
            self._progress(batch, now)

    def on_job(
        self, old: Job | None, new: Job | None, view_of: Callable[[Pod], PodView], now: float
    ) -> None:
        """Record a change of a Job, which counts as queued work while it is suspended.

        A Job that is resumed stays queued until its pods come.
        """
        same = bool(old and new and old.metadata.uid == new.metadata.uid)
        ended = old and (not same or (new and new.over))
        if old and ended and (batch := self._suspended.pop(old.metadata.uid, None)):
            batch.gone = batch.needs.total()
            self._progress(batch, now)
        if not new or not new.spec.suspend or new.over or (old and same and old.spec.suspend):
            return
        meta, width = new.metadata, new.spec.width(new.status.succeeded)
        if width and meta.uid not in self._suspended and not is_flexible(new.spec.template.spec):
            pod, at = new.spec.pod(meta), now if same else _came_at(meta, now)
            batch = _Batch(pod, True, at, at, needs=Counter({view_of(pod).needs: width}))
            self._suspended[meta.uid] = self._gathering[meta.uid, True, -1] = batch

    def collect(self, now: float) -> list[WorkEvent]:
        """Return the events since the last call, oldest first."""
        for key, batch in list(self._gathering.items()):
            if now >= _complete_at(batch):
                del self._gathering[key]
                self._report(batch, now)
        for owner, places in list(self._places.items()):
            while places and places[0][0] + _REPLACE_SECONDS <= now:
                batch = places.popleft()[1]
                batch.gone += 1
                self._progress(batch, now)
            if not places:
                del self._places[owner]
        events, self._events = self._events, []
        return sorted(events, key=lambda event: event.time)

    def in_flight(self, pool: str) -> list[WorkEvent]:
        """Return the past events of the pool's unfinished work, for a strategy that is new."""
        events = []
        for batch in self._reported:
            if batch.work and (work := self._describe(batch, batch.work.uid)).pool == pool:
                batch.work = work
                events.append(WorkEvent(batch.came_at, _first_stage(batch), work))
                if batch.started:
                    events.append(WorkEvent(batch.bound_at, Stage.STARTED, work))
        return sorted(events, key=lambda event: event.time)

    def _admit(self, pod: Pod, view: PodView, now: float) -> _Batch:
        if places := self._places.get(_owner(pod)):
            batch = self._batch_of[view.uid] = places.popleft()[1]
            return batch
        origin = None if view.terminating else self._suspended.pop(_owner(pod), None)
        if origin:
            origin.needs.clear()
        return self._join(pod, view, _came_at(pod.metadata, now), now, origin)

    def _join(
        self, pod: Pod, view: PodView, at: float, now: float, origin: _Batch | None
    ) -> _Batch:
        queued = bool(pod.spec.scheduling_gates)
        # Pods that a list brings at once may have come days apart.
        key = _owner(pod), queued, 0 if at == now else int(at // _GATHER_SECONDS)
        if (batch := self._gathering.get(key)) is None:
            submitted_at = origin.submitted_at if origin else at
            batch = self._gathering[key] = _Batch(pod, queued, at, submitted_at, bound_at=at)
            job = job_of(pod, self._jobs)
            batch.awaited = job.spec.width() if job and not job.status.succeeded else 0
        batch.needs[view.needs] += 1
        batch.unbound.add(view.uid)
        batch.changed_at = now
        if origin:
            origin.unbound.discard(view.uid)
            batch.origins |= {origin, *origin.origins}
            origin.origins.clear()
        self._batch_of[view.uid] = batch
        return batch

    def _report(self, batch: _Batch, now: float) -> None:
        if not batch.needs:  # It left the queue at once.
            return
        work = fresh = self._describe(batch, f"work-{next(self._serial)}")
        while batch.origins:
            origin = batch.origins.pop()
            if not (queued := origin.work):
                continue
            origin.work = None
            self._reported.discard(origin)
            # Events are sorted by time, and nothing may leave the queue before it entered.
            batch.came_at = max(batch.came_at, origin.came_at)
            batch.bound_at = max(batch.bound_at, batch.came_at)
            if queued.pool == work.pool and work is fresh:
                work = replace(work, uid=queued.uid)
            else:
                self._events.append(WorkEvent(batch.came_at, Stage.FINISHED, queued))
            if origin.unbound:  # The pods that are still gated.
                origin.came_at = batch.came_at
                self._report(origin, now)
        batch.work = work
        self._reported.add(batch)
        self._events.append(WorkEvent(batch.came_at, _first_stage(batch), work))
        self._progress(batch, now)

    def _progress(self, batch: _Batch, now: float) -> None:
        if not (work := batch.work):
            return
        if batch.node and not batch.unbound and not batch.started:
            batch.started = True
            self._events.append(WorkEvent(batch.bound_at, Stage.STARTED, work))
        if 2 * batch.gone > batch.needs.total():
            batch.work = None
            self._reported.discard(batch)
            self._events.append(WorkEvent(now, Stage.FINISHED, work))

    def _describe(self, batch: _Batch, uid: str) -> Work:
        pod = batch.sample
        pool, nodes = self._matcher.locate(batch.needs, batch.node) if batch.needs else ("", 0)
        requested = requested_seconds(pod, self._jobs)
        needs = max(batch.needs, key=batch.needs.__getitem__, default=None)
        user, pods = pod.metadata.namespace, batch.needs.total()
        return Work(uid, user, pool, nodes, batch.submitted_at, requested, needs, pods)


def _owner(pod: Pod) -> str:
    return (pod.metadata.controller or pod.metadata).uid


def _counted_as(batch: _Batch, needs: Needs) -> Needs:
    """Whoever lifts a gate may narrow the pod's choice of nodes in the same write."""
    return needs if needs in batch.needs else next(iter(batch.needs), needs)


def _came_at(meta: Meta, now: float) -> float:
    """Return when an object arrived: now, or its creation time if it was seen late.

    The server's stamps are only whole seconds.
    """
    created = meta.creation_timestamp.timestamp() if meta.creation_timestamp else now
    return created if now - created > _GATHER_SECONDS else now


def _complete_at(batch: _Batch) -> float:
    if batch.needs.total() < batch.awaited:
        return batch.came_at + _GATHER_SECONDS
    return min(batch.changed_at + _QUIET_SECONDS, batch.came_at + _GATHER_SECONDS)


def _first_stage(batch: _Batch) -> Stage:
    return Stage.QUEUED if batch.queued else Stage.ARRIVED
