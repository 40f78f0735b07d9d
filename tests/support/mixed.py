"""A world of unlike machines, whose scheduler spreads pods and heeds the soft taints."""

from dataclasses import replace

from support.views import node
from support.world import Machine, World
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import Profile
from wattnap.core.scheduling.soft_taints import Steering, steer

NEW = Profile(5, 50, 130, 100, 50, boot_seconds=60, shutdown_seconds=10)
MID = replace(NEW, idle_watts=80, busy_watts=200)
OLD = replace(NEW, idle_watts=150, busy_watts=300)
_BY_NAME = {"new": NEW, "mid": MID, "old": OLD}


def machine(name, residents=(), **options):
    """A view whose name starts with its generation."""
    return node(name, residents, **{"profile": _BY_NAME[name[:3]]} | options)


class Mixed(World):
    def __init__(self, rules, cpus=None, **residents):
        """A node with None for its pods is asleep."""
        super().__init__(list(residents), rules)
        self.steering = Steering()
        self.heeds_taints = True
        self.evicted = 0
        for name, pods in residents.items():
            each = Machine(
                _BY_NAME[name[:3]], {"cpu": (cpus or {}).get(name, 8)}, pods=list(pods or ())
            )
            if pods is None:
                each.state, each.off_at = DeviceState(Phase.ASLEEP), -1
            self.nodes[name] = self.machines[name] = each

    def loads(self):
        return {name: len(self.nodes[name].pods) for name in self.awake}

    def wakes(self):
        return [name for _, name, command in self.log if command is Command.POWER_ON]

    def _turn(self):
        look = super()._turn()
        self.steering = steer(self.snapshot, self.rules, self.plan, self.steering, self.now)
        return min(look, self.steering.requeue_time)

    def _bind(self, pod):
        cpu = dict(pod.needs.requests)["cpu"]
        views = [self.view(name) for name in sorted(self.awake)]
        fitting = [
            v for v in views if v.free["cpu"] >= cpu and pod.needs.suits(v.name, v.labels, ())
        ]
        avoid = self.steering.avoid if self.heeds_taints else ()
        if fitting:
            home = min(fitting, key=lambda view: (view.name in avoid, view.utilization))
            self.nodes[home.name].pods.append(pod)
        return bool(fitting)

    def _obey(self, machine, command):
        self.evicted += len(machine.pods) * (command is Command.EVICT)
        super()._obey(machine, command)
