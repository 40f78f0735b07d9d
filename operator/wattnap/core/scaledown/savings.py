"""Estimates how moving pods between unlike machines changes the watts.

Requests stand for CPU use.
"""

from collections.abc import Iterable

from wattnap.core.model.rank import SAME_GRADE_STEPS, Placement, cpus, rank, steps
from wattnap.core.model.snapshot import NodeView


def used_cpus(node: NodeView) -> float:
    """Return the CPUs that the node's pods request."""
    return cpus(node) - node.free.get("cpu", 0) / 1000


def running_watts(node: NodeView, busy_cpus: float) -> float:
    """Return the node's draw with this many busy CPUs, beyond its draw when off."""
    return node.profile.watts_at(min(busy_cpus / cpus(node), 1)) - node.profile.off_watts


def cpu_ratio(source: NodeView, home: NodeView) -> float:
    """Return how many CPUs the home needs for the work of one CPU of the source."""
    ours, theirs = source.profile.speed, home.profile.speed
    return ours / theirs if ours and theirs else 1


def thriftier(home: NodeView, source: NodeView) -> bool:
    """Return whether the home ranks better, and clearly needs fewer watts for the same work."""
    return _leaner(home, source) and rank(home, Placement.ENERGY) < rank(source, Placement.ENERGY)


def outdone(sources: Iterable[NodeView], homes: Iterable[NodeView]) -> list[NodeView]:
    """Return the sources for which some home may be thriftier, without comparing every pair."""
    by_speed: dict[float | None, list[NodeView]] = {}
    for home in homes:
        if home.profile.trusted:
            by_speed.setdefault(home.profile.speed, []).append(home)
    leanest = [min(alike, key=_watts_per_cpu) for alike in by_speed.values()]
    return [source for source in sources if any(_leaner(home, source) for home in leanest)]


def _leaner(home: NodeView, source: NodeView) -> bool:
    if home.profile is source.profile and cpus(home) == cpus(source):
        return False
    if not (home.profile.trusted and source.profile.trusted):
        return False
    ratio = _watts_per_cpu(source) / (_watts_per_cpu(home) * cpu_ratio(source, home))
    return ratio > 1 and steps(ratio) > SAME_GRADE_STEPS


def may_receive(home: NodeView, source: NodeView) -> bool:
    """Return whether a drain of the source may move pods to the home.

    A drain fills a hungrier node only if that saves watts and consolidation cannot undo it.
    """
    if not thriftier(source, home):
        return True
    before = used_cpus(home)
    after = before + used_cpus(source) * cpu_ratio(source, home)
    added = running_watts(home, after) - running_watts(home, before)
    return bool(home.eviction_blocker or home.blocker) and added < running_watts(
        source, used_cpus(source)
    )


def _watts_per_cpu(node: NodeView) -> float:
    return (node.profile.watts_at(1) - node.profile.off_watts) / cpus(node)
