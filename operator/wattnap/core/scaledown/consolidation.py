"""Moves the pods of hungry nodes to thriftier ones in their pool, waking those if that pays.

The moves are worked out afresh at every decision, so a restart loses none. A boot already under
way costs nothing more, which makes a plan only better once begun. Pods move only to nodes that
are thriftier, and no drain moves them back (see `savings.may_receive`), so they cannot circle.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.framework.headroom import has_room_for
from wattnap.core.framework.memory import Key
from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import EVICTION_WINDOW_SECONDS, Phase
from wattnap.core.model.rank import Placement, grades, rank, worst_first
from wattnap.core.model.snapshot import NodeView
from wattnap.core.model.wear import rested_at
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.drain import evictions_left
from wattnap.core.scaledown.emptiness import free_slots
from wattnap.core.scaledown.move_costs import (
    against_moving,
    boot_joules,
    eviction_joules,
    shutdown_joules,
)
from wattnap.core.scaledown.reschedule import Moves, reschedule, restore
from wattnap.core.scaledown.savings import cpu_ratio, outdone, running_watts, thriftier, used_cpus

Steady = Mapping[str, tuple[float, int]]
"""For each node whose pods could be moved, when it last gained one, and how many it has."""
STEADY: Key[Steady] = Key("steady", {})

_INEFFICIENT = Why(Reason.INEFFICIENT, "its pods draw fewer watts on other nodes")
WANTED = Why(Reason.CONSOLIDATION, "it is to take the pods of nodes that draw more")
_READINESS = (Phase.AWAKE, Phase.WAKING, Phase.ASLEEP)


@dataclass(slots=True)
class _Batch:
    sources: list[NodeView]
    homes: dict[str, NodeView]
    gain_joules: float
    targets: dict[str, str]


def note_steady(cycle: Cycle) -> None:
    """Note when each node whose pods could be moved last gained one, and how many it has."""
    before = cycle.recall(STEADY)
    steady: dict[str, tuple[float, int]] = {}
    for pool in cycle.named_pools:
        for node in pool.phases[Phase.AWAKE] if pool.consolidates else ():
            if node.workload and not node.eviction_blocker:
                since, pods = before.get(node.name, (cycle.now, 0))
                count = len(node.workload)
                steady[node.name] = (cycle.now if count > pods else since, count)
    cycle.remember(STEADY, steady)


def consolidate(cycle: Cycle) -> None:
    """Begin the moves that pay, in the pools under the Cautious preset."""
    steady = cycle.recall(STEADY)
    for pool in cycle.named_pools if steady else ():
        if pool.consolidates and not pool.repacks:
            movable = [node for node in pool.phases[Phase.AWAKE] if node.name in steady]
            if movable and (batch := _find(cycle, pool, movable, steady)):
                cycle.moving = _carry_out(cycle, pool, batch, cycle.moving)


def _find(cycle: Cycle, pool: Pool, movable: list[NodeView], steady: Steady) -> _Batch | None:
    homes = [n for phase in _READINESS for n in pool.phases[phase] if _can_host(cycle, n)]
    if not (movable := outdone(movable, homes)):
        return None
    grade = grades(homes, Placement.ENERGY)
    homes.sort(key=lambda n: (grade[n.name], _READINESS.index(n.state.phase), -n.utilization))
    unlike = {rank(home, Placement.ENERGY): home for home in homes}.values()
    sources = [
        node
        for node in movable
        if any(thriftier(home, node) for home in unlike)
        and _may_leave(cycle, pool, node, steady[node.name][0])
    ]
    if not sources:
        return None
    sources.sort(key=lambda n: (worst_first(n, Placement.ENERGY), n.utilization, n.name))
    # If the best nodes are not worth their boots, those in use may still have room.
    in_use = [home for home in homes if home.workload or home.blocker]
    return _best_batch(cycle, pool, sources, homes) or _best_batch(cycle, pool, sources, in_use)


def _can_host(cycle: Cycle, node: NodeView) -> bool:
    if not node.usable or node.name in cycle.kept or node.free.get("cpu", 0) <= 0:
        return False
    if node.state.phase is Phase.ASLEEP:
        return not (node.blocker or node.state.failures or cycle.forbids(node))
    return True


def _may_leave(cycle: Cycle, pool: Pool, node: NodeView, steady_since: float) -> bool:
    if not node.usable or node.blocker or node.name in cycle.claimed or node.name in cycle.kept:
        return False
    due = leaves_at(pool, node, steady_since)
    cycle.requeue_at(due)
    return cycle.now >= due and not against_moving(cycle, node)


def leaves_at(pool: Pool, node: NodeView, steady_since: float) -> float:
    """Return when the node's timers let its pods be moved."""
    sleep, state = pool.policy.sleep, node.state
    due = max(
        steady_since + sleep.timeout_seconds(node.profile),
        state.woke_at + sleep.min_awake_seconds,
        state.retry_at,
        rested_at(state.shutdowns, sleep.cycles_per_day),
    )
    if state.evictions and state.woke_at > state.evictions[-1][0]:
        # It was emptied, and has pods again: the scheduler may not put them where we expect.
        due = max(due, state.evictions[-1][0] + EVICTION_WINDOW_SECONDS)
    return due


