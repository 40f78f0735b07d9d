"""What every driver offers. A call can be repeated, ends within a bounded time, and raises only
DriverError."""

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


@dataclass(frozen=True, slots=True)
class Reading:
    """What the controller says now. None means that it does not say."""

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


class Api(Protocol):
    """The API server's client. It bounds the time of its own requests."""

    async def get(self, path: str) -> dict[str, Any]:
        """Return the object at the path."""

    async def patch(self, path: str, body: object) -> dict[str, Any]:
        """Apply a merge patch to the object at the path."""


@dataclass(frozen=True)
class DriverInputs:
    """What a driver may need besides its spec."""

    secret: Secret
    """The data of the Secret that the spec names. It is empty if the spec names none."""
    api: Api
    dark_seconds: float
    """The least time for which the power must stay off, for the device to start anew."""


class Driver(Protocol):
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
    async def throttled(self) -> bool: ...

    async def set_throttled(self, wanted: bool) -> None: ...


@runtime_checkable
class SparesInlet(Protocol):
    reads_inlet: bool
    """Unset, it saves the request that the inlet temperature costs."""


@runtime_checkable
class Suspends(Protocol):
    async def suspend(self, depth: Depth) -> None:
        """To RAM or to disk."""


def plausible_watts(value: object, running: bool) -> float | None:
    return _within(value, 1 if running else 0, MAX_WATTS)


def plausible_celsius(value: object) -> float | None:
    # A sensor without power reads exactly 0.
    return _within(value, -20, _MAX_INLET_CELSIUS) or None


def _within(value: object, least: float, most: float) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and least <= value <= most:
        return float(value)
    return None
