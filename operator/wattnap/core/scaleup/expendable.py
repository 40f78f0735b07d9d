"""Leaves expendable pods out of the demand, so that they use spare room and wake no node."""

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why

EXPENDABLE = Why(
    Reason.EXPENDABLE, "its priority is below drain.expendableBelowPriority, so it wakes no node"
)


def drop_expendable(cycle: Cycle) -> None:
    """Drop each pending pod that is expendable in every pool which has a node that suits it."""
    if not (pending := cycle.snapshot.pending):
        return
    cutoff = max(pool.policy.drain.expendable_below for pool in cycle.pools.values())
    if all(pod.priority >= cutoff for pod in pending):
        return
    verdicts: dict[object, bool] = {}
    kept = []
    for pod in pending:
        if pod.priority < cutoff and (pod.needs, pod.priority) not in verdicts:
            verdicts[pod.needs, pod.priority] = is_expendable(cycle, pod)
        if not verdicts.get((pod.needs, pod.priority)):
            kept.append(pod)
        elif pod.unschedulable:
            cycle.plan.unserved[pod.key] = EXPENDABLE
    cycle.snapshot = replace(cycle.snapshot, pending=kept)


def is_expendable(cycle: Cycle, pod: PodView) -> bool:
    """Return whether the pod's priority is too low for every pool that has a node to suit it."""
    if all(pod.priority >= pool.policy.drain.expendable_below for pool in cycle.pools.values()):
        return False
    return not any(
        pod.needs.suits(node.name, node.labels, node.taints)
        for pool in cycle.pools.values()
        if pool.name and pool.policy.enforce and pod.priority >= pool.policy.drain.expendable_below
        for nodes in pool.phases.values()
        for node in nodes
    )
