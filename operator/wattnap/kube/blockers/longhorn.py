"""Reads from Longhorn's resources which nodes hold its replicas and have its volumes attached."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import field

from wattnap.kube.types.objects import Fields, Object

REPLICAS = "/apis/longhorn.io/v1beta2/replicas"
VOLUMES = "/apis/longhorn.io/v1beta2/volumes"
INSTANCE_MANAGER = {"longhorn.io/component": "instance-manager"}


def is_instance_manager(labels: Mapping[str, str]) -> bool:
    """Return whether the labels are those of a Longhorn instance manager."""
    return INSTANCE_MANAGER.items() <= labels.items()


class ReplicaSpec(Fields):
    """The spec of a Longhorn Replica, of which only the node is read."""

    node_id: str = field(default="", name="nodeID")


class Replica(Object):
    """A Longhorn Replica: one copy of a volume's data on a node's disk."""

    spec: ReplicaSpec = field(default_factory=ReplicaSpec)

    @property
    def node(self) -> str:
        """The node that holds the replica."""
        return self.spec.node_id


class VolumeStatus(Fields):
    """The status of a Longhorn Volume, of which only the node is read."""

    current_node_id: str = field(default="", name="currentNodeID")


class Volume(Object):
    """A Longhorn Volume."""

    status: VolumeStatus = field(default_factory=VolumeStatus)

    @property
    def node(self) -> str:
        """The node that the volume is attached to, or ""."""
        return self.status.current_node_id


class ByNode:
    """The names of the Replicas, or of the Volumes, on each node."""

    def __init__(self) -> None:
        self._names: defaultdict[str, set[str]] = defaultdict(set)

    def first_on(self, node: str) -> str | None:
        """Return the name that sorts first on the node, or None if it has none."""
        return min(self._names.get(node, ()), default=None)

    def update(self, old: Replica | Volume | None, new: Replica | Volume | None) -> set[str]:
        """Record a change, and return the nodes that it concerns."""
        if old and new and old.node == new.node:
            return set()
        if old:
            self._names[old.node].discard(old.metadata.name)
        if new:
            self._names[new.node].add(new.metadata.name)
        return {each.node for each in (old, new) if each and each.node}
