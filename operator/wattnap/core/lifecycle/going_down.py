"""The steps of a device that is Awake, Draining or Stopping."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from wattnap.core.lifecycle.extended_resources import remember
from wattnap.core.lifecycle.steps import Command, Cordon, Observation, Step
from wattnap.core.lifecycle.transitions import (
    MAX_ATTEMPTS,
    ON_BY_HAND,
    abandon,
    enter,
    failure,
    is_back,
    send,
    shutdown_timeout,
)
from wattnap.core.model.depths import Depth, choose
from wattnap.core.model.device import (
    EVICTION_WINDOW_SECONDS,
    LONG_AGO,
    DeviceState,
    Phase,
)
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power
from wattnap.core.model.wear import with_shutdown
from wattnap.core.reasons import Reason, Why

_EVICT_EVERY_SECONDS = 3
_LATE_SECONDS = 3600

UNCORDONED = Why(Reason.UNCORDONED, "someone uncordoned it during its drain")
CORDONED = Why(Reason.CORDONED, "someone else cordoned it")
POD_ARRIVED = Why(Reason.POD_ARRIVED, "a pod landed on it after the decision to sleep")
_DRAIN_TIMEOUT = Why(Reason.DRAIN_TIMEOUT, "its pods were not gone within the drainTimeout")
_OFF_BY_HAND = Why(Reason.POWERED_OFF_EXTERNALLY, "something other than Wattnap powered it off")
_OFF_LATE = Why(Reason.SHUTDOWN_TIMEOUT, "it shut down late, after it was back in service")
_HARD = Why(Reason.HARD_POWER_OFF, "it does not shut down, and the pool allows a hard power-off")


def still_attached(volumes: Sequence[str]) -> Why:
    """Return the reason to show for a node whose volumes were not detached."""
    return Why(Reason.VOLUMES_ATTACHED, f"the volume {min(volumes)} was not detached from it")


def refuse(state: DeviceState, why: Why, now: float) -> DeviceState:
    """Return the state after the preflight check has failed and no power-off was sent."""
    if state.attempts > 1 or state.pending:
        # An earlier request may still take effect, so the node cannot be handed back yet.
        return state
    state = replace(state, shutdowns=state.shutdowns[:-1])
    return abandon(state, why, now, back_off=why.reason not in (Reason.POD_ARRIVED, Reason.HELD))


def when_awake(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Begin a drain if it is ordered, and notice a machine that has gone off."""
    if seen.power is Power.OFF and not seen.ready:
        if state.shutdowns and state.shutdowns[-1] > max(state.woke_at, now - _LATE_SECONDS):
            return Step(enter(state, Phase.ASLEEP, _OFF_LATE, now))
        return Step(enter(state, Phase.FAILED, _OFF_BY_HAND, now))
    if (known := remember(state.resources, seen.resources, seen.zeroed)) != state.resources:
        return Step(replace(state, resources=known))
    if order is None or order.awake:
        return Step(state)
    if seen.cordon in (Cordon.LIFTED, Cordon.THEIRS) or not order.moves.issuperset(seen.workload):
        # The order is out of date. The drain would be called off at once, and begun again.
        return Step(state)
    return _drain(state, order, now)


def _drain(state: DeviceState, order: Order, now: float) -> Step:
    evictions = tuple(e for e in state.evictions if now < e[0] + EVICTION_WINDOW_SECONDS)
    if order.moves and order.why.reason is not Reason.OVER_CAP:
        evictions += ((now, len(order.moves)),)
    draining = enter(state, Phase.DRAINING, order.why, now)
    return Step(replace(draining, draining=order.moves, evictions=evictions))


