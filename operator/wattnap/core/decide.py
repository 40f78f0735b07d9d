"""The one decision that the operator makes over and over: which nodes should be awake."""

from wattnap.core.data.locality import serve_readers
from wattnap.core.data.replicas import find_cover, shield, wake_cover
from wattnap.core.energy.caps import Cap
from wattnap.core.forecast.strategies import advise
from wattnap.core.framework.cycle import Draft
from wattnap.core.framework.drain_history import follow_drains
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Memory, Plan, Repacking
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.racks.dependencies import keep_needed, share_out, switch_dependencies
from wattnap.core.scaledown.consolidation import Steady, consolidate, note_steady, repacks
from wattnap.core.scaledown.drain import give_way, review_drains, start_drains, stop_useless_drains
from wattnap.core.scaledown.emptiness import note_filled, sleep_empty
from wattnap.core.scaledown.over_cap import shed
from wattnap.core.scaledown.repack.cheap_floor import relieve_floor
from wattnap.core.scaledown.repack.stage import (
    continue_repack,
    place_replacements,
    start_repack,
)
from wattnap.core.scaledown.wake_test import run_tests
from wattnap.core.scaleup.bookings import serve_bookings
from wattnap.core.scaleup.expendable import drop_expendable
from wattnap.core.scaleup.floors import wake_required, wake_reserve
from wattnap.core.scaleup.node_requests import serve_duties
from wattnap.core.scaleup.pending_pods import serve_pending
from wattnap.core.scaleup.upcoming_pods import serve_expected


def decide(snapshot: Snapshot, policy: Policy, memory: Memory, now: float) -> tuple[Plan, Memory]:
    """Everything that wants a node awake has its say before anything is put to sleep."""
    if wiring := snapshot.wiring:
        snapshot = share_out(snapshot, wiring)
    cover = find_cover(snapshot, snapshot.data, policy, memory, now) if snapshot.data else None
    if cover:
        snapshot = shield(snapshot, cover)
    draft = Draft(snapshot, policy, now, memory.filled_at)
    for pool in draft.pools.values():
        if pool.policy.rules:
            draft.apply_rules(pool, memory.caps.get(pool.name) or Cap())
        wake_required(draft, pool)
    _look_back(draft, memory)
    if cover:
        wake_cover(draft, cover)
    waits = serve_readers(draft, cover.catalog, policy, memory.waits) if cover else {}
    doubts = serve_pending(draft, memory.doubts) if draft.snapshot.pending else {}
    if snapshot.duties:
        serve_duties(draft)
    if wiring:
        keep_needed(draft, wiring)
    for name in policy:
        shed(draft, draft.pools[name])
    if snapshot.bookings:
        serve_bookings(draft)
    if snapshot.expected:
        serve_expected(draft)
    steady = note_steady(draft, memory.steady)
    repacking, moving = _move_pods(draft, memory.repacking, steady)
    if snapshot.tests:
        run_tests(draft)

    leftovers = []
    learned = {name: each for name, each in memory.learned.items() if name in policy}
    for name in policy:
        pool = draft.pools[name]
        pool.advice = advise(draft, pool, learned)
        wake_reserve(draft, pool, pool.advice.spare_nodes)
        leftovers.append(sleep_empty(draft, pool, pool.advice.keep_nodes, memory.quiet))
        relieve_floor(draft, pool)
    note_filled(draft, memory.quiet)
    start_drains(draft, [each for each in leftovers if not repacks(each.pool)], moving)
    give_way(draft)
    if wiring:
        switch_dependencies(draft, wiring, memory.quiet)
    return draft.plan, Memory(
        draft.quiet,
        doubts,
        draft.filled_at,
        caps=draft.plan.caps,
        learned=learned,
        steady=steady,
        cover=cover,
        waits=waits,
        drains=draft.history,
        homes=repacking.current.homes if repacking.current else frozenset(draft.plan.homes),
        repacking=repacking,
    )


def _look_back(draft: Draft, memory: Memory) -> None:
    """See what became of evicted pods, and leave out the pending pods that are no demand."""
    draining = [node for pool in draft.pools.values() for node in pool.phases[Phase.DRAINING]]
    draft.history = follow_drains(memory.drains, draft.snapshot, draining, memory.homes, draft.now)
    stop_useless_drains(draft)
    if draft.snapshot.pending:
        drop_expendable(draft)
        if memory.repacking.current:
            place_replacements(draft, memory.repacking.current)


def _move_pods(draft: Draft, before: Repacking, steady: Steady) -> tuple[Repacking, bool]:
    """Check the drains under way and begin those that save watts. Says if any pod is moving."""
    repacking = continue_repack(draft, before)
    moving = review_drains(draft) or repacking.current is not None
    repacking = start_repack(draft, repacking, steady, moving)
    return repacking, consolidate(draft, steady, moving or repacking.current is not None)
