import itertools

import pytest

from wattnap.core.lifecycle.identity import Proof, identity_blocker, verify_identity
from wattnap.core.lifecycle.machine_id import machine_id
from wattnap.core.model.device import DeviceState
from wattnap.core.model.wake_test import Result, WakeTest
from wattnap.core.reasons import Reason

OWN, OTHER, TWIN = (f"4c4c4544-0042-3010-8052-b4c04f4e343{n}" for n in range(3))
OWNERS = {machine_id(OWN): "node", machine_id(OTHER): "other"}


def proof(system=OWN, wake=None, shutdown=None, inside=None):
    return verify_identity(
        "node",
        system,
        "boot",
        OWNERS,
        wake_uuid=wake,
        shutdown_uuid=shutdown,
        inside_boot_id=inside,
    )


def under_test(confirmed, address="here"):
    return DeviceState(test=WakeTest("now", address, Result.PENDING, confirmed))


@pytest.mark.parametrize(
    "evidence",
    [
        {"wake": OTHER, "inside": "boot"},
        {"wake": OWN, "shutdown": OTHER},
        {"wake": OWN, "inside": "another boot"},
        {"system": "", "wake": OTHER},
        {"system": TWIN, "wake": OWN},
    ],
)
def test_no_test_or_confirmation_overrules_a_mismatch(evidence):
    for state in (DeviceState(), DeviceState(proven="here"), under_test(confirmed=True)):
        assert identity_blocker(proof(**evidence), state, "here").reason is Reason.IDENTITY_MISMATCH


def test_a_uuid_that_several_nodes_share_proves_nothing():
    assert proof(TWIN, TWIN, TWIN) == Proof()
    assert proof(OWN, OWN, OWN) == Proof(wakes=True, shuts_down=True)


def test_an_unconfirmed_test_lets_no_unproven_driver_take_the_power():
    allowed = {
        (wakes, shuts_down, cuts)
        for wakes, shuts_down, cuts in itertools.product((0, 1), repeat=3)
        if not identity_blocker(
            Proof(wakes, shuts_down), under_test(False), "here", cuts_by_waker=cuts
        )
    }
    assert allowed == {(0, 1, 0), (1, 1, 0), (1, 1, 1)}


@pytest.mark.parametrize("state", [DeviceState(proven="here"), under_test(confirmed=True)])
def test_a_pass_and_a_confirmation_hold_only_for_their_address(state):
    assert identity_blocker(Proof(), state, "here", require_test=True) is None
    assert identity_blocker(Proof(), state, "there").reason is Reason.IDENTITY_UNVERIFIED
