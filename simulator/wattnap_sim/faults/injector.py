"""The faults of the simulation. One that waits for a write or a command counts once it strikes."""

import asyncio
import contextlib
import math
import random
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from wattnap.core.model.profile import Power
from wattnap.kube.client.node_marks import HOLD
from wattnap.kube.client.rest import ApiError, Json
from wattnap_sim.faults.machines import SHUTDOWN_SECONDS, Machine
from wattnap_sim.faults.operators import Replica
from wattnap_sim.faults.world import (
    LATE_SHUTDOWN_SECONDS,
    POOL,
    SHUTDOWN_TIMEOUT_SECONDS,
    World,
    device,
)
from wattnap_sim.lab.hardware.machine import State
from wattnap_sim.lab.nodes.manifests import LAB_LABEL

_WATCHED = ("nodes", "pods", "powerdevices", "powerpools")
_MOVING = ("Draining", "Stopping", "Waking", "Failed")
_MARGIN_SECONDS = SHUTDOWN_SECONDS + 2
"""The pool's time-outs promise that a machine is off by then, not that it begins to shut down."""


class Injector:
    """Injects one random fault at a time. Each ends by itself."""

    def __init__(self, world: World, rng: random.Random) -> None:
        self.done: Counter[str] = Counter()
        self._world, self._api, self._rng = world, world.api, rng
        self._machine = next(iter(world.machines.values()))
        on_its_way = SHUTDOWN_TIMEOUT_SECONDS - _MARGIN_SECONDS
        late = LATE_SHUTDOWN_SECONDS - _MARGIN_SECONDS
        self._traps: dict[str, Callable[[str], None]] = {
            "operator killed before a write": partial(self._at_write, "killed before"),
            "operator killed after a write": partial(self._at_write, "killed after"),
            "reply to a write lost": partial(self._at_write, "unanswered"),
            "write stored late": partial(self._at_write, "late"),
            "leader frozen at a write": partial(self._at_write, "frozen"),
            "command lost": partial(self._at_command, "lost", 0),
            "command declined": partial(self._at_command, "declined", 0),
            "command arrives late": partial(self._at_command, "on its way", on_its_way),
            "pod names its node as a command is sent": self._pod_at_command,
            "shutdown acted on late": partial(self._late_shutdown, late),
        }
        self._faults: dict[str, Callable[[], object]] = {
            "watch stale": self._stale,
            "API server slow": lambda: self._link("slow_until", self._world.replicas),
            "API server down": lambda: self._link("down_until", self._world.replicas),
            "leader cut off": lambda: self._link("down_until", [self._leader()]),
            "Lease deleted, for two leaders": lambda: self._api.delete("leases", "wattnap"),
            "clock jumps": self._jump,
            "admission lags": lambda: self._set(self._api, "admission_lag_seconds", 6),
            "scheduler binds late": lambda: self._set(world.workload, "binding_seconds", 20),
            "BMC down": lambda: self._trouble("down_until"),
            "BMC hangs": lambda: self._trouble("hangs_until"),
            "BMC lies": self._lie,
            "boot stalls": lambda: self._trouble("boots_from", 150),
            "powered on by hand": self._press,
            "pod that tolerates the fence": lambda: world.workload.add(1, tolerant=True),
            "pod that names its node": lambda: world.workload.add_named(self._machine.name),
            "node held": lambda: self._edit_node({"metadata": {"annotations": {HOLD: "x"}}}),
            "node cordoned": lambda: self._edit_node({"spec": {"unschedulable": True}}),
            "node leaves its pool": self._leave_pool,
            "pool set to Observe": lambda: self._edit_pool("mode", "Observe", "Enforce"),
            "hard power-off allowed": lambda: self._edit_pool("allowHardPowerOff", True, False),
            "pool deleted and applied": lambda: self._delete("powerpools", POOL),
            "device deleted and applied": lambda: self._delete("powerdevices", self._device()),
            "device's address edited": self._readdress,
        }

    def strike(self) -> None:
        """Inject a fault, more often than not at a machine that is on its way up or down."""
        devices = self._api.objects["powerdevices"]
        moving = [n for n, d in devices.items() if d.get("status", {}).get("phase") in _MOVING]
        names = moving if moving and self._rng.random() < 0.7 else list(self._world.machines)
        self._machine = self._world.machines[self._rng.choice(names)]
        name = self._rng.choice([*self._traps, *self._faults])
        if name in self._traps:
            self._traps[name](name)
            return
        # An object that another fault has deleted cannot be edited.
        with contextlib.suppress(ApiError):
            if self._faults[name]() is not False:
                self._count(name, self._machine)

    def disarm(self) -> None:
        """Withdraw the faults that have not struck yet."""
        for replica in self._world.replicas:
            replica.connection.link.next_writes.clear()
        for machine in self._world.machines.values():
            machine.troubles.next_commands.clear()
            machine.troubles.next_shutdown = None

    def _count(self, name: str, machine: Machine | None = None) -> None:
        self.done[name] += 1
        self._world.note(f"fault: {name}" + (f" [{machine.name}]" if machine else ""))

    def _leader(self) -> Replica:
        return max(self._world.replicas, key=lambda replica: replica.lease.held)

    def _seconds(self, most: float = 60) -> float:
        return self._rng.uniform(1, most)

    def _undo(self, action: Callable[[], object], most_seconds: float = 60) -> None:
        def attempt() -> None:
            with contextlib.suppress(ApiError):
                action()

        asyncio.get_running_loop().call_later(self._seconds(most_seconds), attempt)

    def _at_write(self, fate: str, name: str) -> None:
        leader, frozen_seconds = self._leader(), self._seconds(40)

        def trap() -> str:
            self._count(name)
            if fate == "frozen":
                leader.clock.frozen_until = time.monotonic() + frozen_seconds
            return "" if fate == "frozen" else fate

        leader.connection.link.next_writes += [None] * self._rng.randrange(12) + [trap]

    def _at_command(self, fate: str, most_seconds: float, name: str) -> None:
        machine, seconds = self._machine, self._rng.uniform(0, most_seconds)

        def trap() -> tuple[str, float]:
            self._count(name, machine)
            return fate, seconds

        if not machine.troubles.next_commands:
            machine.troubles.next_commands.append(trap)

    def _pod_at_command(self, name: str) -> None:
        machine, seconds = self._machine, self._seconds(5)

        def trap() -> tuple[str, float]:
            self._count(name, machine)
            self._world.workload.add_named(machine.name)
            return "on its way", seconds

        if not machine.troubles.next_commands:
            machine.troubles.next_commands.append(trap)

    def _late_shutdown(self, most_seconds: float, name: str) -> None:
        """Have a running machine put off its next shutdown, and ignore requests meanwhile."""
        machine, seconds = self._machine, self._seconds(most_seconds)

        def trap() -> float:
            self._count(name, machine)
            return seconds

        machine.troubles.next_shutdown = trap

    def _stale(self) -> None:
        stale_until = self._leader().connection.link.stale_until
        stale_until[self._rng.choice(_WATCHED)] = time.monotonic() + self._seconds(40)

    def _link(self, field: str, replicas: list[Replica]) -> None:
        until = time.monotonic() + self._seconds(25)
        for replica in replicas:
            setattr(replica.connection.link, field, until)

    def _jump(self) -> None:
        clock, seconds = self._leader().clock, math.exp(self._rng.uniform(0, math.log(86_400)))
        clock.skew_seconds = self._rng.choice((-1, 1)) * seconds
        self._undo(lambda: setattr(clock, "skew_seconds", 0))

    def _set(self, subject: object, field: str, most: float) -> None:
        setattr(subject, field, self._rng.uniform(0, most))
        self._undo(lambda: setattr(subject, field, 0.01))

    def _trouble(self, field: str, most_seconds: float = 60) -> None:
        setattr(self._machine.troubles, field, time.monotonic() + self._seconds(most_seconds))

    def _lie(self) -> None:
        self._machine.troubles.lie = self._rng.choice((Power.ON, Power.OFF))
        self._trouble("lies_until")

    def _press(self) -> bool:
        was_off = self._machine.state is State.OFF
        self._machine.power_on()
        return was_off

    def _edit_node(self, patch: Json) -> None:
        name = self._machine.name
        self._api.patch("nodes", name, patch)
        self._undo(lambda: self._api.patch("nodes", name, _unset(patch) or {}))

    def _leave_pool(self) -> None:
        def label(name: str, value: str) -> None:
            self._api.patch("nodes", name, {"metadata": {"labels": {LAB_LABEL: value}}})

        label(self._machine.name, "false")
        self._undo(partial(label, self._machine.name, "true"))

    def _edit_pool(self, field: str, value: object, usual: object) -> None:
        self._api.patch("powerpools", "pool", {"spec": {field: value}})
        self._undo(lambda: self._api.patch("powerpools", "pool", {"spec": {field: usual}}), 20)

    def _device(self) -> Json:
        return device(self._machine.name)

    def _delete(self, plural: str, manifest: Json) -> None:
        """Delete an object, and apply it again once it is gone, as a GitOps tool would."""
        name = manifest["metadata"]["name"]

        def apply() -> None:
            stored = self._api.objects[plural].get(name)
            if stored is None:
                self._api.create(plural, manifest)
            elif "deletionTimestamp" in stored["metadata"]:
                self._undo(apply, 20)

        self._api.delete(plural, name)
        self._undo(apply, 20)

    def _readdress(self) -> None:
        url = f"http://bmc/{self._api.version}/{self._machine.name}"
        self._api.patch("powerdevices", self._machine.name, {"spec": {"redfish": {"url": url}}})


def _unset(patch: object) -> Json | None:
    return {key: _unset(each) for key, each in patch.items()} if isinstance(patch, dict) else None
