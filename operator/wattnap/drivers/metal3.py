"""Switches a machine through its BareMetalHost, by writing `spec.online` and nothing else.

Metal3 tries a soft power-off, and cuts the power if that fails. That cannot be switched off.
"""

from typing import Any

from wattnap.api.v1alpha1.drivers import Metal3Spec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import Api, DriverError, DriverInputs, Reading
from wattnap.errors import WattnapError

_SETTLED = ("provisioned", "externally provisioned")
_UNATTENDED = ("baremetalhost.metal3.io/paused", "baremetalhost.metal3.io/detached")


class Metal3Driver:
    """The driver for a machine that Metal3 manages."""

    def __init__(self, spec: Metal3Spec, api: Api) -> None:
        self._api = api
        self._name = f"the BareMetalHost {spec.namespace}/{spec.name}"
        self._path = (
            f"/apis/metal3.io/v1alpha1/namespaces/{spec.namespace}/baremetalhosts/{spec.name}"
        )

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the power from the host's status. It is unknown while a power-on is pending."""
        host = await self._get()
        self._require_attended(host)
        power = Power.ON
        if not host["status"].get("poweredOn"):
            # Off but wanted on: Metal3 is about to start it.
            power = Power.UNKNOWN if host["spec"].get("online") else Power.OFF
        return Reading(power, may_end_in_cut=True, wanted_on=bool(host["spec"].get("online")))

    async def power_on(self) -> None:
        """Set `spec.online` to true."""
        await self._set(await self._get(), online=True)

    async def power_off(self, *, hard: bool = False) -> None:
        """Set `spec.online` to false. Metal3 chooses how to power off, whatever `hard` says."""
        host = await self._get()
        self._require_attended(host)
        await self._set(host, online=False)

    async def close(self) -> None:
        """Do nothing, since the client is the operator's own."""

    async def _get(self) -> dict[str, Any]:
        try:
            return {"spec": {}, "status": {}} | await self._api.get(self._path)
        except WattnapError as error:
            raise DriverError(f"cannot read {self._name}: {error}") from None

    async def _set(self, host: dict[str, Any], *, online: bool) -> None:
        if host["spec"].get("online") is online:
            return
        patch = {"metadata": {"uid": host["metadata"]["uid"]}, "spec": {"online": online}}
        try:
            await self._api.patch(self._path, patch)
        except WattnapError as error:
            raise DriverError(f"cannot change {self._name}: {error}") from None

    def _require_attended(self, host: dict[str, Any]) -> None:
        """In these states `poweredOn` is stale, or `online` would be acted on only later."""
        for annotation in _UNATTENDED:
            if annotation in host["metadata"].get("annotations", {}):
                raise DriverError(f"{self._name} is {annotation.partition('/')[2]}")
        if host["status"].get("provisioning", {}).get("state") not in _SETTLED:
            raise DriverError(f"{self._name} is not provisioned")
        if host["spec"].get("disablePowerOff"):
            raise DriverError(f"{self._name} has disablePowerOff")


def build(spec: Metal3Spec, inputs: DriverInputs) -> Metal3Driver:
    """Return the driver for a device's BareMetalHost."""
    return Metal3Driver(spec, inputs.api)
