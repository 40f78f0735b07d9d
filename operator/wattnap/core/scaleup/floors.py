"""Wakes the nodes that must be awake whatever is pending: held, released, floor and spare."""

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Strategy
from wattnap.core.model.rank import BY_ENERGY, Evidence, Placement, Rank, rank, steps
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why

NEVER = Why(Reason.STRATEGY_NEVER, "the policy's strategy is Never")
MIN_AWAKE = Why(Reason.MIN_AWAKE, "the pool needs it for minAwake")
UNMANAGED = Why(Reason.UNMANAGED, "no pool in Enforce mode manages it")

NOT_AWAKE = (Phase.DRAINING, Phase.STOPPING, Phase.ASLEEP, Phase.WAKING, Phase.FAILED)
SOONEST_FIRST = (Phase.DRAINING, Phase.ASLEEP, Phase.STOPPING)
READIEST_FIRST = (Phase.AWAKE, Phase.WAKING, *SOONEST_FIRST)


def wake_cost(placement: Placement, node: NodeView) -> tuple[bool, int, Rank]:
    """Return a sort key for waking: unblocked nodes first, then fewest failures, then by rank."""
    return node.blocker is not None, node.state.failures, rank(node, placement)


def wake_price(cycle: Cycle, node: NodeView, cpu_per_worth: float) -> tuple[bool, int, Rank]:
    """Return a sort key for the cost of waking a node, for each pod that it takes.

    Under Energy that is in watts, so a node pays for the CPUs that those pods leave stranded.
    """
    placement = cycle.pools[node.pool].policy.placement
    blocked, failures, place = wake_cost(placement, node)
    if placement in BY_ENERGY and place[0] != Evidence.NONE:
        place = place[0], place[1] + steps(cpu_per_worth), *place[2:]
    return blocked, failures, place


def wake_rank(cycle: Cycle, node: NodeView) -> tuple[tuple[bool, int, Rank], float, str]:
    """Return a sort key: the cheapest to wake first, then the longest asleep, to share wear."""
    return wake_cost(cycle.pools[node.pool].policy.placement, node), node.state.since, node.name


def wake_required(cycle: Cycle) -> None:
    """Wake each node that is held, has pods bound to it, may not drain or is no longer managed."""
    for pool in cycle.pools.values():
        _wake_required(cycle, pool)


def wake_reserve(cycle: Cycle) -> None:
    """Make up each pool's floor and spare nodes, counting the nodes that are on their way."""
    for pool in cycle.named_pools:
        _wake_reserve(cycle, pool, pool.advice.spare_nodes)


def _wake_required(cycle: Cycle, pool: Pool) -> None:
    released = None if pool.policy.enforce else UNMANAGED
    for phase in NOT_AWAKE:
        nodes = pool.phases[phase]
        if nodes and not released and phase is not Phase.DRAINING:
            nodes = [node for node in nodes if node.hold or node.workload]
        for node in nodes:
            if why := node.hold or (None if released is None or node.state.cycling else released):
                cycle.wake(node, why)
            elif phase is Phase.DRAINING:
                eviction_blocker = None if node.state.finishing else node.eviction_blocker
                if why := pool.paused or node.blocker or eviction_blocker:
                    cycle.wake(node, why)
            elif node.workload and phase is Phase.ASLEEP:
                pod = node.workload[0]
                cycle.wake(node, Why(Reason.BOUND_POD, f"pod {pod.key} is bound to it"))


def _wake_reserve(cycle: Cycle, pool: Pool, spare_nodes: int) -> None:
    if pool.policy.sleep.strategy is Strategy.NEVER:
        for phase in (*SOONEST_FIRST, Phase.FAILED):
            for node in sorted(pool.phases[phase], key=lambda node: wake_rank(cycle, node)):
                cycle.wake(node, NEVER, capped=True)
    if not (pool.policy.min_awake or spare_nodes):
        return
    up = [n for phase in (Phase.AWAKE, Phase.WAKING) for n in pool.phases[phase] if n.usable]
    down: list[NodeView] = []
    for phase in SOONEST_FIRST:
        for node in pool.phases[phase]:
            if node.usable:
                (up if node.name in cycle.wanted else down).append(node)
    floor_short = pool.policy.min_awake - len(up)
    spare_short = spare_nodes - sum(not n.workload and n.name not in cycle.claimed for n in up)
    if floor_short <= 0 and spare_short <= 0:
        return
    down.sort(key=lambda node: (SOONEST_FIRST.index(node.state.phase), wake_rank(cycle, node)))
    for node in down:
        if floor_short > 0 or (spare_short > 0 and not node.workload):
            cycle.wake(
                node, MIN_AWAKE if floor_short > 0 else pool.advice.why, capped=floor_short <= 0
            )
            floor_short -= 1
            spare_short -= not node.workload
