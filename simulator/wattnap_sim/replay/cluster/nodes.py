"""The replayed cluster's nodes: which pods each has, and the views that the core gets of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import HOSTNAME, NodeView, PodView, node_view
from wattnap_sim.replay.cluster.hardware import ReplayHardware, TotalDraw
from wattnap_sim.replay.cluster.shapes import NodeKind
from wattnap_sim.replay.traces.trace import Machine


class ReplayNode:
    """One replayed node: its machine, its hardware and its view for the core."""

    __slots__ = ("empty", "hardware", "index", "kind", "machine", "view", "wakes")

    def __init__(self, index: int, machine: Machine, kind: NodeKind, meter: TotalDraw) -> None:
        self.index, self.machine, self.kind = index, machine, kind
        self.hardware = ReplayHardware(machine.truth, meter if machine.pool else TotalDraw())
        self.empty = node_view(
            machine.name,
            kind.allocatable,
            pool=machine.pool,
            profile=machine.profile,
            labels={HOSTNAME: machine.name, **machine.labels},
            taints=machine.taints,
        )
        """Its view without pods."""
        self.view = self.empty
        self.wakes = 0


Binding = tuple[list[ReplayNode], PodView, int]
"""Nodes, a pod, and how many like it each of them has."""


class Cluster:
    """The replayed nodes, indexed by whether they are idle, partly used or closing."""

    def __init__(self, kinds: Sequence[NodeKind], whole_nodes: bool) -> None:
        self._whole_nodes = whole_nodes
        self.meter = TotalDraw()
        """As in the operator, only the nodes of a pool count."""
        machines = ((machine, kind) for kind in kinds for machine in kind.machines)
        self.nodes = [ReplayNode(index, *each, self.meter) for index, each in enumerate(machines)]
        self.by_name = {node.machine.name: node for node in self.nodes}
        self.views: list[NodeView] = [node.view for node in self.nodes]
        self.idle: dict[NodeKind, dict[ReplayNode, None]] = {kind: {} for kind in kinds}
        """The nodes that are awake and empty, the one that became so last at the end."""
        self.shared: dict[ReplayNode, None] = {}
        """The nodes that have pods, and room for more."""
        self.closing: set[ReplayNode] = set()
        """The draining nodes that still have pods."""
        self.closed: list[ReplayNode] = []
        """Those of them that have just become empty."""
        self.ends_at: dict[str, float] = {}
        """When the time limit of each running job runs out, by its pods' UID."""
        self.busy = dict.fromkeys(kinds, 0)
        self.awake = len(self.nodes)
        for node in reversed(self.nodes):
            self.idle[node.kind][node] = None

    def set_state(self, node: ReplayNode, state: DeviceState) -> None:
        """Give a node a new device state, and update the indexes.

        A node with pods is only closed or reopened.
        """
        if node.view.pods:
            (self.closing.discard if state.phase is Phase.AWAKE else self.closing.add)(node)
            node.empty = replace(node.empty, state=state)
            self._fill((node,), node.view.pods)
            return
        idle = self.idle[node.kind]
        if state.phase is Phase.AWAKE:
            self.awake += node not in idle
            idle[node] = None
        elif node in idle:
            self.awake -= 1
            del idle[node]
        self.views[node.index] = node.view = node.empty = replace(node.empty, state=state)

    def bind(self, nodes: Sequence[ReplayNode], pod: PodView, count: int) -> None:
        """Put `count` such pods on each of the nodes, which are of one kind and equally full."""
        first = nodes[0]
        if not first.view.pods:
            self.busy[first.kind] += len(nodes)
            idle = self.idle[first.kind]
            for node in nodes:
                del idle[node]
        self._fill(nodes, first.view.pods + (pod,) * count)

    def release(self, nodes: Sequence[ReplayNode], pod: PodView, count: int) -> None:
        """Undo a `bind`."""
        kind = nodes[0].kind
        idle, views, shared = self.idle[kind], self.views, self.shared
        for node in nodes:
            if len(node.view.pods) > count:
                self._fill((node,), tuple(other for other in node.view.pods if other is not pod))
                continue
            self.busy[kind] -= 1
            if self.closing and node in self.closing:
                self.closing.remove(node)
                self.closed.append(node)
                self.awake -= 1
            else:
                idle[node] = None
            if shared:
                shared.pop(node, None)
            views[node.index] = node.view = node.empty
            node.hardware.run_at(0)

    def _fill(self, nodes: Sequence[ReplayNode], pods: tuple[PodView, ...]) -> None:
        """Give each of the nodes these pods.

        What follows from the pods is worked out once, for a job may take a thousand nodes.
        """
        size, views = nodes[0].kind.allocatable, self.views
        like = node_view("", size, pods)
        free, utilization, eviction_blocker = like.free, like.utilization, like.eviction_blocker
        load = 1 if self._whole_nodes else 1 - free["cpu"] / size["cpu"]
        for node in nodes:
            views[node.index] = node.view = replace(
                node.empty,
                pods=pods,
                workload=pods,
                free=free,
                utilization=utilization,
                eviction_blocker=eviction_blocker,
                repels=like.repels,
            )
            node.hardware.run_at(load)
        if free["pods"] and (free["cpu"] or len(size) > 2) and nodes[0] not in self.closing:
            self.shared.update(dict.fromkeys(nodes))
        elif self.shared:
            for node in nodes:
                self.shared.pop(node, None)
