"""Takes one device through its phases: the timeouts, retries and aborts.

    Awake > Draining > Stopping > Asleep > Waking > Awake
               |          |                  |
             Awake      Failed             Failed

The caller stores the new state before it carries out the command, so that after a crash `step`
goes on from the stored state. Every command can be repeated.
"""

import math
from collections.abc import Callable

from msgspec.structs import replace

from wattnap.core.lifecycle import pending_shutdown
from wattnap.core.lifecycle.coming_up import may_let_go, when_asleep, when_failed, when_waking
from wattnap.core.lifecycle.going_down import (
    CORDONED,
    POD_ARRIVED,
    UNCORDONED,
    refuse,
    still_attached,
    when_awake,
    when_draining,
    when_stopping,
)
from wattnap.core.lifecycle.steps import POWER_OFFS, Command, Cordon, Observation, Step
from wattnap.core.lifecycle.transitions import (
    MAX_ATTEMPTS,
    is_back,
    shutdown_timeout,
)
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import (
    CLOCK_SLACK_SECONDS,
    DeviceState,
    PendingShutdown,
    Phase,
)
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power

__all__ = [
    "CORDONED",
    "MAX_ATTEMPTS",
    "POD_ARRIVED",
    "POWER_OFFS",
    "UNCORDONED",
    "Command",
    "Cordon",
    "Observation",
    "Step",
    "may_let_go",
    "refuse",
    "step",
    "still_attached",
]

_WITHDRAW_EVERY_SECONDS = 10


def step(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Return the device's next state and command.

    If the state changed, call it again, since more steps may follow at once.
    """
    if (ahead := max(state.since, state.commanded_at, state.woke_at) - now) > CLOCK_SLACK_SECONDS:
        return Step(_set_back(state, ahead))
    left = _pending_seconds(state, seen, limits)
    if left <= 0:
        return Step(replace(state, pending=None))
    move = _HANDLERS[state.phase](state, seen, order, limits, now)
    if seen.told_off and state.fenced and not move.state.fenced:
        move = _withdraw(state, shutdown_timeout(seen, limits), now)
    if move.command in POWER_OFFS and move.state.depth is not Depth.THROTTLE:
        timeout, late = shutdown_timeout(seen, limits), limits.late_shutdown_seconds
        requests = state.pending.requests + 1 if state.pending else 1
        return replace(move, pending=PendingShutdown(requests, now, late, timeout))
    return replace(move, requeue_time=min(move.requeue_time, now + left)) if state.pending else move


def _withdraw(state: DeviceState, timeout: float, now: float) -> Step:
    """Keep the fence, and take back a request to power off that would be retried for ever."""
    if now < (due := state.commanded_at + _WITHDRAW_EVERY_SECONDS):
        return Step(state, requeue_time=due)
    # A node that is Failed then waits out an attempt that may be under way.
    return Step(replace(state, commanded_at=now, retry_at=now + timeout), Command.POWER_ON)


def _set_back(state: DeviceState, seconds: float) -> DeviceState:
    """Correct the times that a clock wrote while it was ahead, or no time-out would ever pass."""
    times = ("since", "commanded_at", "woke_at", "retry_at")
    return replace(
        state,
        shutdowns=tuple(time - seconds for time in state.shutdowns),
        **{name: getattr(state, name) - seconds for name in times},
    )


def _pending_seconds(state: DeviceState, seen: Observation, limits: Limits) -> float:
    """Return how much longer a shutdown may be pending. With none, nothing is to run out."""
    pending = state.pending
    if pending is None or state.phase is Phase.STOPPING:
        return math.inf
    if limits.late_shutdown_seconds < pending.late_seconds:
        pending = replace(pending, late_seconds=limits.late_shutdown_seconds)
    ended = state.boot_id is None or is_back(state, seen)
    if pending.requests > 1 and seen.ready and seen.power is not Power.ON:
        # Another request may have ended the new boot too. Its Node would stay Ready for a while.
        ended = False
    return pending_shutdown.seconds_left(pending, seen.quiet_seconds, boot_ended=ended)


_HANDLERS: dict[Phase, Callable[..., Step]] = {
    Phase.AWAKE: when_awake,
    Phase.DRAINING: when_draining,
    Phase.STOPPING: when_stopping,
    Phase.ASLEEP: when_asleep,
    Phase.WAKING: when_waking,
    Phase.FAILED: when_failed,
}
