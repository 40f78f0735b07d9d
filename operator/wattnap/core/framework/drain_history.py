"""Follows what drains achieve: whether their pods leave, and where the replacements land.

The scheduler places a replacement, and may not put it where the drain meant it to go. If it lands
on a node that was to sleep, or stays pending, the pods of its owner are left alone from then on.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.model.device import LONG_AGO, SHEDDING, Phase
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot
from wattnap.core.reasons import Reason, Why

STALL_SECONDS = 60
"""A drain has stalled when it has pods to evict, and none was evicted or ended for this long."""
REPLACEMENT_SECONDS = 90
"""How long after an eviction the replacement is waited for."""
_FIRST_SETBACK_SECONDS = 86400
_MOST_DOUBLINGS = 6
_FORGOTTEN_AFTER_SECONDS = 7 * 86400

_Replicas = list[tuple[NodeView | None, PodView]]
"""The pods of one owner that are not terminating, each with its node unless it is pending."""


class Progress(Struct, frozen=True):
    """The state of one node's drain."""

    pods: Mapping[str, tuple[str, bool]]
    """For the UID of each pod that is still there: its owner, and whether it is terminating."""
    changed_at: float


class Watched(Struct, frozen=True):
    """An owner that has pods on a draining node, as it was before the first eviction."""

    source: str
    uids: frozenset[str]
    bound: int
    ready: int
    good_nodes: frozenset[str]
    """The nodes that were in use anyway, or were chosen for the replacements."""
    evicted_at: float = LONG_AGO
    unplaced: bool = False
    """Whether the replacement of an evicted pod has no node yet."""
    unready: bool = False
    """Whether fewer of its pods are Ready than before."""


class Setback(Struct, frozen=True):
    """A move that did not help. The owner's pods are not moved again until the time has come."""

    until: float
    count: int
    message: str


class DrainHistory(Struct, frozen=True):
    """The drains under way, and the moves that did not help."""

    progress: Mapping[str, Progress] = {}
    """By the node's name."""
    watched: Mapping[str, Watched] = {}
    setbacks: Mapping[str, Setback] = {}
    """These two are by the UID of the pods' owner."""

    @property
    def in_flight(self) -> bool:
        """Whether an evicted pod's replacement has yet to take its room."""
        return any(each.unplaced for each in self.watched.values())

    def stalls_at(self, node: NodeView, now: float) -> float:
        """Return when the drain counts as stalled. Only drainTimeout limits a grace period."""
        if all(pod.terminating for pod in node.workload):
            return math.inf
        progress = self.progress.get(node.name)
        return (progress.changed_at if progress else now) + STALL_SECONDS

    def setback_blocker(self, pod: PodView, now: float) -> Why | None:
        """Return why the pod is not moved again, if a move of its owner's pods did not help."""
        setback = self.setbacks.get(pod.owner)
        if setback is None or now >= setback.until:
            return None
        return Why(Reason.MOVE_DID_NOT_HELP, f"pod {pod.key} is not moved again: {setback.message}")


def follow_drains(
    before: DrainHistory,
    snapshot: Snapshot,
    draining: Iterable[NodeView],
    homes: frozenset[str],
    now: float,
) -> DrainHistory:
    """Bring the history up to date. `homes` are the nodes that the last plan moved pods to."""
    draining = [node for node in draining if node.state.why.reason not in SHEDDING]
    progress: dict[str, Progress] = {}
    for node in draining:
        left = {pod.uid: (pod.owner, pod.terminating) for pod in node.workload}
        known = before.progress.get(node.name)
        progress[node.name] = known if known and known.pods == left else Progress(left, now)
    sources = {pod.owner: node.name for node in draining for pod in node.workload if pod.owner}
    if not (sources or before.watched):
        return DrainHistory(progress, {}, before.setbacks)

    replicas = _replicas(snapshot, sources.keys() | before.watched.keys())
    evicted = _evicted_owners(before, snapshot)
    in_use = frozenset(node.name for node in snapshot.nodes if _in_use(node))
    setbacks = {
        o: s for o, s in before.setbacks.items() if now < s.until + _FORGOTTEN_AFTER_SECONDS
    }
    watched: dict[str, Watched] = {}
    for owner, pods in replicas.items():
        each = before.watched.get(owner) or _watch(sources[owner], pods, in_use)
        each = _update(each, pods, homes, now if owner in evicted else each.evicted_at, now)
        if failure := _failure(each, pods, now - snapshot.patience_seconds):
            setbacks[owner] = _set_back(setbacks.get(owner), failure, now)
        elif owner in sources or each.unplaced or each.unready:
            watched[owner] = each
    return DrainHistory(progress, watched, setbacks)


def _in_use(node: NodeView) -> bool:
    return node.state.phase is Phase.AWAKE and bool(node.workload or node.blocker or not node.pool)


def _replicas(snapshot: Snapshot, owners: set[str]) -> dict[str, _Replicas]:
    found: dict[str, _Replicas] = {owner: [] for owner in owners}
    for node in snapshot.nodes:
        for pod in node.workload:
            if pod.owner in found and not pod.terminating:
                found[pod.owner].append((node, pod))
    for pod in snapshot.pending:
        if pod.owner in found:
            found[pod.owner].append((None, pod))
    return found


def _evicted_owners(before: DrainHistory, snapshot: Snapshot) -> set[str]:
    """Return the owners of which a pod on a draining node began to terminate, or ended."""
    present: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for node in snapshot.nodes:
        if node.name in before.progress:
            present[node.name] = {pod.uid: pod.terminating for pod in node.workload}
    return {
        owner
        for name, progress in before.progress.items()
        for uid, (owner, terminating) in progress.pods.items()
        if present[name].get(uid) != terminating
    }


def _counts(pods: _Replicas) -> tuple[int, int]:
    bound = [pod for node, pod in pods if node]
    return len(bound), sum(pod.ready for pod in bound)


def _watch(source: str, pods: _Replicas, in_use: frozenset[str]) -> Watched:
    return Watched(source, frozenset(pod.uid for _, pod in pods), *_counts(pods), in_use)


def _update(
    watched: Watched, pods: _Replicas, homes: frozenset[str], evicted_at: float, now: float
) -> Watched:
    bound, ready = _counts(pods)
    recent = now < evicted_at + REPLACEMENT_SECONDS
    uids = watched.uids
    if not recent:
        # A pod that appears now replaces none that was evicted.
        uids = frozenset(pod.uid for _, pod in pods)
    return replace(
        watched,
        uids=uids,
        good_nodes=watched.good_nodes
        if homes <= watched.good_nodes
        else watched.good_nodes | homes,
        evicted_at=evicted_at,
        unplaced=recent and bound < watched.bound,
        unready=recent and ready < watched.ready,
    )


def _failure(watched: Watched, pods: _Replicas, overdue: float) -> str | None:
    after = f"after an eviction from {watched.source}, its replacement"
    for node, pod in pods:
        if pod.uid in watched.uids:
            continue
        if node and node.name not in watched.good_nodes:
            return f"{after} landed on {node.name}, which was meant to sleep"
        if not node and pod.unschedulable and watched.evicted_at <= overdue:
            return f"{after} could not be scheduled"
    return None


def _set_back(last: Setback | None, message: str, now: float) -> Setback:
    if last and now < last.until:
        return last
    count = last.count if last else 0
    pause = _FIRST_SETBACK_SECONDS * 2 ** min(count, _MOST_DOUBLINGS)
    return Setback(now + pause, count + 1, message)
