"""Switches a virtual machine of Proxmox VE, or a host of its cluster through another host.

A command only starts a task there, whose outcome shows in later readings.
"""

import re
from typing import Any

from wattnap.api.v1alpha1.drivers import ProxmoxSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DeclinedError, Driver, DriverError, DriverInputs, Reading, Secret
from wattnap.drivers.tls import Trust
from wattnap.drivers.web import FORM, Web

_STATES = {"running": Power.ON, "stopped": Power.OFF}
_MAX_REPLY_BYTES = 4 << 20  # The list of a cluster's guests.


class _Api:
    def __init__(self, spec: ProxmoxSpec, secret: Secret) -> None:
        self._root = spec.url.rstrip("/").removesuffix("/api2/json") + "/api2/json"
        self.web = Web(
            spec.url,
            Trust(secret.get("ca.crt"), spec.certificate_sha256),
            headers={"Authorization": f"PVEAPIToken={secret['token']}"},
            max_reply_bytes=_MAX_REPLY_BYTES,
        )

    async def one(self, path: str) -> dict[str, Any]:
        data = (await self.web.document(self._root + path)).get("data")
        if not isinstance(data, dict):
            raise DriverError(f"{self.web.host} gave no object for {path}")
        return data

    async def many(self, path: str) -> list[dict[str, Any]]:
        data = (await self.web.document(self._root + path)).get("data")
        if not isinstance(data, list) or not all(isinstance(each, dict) for each in data):
            raise DriverError(f"{self.web.host} gave no list for {path}")
        return data

    async def guests(self) -> list[dict[str, Any]]:
        return await self.many("/cluster/resources?type=vm")

    async def post(self, path: str, form: str = "") -> None:
        await self.web.text("POST", self._root + path, form, FORM)


class GuestDriver:
    """The driver for a virtual machine, on whichever host it is now."""

    def __init__(self, api: _Api, vmid: int) -> None:
        self._api = api
        self._vmid = vmid

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the machine's state, and the UUID that its SMBIOS shows."""
        async with self._api.web.within():
            path, power, managed = await self._look()
            smbios = str((await self._api.one(f"{path}/config")).get("smbios1"))
        found = re.search(r"(?:^|,)uuid=([-0-9A-Fa-f]{36})", smbios)
        # The HA manager stops a guest by force once its own timeout has passed.
        return Reading(power, uuid=found[1] if found else None, may_end_in_cut=managed)

    async def power_on(self) -> None:
        """Start the machine. The HA manager is always told, since it holds on to a stop."""
        async with self._api.web.within():
            path, power, managed = await self._look()
            if power is not Power.ON or managed:
                await self._api.post(f"{path}/status/start")

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask the guest to shut down, or with `hard` stop it."""
        async with self._api.web.within():
            path, power, _ = await self._look()
            if power is Power.UNKNOWN:
                raise DriverError("Proxmox does not say whether the machine is on")
            if power is Power.ON:
                await self._api.post(f"{path}/status/{'stop' if hard else 'shutdown'}")

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._api.web.close()

    async def _look(self) -> tuple[str, Power, bool]:
        """Return the machine's path, its power, and whether the HA manager has it."""
        for guest in await self._api.guests():
            host = str(guest.get("node"))
            ours = (guest.get("type"), guest.get("vmid")) == ("qemu", self._vmid)
            if ours and re.fullmatch("[-A-Za-z0-9]+", host):
                path = f"/nodes/{host}/qemu/{self._vmid}"
                if guest.get("status") == "unknown":
                    raise DriverError(f"its host {host} does not report to the Proxmox cluster")
                # The cluster's list lags by some seconds.
                now = await self._api.one(f"{path}/status/current")
                managed = isinstance(ha := now.get("ha"), dict) and bool(ha.get("managed"))
                return path, _STATES.get(str(now.get("status")), Power.UNKNOWN), managed
        raise DriverError(f"Proxmox shows the token no virtual machine {self._vmid}")


class HostDriver:
    """The driver for a host, which another host wakes with a magic packet."""

    def __init__(self, api: _Api, host: str) -> None:
        self._api = api
        self._host = host

    async def read(self, *, meters: bool = True) -> Reading:
        """Read whether the host is in its cluster. It leaves that before it is off."""
        async with self._api.web.within():
            return Reading(Power.ON) if await self._online() else Reading(Power.OFF, silent=True)

    async def power_on(self) -> None:
        """Have the cluster send the host a magic packet."""
        async with self._api.web.within():
            if not await self._online():
                await self._api.post(f"/nodes/{self._host}/wakeonlan")

    async def power_off(self, *, hard: bool = False) -> None:
        """Shut the host down, unless a guest runs on it. `hard` is refused."""
        if hard:
            raise DeclinedError("Proxmox cannot cut a host's power")
        async with self._api.web.within():
            if not await self._online():
                return
            for guest in await self._api.guests():
                if guest.get("node") == self._host and guest.get("status") != "stopped":
                    raise DeclinedError(f"a guest is still running on {self._host}")
            await self._api.post(f"/nodes/{self._host}/status", "command=shutdown")

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._api.web.close()

    async def _online(self) -> bool:
        for member in await self._api.many("/cluster/status"):
            if (member.get("type"), member.get("name")) == ("node", self._host):
                if member.get("local"):
                    raise DriverError("`url` is the host itself, and could not wake it again")
                return bool(member.get("online"))
        raise DriverError(f"the Proxmox cluster has no host {self._host}")


def build(spec: ProxmoxSpec, inputs: DriverInputs) -> Driver:
    """Return the driver for a device's virtual machine or host."""
    api = _Api(spec, inputs.secret)
    return GuestDriver(api, spec.vmid) if spec.vmid else HostDriver(api, spec.host or "")
