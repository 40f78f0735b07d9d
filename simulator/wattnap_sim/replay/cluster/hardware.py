"""The true draw and timings of the machines, whatever the operator believes.

A boot or a shutdown, once begun, runs to its end. No machine ever fails.
"""

import math

from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.profile import Power, Profile


class TotalDraw:
    """The total draw of the machines, to which each adds its changes."""

    __slots__ = ("watts",)

    def __init__(self) -> None:
        self.watts = 0.0


class ReplayHardware:
    """One machine's true power state and draw."""

    __slots__ = ("_booting", "_meter", "_profile", "_watts", "boots", "power", "ready", "until")

    def __init__(self, profile: Profile, meter: TotalDraw) -> None:
        self._profile, self._meter, self._watts = profile, meter, 0.0
        self._booting = False
        self.power = Power.ON
        self.ready = True
        self.boots = 0
        self.until = math.inf
        """When the boot or the shutdown under way ends."""
        self.run_at(0)

    @property
    def watts(self) -> float:
        """The machine's draw right now."""
        return self._watts

    def run_at(self, load: float) -> None:
        """Set the draw to that of a load from 0 to 1."""
        self._draw(self._profile.watts_at(load))

    def obey(self, command: Command, now: float) -> bool:
        """Carry out a power command, and return whether a boot began. A repeat does nothing."""
        profile = self._profile
        if command is Command.POWER_ON:
            if self.power is Power.OFF:
                self.power, self._booting, self.until = Power.ON, True, now + profile.boot_seconds
                self._draw(profile.boot_watts)
                return True
        elif command is Command.CUT_POWER:
            self.ready, self._booting = False, False
            self.finish()
        elif self.ready and command is Command.SHUT_DOWN:
            self.ready, self.until = False, now + profile.shutdown_seconds
            self._draw(profile.shutdown_watts)
        return False

    def finish(self) -> None:
        """End the boot or the shutdown."""
        if self._booting:
            self.ready, self._booting, self.boots = True, False, self.boots + 1
            self._draw(self._profile.idle_watts)
        else:
            self.power = Power.OFF
            self._draw(self._profile.off_watts)
        self.until = math.inf

    def _draw(self, watts: float) -> None:
        self._meter.watts += watts - self._watts
        self._watts = watts
