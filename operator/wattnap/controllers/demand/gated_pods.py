"""Keeps track of flexible pods: those that wait, by owner, and when those that run should end."""

import contextlib
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from wattnap.core.deferral.capacity import expected_end
from wattnap.core.deferral.planner import Flexible
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.kube.cache import PodHandler
from wattnap.kube.client.scheduling_gates import (
    DEADLINE,
    DURATION,
    Terms,
    is_flexible,
    read_duration,
    read_terms,
)
from wattnap.kube.types.pods import Pod

_SIBLINGS = Why(Reason.RELEASED, "other pods of its owner have been released")


@dataclass(slots=True)
class Gated:
    """A pod that waits behind Wattnap's scheduling gate."""

    pod: Pod
    view: PodView
    terms: Terms | Why
    due: Why | None = None
    """Why its gate is to be lifted now. That is never taken back."""
    told_start: float | None = None

    @property
    def owner(self) -> str:
        """The key by which pods are released together: their owner's, or else the pod's own UID."""
        return self.view.owner or self.view.uid


@dataclass(slots=True)
class _Timed:
    seconds: float
    released_at: float
    started_at: float | None = None


class FlexiblePods:
    """The gated pods by owner, and the released pods that declare a duration."""

    def __init__(self) -> None:
        self.gated: dict[str, Gated] = {}
        """By UID."""
        self._timed: dict[str, _Timed] = {}
        self._under_way: Counter[str] = Counter()
        """For each owner, its flexible pods that are past the gate."""
        self._work: dict[str, Flexible] = {}
        self._changed: set[str] = set()

    def on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None, now: float) -> None:
        """Record a change of a pod: gated, released or gone."""
        for pod, sign in ((old, -1), (new, 1)):
            if pod and (owner := _released_owner(pod)):
                self._under_way[owner] += sign
                if self._under_way[owner] <= 0:
                    del self._under_way[owner]
        was = self.gated.pop(old.metadata.uid, None) if old else None
        timed = self._timed.pop(old.metadata.uid, None) if old else None
        if was:
            self._changed.add(was.owner)
        if not (new and view):
            return
        same = bool(old and old.metadata.uid == view.uid)
        if is_flexible(new.spec):
            self.gated[view.uid] = gated = Gated(new, view, _terms(new, now))
            self._changed.add(gated.owner)
            if was and same:
                gated.due, gated.told_start = was.due, was.told_start
        elif DURATION in new.metadata.annotations:
            self._time(new, timed if same else None, now)

    def work(self) -> list[Flexible]:
        """Return the work to plan, and mark as due the pods that there is nothing to plan for."""
        if self._changed:
            groups: dict[str, list[tuple[Gated, Terms]]] = {owner: [] for owner in self._changed}
            for each in self.gated.values():
                if each.owner not in groups or each.due or each.view.terminating:
                    continue
                if isinstance(each.terms, Why):
                    each.due = each.terms
                elif each.owner in self._under_way:
                    each.due = _SIBLINGS
                else:
                    groups[each.owner].append((each, each.terms))
            for owner, members in groups.items():
                self._work.pop(owner, None)
                if members:
                    self._work[owner] = _together(owner, members)
            self._changed.clear()
        return list(self._work.values())

    def release(self, work: Flexible, why: Why) -> None:
        """Mark the work's pods as due, so that their gates are lifted."""
        del self._work[work.key]
        for pod in work.pods:
            self.gated[pod.uid].due = why

    def ends(self, now: float) -> dict[str, float]:
        """Return when each released pod is expected to end, by its UID."""
        return {
            uid: expected_end(each.released_at, each.started_at or now, each.seconds)
            for uid, each in self._timed.items()
        }

    def _time(self, pod: Pod, before: _Timed | None, now: float) -> None:
        with contextlib.suppress(ValueError):
            started = pod.status.start_time.timestamp() if pod.status.start_time else None
            released = before.released_at if before else min(started or now, now)
            self._timed[pod.metadata.uid] = _Timed(read_duration(pod.metadata), released, started)


def _released_owner(pod: Pod) -> str | None:
    meta = pod.metadata
    if DEADLINE not in meta.annotations or meta.deletion_timestamp or is_flexible(pod.spec):
        return None
    return meta.controller.uid if meta.controller else None


def _terms(pod: Pod, now: float) -> Terms | Why:
    try:
        return read_terms(pod.metadata, now)
    except ValueError as error:
        return Why(Reason.BAD_ANNOTATION, str(error))


def _together(owner: str, members: list[tuple[Gated, Terms]]) -> Flexible:
    """They start by the time that the most pressing of them must."""
    terms = [each for _, each in members]
    seconds = max(each.seconds for each in terms)
    deadline = min(each.deadline - each.seconds for each in terms) + seconds
    pods = tuple(gated.view for gated, _ in members)
    return Flexible(owner, pods, seconds, deadline, terms[0].schedule)


def once_released(handler: PodHandler) -> PodHandler:
    """Return a handler that hides gated flexible pods, and shows each as new when it is released.

    A gated pod is no queue to keep nodes for, so forecasts must not count it.
    """

    def on_pod(old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        if new and is_flexible(new.spec):
            new = view = None
        if old and is_flexible(old.spec):
            old = None
            new = new and replace(new, metadata=replace(new.metadata, creation_timestamp=None))
        if old or new:
            handler(old, new, view)

    return on_pod
