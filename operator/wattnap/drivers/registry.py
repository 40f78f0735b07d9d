"""The list of drivers. To add one, write a module with a `build` function and name it here."""

import pkgutil
from typing import Any, Protocol

from wattnap.drivers.base import Driver, DriverInputs

DRIVERS = {
    "redfish": "wattnap.drivers.redfish.driver:build",
    "ipmi": "wattnap.drivers.ipmi.driver:build",
    "metal3": "wattnap.drivers.metal3:build",
    "http": "wattnap.drivers.http:build",
    "ssh": "wattnap.drivers.ssh:build",
    "amt": "wattnap.drivers.amt:build",
    "talos": "wattnap.drivers.talos:build",
    "proxmox": "wattnap.drivers.proxmox:build",
    "maas": "wattnap.drivers.maas:build",
    "job": "wattnap.drivers.job:build",
    "homeAssistant": "wattnap.drivers.relays.home_assistant:build",
    "mqtt": "wattnap.drivers.relays.mqtt:build",
    "snmp": "wattnap.drivers.relays.snmp:build",
}
"""By the driver's name in a PowerDevice. wakeOnLAN is no Driver, since it can only send a packet.

Each is imported on first use: the client libraries are slow to import, and most clusters need few.
"""


class DriverKind(Protocol):
    """Makes the drivers of one kind."""

    def __call__(self, spec: Any, inputs: DriverInputs, /) -> Driver:
        """Return a driver for the spec, which is of this kind. Nothing is contacted yet."""


def driver_kind(name: str) -> DriverKind:
    """Import and return the `build` function of the driver with this name."""
    kind: DriverKind = pkgutil.resolve_name(DRIVERS[name])
    return kind
