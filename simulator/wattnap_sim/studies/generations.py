"""Three generations of two-socket Dell servers, for the studies and tests of placement.

Threads, ssj_ops and watts are SPECpower_ssj2008 results, published by SPEC and collected by Green
Coding Solutions. SPECpower measures no boot and no machine that is off: those are assumed.
"""

from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from wattnap.core.model.profile import Profile
from wattnap.kube.client.rest import Json
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.replay.traces.trace import Machine

LABEL = "lab.wattnap.io/generation"
NOTE = (
    "The machines are simulated from SPECpower_ssj2008 results for Dell's R610 (2010), R720 (2012) "
    "and R730 (2016). Assumed for each: 5.8 W when off, a boot of 180 s at the watts of half load, "
    "and a shutdown of 30 s at idle watts."
)
_OFF_WATTS = 5.8


@dataclass(frozen=True)
class Generation:
    """One server model, with its SPECpower throughput and load curve."""

    name: str
    threads: int
    ssj_ops: int
    curve: tuple[float, ...]

    @property
    def profile(self) -> Profile:
        """The model's power profile for a replay, with assumed boot and shutdown times."""
        idle, half, busy = self.curve[::5]
        speed = self.ssj_ops / self.threads
        return Profile(_OFF_WATTS, idle, busy, half, idle, 180, 30, self.curve, speed)

    def manifest(self) -> Json:
        """Return the model's PowerProfile for the lab, where machines boot in seconds."""
        profile = self.profile
        spec = {
            "offWatts": profile.off_watts,
            "idleWatts": profile.idle_watts,
            "busyWatts": profile.busy_watts,
            "bootWatts": profile.boot_watts,
            "bootTime": "3s",
            "shutdownTime": "1s",
            "loadCurve": self.curve,
            "speed": profile.speed,
        }
        head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "PowerProfile"}
        return head | {"metadata": {"name": self.name}, "spec": spec}

    def machine(self, name: str, labels: dict[str, str] | None = None, **more: Any) -> MachineSpec:
        """Return a lab machine of this model, labelled with its generation."""
        labels = {LABEL: self.name} | (labels or {})
        return MachineSpec(name, self.threads, labels=labels, load_curve=self.curve, **more)


R610 = Generation("r610", 24, 913_806, (61.9, 102, 115, 126, 137, 149, 160, 176, 195, 218, 242))
R720 = Generation(
    "r720", 32, 1_450_585, (52.3, 75.4, 86.6, 98.3, 112, 124, 140, 161, 178, 201, 231)
)
R730 = Generation("r730", 88, 3_513_207, (44.6, 84.8, 102, 120, 136, 150, 163, 181, 205, 238, 272))
GENERATIONS = (R610, R720, R730)
"""The least efficient first."""


def switching_freely(machine: Machine) -> Machine:
    """Return the machine with instant boots. What it wastes then comes of where jobs were put."""
    instant = replace(machine.profile, boot_seconds=0.01, shutdown_seconds=0.01)
    return structs.replace(machine, profile=instant)
