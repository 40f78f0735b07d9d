"""Takes one device through its phases: the timeouts, retries and aborts.

    Awake > Draining > Stopping > Asleep > Waking > Awake
               |          |                  |
             Awake      Failed             Failed

The caller stores the new state before it carries out the command, so that after a crash `step`
goes on from the stored state. Every command can be repeated.
"""

import math
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.lifecycle import pending_shutdown
from wattnap.core.model.constraints import Requests
from wattnap.core.model.depths import REMEMBERED_SLEEPS, Depth, Rest, choose
from wattnap.core.model.device import (
    CLOCK_SLACK_SECONDS,
    EVICTION_WINDOW_SECONDS,
    LONG_AGO,
    RUNNING,
    DeviceState,
    PendingShutdown,
    Phase,
)
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power, Profile
from wattnap.core.model.wear import with_shutdown
from wattnap.core.reasons import Reason, Why

MAX_ATTEMPTS = 3
_EVICT_EVERY_SECONDS = 3
_FIRST_BACKOFF_SECONDS = 60
_LONGEST_BACKOFF_SECONDS = 6 * 3600
_LATE_SECONDS = 3600
_UNCORDONED_BACKOFF_SECONDS = 1800
# Longer than the node controller takes to mark a silent node as not Ready.
_READY_PROVES_LIFE_SECONDS = 120

UNCORDONED = Why(Reason.UNCORDONED, "someone uncordoned it during its drain")
CORDONED = Why(Reason.CORDONED, "someone else cordoned it")
POD_ARRIVED = Why(Reason.POD_ARRIVED, "a pod landed on it after the decision to sleep")
_DRAIN_TIMEOUT = Why(Reason.DRAIN_TIMEOUT, "its pods were not gone within the drainTimeout")
_WARMING_UP = Why(Reason.WARMING_UP, "it is Ready, but its devices or its network are not")
_ON_BY_HAND = Why(Reason.POWERED_ON_EXTERNALLY, "something other than Wattnap powered it on")
_OFF_BY_HAND = Why(Reason.POWERED_OFF_EXTERNALLY, "something other than Wattnap powered it off")
_OFF_LATE = Why(Reason.SHUTDOWN_TIMEOUT, "it shut down late, after it was back in service")
_OFF_AGAIN = Why(Reason.EMPTY, "it is off again")
_HARD = Why(Reason.HARD_POWER_OFF, "it does not shut down, and the pool allows a hard power-off")


class Command(Enum):
    """An action that a step asks the executor to carry out."""

    EVICT = auto()
    SHUT_DOWN = auto()
    CUT_POWER = auto()
    POWER_ON = auto()


POWER_OFFS = (Command.SHUT_DOWN, Command.CUT_POWER)


class Cordon(Enum):
    """Whether a Node is cordoned and by whom. LIFTED means that someone undid our cordon."""

    NONE = auto()
    OURS = auto()
    LIFTED = auto()
    """Ours, but someone has since uncordoned the node."""
    THEIRS = auto()


class Observation(Struct, frozen=True):
    """The state of a device and its Node as seen now, which is the input of a step."""

    profile: Profile
    power: Power
    """UNKNOWN unless it was read after the last change of phase and the last command."""
    ready: bool
    boot_id: str = ""
    resources: Requests = ()
    starting: bool = False
    """It still has a taint that nodes carry while they start."""
    cordon: Cordon = Cordon.NONE
    workload: Collection[str] = ()
    """The UIDs of its pods, daemons aside."""
    can_shut_down: bool = True
    obstacle: Why | None = None
    """What the last command ran into."""
    rests: tuple[Rest, ...] = ()
    """Its depths of sleep, the deepest first. Empty if it can only be powered off."""
    needed_at: float = math.inf
    """When the next pods that are known to come arrive."""
    answers: bool = False
    """`power` is ON, and comes from a driver that is known to reach this very node."""
    from_drivers: Requests = ()
    """What its CSI and DRA drivers offer."""
    taints: frozenset[str] | None = None
    """The keys of the taints that keep pods away from it, Wattnap's own aside."""
    startup_taints: frozenset[str] = frozenset()
    """Those of them that are known, or have been learned in its pool, to be startup taints."""
    volumes: Sequence[str] = ()
    """The volumes that are attached to it or in use, those of daemons aside."""
    quiet_seconds: float = 0
    """For how long no request to shut down is known to have been sent, by a monotonic clock."""


