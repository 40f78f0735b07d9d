"""Integrates wattmeter readings, beside what the same machines would have drawn if left on.

Always-on is not a second run. It is the same readings, with a machine's measured idle draw in place
of those taken while it was off, booting or shutting down.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class MachineReading:
    """One machine's watts, and whether it was running at the time."""

    watts: float
    running: bool


class EnergyTotals:
    """The energy used so far, beside the energy that always-on would have used."""

    def __init__(self, idle_watts: Mapping[str, float]) -> None:
        self.joules = 0.0
        self.always_on_joules = 0.0
        self.watts = 0.0
        self.always_on_watts = 0.0
        self._idle_watts = idle_watts
        self._read_at: float | None = None

    @property
    def saved_percent(self) -> float:
        """The share of the always-on energy that was saved."""
        return 100 * (1 - self.joules / self.always_on_joules) if self.always_on_joules else 0.0

    def add(self, seconds: float, readings: Mapping[str, MachineReading]) -> None:
        """Integrate up to a new set of readings, by the trapezoidal rule."""
        watts = sum(reading.watts for reading in readings.values())
        always_on_watts = sum(
            reading.watts if reading.running else self._idle_watts[name]
            for name, reading in readings.items()
        )
        if self._read_at is not None:
            step = seconds - self._read_at
            self.joules += step * (self.watts + watts) / 2
            self.always_on_joules += step * (self.always_on_watts + always_on_watts) / 2
        self._read_at, self.watts, self.always_on_watts = seconds, watts, always_on_watts
