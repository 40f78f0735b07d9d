"""The changes of state that several phases share, and the test of whether a machine is back."""

from msgspec.structs import replace

from wattnap.core.lifecycle.steps import Command, Observation, Step
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import (
    LONG_AGO,
    DeviceState,
    Phase,
)
from wattnap.core.model.policy import Limits
from wattnap.core.reasons import Reason, Why

MAX_ATTEMPTS = 3
FIRST_BACKOFF_SECONDS = 60
_LONGEST_BACKOFF_SECONDS = 6 * 3600
_UNCORDONED_BACKOFF_SECONDS = 1800
ON_BY_HAND = Why(Reason.POWERED_ON_EXTERNALLY, "something other than Wattnap powered it on")


def shutdown_timeout(seen: Observation, limits: Limits) -> float:
    """Return how long a machine gets to power off."""
    return limits.shutdown_seconds or 3 * seen.profile.shutdown_seconds + 30


def is_back(state: DeviceState, seen: Observation) -> bool:
    """Return whether the node is Ready again after it went down."""
    if state.depth is not Depth.POWER_OFF:
        # A resume keeps the boot ID, so a machine that was seen to go down has to answer again.
        went_down = (
            state.phase is not Phase.STOPPING and state.why.reason is not Reason.SHUTDOWN_TIMEOUT
        )
        if went_down and seen.answers:
            return seen.ready
        if state.depth is Depth.THROTTLE:
            return False
    return seen.ready and seen.boot_id != state.boot_id


def enter(state: DeviceState, phase: Phase, why: Why, now: float) -> DeviceState:
    """Return the state at the start of a phase."""
    return replace(
        state,
        phase=phase,
        why=why,
        since=now,
        attempts=0,
        commanded_at=LONG_AGO,
        retry_at=LONG_AGO,
        draining=frozenset(),
        depth=Depth.POWER_OFF if phase is Phase.AWAKE else state.depth,
    )


def send(state: DeviceState, command: Command, now: float) -> Step:
    """Return the step that sends a command, and counts the attempt."""
    return Step(replace(state, attempts=state.attempts + 1, commanded_at=now), command)


def abandon(state: DeviceState, why: Why, now: float, *, back_off: bool) -> DeviceState:
    """Return the state of a node whose sleep is called off."""
    awake = replace(
        enter(state, Phase.AWAKE, why, now), boot_id=None, from_drivers=(), dra_devices=()
    )
    if state.draining and not state.finishing and state.commanded_at == LONG_AGO:
        awake = replace(awake, evictions=state.evictions[:-1])
    return backed_off(awake, now) if back_off else awake


def backed_off(state: DeviceState, now: float) -> DeviceState:
    """Return the state with one more failure, and a longer wait before the next try."""
    uncordoned = state.why.reason is Reason.UNCORDONED
    first = _UNCORDONED_BACKOFF_SECONDS if uncordoned else FIRST_BACKOFF_SECONDS
    pause = min(first * 2 ** min(state.failures, 16), _LONGEST_BACKOFF_SECONDS)
    return replace(state, failures=state.failures + 1, retry_at=now + pause)


def failure(reason: Reason, what: str, state: DeviceState, seen: Observation) -> Why:
    """Return the reason for a time-out, with what the last command ran into."""
    cause = f": {seen.obstacle.message}" if seen.obstacle else ""
    return Why(reason, f"{what} (requests sent: {state.attempts}){cause}")
