"""Empties lightly used nodes whose pods all fit on the nodes that stay."""

from collections.abc import Callable, Sequence
from functools import partial

from wattnap.core.framework.cycle import Draft, Pool
from wattnap.core.model.device import EVICTION_WINDOW_SECONDS, LONG_AGO, SHEDDING, Phase
from wattnap.core.model.rank import BY_ENERGY, Placement, grades
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.emptiness import SLEEP_LIMIT, Leftover, free_slots
from wattnap.core.scaledown.move_costs import against_moving, eviction_joules
from wattnap.core.scaledown.reschedule import rehouse, why_homeless
from wattnap.core.scaledown.savings import may_receive, thriftier
from wattnap.core.scaleup.floors import MIN_AWAKE

_LIGHTLY_USED = Why(Reason.LIGHTLY_USED, "it was lightly used, and its pods fit on other nodes")
_UNSETTLED = Why(Reason.SLEEP_LIMIT, "it waits until the pods now on the move have found nodes")
EVICTION_BUDGET = Why(Reason.EVICTION_BUDGET, "moving its pods would pass maxEvictionsPerHour")
_RECEIVING = Why(Reason.RECEIVING_PODS, "it is to take the pods of a node that is drained")
_STALLED = Why(Reason.DRAIN_STALLED, "its drain made no progress, and other nodes were waiting")
_LEFT_OVER = Why(Reason.DRAIN_STALLED, "the move that its drain was part of has ended")
_FOR_WATTS = (Reason.INEFFICIENT, Reason.REPACKED)


def stop_useless_drains(draft: Draft) -> None:
    """Call off each drain that has yet to evict a pod whose sibling was moved in vain."""
    if not draft.history.setbacks:
        return
    for pool in draft.pools.values():
        for node in pool.phases[Phase.DRAINING]:
            if node.state.why.reason not in SHEDDING and not node.state.cycling:
                left = (pod for pod in node.workload if not pod.terminating)
                setbacks = (draft.history.objection(pod, draft.now) for pod in left)
                if why := next(filter(None, setbacks), None):
                    draft.wake(node, why)


def review_drains(draft: Draft) -> bool:
    """Call off each drain whose pods no longer fit. Returns whether any is still moving pods."""
    moving = draft.history.in_flight
    draining = [
        node
        for pool in draft.pools.values()
        for node in pool.phases[Phase.DRAINING]
        if node.state.draining
        and node.name not in draft.wanted
        and node.name not in draft.plan.evict_now
        and node.state.why.reason not in SHEDDING
    ]
    for node in filter(_is_left_over, draining):
        draft.wake(node, _LEFT_OVER)
    draining = [node for node in draining if node.name not in draft.wanted]
    for node in draining:
        draft.trial.close(node)
    # In the order in which they began, or the same pods might not seem to fit a moment later.
    for node in _in_drain_order(draft, draining):
        homes = _rehouse(draft, node, _homes_in_order(draft, node))
        if isinstance(homes, Why):
            draft.wake(node, homes)
            continue
        _steer_to(draft, node, homes)
        if _has_stalled(draft, node):
            # Its pods keep their room in the trial, so other drains can begin beside it.
            draft.kept.update(dict.fromkeys(homes - draft.kept.keys(), _RECEIVING))
        else:
            draft.claimed |= homes
            moving = True
    return moving


def _is_left_over(node: NodeView) -> bool:
    """Without its repack, a drain would evict all of the remaining replicas at once."""
    repacked = node.state.why.reason is Reason.REPACKED
    return repacked and not all(pod.terminating for pod in node.workload)


def start_drains(draft: Draft, leftovers: Sequence[Leftover], moving: bool) -> None:
    """Drain the lightly used nodes whose pods fit elsewhere, and steer the pods of all drains."""
    light = [(node, leftover) for leftover in leftovers for node in leftover.light]
    if light and (moving or draft.claimed):
        # Room that other pods are about to take cannot be promised again.
        draft.plan.reasons.update((node.name, _UNSETTLED) for node, _ in light)
    elif light:
        moving = _drain(draft, light)
    if moving or any(each.pods for each in draft.history.progress.values()):
        draft.plan.avoid.update(
            node.name
            for node in draft.usable(Phase.AWAKE)
            if not stays(draft, node) and draft.pools[node.pool].policy.enforce
        )
        draft.plan.avoid.difference_update(draft.plan.homes)


def give_way(draft: Draft) -> None:
    """Call off a drain that has stalled, if another node of its pool waits for its slot."""
    for pool in draft.pools.values() if draft.history.progress else ():
        draining = (node for node in pool.phases[Phase.DRAINING] if node.name not in draft.wanted)
        stalled = next((node for node in draining if _has_stalled(draft, node)), None)
        if stalled and free_slots(pool) <= 0:
            reasons = (draft.plan.reasons.get(node.name) for node in pool.phases[Phase.AWAKE])
            if any(why and why.reason is Reason.SLEEP_LIMIT for why in reasons):
                draft.wake(stalled, _STALLED)


