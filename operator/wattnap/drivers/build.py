"""Makes a device's driver from its spec. Nothing is contacted until the driver is first used."""

from collections.abc import Mapping

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.drivers import (
    DriverSpec,
    HttpSpec,
    IpmiSpec,
    Metal3Spec,
    RedfishSpec,
    SshSpec,
    WakeOnLanSpec,
)
from wattnap.drivers.base import Driver
from wattnap.drivers.combined import Combined
from wattnap.drivers.hosts import AllowedHosts
from wattnap.drivers.http import HttpDriver
from wattnap.drivers.metal3 import Api, Metal3Driver
from wattnap.drivers.redfish import RedfishDriver

Secret = Mapping[str, str]

DARK_SECONDS = 5.0
"""A machine's power supply rides out a shorter cut, and would not start the machine anew."""


def forbidden_host(spec: DeviceSpec, hosts: AllowedHosts) -> str | None:
    """The first host of the device that may not be contacted."""
    for driver in spec.drivers.values():
        if isinstance(driver, RedfishSpec | HttpSpec):
            for url in driver.urls if isinstance(driver, HttpSpec) else [driver.url]:
                if not hosts.allows(url):
                    return url.partition("?")[0]
        elif not isinstance(driver, Metal3Spec) and not hosts.allows_host(driver.host):
            return driver.host
    return None


def secrets_needed(spec: DeviceSpec) -> dict[str, set[str]]:
    """The keys that it needs of each Secret."""
    needed: dict[str, set[str]] = {}
    for driver in spec.drivers.values():
        if not isinstance(driver, WakeOnLanSpec | Metal3Spec) and driver.secret_name:
            proof = "ssh-privatekey" if isinstance(driver, SshSpec) else "password"
            needed.setdefault(driver.secret_name, set()).update(("username", proof))
    return needed


def build(spec: DeviceSpec, secrets: Mapping[str, Secret], api: Api) -> Combined:
    dark_seconds = DARK_SECONDS if spec.node_name else 0
    made = {name: _one(each, secrets, api, dark_seconds) for name, each in spec.drivers.items()}
    return Combined(spec, {name: driver for name, driver in made.items() if driver})


def _one(
    spec: DriverSpec, secrets: Mapping[str, Secret], api: Api, dark_seconds: float
) -> Driver | None:
    if isinstance(spec, WakeOnLanSpec):
        return None
    if isinstance(spec, Metal3Spec):
        return Metal3Driver(spec, api)
    secret = secrets[spec.secret_name] if spec.secret_name else {}
    # pyghmi and asyncssh are slow to import, and most clusters need neither.
    if isinstance(spec, SshSpec):
        from wattnap.drivers.ssh import SshDriver

        return SshDriver(spec, secret["username"], secret["ssh-privatekey"])
    if isinstance(spec, IpmiSpec):
        from wattnap.drivers.ipmi import IpmiDriver

        return IpmiDriver(spec, secret["username"], secret["password"])
    if isinstance(spec, HttpSpec):
        login = (secret["username"], secret["password"]) if secret else None
        return HttpDriver(spec, login, ca_pem=secret.get("ca.crt"), dark_seconds=dark_seconds)
    return RedfishDriver(
        spec.url,
        secret["username"],
        secret["password"],
        system=spec.system,
        ca_pem=secret.get("ca.crt"),
        certificate_sha256=spec.certificate_sha256,
        cap_watts=spec.power_cap_watts,
    )
