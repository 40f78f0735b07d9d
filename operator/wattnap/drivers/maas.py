"""Switches a deployed machine through MAAS, which holds the login of its BMC."""

import secrets
import time
from typing import Any
from urllib.parse import quote

from wattnap.api.v1alpha1.drivers import MaasSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DeclinedError, DriverError, DriverInputs, Reading, Secret
from wattnap.drivers.tls import Trust
from wattnap.drivers.web import FORM, Web

_STATES = {"on": Power.ON, "off": Power.OFF}
_HONOURS_SOFT = "ipmi"
"""MAAS accepts stop_mode=soft for every power type, and cuts the power with the others."""
_MAX_REPLY_BYTES = 2 << 20


class MaasDriver:
    """The driver for one machine of MAAS."""

    def __init__(self, spec: MaasSpec, secret: Secret) -> None:
        root = spec.url.rstrip("/").removesuffix("/api/2.0")
        self._url = f"{root}/api/2.0/machines/{spec.system_id}/"
        self._key = secret["token"].split(":")
        trust = Trust(secret.get("ca.crt"), spec.certificate_sha256)
        self._web = Web(spec.url, trust, max_reply_bytes=_MAX_REPLY_BYTES)

    async def read(self, *, meters: bool = True) -> Reading:
        """Have MAAS ask the BMC, since the state that it keeps can be minutes old."""
        async with self._web.within():
            machine, power = await self._look()
        uuid = machine.get("hardware_uuid")
        return Reading(
            power,
            uuid=uuid if isinstance(uuid, str) else None,
            can_shut_down=machine.get("power_type") == _HONOURS_SOFT,
        )

    async def power_on(self) -> None:
        """Start the machine, unless it is on."""
        async with self._web.within():
            if (await self._look())[1] is not Power.ON:
                await self._post("power_on")

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask for a soft stop where MAAS honours that, or with `hard` for a cut."""
        async with self._web.within():
            machine, power = await self._look()
            if power is Power.OFF:
                return
            if power is Power.UNKNOWN:
                raise DriverError("MAAS does not say whether the machine is on")
            if not hard and machine.get("power_type") != _HONOURS_SOFT:
                raise DeclinedError("with this machine's power type, MAAS can only cut the power")
            await self._post("power_off", f"stop_mode={'hard' if hard else 'soft'}")

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._web.close()

    async def _look(self) -> tuple[dict[str, Any], Power]:
        machine = await self._web.document(self._url, self._signed())
        # Powering on a machine that is only allocated would install a system on it.
        if machine.get("status_name") != "Deployed":
            raise DeclinedError("MAAS does not have the machine as Deployed")
        asked = await self._web.document(f"{self._url}?op=query_power_state", self._signed())
        return machine, _STATES.get(str(asked.get("state")), Power.UNKNOWN)

    async def _post(self, operation: str, form: str = "") -> None:
        await self._web.text("POST", f"{self._url}?op={operation}", form, FORM | self._signed())

    def _signed(self) -> dict[str, str]:
        """Return the header of RFC 5849, with a PLAINTEXT signature and no consumer secret."""
        if len(self._key) != 3:
            raise DeclinedError("the Secret's token is not a MAAS API key, which has three parts")
        consumer, token, token_secret = self._key
        fields = {
            "version": "1.0",
            "signature_method": "PLAINTEXT",
            "consumer_key": consumer,
            "token": token,
            "signature": "&" + quote(token_secret, safe=""),
            "nonce": secrets.token_hex(16),
            "timestamp": str(int(time.time())),
        }
        pairs = (f'oauth_{name}="{quote(value, safe="")}"' for name, value in fields.items())
        return {"Authorization": "OAuth " + ", ".join(pairs)}


def build(spec: MaasSpec, inputs: DriverInputs) -> MaasDriver:
    """Return the driver for a device's machine in MAAS."""
    return MaasDriver(spec, inputs.secret)
