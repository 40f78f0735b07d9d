"""Machines that come back, or go down, later than they should."""

import pytest

from wattnap.core.lifecycle.state_machine import Observation, step
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import ASSUMED_PROFILE, Power
from wattnap.core.reasons import Reason, Why

OFF = Observation(ASSUMED_PROFILE, Power.OFF, ready=False)


@pytest.mark.parametrize(
    ("woke_at", "now", "phase"),
    [(0, 500, Phase.ASLEEP), (200, 500, Phase.FAILED), (0, 9000, Phase.FAILED)],
)
def test_a_power_off_is_ours_if_a_recent_shutdown_request_is_still_unanswered(woke_at, now, phase):
    state = DeviceState(woke_at=woke_at, shutdowns=(100,))
    assert step(state, OFF, None, Limits(), now).state.phase is phase


def test_a_hold_has_a_failed_boot_tried_again_within_a_minute():
    failed = DeviceState(Phase.FAILED, Why(Reason.BOOT_TIMEOUT, ""), since=0, retry_at=20_000)
    hold = Order(True, Why(Reason.HELD, ""))
    assert step(failed, OFF, None, Limits(), 60).state is failed
    assert step(failed, OFF, hold, Limits(), 59).requeue_time == 60
    assert step(failed, OFF, hold, Limits(), 60).state.phase is Phase.ASLEEP
