"""Says which pool some work falls to, and how many of its nodes it fills."""

from collections.abc import Hashable, Mapping

from wattnap.core.model.constraints import Needs, Resources, how_many
from wattnap.core.model.snapshot import NodeView

_MEMORY_SECONDS = 60

_Kind = tuple[str, Resources]


class PoolMatcher:
    """Finds the pool whose nodes suit some pods, and caches the answer briefly."""

    def __init__(self, views: Mapping[str, NodeView]) -> None:
        self._views = views
        self._suiting: dict[Hashable, list[_Kind]] = {}
        self._basis: tuple[object, float] = (None, 0)

    def refresh(self, inventory: object, now: float) -> None:
        """Drop the cached answers if the inventory has changed, or if they are old.

        Taints and sizes change without the inventory.
        """
        if inventory is not self._basis[0] or now >= self._basis[1]:
            self._basis = inventory, now + _MEMORY_SECONDS
            self._suiting.clear()

    def locate(self, pods: Mapping[Needs, int], bound_to: str) -> tuple[str, float]:
        """Return the pool of the pods, or "" for none, and how many of its nodes they fill.

        If one of the pods is bound already, its node settles the pool.
        """
        if node := self._views.get(bound_to):
            pool, size = node.pool, node.allocatable
        else:
            first = next(iter(pods))
            fitting = (kind for kind in self._kinds(first) if how_many(first.requests, kind[1], 1))
            pool, size = next(fitting, ("", {}))
        return pool, sum(count * _share(needs, size) for needs, count in pods.items())

    def _kinds(self, needs: Needs) -> list[_Kind]:
        """As in a replay, the plainest and smallest nodes are taken to come first."""
        key = needs.node_affinity, needs.volume_affinity, needs.tolerations
        if key not in self._suiting:
            kinds = {
                (node.pool, *node.allocatable.values()): (node.pool, node.allocatable)
                for node in self._views.values()
                if node.pool and needs.suits(node.name, node.labels, node.taints)
            }
            self._suiting[key] = sorted(kinds.values(), key=_plainest)
        return self._suiting[key]


def _plainest(kind: _Kind) -> tuple[int, int, int, str]:
    pool, size = kind
    devices = sum("/" in resource for resource, amount in size.items() if amount)
    return devices, size.get("cpu", 0), size.get("memory", 0), pool


def _share(needs: Needs, size: Resources) -> float:
    return max(
        min(1, amount / (size.get(resource) or amount)) for resource, amount in needs.requests
    )
