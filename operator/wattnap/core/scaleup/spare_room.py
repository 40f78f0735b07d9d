"""Keeps room free in a pool, by expecting pods that would take it."""

import math
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.model.constraints import Needs, Requests, Toleration
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import PodView, UpcomingPods
from wattnap.core.reasons import Reason, Why

_UNITS = {"cpu": 1000, "memory": 2**30}
"""Less than this on one node does not count as room. Any other resource counts singly."""
_MOST_PODS = 1024
_WEEK_AND_A_DAY_SECONDS = 8 * 86400
_ANY_TAINT = (Toleration(operator="Exists"),)
_FOR_SHARE = Why(Reason.HEADROOM, "the pool needs it for headroom.percent")


def expect_spare_room(cycle: Cycle) -> None:
    """Add each pool's headroom to the upcoming pods."""
    if wanted := [each for pool in cycle.named_pools for each in _wanted(cycle, pool)]:
        cycle.snapshot = replace(cycle.snapshot, expected=(*cycle.snapshot.expected, *wanted))


def _wanted(cycle: Cycle, pool: Pool) -> Iterator[UpcomingPods]:
    room, now = pool.policy.spare_room, cycle.now

    def expect(at: float, free: Requests, why: Why) -> UpcomingPods:
        return UpcomingPods(at, _pods(free), why, frozenset({pool.name}), confined=True)

    if room.share and (used := _in_use(pool)):
        yield expect(now, tuple((r, math.ceil(n * room.share)) for r, n in used), _FOR_SHARE)
    for index, floor in enumerate(room.floors):
        for start, end in floor.times.open_times(now, now + _WEEK_AND_A_DAY_SECONDS)[:1]:
            cycle.requeue_at(end)
            why = Why(Reason.HEADROOM, f"the pool needs it for headroom.floors[{index}]")
            yield expect(start, floor.free, why)


def _in_use(pool: Pool) -> Requests:
    """Sum the requests on nodes that have a workload. Daemons alone must keep no node awake."""
    used: Counter[str] = Counter()
    for node in (*pool.phases[Phase.AWAKE], *pool.phases[Phase.DRAINING]):
        if node.workload:
            for resource, size in node.allocatable.items():
                if resource in _UNITS or "/" in resource:
                    used[resource] += size - node.free[resource]
    return tuple(sorted((+used).items()))


def _pods(free: Requests) -> tuple[PodView, ...]:
    pods: list[PodView] = []
    # Devices first, since only some nodes have them, and those nodes' CPUs then count too.
    for resource, amount in sorted(free, key=lambda each: each[0] in _UNITS):
        unit = _UNITS.get(resource, 1)
        unit *= math.ceil(amount / unit / _MOST_PODS)
        needs = Needs(((resource, unit),), tolerations=_ANY_TAINT)
        pods += [PodView("headroom", "headroom", needs)] * math.ceil(amount / unit)
    return tuple(pods)
