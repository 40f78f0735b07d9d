"""Makes a device's driver from its spec. Nothing is contacted until the driver is first used."""

from collections.abc import Mapping

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.drivers.base import Api, DriverInputs, Secret
from wattnap.drivers.combined import Combined
from wattnap.drivers.hosts import AllowedHosts
from wattnap.drivers.registry import driver_kind

DARK_SECONDS = 5.0
"""A machine's power supply rides out a shorter cut, and would not start the machine anew."""


def forbidden_host(spec: DeviceSpec, hosts: AllowedHosts) -> str | None:
    """Return the device's first host or URL that may not be contacted, if it has one."""
    for driver in spec.drivers.values():
        for place in driver.hosts():
            if not (hosts.allows(place) if "://" in place else hosts.allows_host(place)):
                return place.partition("?")[0]
    return None


def secrets_needed(spec: DeviceSpec) -> dict[str, set[str]]:
    """Return the keys that the device's drivers need, by the name of their Secret."""
    needed: dict[str, set[str]] = {}
    for driver in spec.drivers.values():
        for name, keys in driver.secret_keys().items():
            needed.setdefault(name, set()).update(keys)
    return needed


def build(spec: DeviceSpec, secrets: Mapping[str, Secret], api: Api) -> Combined:
    """Return all the device's drivers as one. `secrets` has those that `secrets_needed` names."""
    dark_seconds, drivers = DARK_SECONDS if spec.node_name else 0, {}
    for name, each in spec.drivers.items():
        if name != "wakeOnLAN":
            secret = next((secrets[secret_name] for secret_name in each.secret_keys()), {})
            inputs = DriverInputs(secret, api, dark_seconds, spec.node_name)
            drivers[name] = driver_kind(name)(each, inputs)
    return Combined(spec, drivers)
