"""The one decision that the operator makes over and over: which nodes should be awake."""

from wattnap.core.data.locality import serve_readers
from wattnap.core.data.replicas import block_replica_holders, find_cover, wake_cover
from wattnap.core.energy.caps import Cap
from wattnap.core.forecast.strategies import advise
from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.drain_history import follow_drains
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Memory, Plan, Repacking
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.racks.dependencies import add_shared_watts, keep_needed, switch_dependencies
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
from wattnap.core.scaleup.node_requests import serve_node_requests
from wattnap.core.scaleup.pending_pods import serve_pending
from wattnap.core.scaleup.upcoming_pods import serve_upcoming


def decide(snapshot: Snapshot, policy: Policy, memory: Memory, now: float) -> tuple[Plan, Memory]:
    """Everything that wants a node awake has its say before anything is put to sleep."""
    if wiring := snapshot.wiring:
        snapshot = add_shared_watts(snapshot, wiring)
    cover = find_cover(snapshot, snapshot.data, policy, memory, now) if snapshot.data else None
    if cover:
        snapshot = block_replica_holders(snapshot, cover)
    cycle = Cycle(snapshot, policy, now, memory.filled_at)
    for pool in cycle.pools.values():
        if pool.policy.rules:
            cycle.apply_rules(pool, memory.caps.get(pool.name) or Cap())
        wake_required(cycle, pool)
    _look_back(cycle, memory)
    if cover:
        wake_cover(cycle, cover)
    waits = serve_readers(cycle, cover.catalog, policy, memory.waits) if cover else {}
    backoffs = serve_pending(cycle, memory.backoffs) if cycle.snapshot.pending else {}
    if snapshot.node_requests:
        serve_node_requests(cycle)
    if wiring:
        keep_needed(cycle, wiring)
    for name in policy:
        shed(cycle, cycle.pools[name])
    if snapshot.bookings:
        serve_bookings(cycle)
    if snapshot.expected:
        serve_upcoming(cycle)
    steady = note_steady(cycle, memory.steady)
    repacking, moving = _move_pods(cycle, memory.repacking, steady)
    if snapshot.tests:
        run_tests(cycle)

    drain_budgets = []
    learned = {name: each for name, each in memory.learned.items() if name in policy}
    for name in policy:
        pool = cycle.pools[name]
        pool.advice = advise(cycle, pool, learned)
        wake_reserve(cycle, pool, pool.advice.spare_nodes)
        drain_budgets.append(sleep_empty(cycle, pool, pool.advice.keep_nodes, memory.quiet))
        relieve_floor(cycle, pool)
    note_filled(cycle, memory.quiet)
    start_drains(cycle, [each for each in drain_budgets if not repacks(each.pool)], moving)
    give_way(cycle)
    if wiring:
        switch_dependencies(cycle, wiring, memory.quiet)
    return cycle.plan, Memory(
        cycle.quiet,
        backoffs,
        cycle.filled_at,
        caps=cycle.plan.caps,
        learned=learned,
        steady=steady,
        cover=cover,
        waits=waits,
        drains=cycle.history,
        homes=repacking.current.homes if repacking.current else frozenset(cycle.plan.homes),
        repacking=repacking,
    )


def _look_back(cycle: Cycle, memory: Memory) -> None:
    """See what became of evicted pods, and leave out the pending pods that are no demand."""
    draining = [node for pool in cycle.pools.values() for node in pool.phases[Phase.DRAINING]]
    cycle.history = follow_drains(memory.drains, cycle.snapshot, draining, memory.homes, cycle.now)
    stop_useless_drains(cycle)
    if cycle.snapshot.pending:
        drop_expendable(cycle)
        if memory.repacking.current:
            place_replacements(cycle, memory.repacking.current)


def _move_pods(cycle: Cycle, before: Repacking, steady: Steady) -> tuple[Repacking, bool]:
    """Check the drains under way and begin those that save watts. Says if any pod is moving."""
    repacking = continue_repack(cycle, before)
    moving = review_drains(cycle) or repacking.current is not None
    repacking = start_repack(cycle, repacking, steady, moving)
    return repacking, consolidate(cycle, steady, moving or repacking.current is not None)
