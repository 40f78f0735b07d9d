"""Brings a pool down to its cap, and hands nodes back when the cap lifts.

A node over the cap is cordoned and its pods finish, unless the rule asks for eviction.
"""

from collections.abc import Sequence
from functools import partial

from wattnap.core.energy.caps import Cap
from wattnap.core.energy.rules import Rule
from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.framework.headroom import Headroom
from wattnap.core.model.device import SHEDDING, Phase
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.drain import evictions_left
from wattnap.core.scaledown.emptiness import SLEEP_LIMIT, backing_off, free_slots
from wattnap.core.scaleup.floors import wake_cost

_LIFTED = Why(Reason.RUNNING, "the rules allow it to take pods again")


def candidates(cap: Cap | None, policy: PoolPolicy, nodes: Sequence[NodeView]) -> int:
    """Return how many of a pool's nodes may be awake under the cap, and at least minAwake."""
    if cap is None:
        return len(nodes)
    allowed = Headroom(cap, nodes).candidates(
        sorted(nodes, key=partial(wake_cost, policy.placement))
    )
    return min(max(allowed, policy.min_awake), len(nodes))


def shed(cycle: Cycle) -> None:
    """Bring each pool down to its cap, and stop doing so once the cap is lifted."""
    for pool in cycle.named_pools:
        if pool.headroom or pool.phases[Phase.DRAINING]:
            _shed(cycle, pool)


def _shed(cycle: Cycle, pool: Pool) -> None:
    leaving = [
        node
        for node in pool.phases[Phase.DRAINING]
        if node.state.why.reason in SHEDDING and node.workload and node.name not in cycle.wanted
    ]
    if not leaving and (pool.headroom is None or pool.paused):
        return
    budget = evictions_left(cycle, pool)
    for node in sorted(leaving, key=partial(wake_cost, pool.policy.placement)):
        rule = cycle.forbids(node, _top_priority(node))
        if rule is None:
            cycle.wake(node, _LIFTED)
        elif node.state.why.reason is Reason.OVER_CAP and _may_evict(rule, node, budget):
            budget -= len(node.workload)
            cycle.sleep(node, _why(rule, evict=True))
    if pool.headroom and not pool.paused:
        _close(cycle, pool, pool.headroom, budget)


def _close(cycle: Cycle, pool: Pool, headroom: Headroom, budget: int) -> None:
    if not headroom.exceeded():
        return
    awake = pool.phases[Phase.AWAKE]
    above_floor = sum(node.usable for node in awake) - pool.policy.min_awake
    slots = free_slots(pool)
    free = [
        node
        for node in awake
        if node.usable
        and not (node.blocker or node.name in cycle.exempt or backing_off(cycle, node))
        and not pool.exempts(_top_priority(node))
    ]
    # Booked nodes leave last, and empty ones first. Otherwise the least efficient leave first.
    cost = partial(wake_cost, pool.policy.placement)
    booked = {name for booking in cycle.snapshot.bookings for name in booking.assigned}
    free.sort(
        key=lambda n: (n.name not in booked, not n.workload, cost(n), -n.utilization, n.name),
        reverse=True,
    )
    closed = set()
    for node in free[: max(above_floor, 0)]:
        rule = headroom.exceeded()
        if rule is None:
            break
        headroom.close(node)
        closed.add(node.name)
        evict = _may_evict(rule, node, budget) and slots > 0
        if not node.workload and slots <= 0:
            cycle.plan.reasons[node.name] = SLEEP_LIMIT
            continue
        budget -= len(node.workload) * evict
        slots -= evict or not node.workload
        cycle.sleep(node, _why(rule, evict=evict))
    # The later stages must neither count on these nodes nor move pods to them.
    awake[:] = [node for node in awake if node.name not in closed]


def _top_priority(node: NodeView) -> float:
    return max((pod.priority for pod in node.workload), default=float("-inf"))


def _may_evict(rule: Rule, node: NodeView, budget: int) -> bool:
    """Pods that must not be moved, or whose last drain failed, are left to finish."""
    movable = not node.eviction_blocker and not node.state.failures
    return rule.evict and movable and 0 < len(node.workload) <= budget


def _why(rule: Rule, *, evict: bool) -> Why:
    if evict:
        return Why(
            Reason.RULE_EVICTION, f"it is over the cap of the rule {rule.name}, which evicts"
        )
    return Why(Reason.OVER_CAP, f"it is over the cap of the rule {rule.name}")
