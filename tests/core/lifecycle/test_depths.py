import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import seeded
from wattnap.core.lifecycle.state_machine import Command, Cordon, Observation, step
from wattnap.core.model.depths import Depth, Rest, choose
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import ASSUMED_PROFILE as PROFILE
from wattnap.core.model.profile import Power
from wattnap.core.racks.dependencies import may_be_on

OFF, SUSPEND = Rest(Depth.POWER_OFF), Rest(Depth.SUSPEND, 14, 5, 10)
RESTS = (OFF, Rest(Depth.HIBERNATE, 5.8, 200, 100), SUSPEND, Rest(Depth.THROTTLE, 90, 1, 1))
HOUR = 3600


@pytest.mark.parametrize(
    ("slept", "needed_in", "depth"),
    [
        ((), math.inf, Depth.THROTTLE),
        ((300, 600), math.inf, Depth.SUSPEND),
        ((300, 10 * HOUR), math.inf, Depth.POWER_OFF),
        ((), 8 * HOUR, Depth.POWER_OFF),
        ((HOUR,), math.inf, Depth.POWER_OFF),
        ((HOUR,), 120, Depth.SUSPEND),
    ],
)
def test_the_depth_follows_the_last_sleeps_and_the_pods_to_come(slept, needed_in, depth):
    assert choose(PROFILE, RESTS, slept, needed_in).depth is depth


@seeded(100)
@given(st.floats(0, 1e6), st.floats(0, 1e6))
def test_a_longer_sleep_never_gets_a_hungrier_depth(seconds, more):
    short, long = (choose(PROFILE, RESTS, [gap]) for gap in (seconds, seconds + more))
    assert long.applied(PROFILE).off_watts <= short.applied(PROFILE).off_watts


@pytest.mark.parametrize(
    ("phase", "answers", "then"),
    [
        (Phase.WAKING, False, Phase.WAKING),
        (Phase.WAKING, True, Phase.AWAKE),
        (Phase.STOPPING, True, Phase.STOPPING),
    ],
)
def test_only_an_answer_after_it_went_down_shows_that_a_machine_has_resumed(phase, answers, then):
    state = DeviceState(
        phase, since=0, attempts=1, commanded_at=0, boot_id="b", depth=Depth.SUSPEND
    )
    seen = Observation(PROFILE, Power.ON, True, "b", rests=(SUSPEND,), answers=answers)
    assert step(state, seen, None, Limits(), 1).state.phase is then


def test_a_machine_that_is_only_throttled_is_never_cut():
    limits, state, sent = (
        Limits(allow_hard_power_off=True),
        DeviceState(Phase.DRAINING, since=0),
        set(),
    )
    seen = Observation(PROFILE, Power.ON, True, "b", cordon=Cordon.OURS, rests=RESTS[-1:])
    for now in range(2, 300):
        move = step(state, replace(seen, can_shut_down=False), None, limits, now)
        state, sent = move.state, sent | {move.command}
    assert sent == {None, Command.SHUT_DOWN}


def test_a_throttled_machine_still_needs_what_it_depends_on():
    running = {depth for depth in Depth if may_be_on(DeviceState(Phase.ASLEEP, depth=depth))}
    assert running == {Depth.THROTTLE}
