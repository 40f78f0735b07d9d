"""The lab's machines and their faults, as data.

These figures are the hardware's truth. The operator sees only the PowerProfile and the BMCs.
"""

import re
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec

from wattnap.core.model.profile import interpolate
from wattnap.errors import BadInputError

MAX_MACHINES = 1000
CONTROL_PLANE = "control-plane"

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_Seconds = Annotated[float, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class MachineSpec:
    """The size, draw and timings of one simulated machine."""

    name: str
    cpus: int = 8
    memory: str = "32Gi"
    max_pods: int = 110
    labels: dict[str, str] = field(default_factory=dict)
    extended_resources: dict[str, int] = field(default_factory=dict)
    extended_resources_delay_seconds: float = 0
    """How long after each boot they stay at zero, as while a device plugin starts."""
    # A few percent off the PowerProfile, as a real machine is off its data sheet.
    off_watts: float = 6
    idle_watts: float = 112
    busy_watts: float = 246
    boot_watts: float = 143
    shutdown_watts: float = 121
    boot_seconds: float = 3
    shutdown_seconds: float = 1
    suspended_watts: float = 14
    hibernated_resume_seconds: float = 2
    suspended_resume_seconds: float = 0.5
    throttled_share: float = 0.7
    """The share of its draw that is left while it is throttled."""
    meter_noise: float = 0.01
    """The standard deviation of a reading, as a share of the true draw."""
    inlet_celsius: float = 22
    behind: tuple[str, ...] = ()
    """The outlets of its switches. While one is off, it runs but cannot reach the cluster."""
    load_curve: tuple[float, ...] | None = None
    """The watts at evenly spaced loads from 0 to 1, in place of idle_watts and busy_watts."""
    graceful_node_shutdown: bool = False
    """Whether its kubelet reports a shutdown, and ends the node's pods first."""

    def watts_at(self, load: float) -> float:
        """Return the draw of the running machine at a load from 0 to 1."""
        return interpolate(self.load_curve or (self.idle_watts, self.busy_watts), load)

    @property
    def uuid(self) -> str:
        """The system UUID, which is derived from the name and so survives a restart."""
        # Derived from the name, so that a restarted simulator is the same hardware.
        return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{self.name}.lab.wattnap.io"))

    @property
    def mac(self) -> str:
        """A locally administered MAC address, derived from the UUID."""
        return "02:" + bytes.fromhex(self.uuid[-10:]).hex(":")


class Faults(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The faults injected into one machine. Each is described in docs/reference/lab.md."""

    never_boots: bool = False
    ignores_shutdown: bool = False
    ignores_wake_on_lan: bool = False
    extra_boot_seconds: _Seconds = 0
    extra_shutdown_seconds: _Seconds = 0
    bmc_down: bool = False
    bmc_hangs: bool = False
    bmc_delay_seconds: _Seconds = 0
    reported_power: Literal["On", "Off"] | None = None
    no_graceful_shutdown: bool = False
    reported_uuid: str | None = None
    no_uuid: bool = False
    meter_watts: float | None = None
    session_limit: Annotated[int, msgspec.Meta(ge=0)] | None = None
    pod_termination_seconds: _Seconds = 0
    detach_seconds: _Seconds = 0
    never_detaches: bool = False
    shutdown_delay_seconds: _Seconds = 0


def numbered(count: int, prefix: str = "node") -> list[MachineSpec]:
    """Return `count` standard machines, named node-01, node-02 and so on."""
    _check_count(count)
    return [MachineSpec(f"{prefix}-{number:02}") for number in range(1, count + 1)]


def check_machines(machines: Sequence[MachineSpec]) -> None:
    """Raise BadInputError for a bad number of machines, a bad or repeated name, or no CPUs."""
    _check_count(len(machines))
    uses = Counter([CONTROL_PLANE, *(machine.name for machine in machines)])
    for machine in machines:
        if not _NAME.fullmatch(machine.name):
            raise BadInputError(
                f"machine {machine.name!r}: a name is up to 63 lower-case letters, digits and "
                "inner hyphens"
            )
        if uses[machine.name] > 1:
            raise BadInputError(f"machine {machine.name!r}: another node has that name")
        if machine.cpus < 1:
            raise BadInputError(f"machine {machine.name!r}: cpus must be at least 1")


def _check_count(count: int) -> None:
    if not 0 <= count <= MAX_MACHINES:
        raise BadInputError(f"nodes: must be from 0 to {MAX_MACHINES}, not {count}")
