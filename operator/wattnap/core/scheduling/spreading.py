"""Keeps replicas that ask to be spread on several nodes, while pods are moved in a simulation."""

from collections import Counter
from collections.abc import Collection

from wattnap.core.model.constraints import PodTerm
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.scheduling.label_index import PodIndex


class _Replicas:
    def __init__(self, by_node: Counter[str]) -> None:
        self.by_node = by_node
        self.nodes_before = len(by_node)
        self.lifted = 0
        """How many have been taken off their node and have no other yet."""


class Spreading:
    """Counts the nodes of each group of replicas. A group is counted when it is first needed."""

    def __init__(self, nodes: Collection[NodeView]) -> None:
        self._index = PodIndex(nodes)
        self._groups: dict[PodTerm, _Replicas] = {}

    def lift(self, node: NodeView, pod: PodView) -> None:
        """Take the pod off the node."""
        if pod.apart:
            group = self._group(pod.apart)
            group.lifted += 1
            group.by_node[node.name] -= 1
            if not group.by_node[node.name]:
                del group.by_node[node.name]

    def put(self, node: NodeView, pod: PodView) -> None:
        """Put a pod that was lifted on the node."""
        if pod.apart:
            group = self._group(pod.apart)
            group.lifted -= 1
            group.by_node[node.name] += 1

    def siblings(self, node: NodeView, pod: PodView) -> int:
        """Return how many of the replicas that the pod wants to be apart from are on the node."""
        return self._group(pod.apart).by_node[node.name] if pod.apart else 0

    def nodes(self, replicas: PodTerm | None) -> set[str]:
        """Return the names of the nodes that have one of these replicas."""
        return set(self._group(replicas).by_node) if replicas else set()

    def floor(self, pod: PodView, spread_nodes: int) -> int:
        """Return on how many nodes the pod's group must stay: no more than it is on already."""
        return min(spread_nodes, self._group(pod.apart).nodes_before) if pod.apart else 0

    def allows(self, node: NodeView, pod: PodView, spread_nodes: int) -> bool:
        """Return whether the group can still reach its floor if this lifted pod goes there."""
        if not pod.apart:
            return True
        group = self._group(pod.apart)
        reachable = len(group.by_node) + (node.name not in group.by_node) + group.lifted - 1
        return reachable >= self.floor(pod, spread_nodes)

    def _group(self, term: PodTerm) -> _Replicas:
        if (group := self._groups.get(term)) is None:
            group = self._groups[term] = _Replicas(
                Counter(
                    node.name
                    for node in self._index.hosts(term)
                    for pod in node.workload
                    if pod.apart == term and not pod.terminating
                )
            )
        return group
