"""Sorts the nodes for a repack: those whose pods may move, those that are unused, and the rest.

A search takes only a part of a large cluster at a time, so that its cost does not grow with it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.model.constraints import Needs, how_many
from wattnap.core.model.device import Phase
from wattnap.core.model.rank import Placement, rank, steps
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.consolidation import Steady, leaves_at
from wattnap.core.scaledown.drain import evictions_left, stays
from wattnap.core.scaledown.move_costs import against_moving
from wattnap.core.scaledown.reschedule import movers, successor
from wattnap.core.scaledown.savings import running_watts, used_cpus

MOST_MOVABLE = 24
_MOST_STAYING = 32
_MOST_UNUSED = 32
_HOMES_PER_NEED = 4
_SAME_WATTS = 1.06
_SETTLING = Why(Reason.IDLE_TIMEOUT, "it woke or gained a pod too recently for its pods to move")
_READINESS = (Phase.AWAKE, Phase.WAKING, Phase.ASLEEP)


@dataclass(frozen=True, slots=True)
class Choices:
    """The nodes that a search chooses among, and the limits of their pools."""

    movable: Sequence[NodeView]
    """Nodes whose pods may be moved, the most wasteful first."""
    unused: Sequence[NodeView]
    """Nodes that are empty, booting or asleep."""
    staying: Sequence[NodeView]
    """Nodes that are on anyway, and may take pods."""
    payback_seconds: float
    evictions_left: Mapping[str, int]
    floor: Mapping[str, int]
    """How many of each pool's movable and unused nodes have to be awake."""


@dataclass(slots=True)
class Sorted:
    """The nodes of the pools that repack."""

    movable: list[NodeView] = field(default_factory=list)
    settling: list[NodeView] = field(default_factory=list)
    """Nodes whose pods may be moved once the idle timeout has passed."""
    reasons: dict[str, Why] = field(default_factory=dict)


def sort_nodes(cycle: Cycle, pools: Sequence[Pool], steady: Steady) -> Sorted:
    """Sort the pools' busy nodes into those that may be drained now, soon, or not at all."""
    found = Sorted()
    for pool in pools:
        sleep = pool.policy.sleep
        for node in pool.phases[Phase.AWAKE]:
            if not node.workload or not may_drain(cycle, node):
                continue
            due = leaves_at(pool, node, steady[node.name][0])
            cycle.requeue_at(due)
            if why := against_moving(cycle, node):
                found.reasons[node.name] = why
            elif cycle.now >= due:
                found.movable.append(node)
            elif cycle.now < node.state.retry_at:
                found.reasons[node.name] = node.state.why
            else:
                found.reasons[node.name] = _SETTLING
                if due <= cycle.now + sleep.timeout_seconds(node.profile):
                    found.settling.append(node)
    return found


def may_drain(cycle: Cycle, node: NodeView) -> bool:
    """Return whether nothing but its timers keeps the node from being drained."""
    wanted = node.name in cycle.kept or node.name in cycle.claimed
    return node.usable and not (node.eviction_blocker or node.blocker or wanted)


def choose_from(cycle: Cycle, pools: Sequence[Pool], movable: list[NodeView], turn: int) -> Choices:
    """Return the part of the cluster to search. Each `turn` takes the next of the movable nodes."""
    movable = sorted(movable, key=lambda node: (-_watts_per_used_cpu(node), node.name))
    start = turn * MOST_MOVABLE // 2 % len(movable) if len(movable) > MOST_MOVABLE else 0
    movable = movable[start : start + MOST_MOVABLE]
    needs = {successor(pod).needs: None for node in movable for pod in movers(cycle, node)}
    unused = _unused(cycle, pools, movable, list(needs))
    taken = {node.name for node in (*movable, *unused)}
    payback = min(pool.policy.drain.payback_seconds for pool in pools)
    others = [node for node in cycle.usable(Phase.AWAKE) if node.name not in taken]
    elsewhere = Counter(node.pool for node in others if node.workload or stays(cycle, node))
    budgets = {pool.name: evictions_left(cycle, pool) for pool in pools}
    # Pods follow young Jobs to their nodes at most once in an hour.
    calm = all(budgets[pool.name] == pool.policy.drain.evictions_per_hour for pool in pools)
    spared_watts = calm * _SAME_WATTS * max(node.profile.idle_watts for node in movable)
    staying = [node for node in others if _lasts(cycle, node, payback, spared_watts)]
    return Choices(
        movable,
        unused,
        _best_homes(cycle, staying, list(needs)),
        payback,
        budgets,
        {
            p.name: p.policy.min_awake - p.policy.sleep.spare_nodes - elsewhere[p.name]
            for p in pools
        },
    )