class Step(Struct, frozen=True):
    """The result of a step: the state to store, a command to send, and when to step again."""

    state: DeviceState
    command: Command | None = None
    requeue_time: float = math.inf
    pending: PendingShutdown | None = None
    """For a power-off, what to add to the state between the preflight check and the request."""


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
    if move.command in POWER_OFFS and move.state.depth is not Depth.THROTTLE:
        timeout, late = _shutdown_timeout(seen, limits), limits.late_shutdown_seconds
        requests = state.pending.requests + 1 if state.pending else 1
        return replace(move, pending=PendingShutdown(requests, now, late, timeout))
    return replace(move, requeue_time=min(move.requeue_time, now + left)) if state.pending else move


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
    ended = state.boot_id is None or _is_back(state, seen)
    if pending.requests > 1 and seen.ready and seen.power is not Power.ON:
        # Another request may have ended the new boot too. Its Node would stay Ready for a while.
        ended = False
    return pending_shutdown.seconds_left(pending, seen.quiet_seconds, boot_ended=ended)


def _shutdown_timeout(seen: Observation, limits: Limits) -> float:
    return limits.shutdown_seconds or 3 * seen.profile.shutdown_seconds + 30


def still_attached(volumes: Sequence[str]) -> Why:
    """Return the reason to show for a node whose volumes were not detached."""
    return Why(Reason.VOLUMES_ATTACHED, f"the volume {min(volumes)} was not detached from it")


def refuse(state: DeviceState, why: Why, now: float) -> DeviceState:
    """Return the state after the preflight check has failed and no power-off was sent."""
    if state.attempts > 1 or state.pending:
        # An earlier request may still take effect, so the node cannot be handed back yet.
        return state
    state = replace(state, shutdowns=state.shutdowns[:-1])
    return _abandon(state, why, now, back_off=why.reason not in (Reason.POD_ARRIVED, Reason.HELD))


def may_let_go(state: DeviceState, power: Power, *, node_gone: bool) -> bool:
    """Return whether a device that is not Awake may be deleted.

    A machine that Wattnap switched off is its responsibility until it is seen on, or a person has
    deleted its Node too.
    """
    seen_on = power is Power.ON and not state.pending
    return state.phase is Phase.FAILED and (seen_on or node_gone or not state.fenced)


