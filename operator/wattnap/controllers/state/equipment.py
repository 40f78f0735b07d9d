"""The devices that are not nodes: their views for the core, and their check before a power-off."""

from wattnap.api.base.status import load_state
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.controllers.state.device import Device
from wattnap.core.model.dependency_graph import Equipment
from wattnap.core.model.profile import Power
from wattnap.core.racks.dependencies import may_be_on
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import UNMANAGED
from wattnap.kube.client.rest import Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.types.objects import Custom

_ALWAYS_ON = Why(Reason.ALWAYS_ON, "it is declared alwaysOn")
_UNKNOWN = Why(Reason.BMC_UNREACHABLE, "its controller has not told its power state")


def equipment_view(device: Device) -> Equipment:
    """Build the core's view of a device that has no Node."""
    entry = device.entry
    always_on = _ALWAYS_ON if entry.spec and entry.spec.always_on else None
    return Equipment(
        entry.key,
        device.state,
        device.profile,
        pool=(entry.spec and entry.spec.pool) or "",
        delay_seconds=entry.delay_seconds,
        blocker=unfit(device),
        hold=UNMANAGED if device.deleting else always_on,
    )


def unfit(device: Device) -> Why | None:
    """Return why the equipment must not be switched off: a fault, or an unknown power state."""
    known = device.poller is not None and device.poller.reading.power is not Power.UNKNOWN
    return device.problem or (None if known else _UNKNOWN)


async def still_needed(client: Client, device: Device) -> Why | None:
    """Ask the API server whether anything that may be on depends on the device, and say what."""
    for other in (await list_all(client, DEVICE.path(), Custom))[0]:
        if device.name in other.spec.get("dependsOn", ()):
            state = load_state(other.status)
            if state is None or may_be_on(state):
                return Why(Reason.DEPENDED_ON, f"{other.metadata.name} depends on it")
    return None