def when_draining(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Evict the pods and then stop the machine, or call the drain off."""
    deadline = math.inf if state.finishing else state.since + limits.drain_seconds
    if seen.cordon is Cordon.LIFTED:
        return Step(abandon(state, UNCORDONED, now, back_off=True))
    # Having evicted pods for nothing, it waits before it tries again.
    evicted = state.commanded_at > LONG_AGO
    detaching = seen.volumes and not seen.workload
    obstacle = still_attached(seen.volumes) if detaching else seen.obstacle
    if order and order.awake:
        stalled = order.why.reason is Reason.DRAIN_STALLED
        why = obstacle if stalled and obstacle else order.why
        return Step(abandon(state, why, now, back_off=evicted or stalled))
    if seen.cordon is Cordon.THEIRS:
        return Step(abandon(state, CORDONED, now, back_off=evicted))
    # Over a cap, a pod that beat the cordon finishes like the rest. To give way to it would keep a
    # pool with a queue over its cap for good.
    if not (state.finishing or state.draining.issuperset(seen.workload)):
        return Step(abandon(state, POD_ARRIVED, now, back_off=evicted))
    if now >= deadline:
        return Step(abandon(state, obstacle or _DRAIN_TIMEOUT, now, back_off=True))
    if state.finishing and order and order.why.reason is Reason.RULE_EVICTION:
        return _drain(state, order, now)
    if seen.cordon is Cordon.NONE or detaching or (state.finishing and seen.workload):
        return Step(state, requeue_time=deadline)
    due = state.since + limits.settle_seconds
    if seen.workload:
        due = max(due, state.commanded_at + _EVICT_EVERY_SECONDS)
    if now < due:
        return Step(state, requeue_time=min(due, deadline))
    if seen.workload:
        return Step(replace(state, commanded_at=now), Command.EVICT)
    return _stop(state, seen, limits, now)


def _stop(state: DeviceState, seen: Observation, limits: Limits, now: float) -> Step:
    stopping = enter(state, Phase.STOPPING, state.why, now)
    resources = remember(state.resources, seen.resources, seen.zeroed)
    stopping = replace(stopping, boot_id=seen.boot_id, resources=resources)
    stopping = replace(stopping, from_drivers=seen.from_drivers, taints=seen.taints)
    stopping = replace(stopping, dra_devices=seen.dra_devices)
    # A taint that has lasted until now is no startup taint.
    stopping = replace(stopping, startup_taints=state.startup_taints - (seen.taints or set()))
    stopping = replace(stopping, shutdowns=with_shutdown(state.shutdowns, now))
    if seen.rests:
        # A test proves the deepest, which is the hardest to wake from.
        rests = seen.rests[:1] if state.cycling else seen.rests
        rest = choose(seen.profile, rests, state.slept_seconds, seen.needed_at - now)
        stopping = replace(stopping, depth=rest.depth)
    if not seen.can_shut_down and _may_cut(stopping, limits):
        return send(replace(stopping, why=_HARD), Command.CUT_POWER, now)
    return send(stopping, Command.SHUT_DOWN, now)


def when_stopping(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Wait for the power to go, and repeat the request a few times."""
    if seen.power is Power.OFF:
        return Step(replace(enter(state, Phase.ASLEEP, state.why, now), failures=0))
    if is_back(state, seen):
        # It went down and was started again between two readings.
        return Step(enter(state, Phase.WAKING, ON_BY_HAND, now))
    timeout = shutdown_timeout(seen, limits)
    due = state.commanded_at + timeout / MAX_ATTEMPTS
    if now < due:
        return Step(state, requeue_time=due)
    cut = state.why.reason is Reason.HARD_POWER_OFF
    # A pod can get past the fence, and the pool can withdraw its consent to a hard power-off.
    if not seen.workload and (limits.allow_hard_power_off or not cut):
        if state.attempts < MAX_ATTEMPTS:
            return send(state, Command.CUT_POWER if cut else Command.SHUT_DOWN, now)
        if _may_cut(state, limits) and not cut:
            return send(replace(state, why=_HARD), Command.CUT_POWER, now)
    why = failure(Reason.SHUTDOWN_TIMEOUT, "it did not power off", state, seen)
    failed = enter(state, Phase.FAILED, why, now)
    return Step(replace(failed, retry_at=now + timeout))


def _may_cut(state: DeviceState, limits: Limits) -> bool:
    """Return whether the power may be cut.

    A machine that is throttled may be one that nothing can power on.
    """
    return limits.allow_hard_power_off and state.depth is not Depth.THROTTLE