def _awake(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    if seen.power is Power.OFF and not seen.ready:
        if state.shutdowns and state.shutdowns[-1] > max(state.woke_at, now - _LATE_SECONDS):
            return Step(_enter(state, Phase.ASLEEP, _OFF_LATE, now))
        return Step(_enter(state, Phase.FAILED, _OFF_BY_HAND, now))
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
    draining = _enter(state, Phase.DRAINING, order.why, now)
    return Step(replace(draining, draining=order.moves, evictions=evictions))


def _draining(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    deadline = math.inf if state.finishing else state.since + limits.drain_seconds
    if seen.cordon is Cordon.LIFTED:
        return Step(_abandon(state, UNCORDONED, now, back_off=True))
    # Having evicted pods for nothing, it waits before it tries again.
    evicted = state.commanded_at > LONG_AGO
    detaching = seen.volumes and not seen.workload
    obstacle = still_attached(seen.volumes) if detaching else seen.obstacle
    if order and order.awake:
        stalled = order.why.reason is Reason.DRAIN_STALLED
        why = obstacle if stalled and obstacle else order.why
        return Step(_abandon(state, why, now, back_off=evicted or stalled))
    if seen.cordon is Cordon.THEIRS:
        return Step(_abandon(state, CORDONED, now, back_off=evicted))
    # Over a cap, a pod that beat the cordon finishes like the rest. To give way to it would keep a
    # pool with a queue over its cap for good.
    if not (state.finishing or state.draining.issuperset(seen.workload)):
        return Step(_abandon(state, POD_ARRIVED, now, back_off=evicted))
    if now >= deadline:
        return Step(_abandon(state, obstacle or _DRAIN_TIMEOUT, now, back_off=True))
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
    stopping = _enter(state, Phase.STOPPING, state.why, now)
    stopping = replace(stopping, boot_id=seen.boot_id, resources=seen.resources)
    stopping = replace(stopping, from_drivers=seen.from_drivers, taints=seen.taints)
    # A taint that has lasted until now is no startup taint.
    stopping = replace(stopping, startup_taints=state.startup_taints - (seen.taints or set()))
    stopping = replace(stopping, shutdowns=with_shutdown(state.shutdowns, now))
    if seen.rests:
        # A test proves the deepest, which is the hardest to wake from.
        rests = seen.rests[:1] if state.cycling else seen.rests
        rest = choose(seen.profile, rests, state.slept_seconds, seen.needed_at - now)
        stopping = replace(stopping, depth=rest.depth)
    if not seen.can_shut_down and _may_cut(stopping, limits):
        return _send(replace(stopping, why=_HARD), Command.CUT_POWER, now)
    return _send(stopping, Command.SHUT_DOWN, now)


def _stopping(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    if seen.power is Power.OFF:
        return Step(replace(_enter(state, Phase.ASLEEP, state.why, now), failures=0))
    if _is_back(state, seen):
        # It went down and was started again between two readings.
        return Step(_enter(state, Phase.WAKING, _ON_BY_HAND, now))
    timeout = _shutdown_timeout(seen, limits)
    due = state.commanded_at + timeout / MAX_ATTEMPTS
    if now < due:
        return Step(state, requeue_time=due)
    cut = state.why.reason is Reason.HARD_POWER_OFF
    # A pod can get past the fence, and the pool can withdraw its consent to a hard power-off.
    if not seen.workload and (limits.allow_hard_power_off or not cut):
        if state.attempts < MAX_ATTEMPTS:
            return _send(state, Command.CUT_POWER if cut else Command.SHUT_DOWN, now)
        if _may_cut(state, limits) and not cut:
            return _send(replace(state, why=_HARD), Command.CUT_POWER, now)
    why = _failure(Reason.SHUTDOWN_TIMEOUT, "it did not power off", state, seen)
    failed = _enter(state, Phase.FAILED, why, now)
    return Step(replace(failed, retry_at=now + timeout))


def _asleep(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    if order and order.awake:
        if len(seen.rests) > 1 and not state.cycling:
            slept = (*state.slept_seconds, round(now - state.since, 1))[-REMEMBERED_SLEEPS:]
            state = replace(state, slept_seconds=slept)
        if state.taints is not None and order.why.reason is not Reason.UNMODELLED_CONSTRAINT:
            # Unless this wake is to find out, a taint that it gained while it slept is to stay.
            gained = (seen.taints or frozenset()) - seen.startup_taints
            state = replace(state, taints=state.taints | gained)
        return _send(_enter(state, Phase.WAKING, order.why, now), Command.POWER_ON, now)
    if seen.power is Power.ON or (seen.power is Power.UNKNOWN and _is_back(state, seen)):
        return Step(_enter(state, Phase.WAKING, _ON_BY_HAND, now))
    if not seen.ready and state.boot_id is not None:
        return Step(replace(state, boot_id=None))
    return Step(state)


def _waking(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    timeout = limits.boot_seconds or 3 * seen.profile.boot_seconds + 30
    deadline = max(state.since, state.commanded_at) + timeout
    if state.pending and _is_back(state, seen):
        if seen.power is Power.OFF:
            return Step(replace(_enter(state, Phase.ASLEEP, _OFF_AGAIN, now), boot_id=seen.boot_id))
        return Step(state)
    if _is_back(state, seen):
        present = {resource for resource, _ in seen.resources + seen.from_drivers}
        had = state.resources + state.from_drivers
        cold = seen.starting or any(resource not in present for resource, _ in had)
        if cold and now < deadline:
            # The fence comes down now, or the device plugins and the network could not start.
            return Step(replace(state, why=_WARMING_UP), requeue_time=deadline)
        awake = replace(_enter(state, Phase.AWAKE, RUNNING, now), from_drivers=())
        return Step(replace(awake, woke_at=now, failures=0, boot_id=None, resources=()))
    if seen.power is Power.OFF and not state.attempts:
        return Step(_enter(state, Phase.ASLEEP, _OFF_AGAIN, now))
    if seen.power is not Power.ON and state.attempts:
        deadline = state.commanded_at + min(timeout / 6, 30)
        if now >= deadline and state.attempts < MAX_ATTEMPTS:
            return _send(state, Command.POWER_ON, now)
        if seen.power is Power.UNKNOWN and not seen.obstacle and state.attempts >= MAX_ATTEMPTS:
            # The BMC took the command and has not been read since, so the boot gets its time.
            deadline = state.commanded_at + timeout
    if now < deadline:
        return Step(state, requeue_time=deadline)
    what = "it did not become Ready" if seen.power is Power.ON else "it did not power on"
    failed = _enter(state, Phase.FAILED, _failure(Reason.BOOT_TIMEOUT, what, state, seen), now)
    return Step(_backed_off(failed, now))


def _failed(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    wanted = order is not None and order.awake
    if state.why.reason is Reason.POWERED_OFF_EXTERNALLY:
        # Whoever switched it off may have their hands inside it. Only a person may wake it.
        if seen.ready:
            return Step(replace(_enter(state, Phase.AWAKE, RUNNING, now), woke_at=now))
        if order and order.why.reason is Reason.HELD:
            return _send(_enter(state, Phase.WAKING, order.why, now), Command.POWER_ON, now)
        return Step(state)
    if _is_back(state, seen):
        return Step(_enter(state, Phase.WAKING, Why(Reason.RUNNING, "it came up late"), now))
    late_shutdown = state.why.reason is Reason.SHUTDOWN_TIMEOUT
    # A hold, or the end of its pool, does not wait out a back-off of hours.
    retry_at = (
        min(state.retry_at, state.since + _FIRST_BACKOFF_SECONDS) if wanted else state.retry_at
    )
    if seen.power is Power.OFF and (late_shutdown or now >= retry_at):
        return Step(_enter(state, Phase.ASLEEP, state.why, now))
    # A node that stays Ready in its old boot never went down, whatever its BMC said.
    alive_at = state.retry_at if late_shutdown else state.since + _READY_PROVES_LIFE_SECONDS
    if seen.ready and now >= alive_at and not state.pending:
        return Step(_abandon(state, state.why, now, back_off=True))
    return Step(
        state, requeue_time=min((t for t in (alive_at, retry_at) if t > now), default=math.inf)
    )


_HANDLERS: dict[Phase, Callable[..., Step]] = {
    Phase.AWAKE: _awake,
    Phase.DRAINING: _draining,
    Phase.STOPPING: _stopping,
    Phase.ASLEEP: _asleep,
    Phase.WAKING: _waking,
    Phase.FAILED: _failed,
}


def _is_back(state: DeviceState, seen: Observation) -> bool:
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


def _may_cut(state: DeviceState, limits: Limits) -> bool:
    """Return whether the power may be cut.

    A machine that is throttled may be one that nothing can power on.
    """
    return limits.allow_hard_power_off and state.depth is not Depth.THROTTLE


def _enter(state: DeviceState, phase: Phase, why: Why, now: float) -> DeviceState:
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


def _send(state: DeviceState, command: Command, now: float) -> Step:
    return Step(replace(state, attempts=state.attempts + 1, commanded_at=now), command)


def _abandon(state: DeviceState, why: Why, now: float, *, back_off: bool) -> DeviceState:
    awake = replace(_enter(state, Phase.AWAKE, why, now), boot_id=None, resources=())
    awake = replace(awake, from_drivers=())
    if state.draining and not state.finishing and state.commanded_at == LONG_AGO:
        awake = replace(awake, evictions=state.evictions[:-1])
    return _backed_off(awake, now) if back_off else awake


def _backed_off(state: DeviceState, now: float) -> DeviceState:
    uncordoned = state.why.reason is Reason.UNCORDONED
    first = _UNCORDONED_BACKOFF_SECONDS if uncordoned else _FIRST_BACKOFF_SECONDS
    pause = min(first * 2 ** min(state.failures, 16), _LONGEST_BACKOFF_SECONDS)
    return replace(state, failures=state.failures + 1, retry_at=now + pause)


def _failure(reason: Reason, what: str, state: DeviceState, seen: Observation) -> Why:
    cause = f": {seen.obstacle.message}" if seen.obstacle else ""
    return Why(reason, f"{what} (requests sent: {state.attempts}){cause}")
