"""An outlet of a PDU, by the numeric objects that the user names. No vendor's MIB is needed."""

from typing import Any

from pyasn1.error import PyAsn1Error
from pysnmp.error import PySnmpError
from pysnmp.hlapi.v3arch import asyncio as snmp
from pysnmp.proto import errind

from wattnap.api.v1alpha1.drivers import SnmpSpec
from wattnap.drivers.base import DriverError, DriverInputs, Secret
from wattnap.drivers.relays.driver import RelayDriver

_AUTH = {
    "SHA": snmp.USM_AUTH_HMAC96_SHA,
    "SHA256": snmp.USM_AUTH_HMAC192_SHA256,
    "SHA512": snmp.USM_AUTH_HMAC384_SHA512,
}
_REPLY_SECONDS = 2
_LEAST_PASSWORD_LENGTH = 8  # RFC 3414, section 11.2


class SnmpRelay:
    """One outlet's objects."""

    def __init__(self, spec: SnmpSpec, secret: Secret) -> None:
        self._spec = spec
        self._secret = secret
        self._engine: Any = None

    async def is_on(self) -> bool:
        """Read the outlet's state, which must be one of the two that the spec gives."""
        spec = self._spec
        oid = spec.state_oid or spec.command_oid
        state = await self._number(oid)
        if state == (spec.on_value if spec.on_state is None else spec.on_state):
            return True
        if state == (spec.off_value if spec.off_state is None else spec.off_state):
            return False
        raise DriverError(f"{spec.host} has {state:g} at {oid}, which means neither on nor off")

    async def watts(self) -> float:
        """Read the outlet's draw."""
        return await self._number(self._spec.watts_oid or "") * self._spec.watts_per_unit

    async def switch(self, on: bool) -> None:
        """Write the command."""
        spec = self._spec
        value = snmp.Integer32(spec.on_value if on else spec.off_value)
        await self._send(snmp.set_cmd, spec.command_oid, value)

    async def close(self) -> None:
        """Close the socket."""
        engine, self._engine = self._engine, None
        if engine:
            engine.close_dispatcher()

    async def _number(self, oid: str) -> float:
        value = await self._send(snmp.get_cmd, oid, snmp.Null(""))
        try:
            return float(value.prettyPrint())
        except ValueError:
            raise DriverError(f"{self._spec.host} has no number at {oid}") from None

    async def _send(self, command: Any, oid: str, value: object) -> Any:
        spec = self._spec
        kind = snmp.Udp6TransportTarget if ":" in spec.host else snmp.UdpTransportTarget
        self._engine = self._engine or snmp.SnmpEngine()
        try:
            failure, status, _, values = await command(
                self._engine,
                self._login(),
                await kind.create((spec.host, spec.port), timeout=_REPLY_SECONDS, retries=1),
                snmp.ContextData(),
                snmp.ObjectType(snmp.ObjectIdentity(oid.lstrip(".")), value),
                lookupMib=False,
            )
        except (PySnmpError, PyAsn1Error, OSError, ValueError) as error:
            # Their messages can quote the login.
            raise DriverError(f"cannot ask {spec.host} by SNMP ({type(error).__name__})") from None
        if isinstance(failure, errind.RequestTimedOut):
            raise DriverError(f"{spec.host} does not answer, or ignores the Secret's login")
        if failure:
            raise DriverError(f"{spec.host}: {failure}; check the Secret and authProtocol")
        if status or not values:
            raise DriverError(f"{spec.host} refused {oid}: {status.prettyPrint()}")
        if isinstance(values[0][1], snmp.NoSuchInstance | snmp.NoSuchObject):
            raise DriverError(f"{spec.host} has no object {oid}")
        return values[0][1]

    def _login(self) -> Any:
        secret, version = self._secret, self._spec.version
        if version != "V3":
            return snmp.CommunityData("wattnap", secret["community"], mpModel=int(version == "V2c"))
        passwords = secret["authPassword"].encode(), secret["privPassword"].encode()
        if min(map(len, passwords)) < _LEAST_PASSWORD_LENGTH:
            raise DriverError("the Secret's two passwords need at least 8 characters each")
        return snmp.UsmUserData(
            secret["username"],
            *passwords,
            authProtocol=_AUTH[self._spec.auth_protocol],
            privProtocol=snmp.USM_PRIV_CFB128_AES,
        )


def build(spec: SnmpSpec, inputs: DriverInputs) -> RelayDriver:
    """Return the driver for a device's outlet."""
    return RelayDriver(SnmpRelay(spec, inputs.secret), spec, inputs.dark_seconds)
