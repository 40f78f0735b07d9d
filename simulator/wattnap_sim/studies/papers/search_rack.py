"""Nodes behind switches, in virtual time, with one booking that the operator's own core serves."""

import math
from typing import NamedTuple

from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.constraints import Needs
from wattnap.core.model.dependency_graph import Equipment
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.snapshot import Booking, PodView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap_sim.replay.cluster.devices import ReplayDevices
from wattnap_sim.replay.cluster.nodes import Cluster
from wattnap_sim.replay.cluster.shapes import NodeKind
from wattnap_sim.replay.cluster.switches import Switches
from wattnap_sim.replay.cluster.timeline import Timeline
from wattnap_sim.replay.traces.trace import POOL, Machine
from wattnap_sim.studies.papers.elastic import SWITCH

NODES = 32
_NODES_A_SWITCH = 16
_SIZE = {"cpu": 8000, "pods": 110}
_WORKER = PodView(
    "worker",
    "worker",
    Needs((("cpu", 8000), ("pods", 1))),
    eviction_blocker=Why(Reason.RUNNING_JOB, "it runs a worker"),
)


class Served(NamedTuple):
    """The number of booked nodes that are ready, and until when that holds."""

    ready_nodes: int
    until: float
    """When that could change, though the booking does not."""


class Rack:
    """Nodes behind switches, with the assumed profile, whose watts and boot are the paper's."""

    def __init__(self, policy: PoolPolicy) -> None:
        machines = [Machine(f"node-{number:02}", _SIZE) for number in range(NODES)]
        links = {m.name: [f"switch/{i // _NODES_A_SWITCH}"] for i, m in enumerate(machines)}
        names = sorted({needs[0] for needs in links.values()})
        self._switches = Switches(
            [Equipment(name, DeviceState(), SWITCH, delay_seconds=0) for name in names], links
        )
        self._policy = {POOL: policy}
        self._cluster = Cluster([NodeKind(machines, _SIZE)], whole_nodes=True)
        self._devices = ReplayDevices(self._cluster, self._policy, math.inf)
        self._memory, self._timeline = Memory(), Timeline()
        self._assigned: tuple[str, ...] = ()

    @property
    def wakes(self) -> int:
        """The number of wakes of all nodes together."""
        return sum(node.wakes for node in self._cluster.nodes)

    def kwh(self, begin: float, end: float) -> float:
        """Return the energy of the nodes and the switches between two times."""
        return self._timeline.kwh(begin, end) + self._switches.timeline.kwh(begin, end)

    def serve(self, booked: int, busy: bool, now: float) -> Served:
        """Run one decision for a booking of `booked` nodes. If `busy`, every ready one works."""
        cluster, devices, switches = self._cluster, self._devices, self._switches
        if devices.agenda.next_time <= now:
            devices.catch_up(now)
        booking = Booking("search", POOL, 0, math.inf, booked, assigned=self._assigned)
        snapshot = Snapshot(
            cluster.views, bookings=[booking], equipment=switches.views, wiring=switches.wiring
        )
        plan, self._memory = decide(snapshot, self._policy, self._memory, now)
        self._assigned = plan.booked[booking.key].names
        devices.carry_out(plan.orders, now)
        switch_at = switches.carry_out(plan.orders, now)
        changed = self._place_workers(busy)
        ready = sum(cluster.busy.values())
        self._timeline.note(now, cluster.meter.watts, cluster.awake, ready)
        until = min(plan.requeue_time, switch_at, devices.agenda.next_time)
        return Served(ready, now if changed else until)

    def _place_workers(self, busy: bool) -> bool:
        """Start or end the workers' pods, and return whether any changed.

        A node's idle timeout runs from when its worker's pod leaves.
        """
        changed = False
        for node in self._cluster.nodes:
            view = node.view
            wanted = busy and view.state.phase is Phase.AWAKE and view.name in self._assigned
            if wanted != bool(view.pods):
                (self._cluster.bind if wanted else self._cluster.release)([node], _WORKER, 1)
                changed = True
        return changed