def _has_stalled(draft: Draft, node: NodeView) -> bool:
    stalls_at = draft.history.stalls_at(node, draft.now)
    draft.look_at(stalls_at)
    return draft.now >= stalls_at and node.name not in draft.plan.evict_now


def _steer_to(draft: Draft, source: NodeView, homes: set[str]) -> None:
    """A consolidation may fill empty nodes, and must not fill those that draw as much."""
    upward = source.state.why.reason in _FOR_WATTS
    for node in draft.usable(Phase.AWAKE):
        if not draft.pools[node.pool].policy.enforce:
            continue
        if node.name in homes and (upward or stays(draft, node)):
            draft.plan.homes.add(node.name)
        elif upward and node.pool == source.pool and not (node.blocker or thriftier(node, source)):
            draft.plan.avoid.add(node.name)


def stays(draft: Draft, node: NodeView) -> bool:
    """Moving pods to a node that is empty, or may be so again in a moment, would save nothing."""
    if node.blocker or not node.pool:
        return True
    if not node.workload:
        return False
    in_use_since = max(node.state.woke_at, draft.filled_at.get(node.name, LONG_AGO))
    settled_at = in_use_since + draft.pools[node.pool].policy.sleep.timeout_seconds(node.profile)
    draft.look_at(settled_at)
    return draft.now >= settled_at


def _homes_in_order(draft: Draft, source: NodeView) -> list[NodeView]:
    """The nodes that were chosen from when the drain began, in that order, and then the others."""
    awake = draft.usable(Phase.AWAKE)
    if source.state.why.reason in _FOR_WATTS:
        grade = grades(awake, Placement.ENERGY)
        awake.sort(key=lambda n: (n.pool != source.pool, grade[n.name], -n.utilization))
    else:
        awake.sort(
            key=lambda n: (not (stays(draft, n) and _suits(draft, n, source)), -n.utilization)
        )
    return awake


def _suits(draft: Draft, home: NodeView, source: NodeView) -> bool:
    by_energy = draft.pools[source.pool].policy.placement in BY_ENERGY
    return not by_energy or home.pool != source.pool or may_receive(home, source)


def _drain(draft: Draft, light: list[tuple[NodeView, Leftover]]) -> bool:
    staying = [node for node in draft.usable(Phase.AWAKE) if stays(draft, node)]
    staying.sort(key=lambda node: -node.utilization)
    budgets = {pool.name: evictions_left(draft, pool) for pool in draft.pools.values()}
    receiving: set[str] = set()
    started = False
    # Enforced pools choose first: the room that an observed pool would use is not really taken.
    leftover_of = {node.name: leftover for node, leftover in light}
    nodes = _in_drain_order(draft, [node for node, _ in light])
    for node in sorted(nodes, key=lambda node: not draft.pools[node.pool].policy.enforce):
        left = leftover_of[node.name]
        outcome: Why | set[str]
        if node.name in receiving:
            outcome = _RECEIVING
        elif why := against_moving(draft, node):
            outcome = why
        elif left.above_floor <= 0:
            outcome = MIN_AWAKE
        elif len(node.workload) > budgets[node.pool]:
            outcome = EVICTION_BUDGET
        elif left.slots <= 0:
            outcome = SLEEP_LIMIT
        else:
            outcome = _rehouse(draft, node, staying, partial(_suits, draft, source=node))
        if isinstance(outcome, Why):
            draft.plan.reasons[node.name] = outcome
            continue
        receiving |= outcome
        staying = [other for other in staying if other is not node]
        budgets[node.pool] -= len(node.workload)
        left.above_floor -= 1
        left.slots -= 1
        started |= left.pool.policy.enforce
        draft.sleep(node, _LIGHTLY_USED)
    return started


def _in_drain_order(draft: Draft, nodes: list[NodeView]) -> list[NodeView]:
    """The worst grade of node first, and within a grade the node that is cheapest to empty."""
    grade: dict[str, int] = {}
    for name in {node.pool for node in nodes}:
        grade |= grades((n for n in nodes if n.pool == name), draft.pools[name].policy.placement)
    return sorted(
        nodes, key=lambda n: (-grade[n.name], eviction_joules(n, draft.now), n.utilization, n.name)
    )


def evictions_left(draft: Draft, pool: Pool) -> int:
    left = pool.policy.drain.evictions_per_hour
    for nodes in pool.phases.values():
        for node in nodes:
            for time, pods in node.state.evictions:
                if draft.now < time + EVICTION_WINDOW_SECONDS:
                    left -= pods
                    draft.look_at(time + EVICTION_WINDOW_SECONDS)
    return left


def _rehouse(
    draft: Draft,
    node: NodeView,
    others: Sequence[NodeView],
    suits: Callable[[NodeView], bool] = lambda _: True,
) -> set[str] | Why:
    """Move the node's pods on the trial, and return where they went; or say why not."""
    moves = rehouse(draft, node, others, suits)
    if isinstance(moves, PodView):
        return why_homeless(draft, node, moves, others)
    return {home.name for home, _ in moves}