def _watts_per_used_cpu(node: NodeView) -> float:
    return running_watts(node, used_cpus(node)) / max(used_cpus(node), 0.01)


def _unused(
    cycle: Cycle, pools: Sequence[Pool], movable: list[NodeView], needs: list[Needs]
) -> list[NodeView]:
    """Return a few of each kind of node that has no pods, so that every kind is on offer."""
    # Assumed watts are no reason to boot a machine.
    known_watts = all(node.profile.trusted for node in movable)
    choosy = list({(n.node_affinity, n.volume_affinity, n.tolerations): n for n in needs}.values())
    kinds: defaultdict[Hashable, list[NodeView]] = defaultdict(list)
    for pool in pools:
        for node in (each for phase in _READINESS for each in pool.phases[phase]):
            if node.workload or node.blocker or node.name in cycle.claimed or not node.usable:
                continue
            if node.state.phase is not Phase.ASLEEP:
                if node.name in cycle.kept:
                    continue
            elif node.state.failures or not (known_watts and node.profile.trusted):
                continue
            suits = [each.suits(node.name, node.labels, node.taints) for each in choosy]
            if any(suits) or pool.policy.min_awake:
                size = node.allocatable.get("cpu"), steps(node.allocatable.get("memory", 1)) // 5
                watts = steps(node.profile.idle_watts + cycle.dependency_watts(node)) // 5
                kinds[pool.name, watts, *size, *suits, *sorted(node.allocatable)].append(node)
    by_turn = [(turn, node) for kind in kinds.values() for turn, node in enumerate(kind)]
    by_turn.sort(key=lambda each: (each[0], each[1].profile.idle_watts))
    return [node for _, node in by_turn[:_MOST_UNUSED]]


def _lasts(cycle: Cycle, node: NodeView, payback_seconds: float, spared_watts: float) -> bool:
    """Whether pods that move to this awake node are likely to stay there.

    A node that only young Jobs keep awake may soon be free again. It takes pods only if it idles
    at no more than `spared_watts`.
    """
    if not (stays(cycle, node) or node.name in cycle.kept):
        return False
    if (
        node.blocker
        or not node.eviction_blocker
        or node.eviction_blocker.reason is not Reason.RUNNING_JOB
    ):
        return True
    began = min((p.working_since for p in node.workload if p.working_since), default=cycle.now)
    return node.profile.idle_watts <= spared_watts or cycle.now >= began + payback_seconds


def _best_homes(cycle: Cycle, staying: list[NodeView], needs: list[Needs]) -> list[NodeView]:
    """Return the nodes least likely to be drained later, and a few for each kind of pod."""
    if len(staying) <= _MOST_STAYING:
        return staying
    staying.sort(
        key=lambda n: (
            not (n.eviction_blocker or n.blocker),
            rank(n, Placement.ENERGY),
            -n.utilization,
        )
    )
    found: dict[str, NodeView] = {}
    wanted = max(_HOMES_PER_NEED, _MOST_STAYING // max(len(needs), 1))
    for each in needs:
        fitting = (
            node
            for node in staying
            if how_many(each.requests, cycle.simulation.room(node), 2) > (node.name not in found)
            and each.suits(node.name, node.labels, node.taints)
        )
        found.update((node.name, node) for node, _ in zip(fitting, range(wanted), strict=False))
    roomy = sorted(staying, key=lambda node: node.utilization)
    found.update((node.name, node) for node in roomy[:_HOMES_PER_NEED])
    return list(found.values())
