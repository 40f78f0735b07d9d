"""Places all of a gang's pods or none, if need be within one topology domain."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wattnap.core.model.constraints import Needs
from wattnap.core.model.snapshot import NodeView, PodView, Topology
from wattnap.core.scheduling.binpack import Group, cover, weigh
from wattnap.core.scheduling.simulation import Simulation

Seats = list[tuple[NodeView, PodView]]


def nodes_of(seats: Seats) -> list[NodeView]:
    """Return each node that has a seat, once."""
    return list({node.name: node for node, _ in seats}.values())


@dataclass(frozen=True)
class Seating:
    """Tries pods out on a simulation, and leaves it as it was."""

    simulation: Simulation
    tiers: Sequence[Sequence[NodeView]]
    """A tier is used only when those before it are full. Each has its best nodes first."""
    price: Callable[[NodeView, float], Any] = lambda *_: 0
    allowed: Callable[[NodeView, Seats], bool] = lambda *_: True
    """Whether a node may be used beside those that have seats already."""

    def anywhere(self, pods: Sequence[PodView]) -> Seats | None:
        """Return a seat for each pod, or None if one has none."""
        return self._attempt((pods, self.tiers))

    def by_domain(self, pods: Sequence[PodView], topology: Topology) -> Iterator[tuple[str, Seats]]:
        """Yield each value of the topology's label within which the pods fit, with their seats."""
        domains: dict[str, list[list[NodeView]]] = {}
        for index, tier in enumerate(self.tiers):
            for node in tier:
                value = node.labels.get(topology.label)
                if value is not None and topology.value in (None, value):
                    domains.setdefault(value, [[] for _ in self.tiers])[index].append(node)
        inside = [pod for pod in pods if pod.needs in topology.needs]
        others = [pod for pod in pods if pod.needs not in topology.needs]
        for value, tiers in domains.items():
            if (seats := self._attempt((inside, tiers), (others, self.tiers))) is not None:
                yield value, seats

    def _attempt(
        self, *parts: tuple[Sequence[PodView], Sequence[Sequence[NodeView]]]
    ) -> Seats | None:
        seats: Seats = []
        fits = all(self._seat(pods, tiers, seats) for pods, tiers in parts)
        for node, pod in reversed(seats):
            self.simulation.remove(node, pod)
        return seats if fits else None

    def _seat(
        self, pods: Sequence[PodView], tiers: Sequence[Sequence[NodeView]], seats: Seats
    ) -> bool:
        alike: dict[Needs, deque[PodView]] = {}
        for pod in pods:
            alike.setdefault(pod.needs, deque()).append(pod)
        groups = [Group(each) for each in alike.values()]
        weigh(groups, [node for tier in tiers for node in tier])

        def allowed(node: NodeView) -> bool:
            return self.allowed(node, seats)

        # A node that refused a pod for its spread or affinity may take it once others are placed.
        linked = any(needs.spreads or needs.affinity for needs in alike)
        while True:
            before = len(seats)
            for tier in tiers:
                for node, placed in cover(self.simulation, tier, groups, self.price, allowed):
                    seats += [(node, pod) for _, pod in placed]
            done = not any(group.pods for group in groups)
            if done or not linked or len(seats) == before:
                return done
