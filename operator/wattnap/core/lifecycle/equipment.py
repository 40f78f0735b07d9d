"""Takes a switch or a storage unit through the same phases as a node.

It has no kubelet to say that it is ready, so it counts as ready one boot time after power-on.
"""

from msgspec.structs import replace

from wattnap.core.lifecycle.state_machine import Command, Cordon, Observation, Step, step
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power, Profile
from wattnap.core.reasons import Reason

# For equipment that names no profile: a gigabit switch that is ready almost at once.
ASSUMED_EQUIPMENT = Profile(
    off_watts=0,
    idle_watts=48,
    busy_watts=48,
    boot_watts=48,
    shutdown_watts=48,
    boot_seconds=5,
    shutdown_seconds=1,
    trusted=False,
)
_LIMITS = Limits(settle_seconds=0)


def step_equipment(state: DeviceState, seen: Observation, order: Order | None, now: float) -> Step:
    """Return the next step of a device that is not a node.

    Of the observation, only what the device's controller says is used.
    """
    ready_at = max(state.since, state.commanded_at) + seen.profile.boot_seconds
    restarted = state.phase is Phase.WAKING or state.why.reason is Reason.BOOT_TIMEOUT
    if state.phase in (Phase.AWAKE, Phase.DRAINING):
        ready = seen.power is not Power.OFF
    elif state.phase is Phase.WAKING:
        ready = seen.power is Power.ON and now >= ready_at
    else:
        ready = seen.power is Power.ON and state.phase is Phase.FAILED
    as_node = replace(
        seen,
        ready=ready,
        boot_id="restarted" if restarted and state.phase in (Phase.WAKING, Phase.FAILED) else "",
        cordon=Cordon.OURS if state.phase is Phase.DRAINING else Cordon.NONE,
        can_shut_down=True,
    )
    move = replace(step(state, as_node, order, _LIMITS, now), pending=None)
    if move.command is Command.SHUT_DOWN and not seen.can_shut_down:
        # Putting it behind an outlet is the user's consent to that.
        move = replace(move, command=Command.CUT_POWER)
    if state.phase is Phase.WAKING and now < ready_at:
        move = replace(move, requeue_time=min(move.requeue_time, ready_at))
    return move
