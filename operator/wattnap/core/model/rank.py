"""The one ranking of nodes: the best wakes first and gets pods first, the worst sleeps first.

A rank does not depend on a node's pods, so it holds still while they come and go. Figures on
different scales are never compared: a node ranks first by the evidence that it has.
"""

import math
from collections.abc import Callable, Iterable
from enum import IntEnum, StrEnum
from functools import lru_cache
from hashlib import blake2b

from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView

_STEP = math.log(1.02)
"""Costs count in steps of 2%, so that the noise of a meter seldom reorders equal machines."""
SAME_GRADE_STEPS = 3


class Placement(StrEnum):
    """The criterion by which a pool's nodes are ranked."""

    ENERGY = "Energy"
    PERFORMANCE = "Performance"
    RANDOM = "Random"
    THROUGHPUT = "Throughput"
    LOCALITY = "Locality"


BY_ENERGY = (Placement.ENERGY, Placement.LOCALITY)
"""Locality ranks nodes as Energy does. It differs only for the pods that read data."""


class Evidence(IntEnum):
    """The kind of figures that a rank rests on, best first."""

    OWN = 0
    """The figure that the placement asks for."""
    SUBSTITUTE = 1
    WATTS = 2
    NONE = 3


Rank = tuple[int, ...]
"""Starts with the evidence and the cost in steps. Lower is better."""


def rank(node: NodeView, placement: Placement) -> Rank:
    """Return the node's sort key under a placement. Lower is better."""
    return _RANKS[placement](node)


def worst_first(node: NodeView, placement: Placement) -> Rank:
    """Return a sort key that reverses the rank."""
    return tuple([-part for part in _RANKS[placement](node)])


@lru_cache(maxsize=16384)
def steps(cost: float) -> int:
    """Return a cost on a logarithmic scale of whole steps, so that near costs compare equal."""
    return round(math.log(min(max(cost, 1e-18), 1e300)) / _STEP)


def cpus(node: NodeView) -> float:
    """Return the node's allocatable CPUs, and never 0."""
    return (node.allocatable.get("cpu") or 1) / 1000


def _energy(node: NodeView, always_on: bool = False) -> Rank:
    """Rank by the watts that filling the node adds, over the work that it then does."""
    profile = node.profile
    if not profile.trusted:
        return Evidence.NONE, steps(1 + node.shared_watts / profile.busy_watts), node.rack
    awake_anyway = always_on or (node.blocker is not None and node.state.phase is Phase.AWAKE)
    watts = profile.busy_watts - (profile.idle_watts if awake_anyway else profile.off_watts)
    watts += node.shared_watts
    if profile.speed:
        return Evidence.OWN, steps(watts / profile.speed / cpus(node)), node.rack
    if profile.joules_per_task:
        return (
            Evidence.SUBSTITUTE,
            steps(profile.joules_per_task * watts / profile.busy_watts),
            node.rack,
        )
    return Evidence.WATTS, steps(watts / cpus(node)), node.rack


def _performance(node: NodeView) -> Rank:
    """Rank by the speed of one CPU, which sets how soon a task ends.

    The speed is declared, so it has no noise.
    """
    if speed := node.profile.speed:
        return Evidence.OWN, -round(math.log(speed) * 1e6), *_energy(node)
    return Evidence.NONE, 0, *_energy(node)


def _throughput(node: NodeView) -> Rank:
    """Tasks finished in a second, which count half while the node is in low power."""
    profile = node.profile
    share = 1 if node.state.phase is Phase.AWAKE else 0.5
    if profile.tasks_per_second:
        return Evidence.OWN, -steps(profile.tasks_per_second * share), *_energy(node)
    if profile.speed:
        return Evidence.SUBSTITUTE, -steps(profile.speed * cpus(node) * share), *_energy(node)
    return Evidence.NONE, 0, *_energy(node)


@lru_cache(maxsize=16384)
def _shuffled(name: str) -> Rank:
    # Python's own hash differs between processes, and a new leader must find the same order.
    digest = blake2b(name.encode(), digest_size=6, salt=b"wattnap").digest()
    return Evidence.OWN, int.from_bytes(digest)


_RANKS: dict[Placement, Callable[[NodeView], Rank]] = {
    Placement.ENERGY: _energy,
    Placement.LOCALITY: _energy,
    Placement.PERFORMANCE: _performance,
    Placement.RANDOM: lambda node: _shuffled(node.name),
    Placement.THROUGHPUT: _throughput,
}


def grades(
    nodes: Iterable[NodeView], placement: Placement, always_on: bool = False
) -> dict[str, int]:
    """Grade the nodes from 1, the best. Nodes whose costs are within 6% share a grade.

    With `always_on` no node could sleep, so idle watts do not count.
    """
    marginal = always_on and placement in BY_ENERGY
    ranks = {n.name: _energy(n, True) if marginal else rank(n, placement) for n in nodes}
    numbers: dict[Rank, int] = {}
    leader: Rank | None = None
    grade = 0
    for each in sorted(set(ranks.values())):
        if leader is None or not _close(leader, each):
            leader, grade = each, grade + 1
        numbers[each] = grade
    return {name: numbers[each] for name, each in ranks.items()}


def _close(one: Rank, other: Rank) -> bool:
    """Return whether two ranks share a grade.

    A rank's parts alternate between evidence and cost.
    """
    costs = zip(one[1::2], other[1::2], strict=True)
    return one[::2] == other[::2] and all(abs(a - b) <= SAME_GRADE_STEPS for a, b in costs)
