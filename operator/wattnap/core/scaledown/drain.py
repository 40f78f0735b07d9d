"""Empties lightly used nodes whose pods all fit on the nodes that stay."""

from collections.abc import Callable, Sequence
from functools import partial

from wattnap.core.framework.cycle import Cycle, DrainBudget, Pool
from wattnap.core.framework.drain_history import DrainHistory, follow_drains
from wattnap.core.framework.memory import Key
from wattnap.core.model.device import EVICTION_WINDOW_SECONDS, LONG_AGO, SHEDDING, Phase
from wattnap.core.model.rank import BY_ENERGY, Placement, grades
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.emptiness import FILLED_AT, SLEEP_LIMIT, free_slots
from wattnap.core.scaledown.move_costs import against_moving, eviction_joules
from wattnap.core.scaledown.reschedule import reschedule, why_homeless
from wattnap.core.scaledown.savings import may_receive, thriftier
from wattnap.core.scaleup.floors import MIN_AWAKE

HISTORY = Key("drain history", DrainHistory())
HOMES: Key[frozenset[str]] = Key("homes", frozenset())
"""The nodes that the last plan moved pods to."""

_LIGHTLY_USED = Why(Reason.LIGHTLY_USED, "it was lightly used, and its pods fit on other nodes")
_UNSETTLED = Why(Reason.SLEEP_LIMIT, "it waits until the pods now on the move have found nodes")
EVICTION_BUDGET = Why(Reason.EVICTION_BUDGET, "moving its pods would pass maxEvictionsPerHour")
_RECEIVING = Why(Reason.RECEIVING_PODS, "it is to take the pods of a node that is drained")
_STALLED = Why(Reason.DRAIN_STALLED, "its drain made no progress, and other nodes were waiting")
_LEFT_OVER = Why(Reason.DRAIN_STALLED, "the move that its drain was part of has ended")
_FOR_WATTS = (Reason.INEFFICIENT, Reason.REPACKED)


def review_evictions(cycle: Cycle) -> None:
    """See what became of the evicted pods, and call off the drains that would repeat a failure."""
    draining = [node for pool in cycle.pools.values() for node in pool.phases[Phase.DRAINING]]
    before, homes = cycle.recall(HISTORY), cycle.recall(HOMES)
    cycle.history = follow_drains(before, cycle.snapshot, draining, homes, cycle.now)
    cycle.remember(HISTORY, cycle.history)
    cycle.moving = cycle.history.in_flight
    _stop_useless_drains(cycle)


def _stop_useless_drains(cycle: Cycle) -> None:
    """Call off each drain that has yet to evict a pod whose sibling was moved in vain."""
    if not cycle.history.setbacks:
        return
    for pool in cycle.pools.values():
        for node in pool.phases[Phase.DRAINING]:
            if node.state.why.reason not in SHEDDING and not node.state.cycling:
                left = (pod for pod in node.workload if not pod.terminating)
                setbacks = (cycle.history.setback_blocker(pod, cycle.now) for pod in left)
                if why := next(filter(None, setbacks), None):
                    cycle.wake(node, why)


def review_drains(cycle: Cycle) -> None:
    """Call off each drain whose pods no longer fit, and keep the room for the others' pods."""
    draining = [
        node
        for pool in cycle.pools.values()
        for node in pool.phases[Phase.DRAINING]
        if node.state.draining
        and node.name not in cycle.wanted
        and node.name not in cycle.plan.evict_now
        and node.state.why.reason not in SHEDDING
    ]
    for node in filter(_is_left_over, draining):
        cycle.wake(node, _LEFT_OVER)
    draining = [node for node in draining if node.name not in cycle.wanted]
    for node in draining:
        cycle.simulation.close(node)
    # In the order in which they began, or the same pods might not seem to fit a moment later.
    for node in _in_drain_order(cycle, draining):
        homes = _reschedule(cycle, node, _homes_in_order(cycle, node))
        if isinstance(homes, Why):
            cycle.wake(node, homes)
            continue
        _steer_to(cycle, node, homes)
        if _has_stalled(cycle, node):
            # Its pods keep their room in the simulation, so other drains can begin beside it.
            cycle.kept.update(dict.fromkeys(homes - cycle.kept.keys(), _RECEIVING))
        else:
            cycle.claimed |= homes
            cycle.moving = True


def _is_left_over(node: NodeView) -> bool:
    """Without its repack, a drain would evict all of the remaining replicas at once."""
    repacked = node.state.why.reason is Reason.REPACKED
    return repacked and not all(pod.terminating for pod in node.workload)


def start_drains(cycle: Cycle) -> None:
    """Drain the lightly used nodes whose pods fit elsewhere, and steer the pods of all drains."""
    light = [(node, b) for b in cycle.drain_budgets for node in b.light if not b.pool.repacks]
    if light and (cycle.moving or cycle.claimed):
        # Room that other pods are about to take cannot be promised again.
        cycle.plan.reasons.update((node.name, _UNSETTLED) for node, _ in light)
    elif light:
        cycle.moving = _drain(cycle, light)
    if cycle.moving or any(each.pods for each in cycle.history.progress.values()):
        cycle.plan.avoid.update(
            node.name
            for node in cycle.usable(Phase.AWAKE)
            if not stays(cycle, node) and cycle.pools[node.pool].policy.enforce
        )
        cycle.plan.avoid.difference_update(cycle.plan.homes)


def give_way(cycle: Cycle) -> None:
    """Call off a drain that has stalled, if another node of its pool waits for its slot."""
    for pool in cycle.pools.values() if cycle.history.progress else ():
        draining = (node for node in pool.phases[Phase.DRAINING] if node.name not in cycle.wanted)
        stalled = next((node for node in draining if _has_stalled(cycle, node)), None)
        if stalled and free_slots(pool) <= 0:
            reasons = (cycle.plan.reasons.get(node.name) for node in pool.phases[Phase.AWAKE])
            if any(why and why.reason is Reason.SLEEP_LIMIT for why in reasons):
                cycle.wake(stalled, _STALLED)


