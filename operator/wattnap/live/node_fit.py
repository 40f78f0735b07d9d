"""What a node offers to pods now or, if it sleeps, will offer once it is awake."""

from wattnap.core.needs import Resources, Taint
from wattnap.core.policy import PoolPolicy
from wattnap.core.state import DeviceState, Phase
from wattnap.core.views import PodView
from wattnap.kube import nodes
from wattnap.kube.cache import Cache
from wattnap.kube.objects import Node
from wattnap.kube.requests import amounts


class NodeFit:
    """Works out the parts of a node's view by which the fit of a pod is judged."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def allocatable(self, node: Node, state: DeviceState) -> Resources:
        return dict(amounts(node.status.allocatable)) | dict(state.resources)

    def taints(self, node: Node, state: DeviceState, pool: PoolPolicy | None) -> tuple[Taint, ...]:
        return nodes.lasting_taints(node, awake=state.phase in (Phase.AWAKE, Phase.DRAINING))

    def pods(self, node: Node) -> list[PodView]:
        """The node's pods, and those that DaemonSets have yet to give it."""
        meta, cache = node.metadata, self._cache
        pods = cache.pods_on(meta.name)
        owners = (cache.pods.items[pod.key].metadata.controller for pod in pods if pod.daemon)
        present = {owner.uid for owner in owners if owner}
        taints = nodes.lasting_taints(node, awake=False)
        return pods + [
            daemon
            for uid, daemon in cache.daemons.items()
            if uid not in present and daemon.needs.suits(meta.name, meta.labels, taints)
        ]
