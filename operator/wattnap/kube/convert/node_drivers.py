"""Tracks what the CSI and DRA drivers offer on each node, and how much of that is taken."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from wattnap.core.model.constraints import DEVICES, VOLUMES
from wattnap.core.model.dra import DraDevice
from wattnap.core.model.snapshot import PodView
from wattnap.kube.convert.csi import Attachment, Capacities, CsiNode, StorageCapacity
from wattnap.kube.convert.devices import count_devices, devices_in
from wattnap.kube.types.dra import DeviceId, ResourceClaim, ResourceSlice
from wattnap.kube.types.objects import Node

T = TypeVar("T", Attachment, ResourceSlice)


class NodeDrivers:
    """An index by node of attach limits, attachments, storage capacities and devices."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._changed: set[str] = set()
        self._limits: dict[str, dict[str, int]] = {}
        self._attachments: dict[str, dict[str, Attachment]] = {}
        self._slices: dict[str, dict[str, ResourceSlice]] = {}
        """These two are by node, and then by key."""
        self._devices: dict[str, dict[DeviceId, DraDevice]] = {}
        self._uncountable: dict[str, str] = {}
        """The driver of each ResourceSlice whose devices cannot simply be counted."""
        self._pool_nodes: dict[tuple[str, str], str] = {}
        self._allocated: Counter[DeviceId] = Counter()
        self._capacities: dict[str, StorageCapacity] = {}
        self._capacities_changed = False
        self._capacity_index = Capacities()

    def offers(self, node: Node) -> dict[str, int]:
        """Return the node's attach limits, storage capacities and devices, as reported now."""
        name, labels = node.metadata.name, node.metadata.labels
        offers = self._limits.get(name, {}) | self._capacity_index.on(labels)
        return offers | count_devices(self.devices_on(name)) if name in self._slices else offers

    def attachments(self, node: str) -> Collection[Attachment]:
        """Return the node's VolumeAttachments."""
        return self._attachments.get(node, {}).values()

    def held_without_pod(
        self, node: str, pods: Iterable[PodView], volumes_of_pods: Collection[str]
    ) -> Counter[str]:
        """Count the node's attachments and allocated devices that its pods' needs leave out.

        Examples are a volume that is still being detached, and a device that several pods share.
        """
        held = count_devices(each for each in self.devices_on(node) if self._allocated[each])
        for pod in pods:
            if wanted := pod.needs.from_drivers:
                held.subtract({key: n for key, n in wanted.counts if key.startswith(DEVICES)})
        for each in self.attachments(node):
            if (name := each.spec.source.persistent_volume_name) and name not in volumes_of_pods:
                held[VOLUMES + each.spec.attacher] += 1
        return +held

    def uncountable(self) -> frozenset[str]:
        """Return the DRA drivers whose devices cannot simply be counted for each node."""
        return frozenset(self._uncountable.values())

    def take_changed_nodes(self) -> set[str]:
        """Return the nodes whose offers or use changed since the last call."""
        changed, self._changed = self._changed, set()
        if self._capacities_changed:
            before, after = self._capacity_index, Capacities(self._capacities.values())
            self._capacities_changed, self._capacity_index = False, after
            labelled = ((name, node.metadata.labels) for name, node in self._nodes.items())
            changed.update(name for name, has in labelled if before.on(has) != after.on(has))
        return changed

    def on_csi_node(self, old: CsiNode | None, new: CsiNode | None) -> str | None:
        """Record a change of a CSINode, and return the node's name if its limits changed."""
        limits, name = new.limits if new else {}, it.metadata.name if (it := new or old) else ""
        before = self._limits.pop(name, {})
        if limits:
            self._limits[name] = limits
        if limits == before:
            return None
        self._changed.add(name)
        return name

    def on_attachment(self, old: Attachment | None, new: Attachment | None) -> None:
        """Record a change of a VolumeAttachment."""
        self._file(self._attachments, old, new)

    def on_capacity(self, old: StorageCapacity | None, new: StorageCapacity | None) -> None:
        """Record a change of a CSIStorageCapacity."""
        if old:
            del self._capacities[old.metadata.key]
        if new:
            self._capacities[new.metadata.key] = new
        self._capacities_changed = True

    def on_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        """Record a change of a ResourceSlice."""
        self._file(self._slices, old, new)
        for node in {each.spec.node_name for each in (old, new) if each}:
            self._devices[node] = devices_in(self._slices[node].values())
        if old:
            self._uncountable.pop(old.metadata.key, None)
        if new:
            self._pool_nodes[new.spec.driver, new.spec.pool.name] = new.spec.node_name
            if not (new.spec.node_name and new.plain):
                self._uncountable[new.metadata.key] = new.spec.driver

    def on_resource_claim(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        """Record the devices that a ResourceClaim has taken or given back."""
        before, after = old.held if old else [], new.held if new else []
        if before != after:
            self._allocated.subtract(before)
            self._allocated.update(after)
            self._changed.update(self._pool_nodes.get(each[:2], "") for each in before + after)

    def devices_on(self, node: str) -> Mapping[DeviceId, DraDevice]:
        """Return the devices that the node's ResourceSlices offer now."""
        return self._devices.get(node, {})

    def all_devices(self) -> Iterable[DraDevice]:
        """Return the devices of all ResourceSlices."""
        return (device for each in self._devices.values() for device in each.values())

    def is_allocated(self, device: DeviceId) -> bool:
        """Return whether a claim holds the device."""
        return self._allocated[device] > 0

    def _file(self, by_node: dict[str, dict[str, T]], old: T | None, new: T | None) -> None:
        if old:
            del by_node[old.spec.node_name][old.metadata.key]
            self._changed.add(old.spec.node_name)
        if new:
            by_node.setdefault(new.spec.node_name, {})[new.metadata.key] = new
            self._changed.add(new.spec.node_name)
