"""One simulated machine: its power states, its true draw and its own log, in real time.

It knows nothing of Kubernetes or Redfish. The kubelet and the BMC are built on it.
"""

import asyncio
import random
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from wattnap_sim.lab.hardware.spec import Faults, MachineSpec


class State(StrEnum):
    """The true power state of a simulated machine."""

    OFF = "Off"
    BOOTING = "Booting"
    RUNNING = "Running"
    SHUTTING_DOWN = "ShuttingDown"
    SUSPENDED = "Suspended"
    HIBERNATED = "Hibernated"


_ACPI = {State.SUSPENDED: "S3", State.HIBERNATED: "S4", State.OFF: "S5"}


@dataclass(frozen=True)
class MachineReport:
    """The true state and counters of a machine, whatever its BMC says."""

    name: str
    state: State
    acpi: str
    watts: float
    joules: float
    load: float
    boots: int
    """Power-ons since the lab began. A machine begins Running, with none."""
    shutdowns: int
    """Losses of power, orderly or not."""
    hard_cuts: int
    uuid: str
    boot_id: str
    time: float
    throttled: bool = False


@dataclass(frozen=True)
class Entry:
    """A line of the hardware's log."""

    time: float
    """Seconds since the epoch."""
    node: str
    kind: Literal["reset", "button", "outlet", "ssh", "state"]
    value: str
    """The ResetType or the command that was asked for, or the State that was entered."""
    pods: tuple[str, ...] = ()
    """On entering Off, S3 or S4: the unfinished pods bound to the node, DaemonSets' aside."""


