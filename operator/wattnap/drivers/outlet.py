"""A machine that starts when its outlet is switched on, and that another driver shuts down.

The outlet is cut unasked only once the shutdown is confirmed: by a BMC that says Off, or by an SSH
server that has fallen silent together with a draw that has fallen to standby. Silence alone proves
nothing, since sshd stops long before the disks are unmounted.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from time import monotonic

from wattnap.core.model.profile import Power
from wattnap.drivers.base import Driver, DriverError, Reading

WATCH_SECONDS = 2.0
_LONGEST_WATCH_SECONDS = 1800
_METER_LAG_SECONDS = 60


class BehindOutlet:
    """A driver made of an outlet, which starts the machine, and a driver that stops it."""

    def __init__(self, outlet: Driver, inside: Driver, *, confirms: bool) -> None:
        """Pair the drivers. Set `confirms` if `inside` is a BMC, or the outlet can tell standby."""
        self._outlet = outlet
        self._inside = inside
        self._confirms = confirms
        self._watch: asyncio.Task[None] | None = None
        self._requested = False
        self._started_at = -math.inf

    async def read(self, *, meters: bool = True) -> Reading:
        """Return the machine's state, judged from the outlet and the other driver together."""
        return (await self._look(meters=meters))[1]

    async def power_on(self) -> None:
        """Start a machine that is off by switching its outlet on, first cutting a live one."""
        await self._stop_watching()
        self._requested = False
        outlet, machine = await self._look(meters=False)
        if machine.power is not Power.OFF:
            return
        if outlet.power is Power.ON:
            await self._cut()
        self._started_at = monotonic()
        await self._outlet.power_on()

    async def power_off(self, *, hard: bool = False) -> None:
        """Shut the machine down from inside, or with `hard` cut its outlet."""
        if hard:
            await self._stop_watching()
            await self._cut()
        else:
            await self.stop_by(self._inside.power_off)

    async def stop_by(self, request: Callable[[], Awaitable[None]]) -> None:
        """Send a request to stop, and cut the outlet once the stop is confirmed, if it can be."""
        await self._stop_watching()
        try:
            if (await self._look(meters=False))[0].power is Power.ON:
                await request()
                self._requested = True
        finally:
            # If a restart loses this, the machine still counts as off, and draws its standby watts.
            if self._confirms and self._requested:
                self._watch = asyncio.create_task(self._watch_shutdown())

    async def close(self) -> None:
        """Stop watching for a shutdown. The two drivers are closed by their owner."""
        await self._stop_watching()

    async def _look(self, *, meters: bool) -> tuple[Reading, Reading]:
        """Return the outlet's reading and the machine's."""
        outlet = await self._outlet.read(meters=meters)
        ways = replace(outlet, can_shut_down=True, may_end_in_cut=not self._confirms)
        if outlet.power is not Power.ON:
            return outlet, ways
        inside = await self._inside.read(meters=False)
        halted = inside.power is Power.OFF and (outlet.standby or not inside.silent)
        if inside.power is Power.ON:
            if outlet.standby:
                # Cutting it later on the strength of that draw could hit something else.
                outlet = await self._outlet.read(meters=False)
            if outlet.standby and monotonic() - self._started_at > _METER_LAG_SECONDS:
                raise DriverError("the machine runs, but its outlet feeds at most standbyWatts")
            if not outlet.standby:
                self._started_at = -math.inf
        starting = monotonic() - self._started_at < _METER_LAG_SECONDS
        return outlet, replace(
            ways,
            power=Power.OFF if halted and not starting else Power.ON,
            can_shut_down=inside.can_shut_down,
            may_end_in_cut=ways.may_end_in_cut or inside.may_end_in_cut,
            silent=inside.silent and not halted,
            shutdown_uuid=inside.uuid,
            boot_id=inside.boot_id,
        )

    async def _watch_shutdown(self) -> None:
        for _ in range(int(_LONGEST_WATCH_SECONDS / WATCH_SECONDS)):
            await asyncio.sleep(WATCH_SECONDS)
            with contextlib.suppress(DriverError):
                if (await self.read(meters=False)).power is Power.OFF:
                    await self._cut()
                    return

    async def _cut(self) -> None:
        await self._outlet.power_off(hard=True)

    async def _stop_watching(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            watch.cancel()
            await asyncio.wait([watch])
