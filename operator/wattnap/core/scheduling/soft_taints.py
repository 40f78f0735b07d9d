"""Says which nodes kube-scheduler should use last, so that they empty, and how all of them rank.

A soft taint has only two levels: the scheduler spreads pods over the open nodes, and once those
are full over the tainted ones. So as few nodes are left open as will take the next pods. This is
apart from `decide`, since a replay with the extender has no use for it.
"""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.model.constraints import how_many
from wattnap.core.model.device import LONG_AGO, Phase
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy, PoolPolicy, Strategy
from wattnap.core.model.rank import cpus, grades
from wattnap.core.model.snapshot import NodeView, Snapshot
from wattnap.core.reasons import Reason
from wattnap.core.scheduling.score import grading

OPEN_SECONDS = 30
"""A node that lost its taint, or woke, gets none for this long."""
RELABEL_SECONDS = 60
_AMPLE_NODES = 0.5
"""A node in use is tainted once those before it have this much room, and until they have none."""


class Steering(Struct, frozen=True):
    """The marks that the nodes should have, which are also what the next call remembers."""

    avoid: frozenset[str] = frozenset()
    opened_at: Mapping[str, float] = {}
    requeue_time: float = math.inf


class Ranking(Struct, frozen=True):
    """The grade that each node's rank label should have, and when the grades last changed."""

    grades: Mapping[str, int] = {}
    changed_at: float = LONG_AGO


def steer(snapshot: Snapshot, policy: Policy, plan: Plan, before: Steering, now: float) -> Steering:
    """Choose the nodes to taint as PreferNoSchedule, so that new pods go to the others."""
    pools: dict[str, list[NodeView]] = {name: [] for name, each in policy.items() if each.enforce}
    for node in snapshot.nodes:
        steerable = node.state.phase is Phase.AWAKE and node.usable and not node.blocker
        if steerable and node.pool in pools:
            pools[node.pool].append(node)
    # A pod that the scheduler has given up on is not about to take any room.
    coming = (pod.needs.requests for pod in snapshot.pending if not pod.unschedulable)
    coming_cpus = sum(dict(requests).get("cpu", 0) for requests in coming) / 1000

    avoid, requeue_time = set(plan.avoid), math.inf
    for name, nodes in pools.items():
        for node in _to_empty(nodes, policy[name], before.avoid, coming_cpus, now):
            due = max(before.opened_at.get(node.name, LONG_AGO), node.state.woke_at) + OPEN_SECONDS
            if node.name in before.avoid or now >= due:
                avoid.add(node.name)
            else:
                requeue_time = min(requeue_time, due)
    avoid -= plan.homes
    opened_at = {name: at for name, at in before.opened_at.items() if now < at + OPEN_SECONDS}
    opened_at.update(dict.fromkeys(before.avoid - avoid, now))
    return Steering(frozenset(avoid), opened_at, requeue_time)


def _to_empty(
    nodes: list[NodeView],
    policy: PoolPolicy,
    avoided: frozenset[str],
    coming_cpus: float,
    now: float,
) -> list[NodeView]:
    grade = grades(nodes, *grading(policy))
    sleeps = policy.sleep.strategy is not Strategy.NEVER and not policy.paused
    if sleeps and max(grade.values(), default=1) == 1 and not any(n.workload for n in nodes):
        # Equal and empty nodes give nothing to choose between, so nothing is written.
        return [node for node in nodes if node.name in avoided]
    worst_empty = max((grade[node.name] for node in nodes if not node.workload), default=0)
    stuck = {node.name for node in nodes if _cannot_empty(node, now)}
    nodes.sort(key=lambda n: (not n.workload, n.name in avoided, -n.utilization))
    nodes.sort(key=lambda n: (grade[n.name], n.name not in stuck))

    found: list[NodeView] = []
    room = room_in_better = -coming_cpus
    for index, node in enumerate(nodes):
        if index and grade[node.name] != grade[nodes[index - 1].name]:
            room_in_better = room
        # Were a good empty node tainted like a bad one, a burst would land on both alike.
        packs = sleeps and index >= policy.min_awake and grade[node.name] >= worst_empty
        before_it = room if packs and node.name not in stuck else room_in_better
        in_use = node.workload and node.name not in avoided
        if before_it > 0 and not (in_use and before_it < _AMPLE_NODES * cpus(node)):
            found.append(node)
        room += _room_cpus(node)
    return found


def _cannot_empty(node: NodeView, now: float) -> bool:
    """Return whether the node is kept awake by a pod that stays, or by a drain that failed.

    A Job does not count, since it ends by itself.
    """
    blocked = (
        node.eviction_blocker is not None and node.eviction_blocker.reason is not Reason.RUNNING_JOB
    )
    return blocked or now < node.state.retry_at


def _room_cpus(node: NodeView) -> float:
    """Return the node's free CPUs, or 0 unless it would take another pod like its latest."""
    if node.workload and not how_many(node.workload[-1].needs.requests, node.free, 1):
        return 0
    return cpus(node) * (1 - node.utilization)


def label(snapshot: Snapshot, policy: Policy, before: Ranking, now: float) -> Ranking:
    """Return the grade of each node in an enforced pool that has more than one grade."""
    pools: dict[str, list[NodeView]] = {name: [] for name, each in policy.items() if each.enforce}
    for node in snapshot.nodes:
        if node.pool in pools:
            # A hold or a silent BMC must not renumber the pool.
            pools[node.pool].append(replace(node, blocker=None) if node.blocker else node)
    wanted: dict[str, int] = {}
    for name, nodes in pools.items():
        graded = grades(nodes, *grading(policy[name]))
        if max(graded.values(), default=1) > 1:
            wanted |= graded
    if wanted == before.grades:
        return before
    if now >= before.changed_at + RELABEL_SECONDS:
        return Ranking(wanted, now)
    managed = (node.name for nodes in pools.values() for node in nodes)
    held = {n: grade for n in managed if (grade := before.grades.get(n) or wanted.get(n))}
    return Ranking(held, before.changed_at)