def _has_stalled(cycle: Cycle, node: NodeView) -> bool:
    stalls_at = cycle.history.stalls_at(node, cycle.now)
    cycle.requeue_at(stalls_at)
    return cycle.now >= stalls_at and node.name not in cycle.plan.evict_now


def _steer_to(cycle: Cycle, source: NodeView, homes: set[str]) -> None:
    """Mark the nodes that the source's pods should go to, and those to avoid.

    A consolidation may fill empty nodes, and must not fill those that draw as much.
    """
    upward = source.state.why.reason in _FOR_WATTS
    for node in cycle.usable(Phase.AWAKE):
        if not cycle.pools[node.pool].policy.enforce:
            continue
        if node.name in homes and (upward or stays(cycle, node)):
            cycle.plan.homes.add(node.name)
        elif upward and node.pool == source.pool and not (node.blocker or thriftier(node, source)):
            cycle.plan.avoid.add(node.name)


def stays(cycle: Cycle, node: NodeView) -> bool:
    """Return whether the node will stay awake, so that pods may be moved onto it.

    Moving pods to a node that is empty, or may be so again in a moment, would save nothing.
    """
    if node.blocker or not node.pool:
        return True
    if not node.workload:
        return False
    in_use_since = max(node.state.woke_at, cycle.recall(FILLED_AT).get(node.name, LONG_AGO))
    settled_at = in_use_since + cycle.pools[node.pool].policy.sleep.timeout_seconds(node.profile)
    cycle.requeue_at(settled_at)
    return cycle.now >= settled_at


def _homes_in_order(cycle: Cycle, source: NodeView) -> list[NodeView]:
    """Return the nodes that the drain began with, in their order, and then the others."""
    awake = cycle.usable(Phase.AWAKE)
    if source.state.why.reason in _FOR_WATTS:
        grade = grades(awake, Placement.ENERGY)
        awake.sort(key=lambda n: (n.pool != source.pool, grade[n.name], -n.utilization))
    else:
        awake.sort(
            key=lambda n: (not (stays(cycle, n) and _suits(cycle, n, source)), -n.utilization)
        )
    return awake


def _suits(cycle: Cycle, home: NodeView, source: NodeView) -> bool:
    by_energy = cycle.pools[source.pool].policy.placement in BY_ENERGY
    return not by_energy or home.pool != source.pool or may_receive(home, source)


def _drain(cycle: Cycle, light: list[tuple[NodeView, DrainBudget]]) -> bool:
    staying = [node for node in cycle.usable(Phase.AWAKE) if stays(cycle, node)]
    staying.sort(key=lambda node: -node.utilization)
    budgets = {pool.name: evictions_left(cycle, pool) for pool in cycle.pools.values()}
    receiving: set[str] = set()
    started = False
    # Enforced pools choose first: the room that an observed pool would use is not really taken.
    budget_of = {node.name: budget for node, budget in light}
    nodes = _in_drain_order(cycle, [node for node, _ in light])
    for node in sorted(nodes, key=lambda node: not cycle.pools[node.pool].policy.enforce):
        left = budget_of[node.name]
        outcome: Why | set[str]
        if node.name in receiving:
            outcome = _RECEIVING
        elif why := against_moving(cycle, node):
            outcome = why
        elif left.above_floor <= 0:
            outcome = MIN_AWAKE
        elif len(node.workload) > budgets[node.pool]:
            outcome = EVICTION_BUDGET
        elif left.slots <= 0:
            outcome = SLEEP_LIMIT
        else:
            outcome = _reschedule(cycle, node, staying, partial(_suits, cycle, source=node))
        if isinstance(outcome, Why):
            cycle.plan.reasons[node.name] = outcome
            continue
        receiving |= outcome
        staying = [other for other in staying if other is not node]
        budgets[node.pool] -= len(node.workload)
        left.above_floor -= 1
        left.slots -= 1
        started |= left.pool.policy.enforce
        cycle.sleep(node, _LIGHTLY_USED)
    return started


def _in_drain_order(cycle: Cycle, nodes: list[NodeView]) -> list[NodeView]:
    """Sort the worst grade of node first, and within a grade the cheapest to empty."""
    grade: dict[str, int] = {}
    for name in {node.pool for node in nodes}:
        grade |= grades((n for n in nodes if n.pool == name), cycle.pools[name].policy.placement)
    return sorted(
        nodes, key=lambda n: (-grade[n.name], eviction_joules(n, cycle.now), n.utilization, n.name)
    )


def evictions_left(cycle: Cycle, pool: Pool) -> int:
    """Return how many more pods the pool's hourly limit allows to be evicted now."""
    left = pool.policy.drain.evictions_per_hour
    for nodes in pool.phases.values():
        for node in nodes:
            for time, pods in node.state.evictions:
                if cycle.now < time + EVICTION_WINDOW_SECONDS:
                    left -= pods
                    cycle.requeue_at(time + EVICTION_WINDOW_SECONDS)
    return left


def _reschedule(
    cycle: Cycle,
    node: NodeView,
    others: Sequence[NodeView],
    suits: Callable[[NodeView], bool] = lambda _: True,
) -> set[str] | Why:
    """Move the node's pods on the simulation, and return where they went; or say why not."""
    moves = reschedule(cycle, node, others, suits)
    if isinstance(moves, PodView):
        return why_homeless(cycle, node, moves, others)
    cycle.plan.targets.update((pod.uid, home.name) for home, pod in moves)
    return {home.name for home, _ in moves}
