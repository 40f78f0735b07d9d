"""States what the pods of a search need as sums, which every workable set of nodes must supply.

The pods that can run only on some nodes need enough of each resource, and enough machines, among
those nodes. Each pool needs its minAwake, and enough pods left in place for its eviction budget.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.constraints import Needs, PodTerm, Resources, how_many, less
from wattnap.core.model.snapshot import HOSTNAME, NodeView
from wattnap.core.scaledown.repack.cheapest_sets import Amounts
from wattnap.core.scaledown.repack.choices import Choices
from wattnap.core.scaledown.reschedule import movers, successor

_Places = frozenset[str]
"""The names of the nodes on which a pod could run if they were empty."""
_MACHINES = ""
"""Stands in for a resource, of which each node has one."""
_SIZE_STEPS = 20
"""Nodes whose sizes differ by less than about 5% count as one kind."""


class Demand:
    """The conditions that a set of nodes must meet, as one number each.

    `supply` and `beyond` list them in the same order.
    """

    def __init__(self, cycle: Cycle, choices: Choices) -> None:
        self._choices = choices
        self._nodes = [*choices.movable, *choices.unused, *choices.staying]
        self._room = {node.name: cycle.simulation.room(node) for node in self._nodes}
        self._room |= {node.name: _room_without_movers(cycle, node) for node in choices.movable}
        self._pools = sorted({node.pool for node in choices.movable})
        self._suited: dict[Needs, _Places] = {}
        requests: defaultdict[_Places, Counter[str]] = defaultdict(Counter)
        floors: defaultdict[tuple[_Places, PodTerm], list[int]] = defaultdict(list)
        for node in choices.movable:
            spread_nodes = cycle.pools[node.pool].policy.drain.spread_nodes
            for pod in movers(cycle, node):
                needs = successor(pod).needs
                places = self._places(needs) | {node.name}
                requests[places].update(dict(pod.needs.requests))
                if pod.apart and pod.apart in needs.anti_affinity:
                    floors[places, pod.apart].append(len(self._nodes))
                elif pod.apart:
                    # Replicas on nodes outside the search count toward the floor too.
                    outside = cycle.spreading.nodes(pod.apart) - self._room.keys()
                    floor = cycle.spreading.floor(pod, spread_nodes) - len(outside)
                    floors[places, pod.apart].append(floor)
        self._all_places = list(requests)
        self._needed: Counter[tuple[_Places, str]] = Counter()
        for places in requests:
            for narrower in filter(places.issuperset, requests):
                self._needed.update({(places, r): n for r, n in requests[narrower].items()})
        for (places, _), each in floors.items():
            machines = min(len(each), *each)
            self._needed[places, _MACHINES] = max(self._needed[places, _MACHINES], machines)

    def kinds(self, nodes: Iterable[NodeView]) -> list[list[NodeView]]:
        """Group the nodes that are equally good for the pods, apart from their cost."""
        terms = (
            term
            for needs in self._suited
            for term in (*needs.affinity, *needs.anti_affinity, *(s.term for s in needs.spreads))
        )
        keys = sorted({term.topology_key for term in terms} - {HOSTNAME})
        resources = sorted({resource for _, resource in self._needed})
        kinds: defaultdict[Hashable, list[NodeView]] = defaultdict(list)
        for node in nodes:
            room = self._room[node.name]
            size = [round(math.log1p(max(room.get(r, 0), 0)) * _SIZE_STEPS) for r in resources]
            suits = [node.name in places for places in self._all_places]
            kinds[
                node.pool, *size, *suits, *map(node.labels.get, keys), *sorted(node.allocatable)
            ].append(node)
        return list(kinds.values())

    def supply(self, node: NodeView) -> Amounts:
        """Return what having the node on adds toward each condition."""
        pools = [node.pool == pool for pool in self._pools]
        return (*self._resources(node), *pools, *(len(node.workload) * each for each in pools))

    def beyond(self, kept: Sequence[NodeView]) -> Amounts:
        """Return what is still needed beside these nodes and those that stay anyway."""
        choices = self._choices
        pods = Counter(node.pool for node in choices.movable for _ in node.workload)
        demand: list[float] = [
            *self._needed.values(),
            *(choices.floor[pool] for pool in self._pools),
            *(pods[pool] - max(choices.evictions_left[pool], 0) for pool in self._pools),
        ]
        for supply in (*map(self._resources, choices.staying), *map(self.supply, kept)):
            for row, amount in enumerate(supply):
                demand[row] -= amount
        return tuple(demand)

    def _resources(self, node: NodeView) -> Amounts:
        room = self._room[node.name]
        return tuple(
            (1 if resource == _MACHINES else max(room.get(resource, 0), 0)) * (node.name in places)
            for places, resource in self._needed
        )

    def _places(self, needs: Needs) -> _Places:
        if needs not in self._suited:
            self._suited[needs] = frozenset(
                node.name
                for node in self._nodes
                if how_many(needs.requests, self._room[node.name], 1)
                if needs.suits(node.name, node.labels, node.taints)
            )
        return self._suited[needs]


def _room_without_movers(cycle: Cycle, node: NodeView) -> Resources:
    room = cycle.simulation.room(node)
    for pod in movers(cycle, node):
        room = less(room, pod.needs.requests, -1)
    return room
