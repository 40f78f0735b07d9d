"""Watts and inlet temperature, from the chassis that holds this system and no other."""

from wattnap.drivers.base import DriverError, plausible_celsius, plausible_watts
from wattnap.drivers.redfish.documents import (
    Document,
    at,
    last_segment,
    link_at,
    links_at,
    list_at,
    text_at,
)
from wattnap.drivers.redfish.session import RefusedError, Session
from wattnap.drivers.sensors import is_inlet

_MAX_CHASSIS = 16
_SOURCES = ("Power", "Thermal", "EnvironmentMetrics")
_WHOLE_MACHINE = (None, "Chassis", "Intake", "PowerSupply", "PowerSubsystem")


class Meters:
    """Reads one system's meters, and remembers where they are.

    Each request takes its own turn, to let commands pass.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._links: dict[str, str] | None = None
        self._sensor_is_inlet: bool | None = None

    async def read(
        self, system: Document, *, running: bool, inlet: bool, into: dict[str, float]
    ) -> None:
        """Add `watts` and `inlet_celsius` as they arrive, so that a time-out keeps the first."""
        if self._links is None:
            self._links = await self._find(system)
        if (
            watts := plausible_watts(_machine_watts(await self._source("Power")), running)
        ) is not None:
            into["watts"] = watts
        if inlet and (celsius := _inlet(await self._source("Thermal"))) is not None:
            into["inlet_celsius"] = celsius
        if len(into) == 1 + inlet:
            return
        metrics = await self._source("EnvironmentMetrics")
        if (watts := plausible_watts(at(metrics, "PowerWatts", "Reading"), running)) is not None:
            into.setdefault("watts", watts)
        lacks_inlet = inlet and "inlet_celsius" not in into
        if lacks_inlet and (celsius := await self._ambient(metrics)) is not None:
            into["inlet_celsius"] = celsius

    async def power_link(self, system: Document) -> str:
        """Return the link to the system's own Power resource, or raise if it has none."""
        if self._links is None:
            self._links = await self._find(system)
        if "Power" not in self._links:
            raise DriverError("the BMC has no Power resource for this system alone")
        return self._links["Power"]

    async def _get(self, link: str) -> Document:
        async with self._session.turn:
            return await self._session.get(link)

    async def _source(self, name: str) -> Document:
        try:
            return await self._get(self._links[name]) if self._links and name in self._links else {}
        except DriverError:
            return {}

    async def _find(self, system: Document) -> dict[str, str]:
        own = last_segment(link_at(system) or text_at(system, "Id") or "")
        linked = links_at(system, "Links", "Chassis")
        for link in (linked or await self._all_chassis())[:_MAX_CHASSIS]:
            try:
                chassis = await self._get(link)
            except RefusedError as error:
                if error.status == 404:
                    continue
                raise
            holds = {last_segment(held) for held in links_at(chassis, "Links", "ComputerSystems")}
            # An enclosure's watts are those of all its blades.
            if holds == {own} or (linked and not holds and len(linked) == 1):
                found = {name: to for name in _SOURCES if (to := link_at(chassis, name))}
                if found:
                    return found
        return {}

    async def _all_chassis(self) -> list[str]:
        async with self._session.turn:
            link = link_at(await self._session.root(), "Chassis")
        return links_at(await self._get(link), "Members") if link else []

    async def _ambient(self, metrics: Document) -> float | None:
        if (
            ambient := plausible_celsius(at(metrics, "AmbientTemperatureCelsius", "Reading"))
        ) is not None:
            return ambient
        # TemperatureCelsius is whichever sensor the vendor chose: in DMTF's own mockup, a CPU's.
        link = text_at(metrics, "TemperatureCelsius", "DataSourceUri")
        if link and self._sensor_is_inlet is None:
            self._sensor_is_inlet = _is_inlet(await self._get(link))
        reading = at(metrics, "TemperatureCelsius", "Reading")
        return plausible_celsius(reading) if self._sensor_is_inlet else None


def _machine_watts(power: Document) -> object:
    """Lenovo lists the CPUs' and the memory's share beside the whole."""
    for control in list_at(power, "PowerControl"):
        if at(control, "PhysicalContext") in _WHOLE_MACHINE:
            return at(control, "PowerConsumedWatts")
    return None


def _inlet(thermal: Document) -> float | None:
    sensors = [
        sensor
        for sensor in list_at(thermal, "Temperatures")
        if _is_inlet(sensor) and at(sensor, "Status", "State") in (None, "Enabled")
    ]
    sensors.sort(key=lambda sensor: at(sensor, "PhysicalContext") != "Intake")
    return plausible_celsius(at(sensors[0], "ReadingCelsius")) if sensors else None


def _is_inlet(sensor: object) -> bool:
    # Dell files its inlet sensor under SystemBoard, so the name has to count too.
    name = text_at(sensor, "Name") or ""
    return is_inlet(name, declared=at(sensor, "PhysicalContext") == "Intake")