class Machine:
    """A simulated machine, which moves through its power states and integrates its energy."""

    def __init__(self, spec: MachineSpec, record: list[Entry] | None = None) -> None:
        self.spec = spec
        self.record = [] if record is None else record
        self.faults = Faults()
        self.state = State.RUNNING
        self.boot_id = str(uuid.uuid4())
        self.boots = 0
        self.reachable = True
        self.mains = True
        self.throttled = False
        self.power_limit_watts: float | None = None
        self.listeners: list[Callable[[], None]] = []
        """Called after each change of state."""
        self.workload: Callable[[], Iterable[str]] = tuple
        """Names the pods that a loss of power would harm."""
        self._resting = State.OFF
        """Where a shutdown leads, and where the last boot began."""
        self._shutdowns = 0
        self._hard_cuts = 0
        self._millicpus = 0
        self._joules = 0.0
        self._since = self._metered_at = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._asked_at: float | None = None
        """When it was asked for a shutdown that it has not begun yet."""
        self._harmed: set[str] = set()
        self._noise = random.Random(spec.name)

    @property
    def powered(self) -> bool:
        """Whether the machine has power, as it does unless it is off or hibernated."""
        return self.state not in (State.OFF, State.HIBERNATED)

    @property
    def load(self) -> float:
        """The share of the CPUs that running pods request, from 0 to 1."""
        return min(self._millicpus / (1000 * self.spec.cpus), 1.0)

    @property
    def watts(self) -> float:
        """The machine's true draw right now."""
        spec = self.spec
        slowed = self.throttled or self.power_limit_watts is not None
        return {
            State.OFF: spec.off_watts * self.mains,
            State.HIBERNATED: spec.off_watts * self.mains,
            State.SUSPENDED: spec.suspended_watts,
            State.BOOTING: spec.boot_watts,
            State.RUNNING: spec.watts_at(self.load) * (spec.throttled_share if slowed else 1),
            State.SHUTTING_DOWN: spec.shutdown_watts,
        }[self.state]

    def read_meter(self) -> float:
        """Return the draw as the wattmeter reports it, with noise or with its fault."""
        if self.faults.meter_watts is not None:
            return self.faults.meter_watts
        return round(max(self.watts * self._noise.gauss(1, self.spec.meter_noise), 0), 1)

    def report(self) -> MachineReport:
        """Return the machine's true state, with its energy counted up to now."""
        self._integrate()
        return MachineReport(
            name=self.spec.name,
            state=self.state,
            acpi=_ACPI.get(self.state, "S0"),
            watts=self.watts,
            joules=self._joules,
            load=self.load,
            boots=self.boots,
            shutdowns=self._shutdowns,
            hard_cuts=self._hard_cuts,
            uuid=self.spec.uuid,
            boot_id=self.boot_id,
            time=time.time(),
            throttled=self.throttled or self.power_limit_watts is not None,
        )

    def add_load(self, millicpus: int) -> None:
        """Add a pod's CPU to the load. A negative amount takes it away."""
        self._integrate()
        self._millicpus += millicpus

    def set_reachable(self, reachable: bool) -> None:
        """Connect or cut the machine's network, and tell the listeners of a change."""
        if reachable != self.reachable:
            self.reachable = reachable
            for listener in self.listeners:
                listener()

    def set_faults(self, faults: Faults) -> None:
        """Replace the machine's faults at once, so that one stuck in booting arrives late."""
        self.faults = faults
        self._schedule()

    def note(self, kind: Literal["reset", "button", "ssh"], value: str) -> None:
        """Append an entry for this machine to the hardware's log."""
        self.record.append(Entry(time.time(), self.spec.name, kind, value))

    def power_on(self) -> None:
        """Begin to boot or resume, if the machine is down and has mains power."""
        if self.state in _ACPI and self.mains:
            self._resting = self.state
            if self.state is State.OFF:  # A resume goes on with the same kernel.
                self.boots += 1
                self.boot_id, self.throttled = str(uuid.uuid4()), False
            self._enter(State.BOOTING)

    def shut_down(self, into: State = State.OFF) -> None:
        """Begin an orderly shutdown into the given state, if the machine is running."""
        # While it boots there is no operating system to hear the request.
        if self.state is State.RUNNING and self._asked_at is None:
            self._resting, self._asked_at = into, time.monotonic()
            if self.faults.shutdown_delay_seconds:
                self._schedule()
            else:
                self._enter(State.SHUTTING_DOWN)

    def throttle(self, on: bool) -> None:
        """Turn CPU throttling on or off, which lowers the draw while running."""
        self._integrate()
        self.throttled = on

    def limit_power(self, watts: float | None) -> None:
        """Set the BMC's power limit, or lift it with None."""
        self._integrate()
        self.power_limit_watts = watts

    def set_mains(self, on: bool) -> None:
        """Connect or cut mains power. The firmware starts the machine when the power comes back."""
        self._integrate()
        before, self.mains = self.mains, on
        if not on:
            self.cut_power()
        elif not before:
            self.power_on()

    def cut_power(self) -> None:
        """Turn the machine off at once, and count a hard cut if it had power."""
        if self.powered:
            self._hard_cuts += 1
            self._enter(State.OFF)

    def _enter(self, state: State) -> None:
        self._integrate()
        self.state, self._since, self._asked_at = state, time.monotonic(), None
        # A pod dies when the shutdown begins, even if it is deleted before the power goes.
        if state in (State.SHUTTING_DOWN, State.OFF):
            self._harmed.update(self.workload())
        harmed: tuple[str, ...] = ()
        if state in _ACPI:
            self._shutdowns += 1
            harmed, self._harmed = tuple(sorted(self._harmed)), set()
        self.record.append(Entry(time.time(), self.spec.name, "state", state.value, harmed))
        self._schedule()
        for listener in self.listeners:
            listener()

    def _schedule(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self.state is State.BOOTING and not self.faults.never_boots:
            usual = {
                State.SUSPENDED: self.spec.suspended_resume_seconds,
                State.HIBERNATED: self.spec.hibernated_resume_seconds,
            }.get(self._resting, self.spec.boot_seconds)
            seconds, then = usual + self.faults.extra_boot_seconds, State.RUNNING
        elif self.state is State.SHUTTING_DOWN:
            seconds = self.spec.shutdown_seconds + self.faults.extra_shutdown_seconds
            then = self._resting
        elif self._asked_at is not None:
            seconds = self._asked_at - self._since + self.faults.shutdown_delay_seconds
            then = State.SHUTTING_DOWN
        else:
            return
        left = self._since + seconds - time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(left, self._enter, then)

    def _integrate(self) -> None:
        now = time.monotonic()
        self._joules += self.watts * (now - self._metered_at)
        self._metered_at = now
