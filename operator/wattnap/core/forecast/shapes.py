"""Sorts work by the nodes that can run it, so that Adaptive keeps spares that will be of use."""

from collections import Counter
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from statistics import fmean

from wattnap.core.framework.strategy import Hardware, Shape
from wattnap.core.model.constraints import Needs, how_many
from wattnap.core.model.job_events import Work
from wattnap.core.model.profile import Profile
from wattnap.core.model.rank import Placement, rank
from wattnap.core.model.snapshot import NodeView

_LEAST_BOOT_SECONDS = 1
_MOST_NEEDS = 4096
_MOST_AFFINITIES = 64
"""Each takes a pass over the nodes. Further ones are ignored, as where every pod names its node."""


def mean_hardware(profiles: Sequence[Profile]) -> Hardware:
    """Return so many nodes, each with the mean of the profiles."""
    boot_seconds = max(fmean(profile.boot_seconds for profile in profiles), _LEAST_BOOT_SECONDS)
    return Hardware(len(profiles), boot_seconds, fmean(p.break_even_seconds for p in profiles))


class Shapes:
    """Finds the shape of each piece of work, among one pool's nodes as they are now."""

    def __init__(self, nodes: Sequence[NodeView], placement: Placement) -> None:
        self._basis = _basis(nodes, placement)
        self.hardware = mean_hardware([node.profile for node in nodes])
        kinds: dict[Hashable, list[NodeView]] = {}
        for node in sorted(nodes, key=lambda node: node.name):
            kinds.setdefault((frozenset(node.allocatable.items()), node.taints), []).append(node)
        sizes = Counter(map(_size, nodes))
        self._mixed = len(sizes) > 1
        self._kinds = sorted(
            kinds.values(),
            key=lambda kind: (min(rank(n, placement)[:2] for n in kind), -sizes[_size(kind[0])]),
        )
        self._best_size = _size(best := self._kinds[0][0])
        self._best_nodes = sizes[self._best_size]
        self._idle_watts = _idle_watts(nodes)
        cpus = sum(node.allocatable.get("cpu", 0) for node in nodes)
        self.capacity = max(len(nodes), cpus // (best.allocatable.get("cpu") or cpus + 1))
        """How many of the best nodes the pool amounts to, and at least its count."""
        self._affinities: set[Hashable] = {()}
        self._shapes: dict[Hashable, Shape | None] = {}
        self._by_needs: dict[Needs, Shape] = {}
        self._whole_pool = self._shape(nodes, self._kinds[0][0], "")

    def holds_for(self, nodes: Sequence[NodeView], placement: Placement) -> bool:
        """Return whether these nodes would give the same answers, and no more are to be kept."""
        roomy = len(self._affinities) < _MOST_AFFINITIES and len(self._by_needs) < _MOST_NEEDS
        return roomy and self._basis == _basis(nodes, placement)

    def of(self, needs: Needs | None) -> Shape:
        """Return the shape of pods with these needs. With None, any node will do."""
        if needs is None:
            return self._whole_pool
        if (shape := self._by_needs.get(needs)) is None:
            shape = self._by_needs[needs] = self._find(needs) or self._whole_pool
        return shape

    def nodes_filled(self, work: Work) -> float:
        """Return how many of the nodes that it would be given first the work fills."""
        if not (self._mixed and work.needs):
            return work.nodes
        size = self.of(work.needs).size
        return work.pods * max(min(1, n / (size.get(r) or n)) for r, n in work.needs.requests)

    def _find(self, needs: Needs) -> Shape | None:
        if len(self._affinities) < _MOST_AFFINITIES:
            self._affinities.add(needs.node_affinity)
        affinity = needs.node_affinity if needs.node_affinity in self._affinities else ()
        tolerant, choosy = Needs((), tolerations=needs.tolerations), Needs((), affinity)
        holding = tuple(
            index
            for index, (node, *_) in enumerate(self._kinds)
            if how_many(needs.requests, node.allocatable, 1) and tolerant.suits("", {}, node.taints)
        )
        if (holding, affinity) not in self._shapes:
            large = [node for index in holding for node in self._kinds[index]]
            homes = [node for node in large if choosy.suits(node.name, node.labels, ())]
            self._shapes[holding, affinity] = self._among(homes, affinity) if homes else None
        return self._shapes[holding, affinity]

    def _among(self, homes: Sequence[NodeView], affinity: object) -> Shape:
        size = _size(homes[0])
        if size == self._best_size and sum(_size(n) == size for n in homes) == self._best_nodes:
            return self._shape(homes, homes[0], "")
        digest = blake2b(repr((size, affinity, homes[0].taints)).encode(), digest_size=6)
        return self._shape(homes, homes[0], digest.hexdigest())

    def _shape(self, homes: Sequence[NodeView], first: NodeView, key: str) -> Shape:
        size = _size(first)
        likely = [node for node in homes if _size(node) == size]
        mean = mean_hardware([node.profile for node in likely])
        return Shape(
            key,
            Hardware(len(homes), mean.boot_seconds, mean.break_even_seconds),
            frozenset(node.name for node in homes) if len(homes) < self.hardware.nodes else None,
            first.allocatable,
            _idle_watts(likely) / self._idle_watts,
        )


def _basis(nodes: Sequence[NodeView], placement: Placement) -> object:
    return placement, {n.name: (n.allocatable, n.labels, n.taints, n.profile) for n in nodes}


def _size(node: NodeView) -> tuple[tuple[str, int], ...]:
    """Return the node's CPUs and devices, and its memory to within a factor of two.

    Equal machines differ a little in their memory and their disks.
    """
    counted = ((r, n) for r, n in node.allocatable.items() if n and (r == "cpu" or "/" in r))
    return *sorted(counted), ("memory", (node.allocatable.get("memory", 0) * 3).bit_length())


def _idle_watts(nodes: Sequence[NodeView]) -> float:
    return fmean(node.profile.idle_watts - node.profile.off_watts for node in nodes)
