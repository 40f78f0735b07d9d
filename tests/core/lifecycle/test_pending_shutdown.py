"""A node returns to service only when no request to shut down can still take effect."""

import pytest
from msgspec.structs import replace

from wattnap.core.lifecycle.state_machine import Cordon, Observation, may_let_go, step
from wattnap.core.model.device import DeviceState, PendingShutdown, Phase
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import ASSUMED_PROFILE, Power
from wattnap.core.reasons import Reason, Why

HOLD = Order(True, Why(Reason.HELD, "held"))
SAME_BOOT = Observation(ASSUMED_PROFILE, Power.ON, ready=True, boot_id="1", cordon=Cordon.OURS)
NEXT_BOOT = replace(SAME_BOOT, boot_id="2")


def timed_out(requests):
    why = Why(Reason.SHUTDOWN_TIMEOUT, "")
    return DeviceState(
        Phase.FAILED, why, 0, boot_id="1", pending=PendingShutdown(requests, 0, 3600, 120)
    )


def fenced_after(state, seen, quiet_seconds, limits=None, now=None):
    seen = replace(seen, quiet_seconds=quiet_seconds)
    for _ in range(6):
        state = step(state, seen, HOLD, limits or Limits(), now or quiet_seconds).state
    return state.fenced


@pytest.mark.parametrize(
    ("requests", "seen", "seconds", "fenced"),
    [
        (1, SAME_BOOT, 3599, True),
        (1, SAME_BOOT, 3601, False),
        (1, NEXT_BOOT, 10, False),
        (3, NEXT_BOOT, 119, True),
        (3, NEXT_BOOT, 121, False),
    ],
)
def test_a_held_node_stays_fenced_while_a_shutdown_may_be_pending(requests, seen, seconds, fenced):
    assert fenced_after(timed_out(requests), seen, seconds) is fenced


def test_a_clock_that_jumps_ahead_does_not_end_the_wait():
    assert fenced_after(timed_out(1), SAME_BOOT, 10, now=86_400)


def test_lowering_the_late_shutdown_timeout_ends_the_wait():
    assert not fenced_after(timed_out(1), SAME_BOOT, 200, Limits(late_shutdown_seconds=1))


@pytest.mark.parametrize(
    ("power", "node_gone", "let_go"),
    [
        (Power.UNKNOWN, False, False),
        (Power.OFF, False, False),
        (Power.ON, False, True),
        (Power.UNKNOWN, True, True),
    ],
)
def test_a_device_that_failed_to_wake_is_let_go_once_it_is_on_or_its_node_is_gone(
    power, node_gone, let_go
):
    state = DeviceState(Phase.FAILED, Why(Reason.BOOT_TIMEOUT, ""))
    assert may_let_go(state, power, node_gone=node_gone) is let_go
