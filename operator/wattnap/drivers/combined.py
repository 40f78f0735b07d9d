"""All the drivers of one device as one, each in the role that its spec gives it."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.driver_roles import INSIDE_DRIVERS
from wattnap.core.model.depths import Depth
from wattnap.core.model.profile import Power
from wattnap.drivers.base import Driver, DriverError, Reading, SparesInlet, Suspends, Throttles
from wattnap.drivers.outlet import BehindOutlet
from wattnap.drivers.wake_on_lan import send_magic_packet


def _falls_silent(spec: DeviceSpec) -> bool:
    """Return whether the shutdown driver loses sight of the machine before it is off."""
    if spec.shutdown_driver == "proxmox":
        return bool(spec.proxmox and spec.proxmox.host)
    return spec.shutdown_driver in INSIDE_DRIVERS


class Combined:
    """Sends each call to the driver that has the role for it: wake, shutdown or meter."""

    def __init__(self, spec: DeviceSpec, drivers: Mapping[str, Driver]) -> None:
        """`drivers` has one for each that the spec uses, by its name, but for wakeOnLAN."""
        wake, shutdown = spec.wake_driver, spec.shutdown_driver
        self._spec = spec
        self._drivers = drivers
        self._shutdown = self._inside = drivers[shutdown]
        self._throttle = None
        if Depth.THROTTLE in spec.sleep_depths and isinstance(self._inside, Throttles):
            self._throttle = self._inside
        # It tells the state and can cut the power: the waker, unless that is only a packet.
        self._main = drivers.get(wake or "", self._shutdown)
        self._meter = drivers.get(spec.meter or "")
        if (outlet := spec.outlets.get(wake or "")) and shutdown != wake:
            confirms = not _falls_silent(spec) or outlet.standby_watts is not None
            self._main = self._shutdown = BehindOutlet(
                self._main, self._shutdown, confirms=confirms
            )
            self._meter = self._main if spec.meter == wake else self._meter

    def want_inlet(self, wanted: bool) -> None:
        """Tell the drivers whether to read the inlet temperature."""
        for driver in self._drivers.values():
            if isinstance(driver, SparesInlet):
                driver.reads_inlet = wanted

    async def read(self, *, meters: bool = True) -> Reading:
        """Return one reading, put together from the drivers of all three roles."""
        reading = await self._main.read(meters=meters and self._meter is self._main)
        if self._shutdown is self._main:
            reading = replace(reading, shutdown_uuid=reading.shutdown_uuid or reading.uuid)
            if self._spec.wake_driver == "wakeOnLAN":
                reading = replace(reading, uuid=None)
        elif reading.power is Power.ON:
            inside = await self._shutdown.read(meters=False)
            reading = replace(
                reading,
                can_shut_down=inside.can_shut_down,
                may_end_in_cut=inside.may_end_in_cut,
                silent=inside.silent,
                shutdown_uuid=inside.uuid,
                boot_id=inside.boot_id,
            )
        if self._throttle and reading.power is Power.ON and (reading.boot_id or not self._spec.ssh):
            reading = replace(reading, throttled=await self._throttle.throttled())
        if meters and self._meter and self._meter is not self._main:
            with contextlib.suppress(DriverError):
                figures = await self._meter.read()
                reading = replace(reading, watts=figures.watts, inlet_celsius=figures.inlet_celsius)
        return reading

    async def sleep(self, depth: Depth) -> None:
        """Put the machine to sleep at this depth."""
        inside = self._inside
        if depth is Depth.POWER_OFF:
            await self.power_off()
        elif depth is Depth.THROTTLE and self._throttle:
            await self._throttle.set_throttled(True)
        elif depth is Depth.THROTTLE or not isinstance(inside, Suspends):
            raise DriverError(f"its drivers no longer offer {depth}")
        elif isinstance(self._main, BehindOutlet):
            await self._main.stop_by(lambda: inside.suspend(depth))
        else:
            await inside.suspend(depth)

    async def wake(self, depth: Depth) -> None:
        """Bring the machine back from this depth, and end any throttling."""
        # A machine whose stored state was lost may be throttled, whatever `depth` says.
        if depth is Depth.THROTTLE or set(self._spec.sleep_depths) == {Depth.THROTTLE}:
            if not isinstance(self._inside, Throttles):
                raise DriverError("its drivers no longer offer Throttle")
            await self._inside.set_throttled(False)
            return
        await self.power_on()
        if self._throttle:
            with contextlib.suppress(DriverError):
                await self._throttle.set_throttled(False)

    async def power_on(self) -> None:
        """Start the machine through its wake driver."""
        if self._spec.wake_on_lan and self._spec.wake_driver == "wakeOnLAN":
            # Without reading first: a running machine ignores it, and a read may be what is broken.
            await send_magic_packet(self._spec.wake_on_lan)
        else:
            await self._main.power_on()

    async def power_off(self, *, hard: bool = False) -> None:
        """Shut the machine down, or with `hard` cut its power through the main driver."""
        await (self._main if hard else self._shutdown).power_off(hard=hard)

    async def close(self) -> None:
        """Close every driver, ignoring their errors."""
        for driver in dict.fromkeys((self._main, *self._drivers.values())):
            with contextlib.suppress(DriverError):
                await driver.close()
