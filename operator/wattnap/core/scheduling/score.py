"""The strict order in which the extender fills nodes, for the operator and the replay alike."""

from collections.abc import Collection

from wattnap.core.model.policy import Policy, PoolPolicy, Strategy
from wattnap.core.model.rank import Placement, grades
from wattnap.core.model.snapshot import NodeView

Preference = tuple[bool, int, bool, float, float]
"""Lower is better."""


def grading(policy: PoolPolicy) -> tuple[Placement, bool]:
    """Return the arguments of `grades` for a pool: its placement, and whether it never sleeps."""
    return policy.placement, policy.sleep.strategy is Strategy.NEVER


def steered_grades(nodes: Collection[NodeView], policy: Policy) -> dict[str, int]:
    """Return the grade of each node in an enforced pool.

    Pools with the same placement are graded together.
    """
    by_placement: dict[tuple[Placement, bool], list[NodeView]] = {}
    for node in nodes:
        if (pool := policy.get(node.pool)) and pool.enforce:
            by_placement.setdefault(grading(pool), []).append(node)
    graded: dict[str, int] = {}
    for how, alike in by_placement.items():
        graded |= grades(alike, *how)
    return graded


def preference(node: NodeView, grade: int, avoided: bool, added_share: float = 0) -> Preference:
    """Return a node's sort key for the next pod: the best grade, and in it the fullest node.

    `added_share` is the load that the node's view does not show yet.
    """
    shunned = avoided or any(taint.effect == "PreferNoSchedule" for taint in node.taints)
    could_sleep = not (node.workload or node.blocker or added_share)
    return shunned, grade, could_sleep, 0, -node.utilization - added_share


def emptying_together(order: Preference, ends_at: float, node_ends_at: float) -> Preference:
    """Return the sort key for a pod with a time limit, given when the node's pods will have ended.

    Among the nodes in use, it prefers the one that it would keep on for the least extra time.
    """
    shunned, grade, could_sleep, _, fullness = order
    return (
        shunned,
        grade,
        could_sleep,
        0 if could_sleep else max(0, ends_at - node_ends_at),
        fullness,
    )
