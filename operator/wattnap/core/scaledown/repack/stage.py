"""Moves pods onto the cheapest set of nodes that holds them, under the Standard preset.

A search chooses the nodes to empty and a home for each of their pods. This module decides when to
search, and carries the result out: it wakes the homes, closes every node that is to sleep, and
drains those as `maxConcurrentSleeps` allows. Each decision checks that the pods still fit.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.framework.drain_history import REPLACEMENT_SECONDS, STALL_SECONDS
from wattnap.core.framework.headroom import has_room_for
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.consolidation import STEADY, WANTED, Steady
from wattnap.core.scaledown.drain import HOMES, evictions_left
from wattnap.core.scaledown.emptiness import free_slots
from wattnap.core.scaledown.move_costs import against_moving
from wattnap.core.scaledown.repack.choices import MOST_MOVABLE, choose_from, sort_nodes
from wattnap.core.scaledown.repack.layout import lay_out
from wattnap.core.scaledown.repack.search import Search
from wattnap.core.scaledown.repack.state import REPACKING, Repack, Repacking
from wattnap.core.scaledown.repack.waves import evict_in_waves
from wattnap.core.scaledown.reschedule import why_homeless

_REPACKED = Why(Reason.REPACKED, "its pods fit on a set of nodes that draws fewer watts")
_NEXT = Why(Reason.SLEEP_LIMIT, "its pods are to be moved, once their nodes and a slot are ready")
_RECEIVING = Why(Reason.RECEIVING_PODS, "it is to take the pods of nodes that are drained")
_CHEAPEST = Why(Reason.NOT_WORTH_IT, "no cheaper set of nodes was found for its pods")
_SEARCH_AGAIN_SECONDS = 600
_SEARCH_PAUSE_SECONDS_PER_NODE = 0.1
_LONGEST_SEARCH_PAUSE_SECONDS = 30
_FIRST_BACKOFF_SECONDS = 60
_LONGEST_BACKOFF_SECONDS = 3600


def place_replacements(cycle: Cycle) -> None:
    """Count the pending replacements of evicted pods on their homes, and not as new demand."""
    repack = cycle.recall(REPACKING).current
    if not (repack and cycle.snapshot.pending):
        return
    homes = [node for node in cycle.usable(Phase.AWAKE) if node.name in repack.homes]
    homes.sort(key=lambda node: node.name != repack.open_home)
    others = []
    for pod in cycle.snapshot.pending:
        watched = cycle.history.watched.get(pod.owner)
        expected = watched and watched.unplaced and pod.uid not in watched.uids
        if expected and (home := next((n for n in homes if cycle.simulation.admits(n, pod)), None)):
            cycle.simulation.add(home, pod)
        else:
            others.append(pod)
    cycle.snapshot = replace(cycle.snapshot, pending=others)


def continue_repack(cycle: Cycle) -> None:
    """Take the repack under way one step further, or end it."""
    _keep(cycle, _continue(cycle, cycle.recall(REPACKING)))


def start_repack(cycle: Cycle) -> None:
    """Search for a cheaper set of nodes if the time has come, and begin to move the pods there."""
    _keep(cycle, _start(cycle, cycle.recall(REPACKING), cycle.recall(STEADY)))


def note_homes(cycle: Cycle) -> None:
    """Remember where pods are meant to go, so that the next decision can tell if they did."""
    repack = cycle.recall(REPACKING).current
    cycle.remember(HOMES, repack.homes if repack else frozenset(cycle.plan.homes))


def _keep(cycle: Cycle, repacking: Repacking) -> None:
    cycle.remember(REPACKING, repacking)
    cycle.moving |= repacking.current is not None


def _continue(cycle: Cycle, before: Repacking) -> Repacking:
    if (repack := before.current) is None:
        return before
    nodes = {node.name: node for node in cycle.snapshot.nodes}
    sources = [nodes[name] for name in repack.sources if name in nodes and nodes[name].workload]
    draining = [node for node in sources if _is_ours(cycle, node)]
    waiting = [node for node in sources if node.state.phase is Phase.AWAKE]
    homes = [nodes[name] for name in sorted(repack.homes) if name in nodes]
    if len(homes) < len(repack.homes) or not _can_all_receive(cycle, homes):
        return _given_up(cycle, before)
    # A node that has been emptied may be woken for other pods, and is then no source any more.
    repack = replace(repack, sources=tuple(node.name for node in sources))
    if not _may_go_on(cycle, repack, waiting):
        # The drains that have begun are finished, and the other nodes are left for a new search.
        before, waiting = _given_up(cycle, before), []
        repack = replace(repack, sources=tuple(node.name for node in draining), complete=False)
    if not (draining or waiting or cycle.history.in_flight):
        return Repacking() if repack.complete else replace(before, current=None)
    if step := _step(cycle, repack, draining, waiting, homes):
        return replace(before, current=step)
    return _given_up(cycle, before) if repack.complete else replace(before, current=None)


def _start(cycle: Cycle, before: Repacking, steady: Steady) -> Repacking:
    pools = [pool for pool in cycle.pools.values() if pool.repacks]
    if before.current or not pools:
        return before
    nodes = sort_nodes(cycle, pools, steady)
    cycle.plan.reasons.update(nodes.reasons)
    if not nodes.movable:
        return replace(before, ready_since=None)
    for node in nodes.movable:
        cycle.plan.reasons[node.name] = before.reasons.get(node.name, _CHEAPEST)
    ready_since = cycle.now if before.ready_since is None else before.ready_since
    before = replace(before, ready_since=ready_since)
    # One search over all nodes moves each pod once, where several could move some pods twice.
    waits = (cycle.pools[n.pool].policy.sleep.timeout_seconds(n.profile) for n in nodes.settling)
    due = max(before.not_before, ready_since + max(waits, default=0))
    inputs = _fingerprint(cycle, pools, nodes.movable)
    if inputs == before.searched and len(nodes.movable) <= max(MOST_MOVABLE, before.nodes_seen):
        due = max(due, before.searched_at + _SEARCH_AGAIN_SECONDS)
    cycle.requeue_at(due)
    unsettled = cycle.moving or any(not pod.unschedulable for pod in cycle.snapshot.pending)
    if cycle.now < due or unsettled:
        return before

    search = Search(cycle, choose_from(cycle, pools, nodes.movable, before.turn))
    if layout := search.run():
        repack = Repack(
            sources=tuple(node.name for node in layout.sources),
            homes=frozenset(node.name for node in layout.homes),
            targets={pod.uid: home.name for home, pod in layout.moves},
            began_at=cycle.now,
            active_at=cycle.now,
        )
        return _continue(cycle, Repacking(repack, failures=before.failures))
    cycle.plan.reasons.update(search.reasons)
    pause = min(_SEARCH_PAUSE_SECONDS_PER_NODE * len(steady), _LONGEST_SEARCH_PAUSE_SECONDS)
    known = {n.name: before.reasons[n.name] for n in nodes.movable if n.name in before.reasons}
    cycle.requeue_at(cycle.now + (pause if len(steady) > MOST_MOVABLE else _SEARCH_AGAIN_SECONDS))
    return replace(
        before,
        reasons=known | search.reasons,
        searched=inputs,
        searched_at=cycle.now,
        not_before=cycle.now + pause,
        turn=before.turn + 1,
        nodes_seen=(before.nodes_seen if inputs == before.searched else 0) + MOST_MOVABLE // 2,
    )


def _fingerprint(cycle: Cycle, pools: Sequence[Pool], movable: Sequence[NodeView]) -> int:
    """Return a number that changes when a new search could give another answer."""
    nodes = [
        (
            n.name,
            n.state.phase,
            n.usable,
            n.taints,
            *n.free.values(),
            bool(n.eviction_blocker or n.blocker),
        )
        for n in cycle.snapshot.nodes
    ]
    limits = [
        (
            pool.policy.min_awake,
            pool.policy.drain.spread_nodes,
            pool.policy.drain.payback_seconds,
            evictions_left(cycle, pool),
            pool.headroom is None,
        )
        for pool in pools
    ]
    return hash((*nodes, *limits, *(node.name for node in movable)))


def _is_ours(cycle: Cycle, node: NodeView) -> bool:
    draining = node.state.phase is Phase.DRAINING and node.name not in cycle.wanted
    return draining and node.state.why.reason is Reason.REPACKED


def _can_all_receive(cycle: Cycle, homes: Sequence[NodeView]) -> bool:
    return all(_can_receive(cycle, home) for home in homes) and all(
        has_room_for(cycle.pools[name].headroom, (n for n in homes if n.pool == name), cycle.wanted)
        for name in {home.pool for home in homes}
    )


def _can_receive(cycle: Cycle, home: NodeView) -> bool:
    if not home.usable or (
        home.name in cycle.plan.orders and not cycle.plan.orders[home.name].awake
    ):
        return False
    if home.state.phase is Phase.ASLEEP:
        return cycle.pools[home.pool].repacks
    return home.state.phase in (Phase.AWAKE, Phase.WAKING)


def _may_go_on(cycle: Cycle, repack: Repack, waiting: Sequence[NodeView]) -> bool:
    """Whether the nodes whose drains have not begun may all still be drained."""
    # A pod that the scheduler has not tried yet may well fit on a node that stays.
    room_is_short = any(pod.unschedulable for pod in cycle.snapshot.pending)
    for node in waiting:
        called_off = node.state.since > repack.began_at
        wanted = node.name in cycle.kept or (room_is_short and node.name in cycle.claimed)
        held = node.eviction_blocker or node.blocker or against_moving(cycle, node)
        shed = node.name in cycle.plan.orders
        if (
            called_off
            or wanted
            or held
            or shed
            or not (node.usable and cycle.pools[node.pool].repacks)
        ):
            return False
    return all(
        sum(len(node.workload) for node in waiting if node.pool == name)
        <= evictions_left(cycle, cycle.pools[name])
        for name in {node.pool for node in waiting}
    )


def _step(
    cycle: Cycle,
    repack: Repack,
    draining: list[NodeView],
    waiting: list[NodeView],
    homes: list[NodeView],
) -> Repack | None:
    """Return the repack as it goes on, or None if it cannot."""
    booting = any(home.state.phase is not Phase.AWAKE for home in homes)
    progress = (cycle.history.progress.get(node.name) for node in draining)
    active_at = max([repack.active_at, *(each.changed_at for each in progress if each)])
    # A boot, a shutdown and a pod's grace period each have a timeout of their own.
    if (
        any(home.state.phase is Phase.WAKING for home in homes)
        or any(p.phases[Phase.STOPPING] for p in cycle.pools.values() if waiting)
        or any(all(pod.terminating for pod in node.workload) for node in draining)
    ):
        active_at = cycle.now
    dependencies = max((n.wait_seconds for n in homes if n.state.phase is Phase.ASLEEP), default=0)
    stalls_at = active_at + REPLACEMENT_SECONDS + STALL_SECONDS / 2 + dependencies
    if cycle.now >= stalls_at:
        return None
    cycle.requeue_at(stalls_at)

    sources = draining + waiting
    moves = lay_out(cycle, sources, homes, repack.targets)
    if isinstance(moves, list):
        targets: Mapping[str, str] = {pod.uid: home.name for home, pod in moves}
    elif any(not pod.unschedulable for pod in cycle.snapshot.pending):
        # Those pods may not take the room that the simulation has given them, so the repack waits.
        targets = {}
    else:
        cycle.plan.reasons[moves[0].name] = why_homeless(cycle, *moves, homes)
        return None
    repack = replace(repack, targets=targets or repack.targets, active_at=active_at)

    for home in homes:
        cycle.claimed.add(home.name)
        cycle.kept.setdefault(home.name, _RECEIVING if home.workload else WANTED)
        if home.state.phase is Phase.ASLEEP:
            cycle.wake(home, WANTED)
    # A node whose last drain got stuck must not take the only slot again.
    for node in sorted(waiting, key=lambda node: node.state.failures):
        pool = cycle.pools[node.pool]
        if not booting and isinstance(moves, list) and free_slots(pool) > 0 and _above_floor(pool):
            cycle.sleep(node, _REPACKED)
            # The later stages must not count on this node.
            pool.phases[Phase.AWAKE].remove(node)
        else:
            cycle.kept[node.name] = cycle.plan.reasons[node.name] = _NEXT
    if booting:
        cycle.plan.avoid.update(node.name for node in waiting)
        cycle.plan.evict_now.update((node.name, frozenset()) for node in draining)
        return repack
    return evict_in_waves(cycle, repack, sources, paused=not isinstance(moves, list))


def _above_floor(pool: Pool) -> bool:
    return sum(node.usable for node in pool.phases[Phase.AWAKE]) > pool.policy.min_awake


def _given_up(cycle: Cycle, before: Repacking) -> Repacking:
    """Wait longer after each repack that fails, lest nodes be woken for nothing over and over."""
    pause = min(_FIRST_BACKOFF_SECONDS * 2 ** min(before.failures, 16), _LONGEST_BACKOFF_SECONDS)
    return Repacking(failures=before.failures + 1, not_before=cycle.now + pause)
