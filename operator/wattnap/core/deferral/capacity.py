"""The room that a pool will have for flexible work: its nodes, less its load and its rules' caps.

Room is counted in nodes, not packed pod by pod. Load with no known end is taken to stay.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from wattnap.core.deferral.start_times import Room
from wattnap.core.energy.caps import Cap, timeline
from wattnap.core.energy.rules import Fallback
from wattnap.core.framework.headroom import Headroom, added_watts
from wattnap.core.model.constraints import Needs, Resources, how_many
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot

_MOST_PODS_PER_NODE = 1000
_START_SECONDS = 300

Seats = tuple[frozenset[str], float]
"""The nodes that suit a pod, and the share of one that it takes."""


def expected_end(released_at: float, started_at: float, seconds: float) -> float:
    """Return when released work is expected to end.

    The wait for a boot is left to the margins, or each would upset the whole timetable.
    """
    return max(released_at, started_at - _START_SECONDS) + seconds


class Sites:
    """A cache of the nodes that suit each kind of pod, valid while the nodes' `outline` holds."""

    def __init__(self, nodes: Iterable[NodeView]) -> None:
        self.pools: dict[str, list[NodeView]] = {}
        for node in nodes:
            if node.pool and node.usable:
                self.pools.setdefault(node.pool, []).append(node)
        self._seats: dict[tuple[str, Needs], Seats] = {}

    def seats(self, pool: str, needs: Needs) -> Seats:
        """Return the pool's nodes that suit such a pod, and the share of a node that one takes."""
        if (pool, needs) not in self._seats:
            holds = {
                node.name: count
                for node in self.pools[pool]
                if needs.suits(node.name, node.labels, node.taints)
                and (count := how_many(needs.requests, _beside_daemons(node), _MOST_PODS_PER_NODE))
            }
            self._seats[pool, needs] = frozenset(holds), len(holds) / (sum(holds.values()) or 1)
        return self._seats[pool, needs]

    def size(self, pool: str, pods: Mapping[Needs, int]) -> Seats:
        """Return the nodes that suit the pods, and how many nodes the pods fill.

        No node is returned if one of the pods has none that suits it.
        """
        each = [(*self.seats(pool, needs), count) for needs, count in pods.items()]
        suited = [names for names, _, _ in each]
        names = suited[0] if len(suited) == 1 else frozenset().union(*suited)
        return names if all(suited) else frozenset(), sum(share * n for _, share, n in each)


def outline(nodes: Iterable[NodeView]) -> list[object]:
    """Return the facts about the nodes that Sites depends on, for detecting a change."""
    return [
        (n.name, n.pool, n.labels, n.taints, n.allocatable, len(n.pods) - len(n.workload), n.hold)
        for n in nodes
        if n.pool and n.usable
    ]


class Capacity:
    """One pool's free nodes over time: a Room for each set of nodes, and one for the caps."""

    def __init__(
        self, pool: str, sites: Sites, snapshot: Snapshot, ends: Mapping[str, float], now: float
    ) -> None:
        self._pool, self._sites, self._snapshot = pool, sites, snapshot
        self._ends, self._now = ends, now
        self.rooms: dict[frozenset[str], Room] = {}
        self.capped: Room | None = None

    def add_room(self, names: frozenset[str]) -> None:
        """Add a Room for this set of nodes, less their present load, unless it has one."""
        if names not in self.rooms:
            self.rooms[names] = self._loaded(names)

    def add_caps(self, policy: PoolPolicy, cap: Cap, until: float) -> None:
        """Take from the caps' Room the nodes that the pool's rules will forbid, up to `until`."""
        if not (rules := policy.rules):
            return
        # A rule that holds when its signal runs out cannot be counted on to end.
        wary = (
            replace(rule, fallback=Fallback.KEEP) if rule.fallback is Fallback.NO_CAP else rule
            for rule in rules.each
        )
        rules = replace(rules, each=tuple(wary))
        nodes = sorted(self._sites.pools[self._pool], key=added_watts, reverse=True)
        floor = max(policy.min_awake, sum(node.hold is not None for node in nodes))
        signals, used_kwh = self._snapshot.signals, self._snapshot.month_kwh.get(self._pool, 0)
        allowed: dict[object, int] = {}
        self.capped = self._loaded(frozenset(node.name for node in nodes))
        caps = timeline(rules, signals, cap, self._now, until, used_kwh)
        for (start, each), (end, _) in pairwise([*caps, (math.inf, cap)]):
            if (key := (each.max_nodes, each.watts_rule)) not in allowed:
                allowed[key] = max(floor, Headroom(each, nodes).candidates(nodes))
            if allowed[key] < len(nodes):
                self.capped.take(start, end, len(nodes) - allowed[key])

    def needs(self, names: frozenset[str], *, exempt: bool) -> list[Room]:
        """Return the Rooms that must all have space for work that is bound to these nodes."""
        rooms = [room for among, room in self.rooms.items() if names is among or names <= among]
        return [*rooms, self.capped] if self.capped and not exempt else rooms

    def takes(self, names: frozenset[str], nodes: float) -> list[tuple[Room, float]]:
        """Return how many nodes such work takes from each Room.

        The scheduler may put it on the very nodes that other work is bound to.
        """
        shares = [
            (room, nodes if names is among else min(nodes, len(names & among)))
            for among, room in self.rooms.items()
        ]
        return [*shares, (self.capped, nodes)] if self.capped else shares

    def _loaded(self, names: frozenset[str]) -> Room:
        load: dict[float, float] = {}
        for node in self._snapshot.nodes:
            if node.workload and node.name in names:
                for pod, share in zip(node.workload, _shares(node), strict=True):
                    end = self._end(pod)
                    load[end] = load.get(end, 0) + share
        waiting = Counter((pod.needs, self._end(pod)) for pod in self._snapshot.pending)
        for (needs, end), count in waiting.items():
            suited, share = self._sites.seats(self._pool, needs)
            load[end] = load.get(end, 0) + min(share * count, len(suited & names))
        room = Room(len(names))
        for end, nodes in load.items():
            room.take(-math.inf, end, nodes)
        return room

    def _end(self, pod: PodView) -> float:
        """One that is overdue is taken to go on for as long again as it has been so."""
        end = self._ends.get(pod.uid, math.inf)
        return max(end, 2 * self._now - end - _START_SECONDS)


def _beside_daemons(node: NodeView) -> Resources:
    room = dict(node.free)
    for pod in node.workload:
        for resource, amount in pod.needs.requests:
            room[resource] += amount
    return room


def _shares(node: NodeView) -> Sequence[float]:
    """Each pod's part of the node's use."""
    if len(node.workload) == 1:
        return (node.utilization,)
    size = node.allocatable
    parts = [
        max((n / (size.get(r) or n) for r, n in pod.needs.requests), default=0.0)
        for pod in node.workload
    ]
    scale = node.utilization / (sum(parts) or 1)
    return [part * scale for part in parts]
