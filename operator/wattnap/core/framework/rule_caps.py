"""Works out the cap that each pool's rules put on it, for the later stages to keep."""

from collections.abc import Mapping

from wattnap.core.energy.caps import Cap, cap_in_force
from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.headroom import Headroom
from wattnap.core.framework.memory import Key

CAPS: Key[Mapping[str, Cap]] = Key("caps", {})
"""The cap of each pool that has rules. Hysteresis and ramps go on from it."""


def apply_caps(cycle: Cycle) -> None:
    """Judge each pool's rules, and give a pool that they cap its headroom."""
    snapshot = cycle.snapshot
    for pool in cycle.named_pools:
        if rules := pool.policy.rules:
            before = cycle.recall(CAPS).get(pool.name) or Cap()
            month_kwh = snapshot.month_kwh.get(pool.name, 0)
            cap = cap_in_force(rules, snapshot.signals, month_kwh, before, cycle.now)
            cycle.plan.caps[pool.name] = cap
            cycle.requeue_at(cap.valid_until)
            if cap.nodes_rule or cap.watts_rule:
                pool.headroom = Headroom(cap, (n for nodes in pool.phases.values() for n in nodes))
    cycle.remember(CAPS, cycle.plan.caps)
