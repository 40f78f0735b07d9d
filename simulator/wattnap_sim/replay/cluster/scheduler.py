"""Models where kube-scheduler puts a job's pods. A job starts with all of them, or not at all."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Collection
from typing import Any

from wattnap.core.model.constraints import how_many
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.scheduling.score import Preference, emptying_together, preference, steered_grades
from wattnap.core.scheduling.soft_taints import Steering, steer
from wattnap_sim.replay.cluster.nodes import Cluster, ReplayNode
from wattnap_sim.replay.cluster.shapes import JobShape, Part

Seats = list[tuple[list[ReplayNode], int]]
"""Nodes of one kind that are equally full, and how many pods go on each."""
Order = Callable[[ReplayNode], tuple[Any, ...]]


class Scheduler:
    """A model of kube-scheduler with Wattnap's extender.

    It picks the best grade, in it the node in use that the job would outlast by the least, then the
    fullest, and then the node that has been idle the shortest.
    """

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy
        grades = steered_grades(cluster.views, policy)
        self._grades = grades if max(grades.values(), default=1) > 1 else {}
        self.avoid: Collection[str] = ()
        self.closed: Collection[ReplayNode] = ()
        """While pods are moved, the nodes to use last and those not to use."""
        self.ends_at = math.inf
        """When the time limit of the job that is being placed would run out."""

    def follow(self, snapshot: Snapshot, plan: Plan, now: float) -> float:
        """Take note of a decision, and return when the steering could next change by itself."""
        return math.inf

    def place_on(self, shape: JobShape, name: str) -> list[Seats] | None:
        """Choose the named node for a job of one pod, or return None if it cannot take it."""
        node, part = self._cluster.by_name.get(name), shape.parts[0]
        if node is None or node.kind not in part.homes:
            return None
        is_open = node in self._cluster.shared or node in self._cluster.idle[node.kind]
        return (
            [[([node], 1)]]
            if is_open and how_many(part.needs.requests, node.view.free, 1)
            else None
        )

    def place(
        self, shape: JobShape, order: Order | None = None, barred: Collection[ReplayNode] = ()
    ) -> list[Seats] | None:
        """Choose the nodes for each part of a job, or return None if the awake ones lack room."""
        placed: list[Seats] = []
        for part in shape.parts:
            taken = {node for seats in placed for nodes, _ in seats for node in nodes}
            taken.update(barred, self.closed)
            shared = self._room_on_shared(part, taken)
            idle = self._cluster.idle
            room = sum(shared.values()) + sum(n * len(idle[k]) for k, n in part.homes.items())
            room -= sum(part.homes.get(n.kind, 0) for n in taken if n in idle[n.kind])
            if room < part.count:
                return None
            if order:
                placed.append(_seat_in_order(part, self._room(part, shared, taken), order))
            else:
                placed.append(self._seat(part, shared, taken))
        return placed

    def _room_on_shared(self, part: Part, taken: set[ReplayNode]) -> dict[ReplayNode, int]:
        requests = part.needs.requests
        return {
            node: room
            for node in self._cluster.shared
            if node.kind in part.homes
            and (room := how_many(requests, node.view.free, part.count))
            and node not in taken
        }

    def _seat(self, part: Part, shared: dict[ReplayNode, int], taken: set[ReplayNode]) -> Seats:
        if self._grades or self.avoid:
            return _seat_in_order(part, self._room(part, shared, taken), self._preference)
        seats: Seats = []
        left = part.count
        for node in sorted(shared, key=lambda node: self._preference(node)[3:]):
            seats.append(([node], min(left, shared[node])))
            left -= shared[node]
            if left <= 0:
                return seats
        for kind, each in part.homes.items():
            idle = itertools.filterfalse(taken.__contains__, reversed(self._cluster.idle[kind]))
            if nodes := list(itertools.islice(idle, left // each)):
                seats.append((nodes, each))
                left -= each * len(nodes)
            if left and (last := next(idle, None)):
                return [*seats, ([last], left)]
        return seats

    def _room(
        self, part: Part, shared: dict[ReplayNode, int], taken: set[ReplayNode]
    ) -> dict[ReplayNode, int]:
        return shared | {
            node: each
            for kind, each in part.homes.items()
            for node in reversed(self._cluster.idle[kind])
            if node not in taken
        }

    def _preference(self, node: ReplayNode) -> Preference:
        view = node.view
        order = preference(view, self._grades.get(view.name, 0), view.name in self.avoid)
        if self.ends_at == math.inf or not view.workload:
            return order
        ends = self._cluster.ends_at
        node_ends_at = max(ends.get(pod.uid, math.inf) for pod in view.workload)
        return emptying_together(order, self.ends_at, node_ends_at)


def _seat_in_order(part: Part, room: dict[ReplayNode, int], order: Order) -> Seats:
    seats: Seats = []
    left = part.count
    for node in sorted(room, key=order):
        seats.append(([node], min(left, room[node])))
        left -= room[node]
        if left <= 0:
            break
    return seats


class StockScheduler(Scheduler):
    """A model of kube-scheduler without the extender.

    It picks the least allocated node that is not tainted, and among equals any.
    """

    def __init__(self, cluster: Cluster, policy: Policy, seed: int) -> None:
        super().__init__(cluster, policy)
        self._random = random.Random(seed)
        self._steering = Steering()

    def follow(self, snapshot: Snapshot, plan: Plan, now: float) -> float:
        """Update the soft taints after a decision, and return when they could next change."""
        self._steering = steer(snapshot, self._policy, plan, self._steering, now)
        return self._steering.requeue_time

    def _seat(self, part: Part, shared: dict[ReplayNode, int], taken: set[ReplayNode]) -> Seats:
        room, avoid = self._room(part, shared, taken), self._steering.avoid
        requests = dict(part.needs.requests)
        counts: dict[ReplayNode, int] = {}

        def entry(node: ReplayNode) -> tuple[bool, float, float, ReplayNode]:
            pods, view = counts.get(node, 0) + 1, node.view
            scored = [r for r in ("cpu", "memory") if view.allocatable.get(r)]
            left = sum(
                (view.free[r] - pods * requests.get(r, 0)) / view.allocatable[r] for r in scored
            )
            return view.name in avoid, -left / len(scored), self._random.random(), node

        heap = [entry(node) for node in room]
        heapq.heapify(heap)
        for _ in range(part.count):
            node = heapq.heappop(heap)[-1]
            counts[node] = counts.get(node, 0) + 1
            if counts[node] < room[node]:
                heapq.heappush(heap, entry(node))
        return [([node], count) for node, count in counts.items()]
