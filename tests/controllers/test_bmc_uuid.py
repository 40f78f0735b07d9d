"""A BMC whose UUID is not the one that its machine's SMBIOS shows."""

from types import SimpleNamespace

import pytest

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.controllers.state.device import Device
from wattnap.core.lifecycle.identity import Proof
from wattnap.core.lifecycle.machine_id import machine_id
from wattnap.core.model.device import DeviceState
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason
from wattnap.drivers.base import Reading

OWN, NEIGHBOUR, ODD, OTHER = (f"4c4c4544-0042-3010-8052-b4c04f4e343{n}" for n in range(4))


def proof(reported, declared):
    bmc = {"host": "bmc.example", "secretName": "s", "reportedUUID": declared}
    device = SimpleNamespace(
        entry=SimpleNamespace(node="a"),
        state=DeviceState(),
        owners={machine_id(OWN): "a", machine_id(NEIGHBOUR): "b"},
        poller=SimpleNamespace(
            spec=DeviceSpec.model_validate({"ipmi": bmc}),
            reading=Reading(Power.ON, uuid=reported, shutdown_uuid=reported),
        ),
    )
    info = SimpleNamespace(system_uuid=OWN, boot_id="1")
    return Device.proof(device, SimpleNamespace(ready=True, status=SimpleNamespace(node_info=info)))


def test_a_declared_uuid_is_no_mismatch_and_no_proof():
    assert proof(ODD, ODD.upper()) == Proof(wakes=False, shuts_down=False, mismatch=None)


@pytest.mark.parametrize(
    ("reported", "declared"), [(ODD, None), (OTHER, ODD), (NEIGHBOUR, NEIGHBOUR)]
)
def test_an_undeclared_uuid_or_another_nodes_is_a_mismatch(reported, declared):
    assert proof(reported, declared).mismatch.reason is Reason.IDENTITY_MISMATCH
