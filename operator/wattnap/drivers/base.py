"""The protocols that drivers implement.

A call can be repeated, ends within a bounded time, and raises only DriverError.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from wattnap.core.model.depths import Depth
from wattnap.core.model.profile import Power

TIMEOUT_SECONDS = 15
# About twice what an eight-GPU server draws, and below 65,535, which BMCs use for "no reading".
MAX_WATTS = 30_000
_MAX_INLET_CELSIUS = 70

Secret = Mapping[str, str]


class DriverError(Exception):
    """The machine's controller failed or refused. The message holds no credential."""


class DeclinedError(DriverError):
    """The command has certainly not been carried out, and will not be.

    After any other DriverError, a shutdown counts as pending.
    """


@dataclass(frozen=True, slots=True)
class Reading:
    """The state of a machine as its controller reports it. None means that it does not say."""

    power: Power
    uuid: str | None = None
    """With several drivers, by the one that wakes."""
    watts: float | None = None
    inlet_celsius: float | None = None
    can_shut_down: bool = True
    """Whether it offers a graceful shutdown."""
    may_end_in_cut: bool = False
    """A graceful shutdown is, or may be, followed by a cut of the power before it is confirmed."""
    silent: bool = False
    """Its SSH server does not answer. With OFF, that is all that is known: it may be stopping or
    booting."""
    shutdown_uuid: str | None = None
    """The UUID by the driver that shuts down."""
    boot_id: str | None = None
    """The running kernel's, read from inside."""
    standby: bool | None = None
    """Whether an outlet feeds no more than a machine that has shut down."""
    throttled: bool | None = None
    wanted_on: bool | None = None
    """The desired state, if its controller holds one and keeps driving the machine towards it."""


class Api(Protocol):
    """The API server's client. It bounds the time of its own requests."""

    async def get(self, path: str) -> dict[str, Any]:
        """Return the object at the path."""

    async def patch(self, path: str, body: object) -> dict[str, Any]:
        """Apply a merge patch to the object at the path."""


@dataclass(frozen=True)
class DriverInputs:
    """The Secret, the API client and the settings that a driver may need besides its spec."""

    secret: Secret
    """The data of the Secret that the spec names. It is empty if the spec names none."""
    api: Api
    dark_seconds: float
    """The least time for which the power must stay off, for the device to start anew."""
    node_name: str | None = None


class Driver(Protocol):
    """One way to read and switch a machine, such as Redfish or an outlet."""

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the power state. A broken meter gives None for its figure, not an error."""

    async def power_on(self) -> None:
        """Start the machine, unless it is on."""

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask the operating system to shut down, or with `hard` cut the power, unless it is off."""

    async def close(self) -> None:
        """Give up the session and the connections."""


@runtime_checkable
class Throttles(Protocol):
    """A driver that can slow a running machine down, for the depth Throttle."""

    async def throttled(self) -> bool:
        """Return whether the machine is throttled now."""

    async def set_throttled(self, wanted: bool) -> None:
        """Throttle the machine, or end its throttling."""


@runtime_checkable
class SparesInlet(Protocol):
    """A driver that skips the inlet temperature unless `reads_inlet` is set."""

    reads_inlet: bool
    """Unset, it saves the request that the inlet temperature costs."""


@runtime_checkable
class Suspends(Protocol):
    """A driver that can suspend or hibernate a machine."""

    async def suspend(self, depth: Depth) -> None:
        """Suspend the machine to RAM or to disk, as the depth says."""


def plausible_watts(value: object, running: bool) -> float | None:
    """Return a reported value as watts, or None if it is no number that a machine could draw."""
    return _within(value, 1 if running else 0, MAX_WATTS)


def plausible_celsius(value: object) -> float | None:
    """Return a reported inlet temperature, or None if it is out of range or exactly 0."""
    # A sensor without power reads exactly 0.
    return _within(value, -20, _MAX_INLET_CELSIUS) or None


def _within(value: object, least: float, most: float) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and least <= value <= most:
        return float(value)
    return None
