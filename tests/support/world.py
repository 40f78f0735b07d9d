"""`decide` and `step` together, driving machines that take time to boot and can fail."""

import math
from dataclasses import dataclass, field

from msgspec.structs import replace

from support.views import node
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.lifecycle.equipment import step_equipment
from wattnap.core.lifecycle.state_machine import Command, Cordon, Observation, step
from wattnap.core.model.dependency_graph import Equipment, wire
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import Power, Profile
from wattnap.core.model.snapshot import Snapshot

SERVER = Profile(5, 100, 200, 150, 100, boot_seconds=60, shutdown_seconds=10)
SWITCH = Profile(0, 230, 230, 230, 230, boot_seconds=30, shutdown_seconds=1)


@dataclass
class Machine:
    profile: Profile = SERVER
    options: dict = field(default_factory=dict)
    state: DeviceState = field(default_factory=DeviceState)
    pods: list = field(default_factory=list)
    on_at: float = -math.inf
    off_at: float = math.inf
    deaf: bool = False
    """It ignores every command."""

    def powered(self, now):
        return now < self.off_at

    def running(self, now):
        return self.on_at + self.profile.boot_seconds <= now < self.off_at


class World:
    def __init__(self, nodes, rules, *, equipment=(), depends_on=None, now=0.0):
        names = [f"n{i}" for i in range(nodes)] if isinstance(nodes, int) else nodes
        self.nodes = {name: Machine() for name in names}
        self.equipment = {name: Machine(SWITCH) for name in equipment}
        self.machines = self.nodes | self.equipment
        self.wiring = wire(depends_on or {}) if depends_on or equipment else None
        self.rules, self.memory, self.now = rules, Memory(), now
        self.pending, self.bookings, self.extras = [], [], {}
        self.log = []
        """Each command, as (time, name, command)."""
        self.check = lambda: None

    def run(self, seconds):
        end = self.now + seconds
        for _ in range(2000):
            look = self._turn()
            self.check()
            if self.now >= end and look > self.now:
                return self
            self.now = min(look, end)
        raise AssertionError(f"it never comes to rest: {self.plan}, {self.log[-8:]}")

    def phases(self, phase):
        return {name for name, each in self.machines.items() if each.state.phase is phase}

    @property
    def awake(self):
        return self.phases(Phase.AWAKE)

    def times(self, command):
        return {name: time for time, name, each in self.log if each is command}

    def view(self, name):
        each = self.nodes[name]
        options = {"usable": each.state.phase is not Phase.FAILED} | each.options
        return node(name, each.pods, state=each.state, profile=each.profile, **options)

    def _turn(self):
        self.pending = [pod for pod in self.pending if not self._bind(pod)]
        gear = [Equipment(n, e.state, e.profile, **e.options) for n, e in self.equipment.items()]
        self.snapshot = Snapshot(
            [self.view(name) for name in self.nodes],
            self.pending,
            bookings=self.bookings,
            equipment=gear,
            wiring=self.wiring,
            **self.extras,
        )
        self.plan, self.memory = decide(self.snapshot, self.rules, self.memory, self.now)
        given = {key: booked.names for key, booked in self.plan.booked.items()}
        self.bookings = [replace(each, assigned=given.get(each.key, ())) for each in self.bookings]
        return min(self.plan.requeue_time, *(self._step(*each) for each in self.machines.items()))

    def _bind(self, pod):
        for name, each in self.nodes.items():
            fits = each.state.phase is Phase.AWAKE and pod.needs.suits(name, {"host": name}, ())
            if fits and self.view(name).free["cpu"] >= dict(pod.needs.requests)["cpu"]:
                each.pods.append(pod)
                return True
        return False

    def _step(self, name, machine):
        now, state, order = self.now, machine.state, self.plan.orders.get(name)
        seen = Observation(
            machine.profile,
            Power.ON if machine.powered(now) else Power.OFF,
            ready=machine.running(now),
            boot_id=str(machine.on_at),
            cordon=Cordon.OURS if state.phase is Phase.DRAINING else Cordon.NONE,
            workload=[pod.uid for pod in machine.pods],
        )
        if name in self.equipment:
            move = step_equipment(state, seen, order, now)
        else:
            move = step(state, seen, order, self.rules["main"].limits, now)
        machine.state = move.state
        if move.command:
            self.log.append((now, name, move.command))
            self._obey(machine, move.command)
        changes = (machine.off_at, machine.on_at + machine.profile.boot_seconds)
        return (
            now
            if move.state != state
            else min(move.requeue_time, *(t if t > now else math.inf for t in changes))
        )

    def _obey(self, machine, command):
        if command is Command.EVICT:
            self.pending, machine.pods = self.pending + machine.pods, []
        elif machine.deaf:
            return
        elif command is not Command.POWER_ON:
            machine.off_at = min(machine.off_at, self.now + machine.profile.shutdown_seconds)
        elif not machine.powered(self.now):
            machine.on_at, machine.off_at = self.now, math.inf
