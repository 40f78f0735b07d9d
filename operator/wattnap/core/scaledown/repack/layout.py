"""Finds a home for each pod of some nodes, and says what the move would gain."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wattnap.core.data.locality import beside_data
from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.constraints import Needs, how_many
from wattnap.core.model.device import Phase
from wattnap.core.model.rank import cpus
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.scaledown.move_costs import boot_joules, eviction_joules, shutdown_joules
from wattnap.core.scaledown.reschedule import (
    Moves,
    admits,
    movers,
    place,
    restore,
    successor,
    vacate,
)
from wattnap.core.scaledown.savings import cpu_ratio, running_watts, used_cpus

_TRIES = 4
_METER_NOISE = 0.03
"""An unused node counts this share dearer, so that noise never swaps two equal machines."""

Mover = tuple[NodeView, PodView]
"""A pod with the node that it is to leave."""


@dataclass(frozen=True, slots=True)
class Layout:
    """One way to move pods: the nodes to empty, their homes, and where each pod goes."""

    sources: Sequence[NodeView]
    homes: Sequence[NodeView]
    moves: Moves


def lay_out(
    cycle: Cycle,
    sources: Sequence[NodeView],
    homes: Sequence[NodeView],
    targets: Mapping[str, str] = {},
) -> Moves | Mover:
    """Simulate moving the sources' pods to the homes. If one fails, move none and return it.

    `targets` names the home that each pod tries first, by its UID. The pods with the least choice
    go first, and then the largest. A pod that fails goes first in the next try.
    """
    homes = sorted(homes, key=lambda home: (watts_per_cpu(home), -home.utilization, home.name))
    pods = [(node, pod) for node in sources for pod in movers(cycle, node)]
    hardness = {needs: _hardness(needs, homes) for needs in {successor(p).needs for _, p in pods}}
    pods.sort(key=lambda each: (hardness[successor(each[1]).needs], each[1].uid))
    for attempt in range(_TRIES):
        outcome = _place_all(cycle, sources, pods, homes, targets, balanced=attempt % 2 == 1)
        if isinstance(outcome, list) or outcome is pods[0]:
            break
        pods.remove(outcome)
        pods.insert(0, outcome)
        targets = {}
    return outcome


def watts_per_cpu(node: NodeView) -> float:
    """Return the mean watts that each further CPU's worth of work adds to a running node."""
    free = max(node.free.get("cpu", 0) / 1000, 1e-3)
    added = running_watts(node, cpus(node)) - running_watts(node, cpus(node) - free)
    return added / free / (node.profile.speed or 1)


def opening_joules(cycle: Cycle, node: NodeView, payback_seconds: float) -> float:
    """Return the cost of having a node on that has no pods yet, apart from their load."""
    watts = running_watts(node, used_cpus(node)) * (1 + _METER_NOISE)
    watts += cycle.dependency_watts(node)
    boot = boot_joules(node) if node.state.phase is Phase.ASLEEP else 0
    return watts * payback_seconds + boot


def emptying_gain_joules(node: NodeView, payback_seconds: float, now: float) -> float:
    """Return what the node's sleep saves, less its evictions, before its pods run elsewhere."""
    saved = running_watts(node, used_cpus(node)) * payback_seconds
    return saved - shutdown_joules(node) - eviction_joules(node, now)


def added_watts(sources: Sequence[NodeView], moves: Moves) -> float:
    """Return the watts that the moved pods add to their homes."""
    source_of = {pod.uid: node for node in sources for pod in node.workload}
    added: Counter[str] = Counter()
    for home, pod in moves:
        millicpus = dict(pod.needs.requests).get("cpu", 0)
        added[home.name] += round(millicpus * cpu_ratio(source_of[pod.uid], home))
    return sum(
        running_watts(home, used_cpus(home) + added[name] / 1000)
        - running_watts(home, used_cpus(home))
        for name, home in {home.name: home for home, _ in moves}.items()
    )


def _hardness(needs: Needs, homes: Sequence[NodeView]) -> tuple[int, bool, float]:
    suited = [
        home
        for home in homes
        if how_many(needs.requests, home.free, 1)
        and needs.suits(home.name, home.labels, home.taints)
    ]
    size = min(
        (max(n / home.free[r] for r, n in needs.requests) for home in suited), default=math.inf
    )
    # A pod that must be beside others can be placed only after them.
    return len(suited) + len(homes) * bool(needs.affinity), not needs.anti_affinity, -size


def _place_all(
    cycle: Cycle,
    sources: Sequence[NodeView],
    pods: Sequence[Mover],
    homes: Sequence[NodeView],
    targets: Mapping[str, str],
    *,
    balanced: bool,
) -> Moves | Mover:
    for node in sources:
        vacate(cycle, node)
    moves: Moves = []
    for mover in pods:
        source, pod = mover
        near = beside_data(cycle, source, pod, homes) if pod.blocks else homes
        ordered = _in_order(cycle, pod, near, targets.get(pod.uid), balanced=balanced)
        home = next((each for each in ordered if admits(cycle, source, pod, each)), None)
        if home is None:
            restore(cycle, sources, moves)
            return mover
        place(cycle, home, pod)
        moves.append((home, pod))
    return moves


def _in_order(
    cycle: Cycle, pod: PodView, homes: Sequence[NodeView], target: str | None, *, balanced: bool
) -> Sequence[NodeView]:
    """Return the homes in the order in which the pod tries them."""
    if balanced:
        homes = sorted(homes, key=lambda home: _fullness(cycle, home, pod))
    if pod.apart:
        # The scheduler would follow the pod's wish too, whatever the soft taints say.
        homes = sorted(homes, key=lambda home: cycle.spreading.siblings(home, pod))
    return sorted(homes, key=lambda home: home.name != target) if target else homes


def _fullness(cycle: Cycle, home: NodeView, pod: PodView) -> float:
    """Return the largest share of a resource that would be taken with the pod on the home."""
    room, size = cycle.simulation.room(home), home.allocatable
    return max(1 - (room.get(r, 0) - n) / (size.get(r) or n) for r, n in pod.needs.requests)
