"""Estimates the energy that blockers cost, if the load stayed as it is now.

A blocker costs nothing on a node that is needed anyway. Elsewhere all of a node's blockers must go
before it sleeps, so each bears an equal share, which is their Shapley value.
"""

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Policy, PoolPolicy
from wattnap.core.model.rank import BY_ENERGY
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.reschedule import reschedule
from wattnap.core.scaleup.floors import MIN_AWAKE

_BUSY = Why(Reason.BUSY, "its pods use too much of it to be moved")
_RECEIVING = Why(Reason.RECEIVING_PODS, "it would take the pods of nodes that sleep")
_LEFT_ALONE = (Reason.CONTROL_PLANE, Reason.NOT_READY)


class Verdict(Struct, frozen=True):
    """The kWh a day that a node's blockers cost, or the reason why it is needed anyway."""

    needed: Why | None = None
    """Why it would be awake without its blockers too."""
    kwh_per_day: float = 0
    """What its sleep would save."""


def blocker_costs(
    nodes: Collection[NodeView],
    blockers: Mapping[str, Collection[Why]],
    policy: Policy,
    candidates: Collection[str],
) -> dict[str, Verdict]:
    """Estimate the kWh a day that each awake candidate would save without its blockers.

    Unblocked nodes are assumed to sleep first.
    """
    # The remedy for a blocking pod frees it of its node, so only its size counts.
    freed = [replace(node, workload=tuple(map(_freed, node.workload))) for node in nodes]
    cycle = Cycle(Snapshot(freed), policy, 0)
    awake = [node for node in freed if node.state.phase is Phase.AWAKE]
    awake.sort(key=lambda node: (bool(blockers.get(node.name)), node.utilization, node.name))
    staying = [node for node in reversed(awake) if node.usable]
    count, receiving, verdicts = Counter(node.pool for node in staying), set[str](), {}
    chosen = set(candidates)
    for node in (each for each in awake if each.name in chosen):
        pool = policy.get(node.pool) or PoolPolicy()
        needed = next((w for w in blockers.get(node.name, ()) if w.reason in _LEFT_ALONE), None)
        if not needed and _too_busy(node, pool):
            needed = _BUSY
        elif not needed and node.name in receiving:
            needed = _RECEIVING
        elif not needed and node.usable and count[node.pool] <= pool.min_awake:
            needed = MIN_AWAKE
        elif not needed:
            moves = reschedule(cycle, node, staying)
            if isinstance(moves, PodView):
                needed = Why(Reason.NO_ROOM, f"pod {moves.key} fits on no node that stays awake")
            else:
                receiving.update(home.name for home, _ in moves)
                staying = [other for other in staying if other is not node]
                count[node.pool] -= node.usable
        watts = node.profile.idle_watts - node.profile.off_watts
        verdicts[node.name] = Verdict(needed, 0 if needed else watts * 24 / 1000)
    return verdicts


def _too_busy(node: NodeView, pool: PoolPolicy) -> bool:
    """Where watts alone choose the nodes to empty, maxUtilizationPercent is not consulted."""
    by_watts = pool.drain.repacks and pool.placement in BY_ENERGY and pool.drain.payback_seconds > 0
    return not by_watts and node.utilization > pool.drain.max_utilization


def _freed(pod: PodView) -> PodView:
    if pod.eviction_blocker is None or pod.eviction_blocker.reason is Reason.OUTSIDE_WINDOW:
        return pod
    needs = Needs(requests=pod.needs.requests, tolerations=pod.needs.tolerations)
    return replace(pod, needs=needs, replacement=None)
