"""A node that is cordoned for being over a cap, when a pod lands just before the cordon."""

import pytest

from wattnap.core.lifecycle.state_machine import Cordon, Observation, step
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import ASSUMED_PROFILE, Power
from wattnap.core.reasons import Reason, Why


@pytest.mark.parametrize(
    ("reason", "phase"), [(Reason.OVER_CAP, Phase.DRAINING), (Reason.RULE_EVICTION, Phase.AWAKE)]
)
def test_a_late_pod_is_left_to_finish_and_is_never_evicted_unplanned(reason, phase):
    state = DeviceState(Phase.DRAINING, Why(reason, ""), since=0, draining=frozenset({"early"}))
    seen = Observation(ASSUMED_PROFILE, Power.ON, True, cordon=Cordon.OURS, workload=["late"])
    move = step(state, seen, None, Limits(), 10)
    assert (move.state.phase, move.command) == (phase, None)
