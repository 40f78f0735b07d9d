"""Works out what a node offers to pods now or, if it sleeps, will offer once it is awake."""

from collections import Counter

from wattnap.core.lifecycle.state_machine import Cordon
from wattnap.core.model.constraints import ANY_DEVICE, DEVICES, Requests, Resources, Taint
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.dra import NO_SINGLE_POD, DraDevice, NodeDevices
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.convert import nodes
from wattnap.kube.convert.attachments import attached_volumes
from wattnap.kube.convert.requests import amount, amounts
from wattnap.kube.convert.volumes import claim_keys
from wattnap.kube.types.objects import Node

_MOST_REMEMBERED_DEVICES = 256


class NodeFit:
    """Works out the parts of a node's view by which the fit of a pod is judged."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def allocatable(self, node: Node, state: DeviceState) -> Resources:
        """Return the node's resources, with those that its drivers will report once it is awake."""
        resources = dict(amounts(node.status.allocatable))
        if state.phase not in (Phase.AWAKE, Phase.DRAINING):
            resources |= state.resources
        offers = self._cache.drivers.offers(node)
        # Drivers withdraw what they offer when they stop, and a booting node regains it in parts.
        for key, before in state.from_drivers:
            if key not in offers or (key.startswith(DEVICES) and offers[key] < before):
                offers[key] = before
        if not offers:
            return resources
        cache, name = self._cache, node.metadata.name
        pods = cache.pods_on(name)
        users = (cache.pods.items[pod.key] for pod in pods if pod.needs.from_drivers)
        bound = (cache.storage.bound(key) for pod in users for key in claim_keys(pod))
        held = cache.drivers.held_without_pod(name, pods, {v.metadata.name for v in bound if v})
        return resources | {key: count - held[key] for key, count in offers.items()}

    def from_drivers(self, node: Node) -> Requests:
        """Return what the node's CSI and DRA drivers report at this moment."""
        return tuple(sorted(self._cache.drivers.offers(node).items()))

    def dra_devices(self, node: Node, state: DeviceState) -> NodeDevices:
        """Return the node's DRA devices with their holders. Missing ones come from its state."""
        cache, name = self._cache, node.metadata.name
        offered = cache.drivers.devices_on(name)
        if not (offered or state.from_drivers):
            return ()
        now, before = Counter(driver for driver, _, _ in offered), dict(state.from_drivers)
        short = {
            driver
            for key, count in before.items()
            if key.startswith(DEVICES) and key != ANY_DEVICE
            if now[driver := key.removeprefix(DEVICES)] < count
        }
        if short and not state.dra_devices:
            return ()
        pods = (cache.pods.items[pod.key] for pod in cache.pods_on(name) if pod.needs.from_drivers)
        holders = {each: pod.metadata.uid for pod in pods for each in cache.devices.held_by(pod)}
        live = (
            (device, holders.get(key, NO_SINGLE_POD) if cache.drivers.is_allocated(key) else "")
            for key, device in offered.items()
            if device.driver not in short
        )
        return (*live, *((device, "") for device in state.dra_devices if device.driver in short))

    def devices_to_remember(self, node: Node) -> tuple[DraDevice, ...]:
        """Return the node's DRA devices, or none if they would bloat the PowerDevice's status."""
        offered = self._cache.drivers.devices_on(node.metadata.name)
        return tuple(offered.values()) if len(offered) <= _MOST_REMEMBERED_DEVICES else ()

    def attached(self, node: Node, view: NodeView) -> list[str]:
        """Return the volumes that must be detached before the node is powered off."""
        cache = self._cache
        found = (cache.pods.items.get(pod.key) for pod in view.pods if pod.daemon)
        attachments = cache.drivers.attachments(view.name)
        return attached_volumes(node, attachments, filter(None, found), cache.storage)

    def taints(self, node: Node, state: DeviceState, pool: PoolPolicy | None) -> tuple[Taint, ...]:
        """Return the taints that pods will face on the node, with any cordon that is not ours."""
        awake = state.phase in (Phase.AWAKE, Phase.DRAINING)
        taints = nodes.lasting_taints(node, awake=awake, named=pool.startup_taints if pool else ())
        return (*taints, nodes.CORDON) if cordon_of(node) is Cordon.THEIRS else taints

    def pods(self, node: Node) -> list[PodView]:
        """Return the node's pods, and those that DaemonSets have yet to give it.

        A daemon that is larger than the node will never run there, and so takes no room.
        """
        meta, cache = node.metadata, self._cache
        pods = cache.pods_on(meta.name)
        owners = (cache.pods.items[pod.key].metadata.controller for pod in pods if pod.daemon)
        present = {owner.uid for owner in owners if owner}
        taints = nodes.lasting_taints(node, awake=False)
        return pods + [
            daemon
            for uid, daemon in cache.daemons.items()
            if uid not in present
            and daemon.needs.suits(meta.name, meta.labels, taints)
            and not _outgrows(daemon, node)
        ]


def _outgrows(daemon: PodView, node: Node) -> bool:
    """Leave out the extended resources, which a sleeper may have lost for now."""
    size = node.status.allocatable
    return any(
        count > amount(name, size[name])
        for name, count in daemon.needs.requests
        if name in size and "/" not in name
    )
