"""Runs wake tests: orders one power-off and one power-on, and records whether the node came back.

The state machine does the switching. A test passes only if the drivers saw the machine go off, our
own command started it, and this very node then came back: with a new boot ID, or after a lighter
sleep, answering from inside.
"""

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.lifecycle.state_machine import Observation
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Order
from wattnap.core.model.snapshot import NodeView
from wattnap.core.model.wake_test import Result, WakeTest
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.emptiness import free_slots

TESTING = Why(Reason.TESTING, "`wattnap devices test` is cycling it")
_FLOOR = Why(Reason.MIN_AWAKE, "the other nodes cannot make up the pool's minAwake")
_NOT_THIS_NODE = "; its Node did not reboot, so the address may be another machine's"


def wants_orders(state: DeviceState) -> bool:
    """Return whether a wake test still has orders for the device.

    After a failed test, a machine that may not even be this node is woken until it is back.
    """
    test = state.test
    if test is None or test.result is not Result.FAILED:
        return state.in_test
    return state.phase is Phase.ASLEEP and state.woke_at < (test.stopping_at or 0)


def run_tests(cycle: Cycle) -> None:
    """Give each node under test its next order.

    The view of a node under test is not `usable`, so the other stages plan without it.
    """
    for node in cycle.snapshot.tests:
        if node.state.phase is Phase.ASLEEP:
            cycle.wake(node, TESTING)
        elif node.state.phase is Phase.DRAINING and node.state.cycling:
            cycle.wanted.add(node.name)  # Without an order, so that no later stage calls it off.
        elif node.state.phase is Phase.AWAKE and not node.state.cycling and cycle.snapshot.fresh:
            _begin(cycle, cycle.pools[node.pool], node)


def _begin(cycle: Cycle, pool: Pool, node: NodeView) -> None:
    blocker = node.blocker or node.eviction_blocker or pool.paused or cycle.kept.get(node.name)
    usable = {phase: sum(n.usable for n in nodes) for phase, nodes in pool.phases.items()}
    floor = pool.policy.min_awake if pool.policy.enforce else 0
    if blocker := blocker or (_FLOOR if sum(usable.values()) < floor else None):
        cycle.plan.orders[node.name] = Order(True, Why(Reason.TEST_REFUSED, blocker.message))
    elif usable[Phase.AWAKE] - pool.sleeps >= floor and free_slots(pool) > 0:
        pool.sleeps += 1
        cycle.plan.orders[node.name] = Order(
            False, TESTING, frozenset(p.uid for p in node.workload)
        )


def follow(
    state: DeviceState,
    seen: Observation,
    order: Order | None,
    request: WakeTest | None,
    address: str,
) -> DeviceState:
    """Return the state that a step has just given, with its wake test brought up to date."""
    test = state.test
    if test is None or not test.active:
        is_new = request and (test is None or test.request != request.request)
        return replace(state, test=request) if is_new else state
    if test.address != address:
        test = replace(test, address="")
    if test.result is Result.PENDING:
        test = _pending(state, seen, order, test, withdrawn=request is None)
    else:
        test = _running(state, seen, test)
    proven = {Result.PASSED: test.address, Result.FAILED: None}.get(test.result, state.proven)
    return replace(state, test=test, proven=proven)


def _pending(
    state: DeviceState, seen: Observation, order: Order | None, test: WakeTest, *, withdrawn: bool
) -> WakeTest:
    if state.phase is Phase.DRAINING and state.why.reason is Reason.TESTING:
        return replace(test, result=Result.RUNNING, boot_id=seen.boot_id)
    if order and order.why.reason is Reason.TEST_REFUSED:
        return _end(test, Result.ABANDONED, order.why.message)
    if state.phase is Phase.FAILED:
        return _end(test, Result.ABANDONED, state.why.message)
    return (
        _end(test, Result.ABANDONED, "the request expired or was withdrawn") if withdrawn else test
    )


def _running(state: DeviceState, seen: Observation, test: WakeTest) -> WakeTest:
    rebooted = seen.boot_id != test.boot_id
    match state.phase:
        case Phase.STOPPING:
            return replace(test, stopping_at=state.since)
        case Phase.ASLEEP:
            return replace(test, shutdown_seconds=_lapse(test.stopping_at, state.since))
        case Phase.WAKING if not state.attempts:
            return _end(test, Result.FAILED, "it came back without being woken")
        case Phase.WAKING:
            return replace(test, waking_at=state.since)
        case Phase.FAILED:
            alive = (
                seen.ready and not rebooted and test.waking_at and state.depth is Depth.POWER_OFF
            )
            backoff = _NOT_THIS_NODE if alive and test.confirmed else ""
            return _end(test, Result.FAILED, state.why.message + backoff)
        case Phase.AWAKE if test.waking_at is None:
            return _end(test, Result.ABANDONED, state.why.message)
        case Phase.AWAKE if not test.address:
            return _end(test, Result.ABANDONED, "its address changed during the test")
        case Phase.AWAKE:
            resumed = bool(seen.rests) and seen.rests[0].depth is not Depth.POWER_OFF
            if not (rebooted or (resumed and seen.answers)):
                return _end(test, Result.FAILED, "it is Ready" + _NOT_THIS_NODE)
            test = replace(test, boot_seconds=_lapse(test.waking_at, state.since))
            return _end(test, Result.PASSED, "it went down and came back")
    return test


def _end(test: WakeTest, result: Result, message: str) -> WakeTest:
    return replace(test, result=result, message=message)


def _lapse(start: float | None, end: float) -> float | None:
    return None if start is None else round(end - start, 1)
