"""The steps of a device that is Asleep, Waking or Failed."""

import math

from msgspec.structs import replace

from wattnap.core.lifecycle.steps import Command, Cordon, Observation, Step
from wattnap.core.lifecycle.transitions import (
    FIRST_BACKOFF_SECONDS,
    MAX_ATTEMPTS,
    ON_BY_HAND,
    abandon,
    backed_off,
    enter,
    failure,
    is_back,
    send,
)
from wattnap.core.model.constraints import DEVICES
from wattnap.core.model.depths import REMEMBERED_SLEEPS
from wattnap.core.model.device import (
    LONG_AGO,
    RUNNING,
    DeviceState,
    Phase,
)
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason, Why

# Longer than the node controller takes to mark a silent node as not Ready.
_READY_PROVES_LIFE_SECONDS = 120
_DAEMONS_SECONDS = 15
_DAEMONS = Why(Reason.STARTING_DAEMONS, "it is cordoned until its DaemonSets' pods are bound")
_WARMING_UP = Why(Reason.WARMING_UP, "it is Ready, but its devices or its network are not")
_OFF_AGAIN = Why(Reason.EMPTY, "it is off again")


def may_let_go(state: DeviceState, power: Power, *, node_gone: bool) -> bool:
    """Return whether a device that is not Awake may be deleted.

    A machine that Wattnap switched off is its responsibility until it is seen on, or a person has
    deleted its Node too.
    """
    seen_on = power is Power.ON and not state.pending
    return state.phase is Phase.FAILED and (seen_on or node_gone or not state.fenced)


def when_asleep(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Power the machine on if it is ordered, and notice if someone else does."""
    if order and order.awake:
        if len(seen.rests) > 1 and not state.cycling:
            slept = (*state.slept_seconds, round(now - state.since, 1))[-REMEMBERED_SLEEPS:]
            state = replace(state, slept_seconds=slept)
        if state.taints is not None and order.why.reason is not Reason.UNMODELLED_CONSTRAINT:
            # Unless this wake is to find out, a taint that it gained while it slept is to stay.
            gained = (seen.taints or frozenset()) - seen.startup_taints
            state = replace(state, taints=state.taints | gained)
        return send(enter(state, Phase.WAKING, order.why, now), Command.POWER_ON, now)
    if seen.power is Power.ON or (seen.power is Power.UNKNOWN and is_back(state, seen)):
        return Step(enter(state, Phase.WAKING, ON_BY_HAND, now))
    if not seen.ready and state.boot_id is not None:
        return Step(replace(state, boot_id=None))
    return Step(state)


def when_waking(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Wait for the node to be usable, and repeat the request a few times."""
    timeout = limits.boot_seconds or 3 * seen.profile.boot_seconds + 30
    deadline = max(state.since, state.commanded_at) + timeout
    if state.pending and is_back(state, seen):
        if seen.power is Power.OFF:
            return Step(replace(enter(state, Phase.ASLEEP, _OFF_AGAIN, now), boot_id=seen.boot_id))
        return Step(state)
    if is_back(state, seen):
        return _warm_up(state, seen, deadline, now)
    if seen.power is Power.OFF and not state.attempts:
        return Step(enter(state, Phase.ASLEEP, _OFF_AGAIN, now))
    if seen.power is not Power.ON and state.attempts:
        deadline = state.commanded_at + min(timeout / 6, 30)
        if now >= deadline and state.attempts < MAX_ATTEMPTS:
            return send(state, Command.POWER_ON, now)
        if seen.power is Power.UNKNOWN and not seen.obstacle and state.attempts >= MAX_ATTEMPTS:
            # The BMC took the command and has not been read since, so the boot gets its time.
            deadline = state.commanded_at + timeout
    if now < deadline:
        return Step(state, requeue_time=deadline)
    what = "it did not become Ready" if seen.power is Power.ON else "it did not power on"
    failed = enter(state, Phase.FAILED, failure(Reason.BOOT_TIMEOUT, what, state, seen), now)
    return Step(backed_off(failed, now))


def _warm_up(state: DeviceState, seen: Observation, deadline: float, now: float) -> Step:
    """Open a node that is Ready: first to DaemonSets, and then to all pods."""
    if now < deadline:
        if seen.cordon is Cordon.SHUTDOWN and state.fenced:
            # Talos is about to uncordon it, and would lift our cordon too.
            return Step(state, requeue_time=deadline)
        if seen.lacks_daemons and (state.fenced or state.cordoned):
            # DaemonSets begin only when the fence and the startup taints are gone.
            counting = state.cordoned and state.retry_at > LONG_AGO
            until = state.retry_at if counting else now + _DAEMONS_SECONDS
            if now < until:
                waiting = replace(
                    state, why=_DAEMONS, retry_at=LONG_AGO if seen.starting else until
                )
                return Step(waiting, requeue_time=min(until, deadline))
        if seen.starting or not _has_all_it_had(state, seen):
            # The fence comes down now, or the device plugins and the network could not start.
            return Step(replace(state, why=_WARMING_UP), requeue_time=deadline)
    awake = enter(state, Phase.AWAKE, RUNNING, now)
    return Step(
        replace(awake, woke_at=now, failures=0, boot_id=None, from_drivers=(), dra_devices=())
    )


def _has_all_it_had(state: DeviceState, seen: Observation) -> bool:
    """Compare DRA devices by number, since a driver publishes them slice by slice."""
    present = dict(seen.resources + seen.from_drivers)
    return all(
        name in present and not (name.startswith(DEVICES) and present[name] < count)
        for name, count in state.resources + state.from_drivers
    )


def when_failed(
    state: DeviceState, seen: Observation, order: Order | None, limits: Limits, now: float
) -> Step:
    """Wait for the machine to come up or go down late, or for the next try."""
    wanted = order is not None and order.awake
    if state.why.reason is Reason.POWERED_OFF_EXTERNALLY:
        # Whoever switched it off may have their hands inside it. Only a person may wake it.
        if seen.ready:
            return Step(replace(enter(state, Phase.AWAKE, RUNNING, now), woke_at=now))
        if order and order.why.reason is Reason.HELD:
            return send(enter(state, Phase.WAKING, order.why, now), Command.POWER_ON, now)
        return Step(state)
    if is_back(state, seen):
        return Step(enter(state, Phase.WAKING, Why(Reason.RUNNING, "it came up late"), now))
    late_shutdown = state.why.reason is Reason.SHUTDOWN_TIMEOUT
    # A hold, or the end of its pool, does not wait out a back-off of hours.
    retry_at = (
        min(state.retry_at, state.since + FIRST_BACKOFF_SECONDS) if wanted else state.retry_at
    )
    if seen.power is Power.OFF and (late_shutdown or now >= retry_at):
        return Step(enter(state, Phase.ASLEEP, state.why, now))
    # A node that stays Ready in its old boot never went down, whatever its BMC said.
    alive_at = state.retry_at if late_shutdown else state.since + _READY_PROVES_LIFE_SECONDS
    if seen.ready and now >= alive_at and not state.pending:
        return Step(abandon(state, state.why, now, back_off=True))
    return Step(
        state, requeue_time=min((t for t in (alive_at, retry_at) if t > now), default=math.inf)
    )
