"""Evicts the pods of a repack so that the stock scheduler puts each on the node chosen for it.

A soft taint cannot tell one pod from another. So the pods leave in waves, one for each home, and
during a wave that home is the only node without a taint.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.drain_history import REPLACEMENT_SECONDS
from wattnap.core.model.constraints import how_many
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.scaledown.repack.state import Repack
from wattnap.core.scaledown.reschedule import successor

_TURN_SECONDS = 10
"""A wave that evicts nothing for this long, as under a disruption budget, lets the next one go."""


def evict_in_waves(
    cycle: Cycle, repack: Repack, sources: Sequence[NodeView], *, paused: bool
) -> Repack:
    """Say which pods are evicted now, and mark the nodes for them. Returns the updated repack."""
    draining = [node for node in sources if node.state.phase is Phase.DRAINING]
    due = [] if paused else _due(cycle, draining)
    repack = _with_open_home(cycle, repack, {repack.targets.get(pod.uid) for pod in due})
    turn = [pod for pod in due if repack.targets.get(pod.uid) in (repack.open_home, None)]
    chosen = _at_most_half(cycle, turn)
    for node in sources:
        cycle.plan.evict_now[node.name] = frozenset(p.uid for p in node.workload if p.uid in chosen)
    _mark(cycle, repack, sources)
    return repack


def _due(cycle: Cycle, draining: Sequence[NodeView]) -> list[PodView]:
    """Return the pods that may be evicted, their siblings being replaced and Ready."""
    pods = []
    for pod in (each for node in draining for each in node.workload if not each.terminating):
        watched = cycle.history.watched.get(pod.owner)
        if not (watched and (watched.unplaced or watched.unready)):
            pods.append(pod)
    for watched in cycle.history.watched.values():
        cycle.requeue_at(watched.evicted_at + REPLACEMENT_SECONDS)
    return pods


def _with_open_home(cycle: Cycle, repack: Repack, wanted: set[str | None]) -> Repack:
    """Keep the open home until its pods have landed, and then open the next."""
    names = sorted(name for name in wanted if name)
    evictions = (each.evicted_at for each in cycle.history.watched.values())
    turn_ends = max([repack.opened_at, *evictions]) + _TURN_SECONDS
    cycle.requeue_at(turn_ends)
    if not names or (repack.open_home and cycle.history.in_flight):
        return repack
    if repack.open_home in names and cycle.now < turn_ends:
        return repack
    following = next((name for name in names if name > repack.open_home), names[0])
    return replace(repack, open_home=following, opened_at=cycle.now)


def _at_most_half(cycle: Cycle, pods: list[PodView]) -> set[str]:
    """Leave half of each owner's replicas running, whether or not they have a budget."""
    taken: Counter[str] = Counter()
    chosen = set()
    for pod in sorted(pods, key=lambda pod: pod.uid):
        watched = cycle.history.watched.get(pod.owner)
        if not watched or taken[pod.owner] < max(watched.bound // 2, 1):
            taken[pod.owner] += 1
            chosen.add(pod.uid)
    return chosen


def _mark(cycle: Cycle, repack: Repack, sources: Sequence[NodeView]) -> None:
    """Close the nodes that are to sleep, and make the scheduler avoid all others but one.

    A soft taint is too weak for the former: a pod's own preferences can outweigh it.
    """
    plan = cycle.plan
    if repack.open_home:
        plan.homes.add(repack.open_home)
    needs = {successor(pod).needs for node in sources for pod in node.workload}
    room_is_short = any(pod.unschedulable for pod in cycle.snapshot.pending)
    for node in cycle.usable(Phase.AWAKE):
        if node.name == repack.open_home or not cycle.pools[node.pool].policy.enforce:
            continue
        needed = node.name in repack.homes or node.blocker or node.name in cycle.kept
        spare = not (node.workload or needed or (room_is_short and node.name in cycle.claimed))
        pool = cycle.pools[node.pool]
        if node.name in repack.sources or (spare and pool.repacks):
            plan.closed.add(node.name)
        elif node.name in repack.homes or any(how_many(n.requests, node.free, 1) for n in needs):
            plan.avoid.add(node.name)
