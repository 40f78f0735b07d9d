"""What a node waits for between its boot and its return to service."""

from msgspec.structs import replace

from wattnap.core.lifecycle.extended_resources import remember
from wattnap.core.lifecycle.state_machine import Command, Cordon, Observation, step
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import ASSUMED_PROFILE, Power
from wattnap.core.reasons import Reason, Why

WAKING = DeviceState(Phase.WAKING, Why(Reason.PENDING_POD, "pod"), since=0, attempts=1)
BACK = Observation(ASSUMED_PROFILE, Power.ON, ready=True, boot_id="2")
GPUS = (("nvidia.com/gpu", 4),)


def after(state, now, **seen):
    return step(state, replace(BACK, **seen), None, Limits(), now).state


def test_a_cordon_replaces_the_fence_until_the_daemons_are_bound():
    state = after(WAKING, 1, lacks_daemons=True)
    assert (state.fenced, state.cordoned) == (False, True)
    assert after(state, 2).phase is Phase.AWAKE


def test_a_daemon_that_never_comes_is_waited_for_15_seconds_after_the_startup_taints():
    state = after(WAKING, 1, lacks_daemons=True, starting=True)
    state = after(state, 50, lacks_daemons=True)
    assert after(state, 64, lacks_daemons=True).cordoned
    assert after(state, 65, lacks_daemons=True).phase is Phase.AWAKE


def test_the_fence_stays_until_talos_has_lifted_its_own_cordon():
    assert after(WAKING, 1, cordon=Cordon.SHUTDOWN, lacks_daemons=True).fenced


def test_a_desired_state_of_off_is_withdrawn_before_the_fence_lifts():
    move = step(WAKING, replace(BACK, told_off=True), None, Limits(), 1)
    assert (move.command, move.state.fenced) == (Command.POWER_ON, True)
    assert after(move.state, 2, told_off=True) == move.state
    assert after(move.state, 2).phase is Phase.AWAKE


def test_a_resource_at_zero_is_remembered_unless_it_was_removed_or_swapped():
    slices = (("nvidia.com/mig-1g.5gb", 28),)
    assert remember(GPUS, (), ["nvidia.com/gpu"]) == GPUS
    assert remember(GPUS, (), []) == ()
    assert remember(GPUS, slices, ["nvidia.com/gpu"]) == slices
