"""Packs pending pods onto few nodes.

Bin packing is NP-hard. This is the greedy set cover: take the node that holds what is left at the
lowest price, where a short search finds each node's best mix of pods.
"""

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from wattnap.core.model.constraints import Resources, how_many, less
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.scheduling.simulation import Simulation

_SEARCH_GROUPS = 8
_SEARCH_MIXES = 100


@dataclass(slots=True, eq=False)
class Group:
    """The pods with equal needs that have no place yet."""

    pods: deque[PodView]
    barred: frozenset[str] = frozenset()
    """Nodes that seem to fit, but were not accepted by the scheduler."""
    max_nodes: int | None = None
    """How many more nodes may be started for the group, if that is limited."""
    worth: float = 1
    cpu: int = field(init=False)
    """Of one pod."""

    def __post_init__(self) -> None:
        self.cpu = dict(self.pods[0].needs.requests).get("cpu", 0) if self.pods else 0

    def may_use(self, node: NodeView, room: Resources) -> bool:
        """Return whether one more of the group's pods would fit the node with this much room."""
        if not self.pods or node.name in self.barred:
            return False
        needs = self.pods[0].needs
        fits = how_many(needs.requests, room, 1) > 0
        return fits and needs.suits(node.name, node.labels, node.taints)


Placed = list[tuple[Group, PodView]]


def weigh(groups: list[Group], nodes: Sequence[NodeView]) -> None:
    """Give each group its worth, and sort large pods and those with few nodes first."""
    if len(groups) < 2:
        return
    kinds = _kinds(nodes, groups, lambda node: node.free)
    for group in groups:
        homes = [alike for alike in kinds if group.may_use(alike[0], alike[0].free)]
        if homes:
            requests = group.pods[0].needs.requests
            size = min(max(n / alike[0].free[name] for name, n in requests) for alike in homes)
            group.worth = size / sum(map(len, homes))
    groups.sort(key=lambda group: -group.worth)


def fill(simulation: Simulation, node: NodeView, groups: Sequence[Group]) -> Placed:
    """Place as many of the groups' pods on the node as it takes, and return them."""
    if len(groups) == 1 and (only := groups[0]).pods and node.name not in only.barred:
        return [(only, pod) for pod in simulation.pour(node, only.pods, len(only.pods))]
    room = simulation.room(node)
    placed: Placed = []
    if len(leading := _leading(node, room, groups)) > 1:
        for group, count in zip(leading, _best_mix(room, leading)[1], strict=True):
            if count:
                placed += [(group, pod) for pod in simulation.pour(node, group.pods, count)]
    # The best mix counts only resources, so a second round fills what other checks leave.
    free_cpu = max(simulation.room(node).get("cpu", 0), 0)
    for group in groups if leading else ():
        if group.cpu <= free_cpu and group.may_use(node, simulation.room(node)):
            placed += [(group, pod) for pod in simulation.pour(node, group.pods, len(group.pods))]
    return placed


def _leading(node: NodeView, room: Resources, groups: Sequence[Group]) -> list[Group]:
    """Return the groups that the search for a mix considers."""
    eligible = (group for group in groups if group.may_use(node, room))
    return list(itertools.islice(eligible, _SEARCH_GROUPS))


def cover(
    simulation: Simulation,
    nodes: Sequence[NodeView],
    groups: list[Group],
    price: Callable[[NodeView, float], Any],
    allowed: Callable[[NodeView], bool] = lambda _: True,
) -> Iterator[tuple[NodeView, Placed]]:
    """Yield the nodes to use, with their pods. `nodes` come best first.

    The lowest price wins, then the node that holds most, and then the smallest. `price` is given
    the CPU that the node spends on each unit of worth. It must not change when a node starts to
    boot, or the pods might pack differently and wake more nodes.
    """
    groups = [group for group in groups if group.pods and group.max_nodes != 0]
    if not groups:
        return
    kinds = [alike[::-1] for alike in _kinds(nodes, groups, simulation.room)]

    # By the kind's id. A spread can refuse node after node, which changes no kind's worth.
    worths: dict[int, float] = {}

    def merit(alike: list[NodeView]) -> tuple[Any, ...]:
        room = simulation.room(alike[-1])
        if (worth := worths.get(id(alike))) is None:
            worth = worths[id(alike)] = _best_mix(room, _leading(alike[-1], room, groups))[0]
        if not worth:
            return (True,)
        # The room left on the last node is not stranded: it serves the pods that come next.
        last = worth >= sum(len(group.pods) * group.worth for group in groups) * (1 - 1e-9)
        cpu = (
            sum(len(g.pods) * g.cpu for g in groups)
            if last
            else alike[-1].allocatable.get("cpu", 0)
        )
        return False, price(alike[-1], (cpu or 1) / worth), -round(worth, 12), sorted(room.items())

    while groups and kinds:
        best = min(kinds, key=merit) if len(kinds) > 1 else kinds[0]
        node = best.pop()
        placed = fill(simulation, node, groups) if allowed(node) else []
        if not best or not (placed or any(g.may_use(node, simulation.room(node)) for g in groups)):
            kinds = [alike for alike in kinds if alike is not best]
        if placed:
            yield node, placed
            worths.clear()
            for group in groups:
                if group.max_nodes and any(group is each for each, _ in placed):
                    group.max_nodes -= 1
            groups = [group for group in groups if group.pods and group.max_nodes != 0]


def _kinds(
    nodes: Sequence[NodeView], groups: Sequence[Group], room: Callable[[NodeView], Resources]
) -> list[list[NodeView]]:
    """Sort the nodes into sets that have the same room and suit the same groups."""
    needs = [group.pods[0].needs for group in groups]
    resources = sorted({resource for each in needs for resource, _ in each.requests})
    choosy = {(n.node_affinity, n.volume_affinity): n for n in needs}
    choosy.pop(((), ()), None)
    barred = [group.barred for group in groups if group.barred]
    kinds: dict[Hashable, list[NodeView]] = {}
    for node in nodes:
        key: tuple[Hashable, ...] = (node.taints, *map(room(node).get, resources))
        if choosy or barred:
            key += tuple(each.suits(node.name, node.labels, ()) for each in choosy.values())
            key += tuple(node.name in names for names in barred)
        kinds.setdefault(key, []).append(node)
    return list(kinds.values())


def _best_mix(room: Resources, groups: Sequence[Group]) -> tuple[float, tuple[int, ...]]:
    """Return the worth of the best mix found, and how many it takes of each group."""
    mixes = itertools.islice(_mixes(room, groups), _SEARCH_MIXES)
    return max(mixes, key=lambda mix: round(mix[0], 12))


def _mixes(room: Resources, groups: Sequence[Group]) -> Iterator[tuple[float, tuple[int, ...]]]:
    if not groups:
        yield 0.0, ()
        return
    group, requests = groups[0], groups[0].pods[0].needs.requests
    most = how_many(requests, room, len(group.pods))
    if len(groups) == 1:
        yield most * group.worth, (most,)
        return
    for count in range(most, -1, -1):
        for worth, counts in _mixes(less(room, requests, count), groups[1:]):
            yield worth + count * group.worth, (count, *counts)
