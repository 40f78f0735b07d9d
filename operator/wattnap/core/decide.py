"""The one decision that the operator makes over and over: which nodes should be awake."""

from collections.abc import Container

from wattnap.core.data import locality, replicas
from wattnap.core.forecast import strategies
from wattnap.core.framework import rule_caps
from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.memory import Memory
from wattnap.core.framework.stage import Preparation, Stage
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.racks import dependencies
from wattnap.core.scaledown import consolidation, drain, emptiness, over_cap, wake_test
from wattnap.core.scaledown.repack import cheap_floor
from wattnap.core.scaledown.repack import stage as repack
from wattnap.core.scaleup import (
    bookings,
    expendable,
    floors,
    gangs,
    node_requests,
    pending_pods,
    spare_room,
    suited_spares,
    upcoming_pods,
)

PREPARE: tuple[Preparation, ...] = (
    dependencies.add_shared_watts,
    replicas.block_replica_holders,
)

STAGES: tuple[Stage, ...] = (
    # What limits or binds every later stage.
    rule_caps.apply_caps,
    floors.wake_required,
    drain.review_evictions,
    expendable.drop_expendable,
    repack.place_replacements,
    # What wants nodes awake, the strongest claim first.
    replicas.wake_replica_holders,
    locality.serve_readers,
    pending_pods.serve_pending,
    gangs.serve_gangs,
    node_requests.serve_node_requests,
    dependencies.keep_needed,
    over_cap.shed,
    bookings.serve_bookings,
    spare_room.expect_spare_room,
    upcoming_pods.serve_upcoming,
    # The moves of pods that are under way, and those that save watts.
    consolidation.note_steady,
    repack.continue_repack,
    drain.review_drains,
    repack.start_repack,
    consolidation.consolidate,
    repack.note_homes,
    wake_test.run_tests,
    # How many empty nodes to keep, and which nodes to put to sleep.
    strategies.ask_strategies,
    suited_spares.hold_suited_spares,
    floors.wake_reserve,
    emptiness.sleep_empty,
    cheap_floor.relieve_floor,
    drain.start_drains,
    drain.give_way,
    # Equipment comes last, when every wake of a node is known.
    dependencies.switch_dependencies,
)


class StageError(Exception):
    """A stage or a preparation raised an error, which is attached as the cause."""

    def __init__(self, stage: Preparation | Stage) -> None:
        super().__init__(f"the stage {getattr(stage, '__name__', stage)}")
        self.stage = stage


def decide(
    snapshot: Snapshot, policy: Policy, memory: Memory, now: float, without: Container[object] = ()
) -> tuple[Plan, Memory]:
    """Return the plan for the cluster, and the memory for the next decision.

    `without` holds the stages to leave out. That is safe only while every pool is paused.
    """
    step: Preparation | Stage
    try:
        for step in PREPARE:
            if step not in without:
                snapshot = step(snapshot, policy, memory, now)
        cycle = Cycle(snapshot, policy, now, memory)
        for step in STAGES:
            if step not in without:
                step(cycle)
    except Exception as error:
        if step in without:
            raise
        raise StageError(step) from error
    return cycle.plan, cycle.memory
