"""Follows what simulated placements take from the nodes' CSI and DRA drivers.

It applies the checks of kube-scheduler on attach limits, ReadWriteOncePod claims, claims that are
not bound yet, and devices. Nothing is counted until a pod asks for one of these.
"""

from collections import Counter
from collections.abc import Collection
from functools import cached_property

from wattnap.core.model.constraints import (
    ANY_DEVICE,
    DEVICES,
    VOLUMES,
    DriverNeeds,
    SharedVolume,
    UnboundClaim,
    node_matches,
)
from wattnap.core.model.dra import NO_SINGLE_POD, DeviceRequest
from wattnap.core.model.snapshot import NodeView
from wattnap.core.scheduling.device_match import devices_suffice


class _NodeUse:
    def __init__(self, node: NodeView) -> None:
        self.counts: Counter[str] = Counter()
        self.users: Counter[SharedVolume] = Counter()
        self.holders = Counter([NO_SINGLE_POD])
        self.requests: Counter[tuple[DeviceRequest, ...]] = Counter()
        for pod in node.pods:
            if pod.needs.from_drivers:
                self.move(pod.uid, pod.needs.from_drivers, 1)

    def move(self, uid: str, wanted: DriverNeeds, sign: int) -> None:
        if wanted.devices:
            self.requests[wanted.devices] += sign
        else:
            self.holders[uid] += sign
        for key, count in wanted.counts:
            self.counts[key] += sign * count
        for volume in wanted.shared:
            was_attached = self.users[volume] > 0
            self.users[volume] += sign
            self.counts[volume.limit] += (self.users[volume] > 0) - was_attached


class DriverUse:
    """The volumes and devices that pods take on each node, during a simulation."""

    def __init__(self, nodes: Collection[NodeView]) -> None:
        self._nodes = nodes
        self._use: dict[str, _NodeUse] = {}
        self._taken: set[str] = set()
        """The free PersistentVolumes that the placed pods have been given."""
        self._given: dict[tuple[str, str], list[list[str]]] = {}
        self._returned: dict[tuple[str, str, DriverNeeds], list[str]] = {}
        """Both are by node and pod. A pod that is put back gets the volumes that it had."""

    def shortage(self, node: NodeView, wanted: DriverNeeds) -> str | None:
        """Name the first thing that the node lacks, or return None if it lacks nothing."""
        for key in wanted.installed:
            if key not in node.allocatable:
                return f"the CSI driver {key.removeprefix(VOLUMES)}"
        use, more = self._use_of(node), dict(wanted.counts)
        for volume in wanted.shared:
            if volume.one_pod and self._sole_users[volume.claim] > 0:
                return f"the ReadWriteOncePod claim {volume.claim}, which another pod uses"
            if volume.limit and use.users[volume] <= 0:
                more[volume.limit] = more.get(volume.limit, 0) + 1
        for key, count in more.items():
            offered = node.allocatable.get(key, 0 if key.startswith(DEVICES) else None)
            if offered is not None and use.counts[key] + count > offered:
                return _describe(key)
        if wanted.devices and node.dra_devices:
            free = [device for device, uid in node.dra_devices if not uid or use.holders[uid] <= 0]
            if not devices_suffice(free, list(use.requests.elements()), wanted.devices):
                return "free devices that match the selectors of its resource claims"
        if wanted.unbound and self._match(node, wanted.unbound) is None:
            return "a free PersistentVolume, or the storage capacity for a new one"
        return None

    def move(self, node: NodeView, uid: str, wanted: DriverNeeds, sign: int) -> None:
        """Put a pod on the node, or with sign -1, take it off."""
        self._use_of(node).move(uid, wanted, sign)
        for volume in wanted.shared:
            if volume.one_pod:
                self._sole_users[volume.claim] += sign
        if not wanted.unbound:
            return
        given = self._given.setdefault((node.name, uid), [])
        if sign > 0:
            volumes = self._returned.pop((node.name, uid, wanted), None)
            if not volumes or not self._taken.isdisjoint(volumes):
                volumes = self._match(node, wanted.unbound) or []
            given.append(volumes)
            self._taken.update(volumes)
        elif given:
            volumes = self._returned[node.name, uid, wanted] = given.pop()
            self._taken.difference_update(volumes)

    def _use_of(self, node: NodeView) -> _NodeUse:
        if node.name not in self._use:
            self._use[node.name] = _NodeUse(node)
        return self._use[node.name]

    @cached_property
    def _sole_users(self) -> Counter[str]:
        """How many placed pods use each ReadWriteOncePod claim that several pods name."""
        wants = (pod.needs.from_drivers for node in self._nodes for pod in node.pods)
        return Counter(v.claim for each in wants if each for v in each.shared if v.one_pod)

    def _match(self, node: NodeView, claims: tuple[UnboundClaim, ...]) -> list[str] | None:
        """Return the free volumes that the claims would take, or None if one would get nothing."""
        chosen: list[str] = []
        for claim in claims:
            reachable = (
                name
                for name, places in claim.volumes
                if name not in self._taken
                and name not in chosen
                and node_matches((places,), node.name, node.labels)
            )
            if name := next(reachable, None):
                chosen.append(name)
            elif not _can_provision(node, claim):
                return None
        return chosen


def _can_provision(node: NodeView, claim: UnboundClaim) -> bool:
    if claim.capacity and node.allocatable.get(claim.capacity, 0) < claim.size:
        return False
    return node_matches((claim.provisioned_on,), node.name, node.labels)


def _describe(key: str) -> str:
    if key == ANY_DEVICE:
        return "free devices for its resource claims"
    if key.startswith(DEVICES):
        return f"free devices of the DRA driver {key.removeprefix(DEVICES)}"
    return f"room under the attach limit of the CSI driver {key.removeprefix(VOLUMES)}"
