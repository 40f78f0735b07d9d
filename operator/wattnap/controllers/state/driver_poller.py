"""Polls one device's drivers in the background, so that the loop never waits on them."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.controllers.state.secrets import Secrets
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason, Why
from wattnap.drivers.base import DriverError, Reading, Secret
from wattnap.drivers.build import build, forbidden_host, secrets_needed
from wattnap.drivers.combined import Combined
from wattnap.drivers.hosts import AllowedHosts
from wattnap.kube.client.rest import Client

_SECRET_POLLS = 10
_STANDBY_POLLS = 10
"""A machine that is off draws the same all the time, so its meter is read only this often."""


@dataclass(frozen=True)
class Access:
    """The Secrets, the allowed hosts and the settings that all pollers share."""

    secrets: Secrets
    hosts: AllowedHosts
    poll_seconds: float
    client: Client
    observe_only: bool = False
    """No driver is contacted, and no node or pod is written."""
    admission_fence: bool = False
    """The chart's admission policy is installed, and must be seen to work before a power-off."""


_without_meters = attrgetter(
    *(each.name for each in fields(Reading) if each.name not in ("watts", "inlet_celsius"))
)


class DriverPoller:
    """Connects to one device's drivers, and keeps their latest reading."""

    def __init__(self, spec: DeviceSpec, access: Access, on_change: Callable[[], None]) -> None:
        self.spec = spec
        self.reading = Reading(Power.UNKNOWN)
        self.read_at = -math.inf
        """When the last read began. A read that began before a command says nothing about it."""
        self.watts: float | None = None
        self.inlet_celsius: float | None = None
        self.metered_at = -math.inf
        self.problem: Why | None = None
        self.hurry = False
        """Poll often, because the machine is on its way up or down."""
        self.access = access
        self._forbidden_host = forbidden_host(spec, access.hosts)
        self._secrets_needed = secrets_needed(spec)
        self._on_change = on_change
        self._driver: Combined | None = None
        self._secrets: dict[str, Secret] | None = None
        self._poked = asyncio.Event()
        self._wants_inlet = False

    @property
    def tried(self) -> bool:
        """Whether a first read has ended, well or badly."""
        return self.read_at > -math.inf

    @property
    def connected(self) -> bool:
        """Whether the drivers have been built."""
        return self._driver is not None

    @property
    def driver(self) -> Combined:
        """The device's drivers. Raises DriverError while there are none."""
        if self._driver is None:
            raise DriverError(self.problem.message if self.problem else "not connected yet")
        return self._driver

    def serves(self, spec: DeviceSpec) -> bool:
        """Return whether a changed spec leaves the drivers as they are."""
        return spec is self.spec or all(
            getattr(spec, field) == getattr(self.spec, field)
            for field in ("drivers", "use", "sleep_depths")
        )

    def want_inlet(self, wanted: bool) -> None:
        """Turn the reading of the inlet temperature on or off."""
        if wanted != self._wants_inlet:
            self._wants_inlet = wanted
            if self._driver:
                self._driver.want_inlet(wanted)
                self.poke()

    def poke(self) -> None:
        """Have the next poll happen now, with the meters."""
        self._poked.set()

    async def run(self) -> None:
        """Poll until cancelled, and then close the drivers."""
        slow = self.access.poll_seconds
        try:
            while True:
                off = self.reading.power is Power.OFF and self.watts is not None
                polls = _STANDBY_POLLS if off and not (self.hurry or self._wants_inlet) else 1
                due = time.time() - self.metered_at >= (polls - 0.1) * slow
                meters = due or self._poked.is_set()
                self._poked.clear()
                await self.refresh(meters=meters)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(self._next_poll(slow)):
                        await self._poked.wait()
        finally:
            await self._disconnect()

    def _next_poll(self, slow: float) -> float:
        now, beat = asyncio.get_running_loop().time(), slow / 10
        if self.hurry:
            return now + min(slow, max(1, beat))
        # On a beat that all links share, since polls in a batch take far less CPU than one by one.
        return (now + slow) // beat * beat

    async def refresh(self, *, meters: bool) -> None:
        """Read the drivers once, connecting if needed, and store the reading or the problem."""
        began = time.time()
        before = (_without_meters(self.reading), self.problem)
        problem = await self._connect()
        try:
            reading = await self.driver.read(meters=meters)
        except DriverError as error:
            reading = Reading(Power.UNKNOWN)
            problem = problem or Why(
                Reason.BMC_UNREACHABLE, f"{self._subject} cannot be read: {error}"
            )
        if began < self.read_at:
            return
        self.reading, self.read_at, self.problem = reading, began, problem
        if meters:
            self.watts, self.metered_at = reading.watts, began
            self.inlet_celsius = reading.inlet_celsius
        if self.hurry or before != (_without_meters(reading), problem):
            self._on_change()

    @property
    def _subject(self) -> str:
        return "its BMC" if self.spec.drivers.keys() <= {"redfish", "ipmi"} else "it"

    async def _connect(self) -> Why | None:
        access = self.access
        secrets: dict[str, Secret] = {}
        if host := self._forbidden_host:
            return Why(Reason.HOST_NOT_ALLOWED, f"{host} is not in the chart's allowedHosts")
        max_age = access.poll_seconds * (0.5 if self.problem else _SECRET_POLLS)
        for name, keys in self._secrets_needed.items():
            secret = await access.secrets.get(name, keys, max_age)
            if isinstance(secret, Why):
                # The driver stays, so that the last credentials can still wake the machine.
                return secret
            secrets[name] = secret
        if secrets != self._secrets:
            await self._disconnect()
            self._secrets, self._driver = secrets, build(self.spec, secrets, access.client)
            self._driver.want_inlet(self._wants_inlet)
        return None

    async def _disconnect(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            with contextlib.suppress(DriverError):
                await driver.close()
