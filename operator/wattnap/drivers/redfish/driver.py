"""Chooses the reset that a command needs, from the state that was read just before it."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass
from time import monotonic

from wattnap.api.v1alpha1.drivers import RedfishSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import TIMEOUT_SECONDS, DeclinedError, DriverError, DriverInputs, Reading
from wattnap.drivers.redfish.documents import Document, text_at
from wattnap.drivers.redfish.limit import read_limit, set_limit
from wattnap.drivers.redfish.meters import Meters
from wattnap.drivers.redfish.session import RefusedError, Session
from wattnap.drivers.redfish.system import System
from wattnap.drivers.redfish.transport import Address
from wattnap.drivers.tls import Trust

BUTTON_REST_SECONDS = 60
_DECLINED = (400, 401, 403, 404, 405)
"""After a conflict or an error of the BMC itself, a reset may be under way all the same."""
_BUTTON = "PushPowerButton"
_POWER = dict.fromkeys(("On", "PoweringOn", "PoweringOff", "Paused"), Power.ON) | {"Off": Power.OFF}


@dataclass(frozen=True)
class _Bmc:
    session: Session
    system: System
    meters: Meters


class RedfishDriver:
    """The driver for a BMC that speaks Redfish. It connects on first use.

    `timeout_seconds` bounds each call, with its wait for a turn.
    """

    def __init__(
        self,
        url: str,
        username: str,
        password: str,
        *,
        system: str | None = None,
        ca_pem: str | None = None,
        certificate_sha256: str | None = None,
        legacy_tls: bool = False,
        cap_watts: int | None = None,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self.reads_inlet = True
        self._url = url
        self._access = (username, password, Trust(ca_pem, certificate_sha256, legacy_tls))
        self._system_id = system
        self._cap_watts = cap_watts or 0
        self._timeout_seconds = timeout_seconds
        self._bmc: _Bmc | None = None
        self._pushed_in_state: str | None = None
        self._pushed_at = -math.inf

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the system's power state and UUID and, with `meters`, its watts and inlet."""
        started = monotonic()
        async with self._turn() as bmc:
            system, state, offered = await self._look(bmc)
        figures: dict[str, float] = {}
        if meters:
            # At most half the time, so that a command queued behind a hung meter still gets out.
            left_seconds = self._timeout_seconds - (monotonic() - started)
            with contextlib.suppress(DriverError, TimeoutError):
                async with asyncio.timeout(min(left_seconds, self._timeout_seconds / 2)):
                    await bmc.meters.read(
                        system, running=state != "Off", inlet=self.reads_inlet, into=figures
                    )
        return Reading(
            power=_POWER.get(state, Power.UNKNOWN),
            uuid=text_at(system, "UUID"),
            watts=figures.get("watts"),
            inlet_celsius=figures.get("inlet_celsius"),
            can_shut_down=bool(offered & {"GracefulShutdown", _BUTTON}),
        )

    async def power_on(self) -> None:
        """Start the machine with the best reset type that the BMC offers, unless it is on."""
        async with self._turn() as bmc:
            system, state, offered = await self._look(bmc)
            if state == "PoweringOff":
                raise DriverError("the machine is still powering off; it can start once it is off")
            if state in _POWER and state != "Off":
                return
            choices = ("On", "ForceOn", _BUTTON) if state == "Off" else ("On", "ForceOn")
            reset_type = _choose(bmc, choices, offered, "power on")
            await self._reset(bmc, system, state, reset_type, done=("On", "PoweringOn"))

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask for a graceful shutdown, or with `hard` for ForceOff, unless the machine is off."""
        async with self._turn() as bmc:
            system, state, offered = await self._look(bmc)
            if state == "Off" or (state == "PoweringOff" and not hard):
                return
            if state not in _POWER:
                raise DriverError("the BMC does not say whether the machine is on")
            if hard:
                reset_type = _choose(bmc, ("ForceOff",), offered, "cut the power")
            else:
                reset_type = _choose(bmc, ("GracefulShutdown", _BUTTON), offered, "shut down")
            if reset_type == _BUTTON and state != "On":
                raise DriverError(f"the power button is not pushed while the machine is {state}")
            done = ("Off",) if hard else ("Off", "PoweringOff")
            await self._reset(bmc, system, state, reset_type, done=done)

    async def throttled(self) -> bool:
        """Return whether the BMC's power limit is the one that Wattnap sets."""
        link = await self._power_link()
        async with self._turn() as bmc:
            return (await read_limit(bmc.session, link)).watts == self._cap_watts

    async def set_throttled(self, wanted: bool) -> None:
        """Set Wattnap's power limit, or lift it."""
        link = await self._power_link()
        async with self._turn() as bmc:
            await set_limit(bmc.session, link, self._cap_watts, wanted=wanted)

    async def _power_link(self) -> str:
        async with self._turn() as bmc:
            system = (await self._look(bmc))[0]
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await bmc.meters.power_link(system)
        except TimeoutError:
            raise DriverError(f"the BMC did not answer within {self._timeout_seconds:g}s") from None

    async def close(self) -> None:
        """Leave the BMC's session, which logs out if no other driver shares it."""
        bmc, self._bmc = self._bmc, None
        if bmc is not None:
            await bmc.session.leave(min(self._timeout_seconds, 5))

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[_Bmc]:
        bmc = self._bmc = self._bmc or self._connect()
        try:
            async with asyncio.timeout(self._timeout_seconds), bmc.session.turn:
                if bmc is not self._bmc:
                    raise DriverError("the driver was closed")
                yield bmc
        except TimeoutError:
            raise DriverError(f"the BMC did not answer within {self._timeout_seconds:g}s") from None

    def _connect(self) -> _Bmc:
        address = Address.parse(self._url)
        if address.system and self._system_id and address.system != self._system_id:
            raise DriverError(
                f"the URL names the system {address.system!r}, but `system` is {self._system_id!r}"
            )
        session = Session.join(address, *self._access)
        return _Bmc(session, System(session, self._system_id or address.system), Meters(session))

    async def _look(self, bmc: _Bmc) -> tuple[Document, str, frozenset[str]]:
        system, offered = await bmc.system.read()
        state = text_at(system, "PowerState") or "unknown"
        if state in ("On", "Off") and state != self._pushed_in_state:
            self._pushed_at = -math.inf  # The last push has had its effect.
        return system, state, offered

    async def _reset(
        self, bmc: _Bmc, system: Document, state: str, reset_type: str, *, done: tuple[str, ...]
    ) -> None:
        toggles = reset_type == _BUTTON
        if toggles:
            # A second push that lands just after the first has worked would undo it.
            if monotonic() - self._pushed_at < BUTTON_REST_SECONDS:
                return
            # Noted first: a push whose reply is lost may still have happened.
            self._pushed_at, self._pushed_in_state = monotonic(), state
        try:
            await bmc.system.reset(system, reset_type, repeatable=not toggles)
        except RefusedError as error:
            if toggles:
                self._pushed_at = -math.inf
            # Many BMCs refuse a reset to the state that the machine has reached meanwhile.
            if (await self._look(bmc))[1] not in done:
                bmc.system.forget_resets()
                if error.status in _DECLINED:
                    raise DeclinedError(str(error)) from None
                raise


def _choose(bmc: _Bmc, choices: tuple[str, ...], offered: frozenset[str], purpose: str) -> str:
    for choice in choices:
        if choice in offered:
            return choice
    bmc.system.forget_resets()
    listed = bmc.session.quote(", ".join(sorted(offered))) or "none"
    raise DriverError(f"the BMC offers no way to {purpose}; its reset types are: {listed}")


def build(spec: RedfishSpec, inputs: DriverInputs) -> RedfishDriver:
    """Return the driver for a device's BMC."""
    secret = inputs.secret
    return RedfishDriver(
        spec.url,
        secret["username"],
        secret["password"],
        system=spec.system,
        ca_pem=secret.get("ca.crt"),
        certificate_sha256=spec.certificate_sha256,
        legacy_tls=spec.legacy_tls,
        cap_watts=spec.power_cap_watts,
    )