def _best_batch(
    cycle: Cycle, pool: Pool, sources: list[NodeView], homes: list[NodeView]
) -> _Batch | None:
    """Return the run of sources, worst first, that gains most.

    Several may share the cost of one boot.
    """
    budget, slots = evictions_left(cycle, pool), max(free_slots(pool), 1)
    awake = sum(node.usable for node in pool.phases[Phase.AWAKE])
    tried: list[tuple[NodeView, Moves]] = []
    homeless: set[Needs] = set()
    used: dict[str, NodeView] = {}
    best = None
    for source in sources:
        pods = source.workload
        if source.name in used or len(pods) > budget or any(p.needs in homeless for p in pods):
            continue
        moves = reschedule(cycle, source, homes, partial(thriftier, source=source))
        if not isinstance(moves, list):
            homeless.add(moves.needs)
            continue
        with_these = used | {home.name: home for home, _ in moves}
        # Waking only some of the homes would cost their boots and move nothing.
        if not has_room_for(pool.headroom, with_these.values(), cycle.wanted):
            restore(cycle, (source,), moves)
            continue
        tried.append((source, moves))
        used, budget = with_these, budget - len(pods)
        homes = [home for home in homes if home is not source]
        coming = sum(home.state.phase is not Phase.AWAKE for home in used.values())
        gain = _gain_joules(tried, pool.policy.drain.payback_seconds, cycle.now)
        keeps_floor = awake + coming - len(tried) >= pool.policy.min_awake
        if keeps_floor and gain > (best.gain_joules if best else 0):
            targets = {pod.uid: home.name for _, each in tried for home, pod in each}
            best = _Batch([node for node, _ in tried], used, gain, targets)
        if best and len(tried) >= slots:
            break
    for source, moves in reversed(tried):
        restore(cycle, (source,), moves)
    return best


def _gain_joules(tried: list[tuple[NodeView, Moves]], payback_seconds: float, now: float) -> float:
    saved_watts = cost = 0.0
    homes: dict[str, tuple[NodeView, float]] = {}
    for source, moves in tried:
        saved_watts += running_watts(source, used_cpus(source))
        cost += shutdown_joules(source) + eviction_joules(source, now)
        for home, pod in moves:
            added = dict(pod.needs.requests).get("cpu", 0) / 1000 * cpu_ratio(source, home)
            homes[home.name] = home, homes.get(home.name, (home, 0))[1] + added
    for home, added in homes.values():
        saved_watts -= running_watts(home, used_cpus(home) + added)
        if home.workload or home.blocker:
            saved_watts += running_watts(home, used_cpus(home))
        if home.state.phase is Phase.ASLEEP:
            cost += boot_joules(home)
    return saved_watts * payback_seconds - cost


def _carry_out(cycle: Cycle, pool: Pool, batch: _Batch, moving: bool) -> bool:
    # Room that other pods are about to take cannot be promised again.
    unsettled = moving or any(not pod.unschedulable for pod in cycle.snapshot.pending)
    for name, home in batch.homes.items():
        cycle.claimed.add(name)
        cycle.kept[name] = WANTED
        if home.state.phase is Phase.ASLEEP and not unsettled:
            cycle.wake(home, WANTED, capped=True)
    leaving = batch.sources[: max(free_slots(pool), 0)]
    ready = all(home.state.phase is Phase.AWAKE for home in batch.homes.values())
    if unsettled or not ready or not leaving:
        return moving
    for source in leaving:
        cycle.sleep(source, _INEFFICIENT)
    cycle.plan.homes.update(batch.homes)
    cycle.plan.targets.update(batch.targets)
    # The later stages must not count on these nodes.
    awake = pool.phases[Phase.AWAKE]
    awake[:] = [node for node in awake if node.name not in cycle.plan.orders]
    return True
