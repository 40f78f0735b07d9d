"""The objects by which CSI drivers say what they offer on each node, and what is attached there."""

from collections.abc import Iterable

from msgspec import field

from wattnap.core.model.constraints import CAPACITY, VOLUMES, Labels, selects
from wattnap.kube.convert.requests import amount
from wattnap.kube.convert.selectors import from_label_selector
from wattnap.kube.types.objects import Fields, LabelSelector, Object

STORAGE_API = "/apis/storage.k8s.io/v1"
ATTACHMENTS = f"{STORAGE_API}/volumeattachments"

_NO_LIMIT = 2**31 - 1


class _DriverSpec(Fields):
    storage_capacity: bool = False


class CsiDriver(Object):
    """A CSIDriver."""

    spec: _DriverSpec = field(default_factory=_DriverSpec)


class _Allocatable(Fields):
    count: int = _NO_LIMIT


class _NodeDriver(Fields):
    name: str
    allocatable: _Allocatable = field(default_factory=_Allocatable)


class _NodeSpec(Fields):
    drivers: tuple[_NodeDriver, ...] | None = None


class CsiNode(Object):
    """A CSINode, which lists the CSI drivers installed on a node."""

    spec: _NodeSpec = field(default_factory=_NodeSpec)

    @property
    def limits(self) -> dict[str, int]:
        """The most volumes that each driver can attach to the node, keyed as a resource."""
        return {VOLUMES + each.name: each.allocatable.count for each in self.spec.drivers or ()}


class _Source(Fields):
    persistent_volume_name: str = ""


class _AttachmentSpec(Fields):
    attacher: str
    node_name: str
    source: _Source = field(default_factory=_Source)


class Attachment(Object):
    """A VolumeAttachment."""

    spec: _AttachmentSpec


class StorageCapacity(Object):
    """A CSIStorageCapacity: the room that a StorageClass has on some nodes."""

    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: str = "0"
    maximum_volume_size: str = ""

    def covers(self, labels: Labels) -> bool:
        """Return whether this capacity applies to a node with these labels."""
        selector = from_label_selector(self.node_topology)
        return selector is not None and selects(selector, labels)


class Capacities:
    """Finds a node's CSIStorageCapacities without trying all, as each node may have its own."""

    def __init__(self, capacities: Iterable[StorageCapacity] = ()) -> None:
        self._by_label: dict[tuple[str, str] | None, list[StorageCapacity]] = {}
        for each in capacities:
            if each.node_topology:
                label = next(iter(each.node_topology.match_labels.items()), None)
                self._by_label.setdefault(label, []).append(each)

    def on(self, labels: Labels) -> dict[str, int]:
        """Return the largest volume that each StorageClass can provision for such a node."""
        largest: dict[str, int] = {}
        for label in (None, *labels.items()) if self._by_label else ():
            for each in self._by_label.get(label, ()):
                if each.covers(labels):
                    key = CAPACITY + each.storage_class_name
                    size = amount("storage", each.maximum_volume_size or each.capacity)
                    largest[key] = max(size, largest.get(key, 0))
        return largest
