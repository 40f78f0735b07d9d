"""Depths of sleep, and the choice among them.

How long the next sleep will last is unknown. The estimate is that it will be like one of the
node's last few, or end when the next pods that are known to come arrive. The depth that would have
used the least energy over all of those is chosen. Knowing neither, it is the cheapest to leave.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum

from msgspec import Struct

from wattnap.core.model.profile import Profile

REMEMBERED_SLEEPS = 5


class Depth(StrEnum):
    """A way to put a machine to sleep. The members are listed deepest first."""

    POWER_OFF = "PowerOff"
    HIBERNATE = "Hibernate"
    SUSPEND = "Suspend"
    THROTTLE = "Throttle"


class Rest(Struct, frozen=True):
    """One depth's figures. Those of PowerOff are the profile's own, and are not read from here."""

    depth: Depth
    watts: float = 0
    enter_seconds: float = 0
    resume_seconds: float = 0

    def applied(self, profile: Profile) -> Profile:
        """Return the machine's profile as it would be if this depth were its way of being off."""
        if self.depth is Depth.POWER_OFF:
            return profile
        running = self.depth is Depth.THROTTLE
        return replace(
            profile,
            # A learned idle draw can come out below the declared figure for this depth.
            off_watts=min(self.watts, 0.99 * profile.idle_watts),
            boot_watts=profile.idle_watts if running else profile.boot_watts,
            shutdown_watts=profile.idle_watts if running else profile.shutdown_watts,
            boot_seconds=self.resume_seconds,
            shutdown_seconds=self.enter_seconds,
        )


def choose(
    profile: Profile,
    rests: Sequence[Rest],
    slept_seconds: Sequence[float],
    needed_in_seconds: float = math.inf,
) -> Rest:
    """Return the depth that would use the least energy over the past sleeps and the known gap."""
    gaps = [gap for gap in (*slept_seconds, needed_in_seconds) if math.isfinite(gap)] or [0]
    return min(rests, key=lambda rest: sum(_joules(rest.applied(profile), gap) for gap in gaps))


def _joules(profile: Profile, asleep_seconds: float) -> float:
    """Work waits for the whole of the way up, so that counts in full."""
    down = profile.shutdown_watts * profile.shutdown_seconds
    return down + profile.off_watts * asleep_seconds + profile.boot_watts * profile.boot_seconds
