"""Moves pods onto the cheapest set of nodes that holds them, under the Standard preset.

A search chooses the nodes to empty and a home for each of their pods. This module decides when to
search, and carries the result out: it wakes the homes, closes every node that is to sleep, and
drains those as `maxConcurrentSleeps` allows. Each decision checks that the pods still fit.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from wattnap.core.framework.cycle import Draft, Pool
from wattnap.core.framework.drain_history import REPLACEMENT_SECONDS, STALL_SECONDS
from wattnap.core.framework.headroom import has_room_for
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Repack, Repacking
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.consolidation import WANTED, Steady, repacks
from wattnap.core.scaledown.drain import evictions_left
from wattnap.core.scaledown.emptiness import free_slots
from wattnap.core.scaledown.move_costs import against_moving
from wattnap.core.scaledown.repack.choices import MOST_MOVABLE, choose_from, sort_nodes
from wattnap.core.scaledown.repack.layout import lay_out
from wattnap.core.scaledown.repack.search import Search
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


def place_replacements(draft: Draft, repack: Repack) -> None:
    """Count the pending replacements of evicted pods on their homes, and not as new demand."""
    homes = [node for node in draft.usable(Phase.AWAKE) if node.name in repack.homes]
    homes.sort(key=lambda node: node.name != repack.open_home)
    others = []
    for pod in draft.snapshot.pending:
        watched = draft.history.watched.get(pod.owner)
        expected = watched and watched.unplaced and pod.uid not in watched.uids
        if expected and (home := next((n for n in homes if draft.trial.admits(n, pod)), None)):
            draft.trial.add(home, pod)
        else:
            others.append(pod)
    draft.snapshot = replace(draft.snapshot, pending=others)


def continue_repack(draft: Draft, before: Repacking) -> Repacking:
    """Take the repack under way one step further, or end it."""
    if (repack := before.current) is None:
        return before
    nodes = {node.name: node for node in draft.snapshot.nodes}
    sources = [nodes[name] for name in repack.sources if name in nodes and nodes[name].workload]
    draining = [node for node in sources if _is_ours(draft, node)]
    waiting = [node for node in sources if node.state.phase is Phase.AWAKE]
    homes = [nodes[name] for name in sorted(repack.homes) if name in nodes]
    if len(homes) < len(repack.homes) or not _can_all_receive(draft, homes):
        return _given_up(draft, before)
    # A node that has been emptied may be woken for other pods, and is then no source any more.
    repack = replace(repack, sources=tuple(node.name for node in sources))
    if not _may_go_on(draft, repack, waiting):
        # The drains that have begun are finished, and the other nodes are left for a new search.
        before, waiting = _given_up(draft, before), []
        repack = replace(repack, sources=tuple(node.name for node in draining), complete=False)
    if not (draining or waiting or draft.history.in_flight):
        return Repacking() if repack.complete else replace(before, current=None)
    if step := _step(draft, repack, draining, waiting, homes):
        return replace(before, current=step)
    return _given_up(draft, before) if repack.complete else replace(before, current=None)


def start_repack(draft: Draft, before: Repacking, steady: Steady, moving: bool) -> Repacking:
    """Search for a cheaper set of nodes if the time has come, and begin to move the pods there."""
    pools = [pool for pool in draft.pools.values() if repacks(pool)]
    if before.current or not pools:
        return before
    nodes = sort_nodes(draft, pools, steady)
    draft.plan.reasons.update(nodes.reasons)
    if not nodes.movable:
        return replace(before, ready_since=None)
    for node in nodes.movable:
        draft.plan.reasons[node.name] = before.reasons.get(node.name, _CHEAPEST)
    ready_since = draft.now if before.ready_since is None else before.ready_since
    before = replace(before, ready_since=ready_since)
    # One search over all nodes moves each pod once, where several could move some pods twice.
    waits = (draft.pools[n.pool].policy.sleep.timeout_seconds(n.profile) for n in nodes.settling)
    due = max(before.not_before, ready_since + max(waits, default=0))
    inputs = _fingerprint(draft, pools, nodes.movable)
    if inputs == before.searched and len(nodes.movable) <= max(MOST_MOVABLE, before.nodes_seen):
        due = max(due, before.searched_at + _SEARCH_AGAIN_SECONDS)
    draft.look_at(due)
    if draft.now < due or moving or any(not pod.unschedulable for pod in draft.snapshot.pending):
        return before

    search = Search(draft, choose_from(draft, pools, nodes.movable, before.turn))
    if layout := search.run():
        repack = Repack(
            sources=tuple(node.name for node in layout.sources),
            homes=frozenset(node.name for node in layout.homes),
            targets={pod.uid: home.name for home, pod in layout.moves},
            began_at=draft.now,
            active_at=draft.now,
        )
        return continue_repack(draft, Repacking(repack, failures=before.failures))
    draft.plan.reasons.update(search.reasons)
    pause = min(_SEARCH_PAUSE_SECONDS_PER_NODE * len(steady), _LONGEST_SEARCH_PAUSE_SECONDS)
    known = {n.name: before.reasons[n.name] for n in nodes.movable if n.name in before.reasons}
    draft.look_at(draft.now + (pause if len(steady) > MOST_MOVABLE else _SEARCH_AGAIN_SECONDS))
    return replace(
        before,
        reasons=known | search.reasons,
        searched=inputs,
        searched_at=draft.now,
        not_before=draft.now + pause,
        turn=before.turn + 1,
        nodes_seen=(before.nodes_seen if inputs == before.searched else 0) + MOST_MOVABLE // 2,
    )


def _fingerprint(draft: Draft, pools: Sequence[Pool], movable: Sequence[NodeView]) -> int:
    """A number that changes when a new search could give another answer."""
    nodes = [
        (n.name, n.state.phase, n.usable, n.taints, *n.free.values(), bool(n.pin or n.blocker))
        for n in draft.snapshot.nodes
    ]
    limits = [
        (
            pool.policy.min_awake,
            pool.policy.drain.spread_nodes,
            pool.policy.drain.payback_seconds,
            evictions_left(draft, pool),
            pool.headroom is None,
        )
        for pool in pools
    ]
    return hash((*nodes, *limits, *(node.name for node in movable)))


def _is_ours(draft: Draft, node: NodeView) -> bool:
    draining = node.state.phase is Phase.DRAINING and node.name not in draft.wanted
    return draining and node.state.why.reason is Reason.REPACKED


def _can_all_receive(draft: Draft, homes: Sequence[NodeView]) -> bool:
    return all(_can_receive(draft, home) for home in homes) and all(
        has_room_for(draft.pools[name].headroom, (n for n in homes if n.pool == name), draft.wanted)
        for name in {home.pool for home in homes}
    )


def _can_receive(draft: Draft, home: NodeView) -> bool:
    if not home.usable or (
        home.name in draft.plan.orders and not draft.plan.orders[home.name].awake
    ):
        return False
    if home.state.phase is Phase.ASLEEP:
        return repacks(draft.pools[home.pool])
    return home.state.phase in (Phase.AWAKE, Phase.WAKING)


def _may_go_on(draft: Draft, repack: Repack, waiting: Sequence[NodeView]) -> bool:
    """Whether the nodes whose drains have not begun may all still be drained."""
    # A pod that the scheduler has not tried yet may well fit on a node that stays.
    room_is_short = any(pod.unschedulable for pod in draft.snapshot.pending)
    for node in waiting:
        called_off = node.state.since > repack.began_at
        wanted = node.name in draft.kept or (room_is_short and node.name in draft.claimed)
        held = node.pin or node.blocker or against_moving(draft, node)
        shed = node.name in draft.plan.orders
        if (
            called_off
            or wanted
            or held
            or shed
            or not (node.usable and repacks(draft.pools[node.pool]))
        ):
            return False
    return all(
        sum(len(node.workload) for node in waiting if node.pool == name)
        <= evictions_left(draft, draft.pools[name])
        for name in {node.pool for node in waiting}
    )


def _step(
    draft: Draft,
    repack: Repack,
    draining: list[NodeView],
    waiting: list[NodeView],
    homes: list[NodeView],
) -> Repack | None:
    """Return the repack as it goes on, or None if it cannot."""
    booting = any(home.state.phase is not Phase.AWAKE for home in homes)
    progress = (draft.history.progress.get(node.name) for node in draining)
    active_at = max([repack.active_at, *(each.changed_at for each in progress if each)])
    # A boot, a shutdown and a pod's grace period each have a timeout of their own.
    if (
        any(home.state.phase is Phase.WAKING for home in homes)
        or any(p.phases[Phase.STOPPING] for p in draft.pools.values() if waiting)
        or any(all(pod.terminating for pod in node.workload) for node in draining)
    ):
        active_at = draft.now
    dependencies = max((n.wait_seconds for n in homes if n.state.phase is Phase.ASLEEP), default=0)
    stalls_at = active_at + REPLACEMENT_SECONDS + STALL_SECONDS / 2 + dependencies
    if draft.now >= stalls_at:
        return None
    draft.look_at(stalls_at)

    sources = draining + waiting
    moves = lay_out(draft, sources, homes, repack.targets)
    if isinstance(moves, list):
        targets: Mapping[str, str] = {pod.uid: home.name for home, pod in moves}
    elif any(not pod.unschedulable for pod in draft.snapshot.pending):
        # Those pods may not take the room that the trial has given them, so the repack waits.
        targets = {}
    else:
        draft.plan.reasons[moves[0].name] = why_homeless(draft, *moves, homes)
        return None
    repack = replace(repack, targets=targets or repack.targets, active_at=active_at)

    for home in homes:
        draft.claimed.add(home.name)
        draft.kept.setdefault(home.name, _RECEIVING if home.workload else WANTED)
        if home.state.phase is Phase.ASLEEP:
            draft.wake(home, WANTED)
    # A node whose last drain got stuck must not take the only slot again.
    for node in sorted(waiting, key=lambda node: node.state.failures):
        pool = draft.pools[node.pool]
        if not booting and isinstance(moves, list) and free_slots(pool) > 0 and _above_floor(pool):
            draft.sleep(node, _REPACKED)
            # The later stages must not count on this node.
            pool.phases[Phase.AWAKE].remove(node)
        else:
            draft.kept[node.name] = draft.plan.reasons[node.name] = _NEXT
    if booting:
        draft.plan.avoid.update(node.name for node in waiting)
        draft.plan.evict_now.update((node.name, frozenset()) for node in draining)
        return repack
    return evict_in_waves(draft, repack, sources, paused=not isinstance(moves, list))


def _above_floor(pool: Pool) -> bool:
    return sum(node.usable for node in pool.phases[Phase.AWAKE]) > pool.policy.min_awake


def _given_up(draft: Draft, before: Repacking) -> Repacking:
    """Wait longer after each repack that fails, lest nodes be woken for nothing over and over."""
    pause = min(_FIRST_BACKOFF_SECONDS * 2 ** min(before.failures, 16), _LONGEST_BACKOFF_SECONDS)
    return Repacking(failures=before.failures + 1, not_before=draft.now + pause)
