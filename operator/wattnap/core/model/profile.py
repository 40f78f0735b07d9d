"""A machine's power profile: its draw in each state, and when switching it off pays."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

CURVE_POINTS = 11

JOULES_PER_KWH = 3.6e6


class Power(StrEnum):
    """A power reading. A machine on its way down counts as ON until it is off."""

    ON = "Powered"
    OFF = "Unpowered"
    UNKNOWN = "Unknown"


def interpolate(curve: Sequence[float], load: float) -> float:
    """Return the value at a load from 0 to 1, given values at evenly spaced loads.

    The curve is flat beyond both ends.
    """
    if load >= 1:
        return curve[-1]
    position = load * (len(curve) - 1) if load > 0 else 0
    below = int(position)
    return curve[below] + (curve[below + 1] - curve[below]) * (position - below)


@dataclass(frozen=True, slots=True)
class Profile:
    """The watts and the timings of a hardware model, as declared, or of one machine, as learned."""

    off_watts: float
    idle_watts: float
    busy_watts: float
    boot_watts: float
    shutdown_watts: float
    boot_seconds: float
    shutdown_seconds: float
    curve: tuple[float, ...] | None = None
    """The watts at 0%, 10%, ... 100% load, from idle_watts to busy_watts. None is a line."""
    speed: float | None = None
    """The work done in one CPU-second, on a scale that all profiles share."""
    trusted: bool = True
    """False if the watts are a guess, on which the machine must not be preferred to others."""
    joules_per_task: float | None = None
    """Learned: its energy while it had pods, over the pods that finished."""
    tasks_per_second: float | None = None
    """Learned: the pods that finished, over the time for which it had any."""

    def watts_at(self, load: float) -> float:
        """Return the draw of a running machine, for a load from 0 to 1."""
        if self.curve:
            return interpolate(self.curve, load)
        return self.idle_watts + (self.busy_watts - self.idle_watts) * load

    @property
    def break_even_seconds(self) -> float:
        """The shortest gap in which a shutdown and a boot fit, and cost no more than idling."""
        shutdown = (self.shutdown_watts - self.off_watts) * self.shutdown_seconds
        boot = (self.boot_watts - self.off_watts) * self.boot_seconds
        paid_back = (shutdown + boot) / (self.idle_watts - self.off_watts)
        return max(paid_back, self.shutdown_seconds + self.boot_seconds)


# For a device that names no profile: the watts of a two-socket server, with assumed times.
ASSUMED_PROFILE = Profile(
    off_watts=5.8,
    idle_watts=115,
    busy_watts=242,
    boot_watts=139,
    shutdown_watts=119,
    boot_seconds=180,
    shutdown_seconds=30,
    trusted=False,
)
