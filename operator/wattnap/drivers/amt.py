"""Switches a machine through Intel AMT, by WS-Management and the CIM power classes."""

import contextlib
import math
import uuid
from collections.abc import Mapping
from time import monotonic
from xml.etree import ElementTree

from wattnap.api.v1alpha1.drivers import AmtSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DeclinedError, DriverError, DriverInputs, Reading, Secret
from wattnap.drivers.tls import Trust
from wattnap.drivers.web import Web

_ON, _CUT, _GRACEFUL = "2", "8", "12"
# 3 and 4 are suspended, and 7 is hibernated.
_POWER = dict.fromkeys(("2", "3", "4"), Power.ON) | dict.fromkeys(
    ("6", "7", "8", "12", "13"), Power.OFF
)
_CIM = "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2"
_ADDRESSING = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
_ANONYMOUS = f"<a:Address>{_ADDRESSING}/role/anonymous</a:Address>"
_GET = "http://schemas.xmlsoap.org/ws/2004/09/transfer/Get"
_SERVICE = "CIM_PowerManagementService"
_SOAP = {"Content-Type": "application/soap+xml; charset=utf-8"}
_JOB_STARTED = "4096"
_REST_SECONDS = 300


class AmtDriver:
    """The driver for a machine's management engine."""

    def __init__(self, spec: AmtSpec, secret: Secret) -> None:
        self._url = spec.url.rstrip("/").removesuffix("/wsman") + "/wsman"
        self._web = Web(
            spec.url,
            Trust(secret.get("ca.crt"), spec.certificate_sha256, spec.legacy_tls),
            digest=(secret["username"], secret["password"]),
        )
        self._refusal = ""
        self._rest_until = -math.inf

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the power state and the platform's GUID."""
        guid = None
        async with self._web.turn():
            state, offered = await self._look()
            with contextlib.suppress(DriverError):
                package = await self._send(_GET, "CIM_ComputerSystemPackage")
                guid = package.findtext(".//{*}PlatformGUID")
        return Reading(
            _POWER.get(state, Power.UNKNOWN),
            uuid=guid,
            # What is offered depends on the state, and on an agent in the operating system.
            can_shut_down=state != _ON or _GRACEFUL in offered,
        )

    async def power_on(self) -> None:
        """Start or resume the machine, unless it runs."""
        async with self._web.turn():
            if (await self._look())[0] != _ON:
                await self._request(_ON)

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask for a graceful shutdown if AMT offers one, or with `hard` cut the power."""
        async with self._web.turn():
            state, offered = await self._look()
            if state not in _POWER:
                raise DriverError("AMT does not say whether the machine is on")
            if _POWER[state] is Power.OFF:
                return
            if not hard and _GRACEFUL not in offered:
                raise DeclinedError("AMT offers no graceful shutdown; add ssh or talos")
            await self._request(_CUT if hard else _GRACEFUL)

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._web.close()

    async def _look(self) -> tuple[str, set[str | None]]:
        if monotonic() < self._rest_until:
            raise DeclinedError(self._refusal)
        try:
            service = await self._send(_GET, "CIM_AssociatedPowerManagementService")
        except DeclinedError as error:
            # AMT locks its account after a few wrong passwords.
            self._refusal, self._rest_until = str(error), monotonic() + _REST_SECONDS
            raise
        offered = service.iterfind(".//{*}AvailableRequestedPowerStates")
        return service.findtext(".//{*}PowerState", ""), {each.text for each in offered}

    async def _request(self, state: str) -> None:
        system = {"CreationClassName": "CIM_ComputerSystem", "Name": "ManagedSystem"}
        body = (
            f'<p:RequestPowerStateChange_INPUT xmlns:p="{_CIM}/{_SERVICE}">'
            f"<p:PowerState>{state}</p:PowerState>"
            f"<p:ManagedElement>{_ANONYMOUS}<a:ReferenceParameters>"
            f"{_resource('CIM_ComputerSystem', system)}"
            "</a:ReferenceParameters></p:ManagedElement></p:RequestPowerStateChange_INPUT>"
        )
        reply = await self._send(f"{_CIM}/{_SERVICE}/RequestPowerStateChange", _SERVICE, body)
        code = reply.findtext(".//{*}ReturnValue", "")
        if not code.isdecimal():
            raise DriverError("AMT's reply has no return value")
        if code not in ("0", _JOB_STARTED):
            raise DriverError(f"AMT answered the command with the return value {code[:10]}")

    async def _send(self, action: str, cim_class: str, body: str = "") -> ElementTree.Element:
        envelope = (
            '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" '
            f'xmlns:a="{_ADDRESSING}" xmlns:w="http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd">'
            f"<s:Header><a:Action>{action}</a:Action><a:To>/wsman</a:To>{_resource(cim_class, {})}"
            f"<a:MessageID>uuid:{uuid.uuid4()}</a:MessageID><a:ReplyTo>{_ANONYMOUS}</a:ReplyTo>"
            f"</s:Header><s:Body>{body}</s:Body></s:Envelope>"
        )
        reply = await self._web.text("POST", self._url, envelope, _SOAP)
        # SOAP forbids a document type, whose entities could expand without bound.
        if "<!DOCTYPE" not in reply:
            with contextlib.suppress(ElementTree.ParseError, ValueError):
                return ElementTree.fromstring(reply)
        raise DriverError(f"the reply of {self._web.host} is not SOAP")


def _resource(cim_class: str, keys: Mapping[str, str]) -> str:
    selectors = "".join(f'<w:Selector Name="{k}">{v}</w:Selector>' for k, v in keys.items())
    chosen = f"<w:SelectorSet>{selectors}</w:SelectorSet>" if keys else ""
    return f"<w:ResourceURI>{_CIM}/{cim_class}</w:ResourceURI>{chosen}"


def build(spec: AmtSpec, inputs: DriverInputs) -> AmtDriver:
    """Return the driver for a device's management engine."""
    return AmtDriver(spec, inputs.secret)
