"""All the simulated machines of one process, with one watch on nodes and one on pods."""

import asyncio
from collections.abc import Callable, Sequence

from wattnap.errors import BadInputError
from wattnap.kube.client.watch import Watch, list_all
from wattnap.kube.types.objects import Node
from wattnap_sim.lab.hardware.machine import Entry, Machine
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.nodes.attacher import Attacher
from wattnap_sim.lab.nodes.kubelet import Kubelet, KubeletContext
from wattnap_sim.lab.nodes.manifests import SIMULATED_BY
from wattnap_sim.lab.nodes.pods import BoundPod

_NODES = "/api/v1/nodes"


async def until(condition: Callable[[], object]) -> None:
    """Poll until the condition holds, with no time limit."""
    while not condition():
        await asyncio.sleep(0.05)


class LabFleet:
    """The simulated machines of one process, each with its kubelet."""

    def __init__(self, specs: Sequence[MachineSpec], cluster: KubeletContext) -> None:
        self.record: list[Entry] = []
        self.machines = {spec.name: Machine(spec, self.record) for spec in specs}
        self._kubelets = {name: Kubelet(m, cluster) for name, m in self.machines.items()}
        self._cluster = cluster

    async def existing_nodes(self) -> dict[str, Node]:
        """Return the Nodes left by an earlier run, and refuse a name that another Node holds."""
        nodes, _ = await list_all(self._cluster.client, _NODES, Node)
        existing = {n.metadata.name: n for n in nodes if n.metadata.name in self.machines}
        for name, node in existing.items():
            if not self._owns(node):
                raise BadInputError(
                    f"node {name} exists and is not one of this simulator's; "
                    "choose other names with --prefix"
                )
        return existing

    async def start(self) -> None:
        """Start the watches and, once they have synced, the kubelets and the attacher."""
        client, bound = self._cluster.client, {"fieldSelector": "spec.nodeName!="}
        nodes = Watch(client, _NODES, Node, self._on_node)
        pods = Watch(client, "/api/v1/pods", BoundPod, self._on_pod, bound)
        self._cluster.spawn(nodes.run())
        self._cluster.spawn(pods.run())
        await until(lambda: nodes.synced and pods.synced)
        for kubelet in self._kubelets.values():
            kubelet.start()
        self._cluster.spawn(Attacher(client, self._kubelets).run())

    def node(self, name: str) -> Node | None:
        """Return the machine's Node as last seen, or None if it has none."""
        return self._kubelets[name].node

    def registered(self) -> bool:
        """Return whether every machine has its Node."""
        return all(kubelet.node for kubelet in self._kubelets.values())

    def schedulable(self) -> bool:
        """Return whether every Node is Ready and has lost its not-ready taint."""
        return all(
            (node := kubelet.node)
            and node.ready
            and not any(taint.key == "node.kubernetes.io/not-ready" for taint in node.spec.taints)
            for kubelet in self._kubelets.values()
        )

    def _owns(self, node: Node) -> bool:
        return node.metadata.annotations.get(SIMULATED_BY) == self._cluster.simulator

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if node and (kubelet := self._kubelets.get(node.metadata.name)):
            kubelet.see_node(new if new and self._owns(new) else None)

    def _on_pod(self, old: BoundPod | None, new: BoundPod | None) -> None:
        gone = old and (new is None or new.metadata.uid != old.metadata.uid)
        if old and gone and (kubelet := self._kubelets.get(old.spec.node_name)):
            kubelet.forget_pod(old.metadata.uid)
        if new and (kubelet := self._kubelets.get(new.spec.node_name)):
            kubelet.see_pod(new)
