"""A world of long-running replicas, whose controllers replace evicted pods.

Its scheduler spreads pods, and heeds Wattnap's taints. `tests/scenarios` has the real one.
"""

import itertools
from collections import Counter
from dataclasses import replace as changed

from msgspec.structs import replace

from support.mixed import NEW, Mixed
from support.views import pod, policy, term
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.policy import Drain
from wattnap.core.scheduling.simulation import Simulation

GPU = changed(NEW, idle_watts=600, busy_watts=1000, boot_watts=700, shutdown_watts=600)
_serial = itertools.count()


def standard(idle_seconds=0, drain=None, **options):
    return policy(idle_seconds, drain=Drain(repacks=True, **drain or {}), **options)


def replica(app, cpu=1, memory=0, *, spread=False, view=None, **needs):
    view = {"owner": app, "apart": term("host", app) if spread else None} | (view or {})
    return pod(cpu, memory, app=app, view=view, **needs)


class Residents(Mixed):
    """Machines whose names start with `gpu` have 32 CPUs, and draw many watts."""

    def __init__(self, rules, cpus=None, **residents):
        as_new = {name.replace("gpu", "new-gpu"): pods for name, pods in residents.items()}
        super().__init__(rules, cpus, **as_new)
        for name in [name for name in self.nodes if name.startswith("new-gpu")]:
            self.nodes[name].profile, self.nodes[name].options["cpu"] = GPU, 32
        self.nodes = self.machines = {n.removeprefix("new-"): m for n, m in self.nodes.items()}
        self.evictions = Counter()
        """How often each pod, by its first name, was evicted."""
        self.protected = set()
        """The apps whose evictions are refused."""
        self.successors = {}
        """For an app, what its new pods need."""
        self.plan = None

    def nodes_of(self, app):
        return {name for name, m in self.nodes.items() if any(p.owner == app for p in m.pods)}

    def watts(self):
        views = map(self.view, self.awake)
        return sum(v.profile.watts_at(1 - v.free["cpu"] / v.allocatable["cpu"]) for v in views)

    def reason(self, name):
        return self.plan.why(self.view(name)).reason

    def _turn(self):
        waiting = len(self.pending)
        look = super()._turn()
        # The operator decides again whenever a pod appears.
        return self.now + 0.5 if len(self.pending) > waiting else look

    def _bind(self, pod):
        closed = self.plan.closed if self.plan else ()
        views = [self.view(name) for name in sorted(self.nodes)]
        simulation = Simulation(views)
        for view in views:
            if view.name not in self.awake or view.name in closed:
                simulation.close(view)
        avoid = self.steering.avoid if self.heeds_taints else ()
        if fitting := [view for view in views if simulation.admits(view, pod)]:
            home = min(fitting, key=lambda view: (view.name in avoid, view.utilization))
            self.nodes[home.name].pods.append(pod)
        return bool(fitting)

    def _obey(self, machine, command):
        if command is not Command.EVICT:
            return super()._obey(machine, command)
        name = next(name for name, each in self.nodes.items() if each is machine)
        turn = self.plan.evict_now.get(name, machine.state.draining)
        for old in [p for p in machine.pods if p.uid in turn and p.owner not in self.protected]:
            machine.pods.remove(old)
            self.evictions[old.name] += 1
            needs = self.successors.get(old.owner, old.needs)
            self.pending.append(replace(old, uid=f"new-{next(_serial)}", needs=needs))
        return None
