"""Machines whose kubelets are real, so that their boots and pods are learned from the cluster."""

import asyncio
from collections.abc import Mapping
from functools import partial

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Client
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.objects import Node
from wattnap_sim.lab.hardware.machine import Entry, Machine, State
from wattnap_sim.lab.hardware.spec import Faults, MachineSpec
from wattnap_sim.lab.nodes.pods import BoundPod
from wattnap_sim.lab.nodes.workload import requested_millicpus

_BMC_FAULTS = frozenset(
    {
        "bmc_delay_seconds",
        "bmc_down",
        "bmc_hangs",
        "ignores_shutdown",
        "ignores_wake_on_lan",
        "meter_watts",
        "no_graceful_shutdown",
        "no_uuid",
        "reported_power",
        "reported_uuid",
        "session_limit",
    }
)


class RealMachine(Machine):
    """A machine that is Booting until its kubelet is Ready. Its watts are still the spec's."""

    def __init__(self, spec: MachineSpec, record: list[Entry]) -> None:
        super().__init__(spec, record)
        self.state = State.BOOTING
        self._known_boot = ""

    def see_node(self, node: Node) -> None:
        """End the boot if the Node is Ready, unless that is left over from an earlier boot."""
        boot_id = node.status.node_info.boot_id
        if node.ready and boot_id != self._known_boot:
            self.boot_id = self._known_boot = boot_id
            if self.state is State.BOOTING:
                self._enter(State.RUNNING)

    def set_faults(self, faults: Faults) -> None:
        """Replace the BMC's faults, and refuse those that only a simulated machine can have."""
        for name in faults.__struct_fields__:
            if name not in _BMC_FAULTS and getattr(faults, name) != getattr(Faults(), name):
                raise BadInputError(f"{name}: this machine takes only the faults of its BMC")
        super().set_faults(faults)

    def _schedule(self) -> None:
        """Set no timer, since it takes the time that it takes."""


class Follower:
    """Tells each machine of its Node, its load, and the pods that a loss of power would harm."""

    def __init__(self, client: Client, machines: Mapping[str, RealMachine]) -> None:
        self._machines = machines
        self.nodes = Watch(client, "/api/v1/nodes", Node, self._on_node)
        bound = {"fieldSelector": "spec.nodeName!="}
        self._pods = Watch(client, "/api/v1/pods", BoundPod, self._on_pod, bound)
        for name, machine in machines.items():
            machine.workload = partial(self._workload, name)

    def start(self, tasks: asyncio.TaskGroup) -> None:
        """Start the watches."""
        tasks.create_task(self.nodes.run())
        tasks.create_task(self._pods.run())

    def _workload(self, name: str) -> list[str]:
        return [
            key
            for key, pod in self._pods.items.items()
            if pod.spec.node_name == name
            and not pod.finished
            and not ((owner := pod.metadata.controller) and owner.kind == "DaemonSet")
        ]

    def _on_node(self, _: Node | None, node: Node | None) -> None:
        if node and (machine := self._machines.get(node.metadata.name)):
            machine.see_node(node)

    def _on_pod(self, old: BoundPod | None, new: BoundPod | None) -> None:
        for pod, sign in ((old, -1), (new, 1)):
            if pod and pod.status.phase == "Running" and pod.spec.node_name in self._machines:
                self._machines[pod.spec.node_name].add_load(sign * requested_millicpus(pod))
