"""A scratch copy of the cluster, on which pods are placed to see whether they fit."""

from collections import deque
from collections.abc import Collection

from wattnap.core.model.constraints import HostPort, Resources, how_many, less
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.scheduling.driver_use import DriverUse
from wattnap.core.scheduling.topology import Topology


class Simulation:
    """Tracks each node's room as pods are added and removed, without changing the views."""

    def __init__(self, nodes: Collection[NodeView]) -> None:
        self._topology = Topology(nodes)
        self._drivers = DriverUse(nodes)
        self._free: dict[str, Resources] = {}
        self._ports: dict[str, list[HostPort]] = {}

    def close(self, node: NodeView) -> None:
        """Treat the node as cordoned.

        It admits no pod, and a topology spread that honors taints counts neither the node nor its
        pods.
        """
        self._topology.closed.add(node.name)

    def reopen(self, node: NodeView) -> None:
        """Undo `close`, so that the node admits pods again."""
        self._topology.closed.discard(node.name)

    def room(self, node: NodeView) -> Resources:
        """Return the node's free resources after the placements so far."""
        return self._free.get(node.name, node.free)

    def with_cpu(self, nodes: Collection[NodeView], least: float) -> list[NodeView]:
        """Return the nodes that have at least this many free millicores."""
        changed = self._free.get
        return [node for node in nodes if changed(node.name, node.free).get("cpu", 0) >= least]

    def pour(self, node: NodeView, pods: deque[PodView], at_most: int) -> list[PodView]:
        """Move the first of these pods, which have equal needs, onto the node while they fit."""
        needs = pods[0].needs
        moved: list[PodView] = []
        if node.name in self._topology.closed:
            return moved
        if needs.host_ports or needs.from_drivers or not self._topology.ignores(needs):
            while pods and len(moved) < at_most and self.admits(node, pods[0]):
                moved.append(pods.popleft())
                self.add(node, moved[-1])
            return moved
        # Most pods only need room, so one division tells how many fit.
        room = self._free.get(node.name, node.free)
        count = how_many(needs.requests, room, min(at_most, len(pods)))
        if count and needs.suits(node.name, node.labels, node.taints):
            self._free[node.name] = less(room, needs.requests, count)
            for _ in range(count):
                moved.append(pod := pods.popleft())
                self._topology.move(node, pod, 1)
        return moved

    def admits(self, node: NodeView, pod: PodView) -> bool:
        """Return whether the pod passes all of the scheduler's modelled filters on the node."""
        needs = pod.needs
        if node.name in self._topology.closed or not how_many(needs.requests, self.room(node), 1):
            return False
        for wanted in needs.host_ports:
            if any(map(wanted.clashes, self._ports.get(node.name, node.host_ports))):
                return False
        return (
            needs.suits(node.name, node.labels, node.taints)
            and not (needs.from_drivers and self._drivers.shortage(node, needs.from_drivers))
            and self._topology.allows(pod, node)
        )

    def shortage(self, node: NodeView, pod: PodView) -> str | None:
        """Name what the node's CSI and DRA drivers lack for the pod, or return None."""
        wanted = pod.needs.from_drivers
        return self._drivers.shortage(node, wanted) if wanted else None

    def add(self, node: NodeView, pod: PodView) -> None:
        """Put the pod on the node, without checking that it fits."""
        self._free[node.name] = less(self.room(node), pod.needs.requests)
        if pod.needs.host_ports:
            self._ports.setdefault(node.name, list(node.host_ports)).extend(pod.needs.host_ports)
        if pod.needs.from_drivers:
            self._drivers.move(node, pod.uid, pod.needs.from_drivers, 1)
        self._topology.move(node, pod, 1)

    def remove(self, node: NodeView, pod: PodView) -> None:
        """Take the pod off the node, and free what it took."""
        self._free[node.name] = less(self.room(node), pod.needs.requests, -1)
        for port in pod.needs.host_ports:
            self._ports.setdefault(node.name, list(node.host_ports)).remove(port)
        if pod.needs.from_drivers:
            self._drivers.move(node, pod.uid, pod.needs.from_drivers, -1)
        self._topology.move(node, pod, -1)
