"""Fills minAwake with the nodes that idle most cheaply, under the Standard preset."""

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.model.device import Phase
from wattnap.core.model.rank import SAME_GRADE_STEPS, steps
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.move_costs import boot_joules, shutdown_joules
from wattnap.core.scaleup.floors import MIN_AWAKE

_RELIEF = Why(Reason.MIN_AWAKE, "it is to make up minAwake in place of a node that draws more")


def relieve_floor(cycle: Cycle) -> None:
    """Wake a thriftier node if an empty one is on only for minAwake. That one then sleeps."""
    for pool in cycle.named_pools:
        if pool.policy.min_awake and pool.repacks:
            _relieve(cycle, pool)


def _relieve(cycle: Cycle, pool: Pool) -> None:
    spares = pool.advice.spare_nodes or pool.advice.keep_nodes or pool.advice.among
    if spares or pool.wakes or pool.phases[Phase.WAKING]:
        return
    reasons = cycle.plan.reasons
    idle = [n for n in pool.phases[Phase.AWAKE] if reasons.get(n.name) is MIN_AWAKE]
    dear = max((node for node in idle if not node.workload), key=_idle_watts, default=None)
    if dear is None or not dear.profile.trusted:
        return
    sleepers = (
        node
        for node in pool.phases[Phase.ASLEEP]
        if node.usable and node.profile.trusted and not (node.blocker or node.state.failures)
    )
    cheap = min(sleepers, key=lambda n: _idle_watts(n) + cycle.dependency_watts(n), default=None)
    if (
        cheap is None
        or steps(dear.profile.idle_watts / cheap.profile.idle_watts) <= SAME_GRADE_STEPS
    ):
        return
    saved_watts = _idle_watts(dear) - _idle_watts(cheap) - cycle.dependency_watts(cheap)
    if saved_watts * pool.policy.drain.payback_seconds > boot_joules(cheap) + shutdown_joules(dear):
        cycle.wake(cheap, _RELIEF, capped=True)


def _idle_watts(node: NodeView) -> float:
    return node.profile.idle_watts - node.profile.off_watts
