"""An outlet that is a switch of Home Assistant, through its REST API."""

import json

from wattnap.api.v1alpha1.drivers import HomeAssistantSpec
from wattnap.drivers.base import DriverError, DriverInputs, Secret
from wattnap.drivers.relays.driver import RelayDriver
from wattnap.drivers.tls import Trust
from wattnap.drivers.web import Web

_WATTS_PER_UNIT = {"W": 1, "kW": 1000}


class HomeAssistantRelay:
    """One switch, and the sensor of its draw."""

    def __init__(self, spec: HomeAssistantSpec, secret: Secret) -> None:
        self._spec = spec
        self._root = spec.url.rstrip("/").removesuffix("/api") + "/api"
        self._web = Web(
            spec.url,
            Trust(secret.get("ca.crt"), spec.certificate_sha256),
            headers={"Authorization": f"Bearer {secret['token']}"},
        )

    async def is_on(self) -> bool:
        """Return the switch's state. That of a plug out of reach is `unavailable`."""
        state = (await self._web.document(f"{self._root}/states/{self._spec.entity}")).get("state")
        if state not in ("on", "off"):
            raise DriverError(f"Home Assistant has {self._spec.entity} as neither on nor off")
        return bool(state == "on")

    async def watts(self) -> float | None:
        """Return the sensor's value, if it is a power."""
        sensor = await self._web.document(f"{self._root}/states/{self._spec.watts_entity}")
        try:
            unit = sensor["attributes"]["unit_of_measurement"]
            return float(sensor["state"]) * _WATTS_PER_UNIT[unit]
        except (KeyError, TypeError, ValueError, OverflowError):
            return None

    async def switch(self, on: bool) -> None:
        """Call the switch's service. Writing its state would change only the display."""
        await self._web.text(
            "POST",
            f"{self._root}/services/switch/turn_{'on' if on else 'off'}",
            json.dumps({"entity_id": self._spec.entity}),
            {"Content-Type": "application/json"},
        )

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._web.close()


def build(spec: HomeAssistantSpec, inputs: DriverInputs) -> RelayDriver:
    """Return the driver for a device's switch."""
    return RelayDriver(HomeAssistantRelay(spec, inputs.secret), spec, inputs.dark_seconds)
