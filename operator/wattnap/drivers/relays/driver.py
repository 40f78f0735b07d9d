"""What outlets do alike: they cannot shut down, and stay off long enough to be noticed."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable
from time import monotonic
from typing import Protocol, TypeVar

from wattnap.api.v1alpha1.drivers import OutletSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import (
    TIMEOUT_SECONDS,
    DeclinedError,
    DriverError,
    Reading,
    plausible_watts,
)

T = TypeVar("T")


class Relay(Protocol):
    """One outlet's protocol. A call raises only DriverError, and its caller bounds its time."""

    async def is_on(self) -> bool:
        """Return whether the outlet is live, or raise if that is not known."""

    async def watts(self) -> object:
        """Return the draw as it is reported."""

    async def switch(self, on: bool) -> None:
        """Switch the outlet."""

    async def close(self) -> None:
        """Give up the connections."""


class RelayDriver:
    """The driver for one outlet."""

    def __init__(self, relay: Relay, spec: OutletSpec, dark_seconds: float) -> None:
        """`dark_seconds` is the least time for which the outlet stays off."""
        self._relay = relay
        self._spec = spec
        self._dark_seconds = dark_seconds
        self._cut_at = -math.inf

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the outlet's state and, if it has a meter, its draw."""
        on, watts, most = await self._in_time(self._relay.is_on()), None, self._spec.standby_watts
        if self._spec.metered and (meters or most is not None):
            with contextlib.suppress(DriverError):
                watts = plausible_watts(await self._in_time(self._relay.watts()), running=False)
        return Reading(
            Power.ON if on else Power.OFF,
            watts=plausible_watts(watts, running=on),
            can_shut_down=False,
            standby=None if most is None or watts is None else watts <= most,
        )

    async def power_on(self) -> None:
        """Switch the outlet on, once it has been off long enough for the machine to notice."""
        await asyncio.sleep(max(self._cut_at + self._dark_seconds - monotonic(), 0))
        if not await self._in_time(self._relay.is_on()):
            await self._in_time(self._relay.switch(True))

    async def power_off(self, *, hard: bool = False) -> None:
        """Switch the outlet off if `hard`. Otherwise raise, unless it is off already."""
        if not await self._in_time(self._relay.is_on()):
            return
        if not hard:
            raise DeclinedError("an outlet offers no way to shut down; it can only cut the power")
        try:
            await self._in_time(self._relay.switch(False))
        finally:
            self._cut_at = monotonic()

    async def close(self) -> None:
        """Close the relay's connections."""
        await self._relay.close()

    async def _in_time(self, call: Awaitable[T]) -> T:
        seconds = TIMEOUT_SECONDS / 2  # Each of the driver's calls makes two.
        try:
            async with asyncio.timeout(seconds):
                return await call
        except TimeoutError:
            raise DriverError(f"{self._spec.target} did not answer within {seconds:g}s") from None
