"""The working state of one decision, which its stages share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from wattnap.core.energy.caps import Cap, cap_in_force
from wattnap.core.energy.rules import Rule
from wattnap.core.framework.drain_history import DrainHistory
from wattnap.core.framework.headroom import Headroom
from wattnap.core.framework.strategy import Advice
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Order, Plan
from wattnap.core.model.policy import Policy, PoolPolicy
from wattnap.core.model.snapshot import NodeView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.core.scheduling.simulation import Simulation
from wattnap.core.scheduling.spreading import Spreading

_WAKE_LIMIT = Why(Reason.WAKE_LIMIT, "it is wanted, but maxConcurrentWakes nodes are booting")
_NO_ADVICE = Advice()
_NO_HISTORY = DrainHistory()
_PHASES = tuple(Phase)
_NO_POOL = PoolPolicy(enforce=False)
_STALE = Why(Reason.STALE_CACHE, "the operator's view of the cluster may be out of date")


@dataclass(slots=True)
class Pool:
    """One pool's nodes. The nodes outside every pool make one too, which is not enforced."""

    name: str
    policy: PoolPolicy
    paused: Why | None
    phases: dict[Phase, list[NodeView]] = field(default_factory=lambda: {p: [] for p in _PHASES})
    advice: Advice = _NO_ADVICE
    wakes: int = 0
    """Orders to power on given so far."""
    sleeps: int = 0
    headroom: Headroom | None = None
    """Set while a rule caps the pool."""

    def exempts(self, priority: float) -> bool:
        rules = self.policy.rules
        return rules is not None and priority >= rules.exempt_priority


class Cycle:
    def __init__(
        self, snapshot: Snapshot, policy: Policy, now: float, filled_at: Mapping[str, float]
    ) -> None:
        self.snapshot = snapshot
        self.now = now
        self.filled_at = filled_at
        self.plan = Plan()
        self.claimed: set[str] = set()
        """Nodes that pending pods are to use."""
        self.kept: dict[str, Why] = {}
        """What must stay on for an expected pod, a booking or a dependency."""
        self.exempt: set[str] = set()
        """Those that are claimed for pods that may exceed a cap."""
        self.wanted: set[str] = set()
        """Nodes that are not awake, and were chosen to be."""
        self.history = _NO_HISTORY
        self.quiet: dict[str, tuple[float, int]] = {}
        stale = None if snapshot.fresh else _STALE
        self.pools = {name: Pool(name, each, each.paused or stale) for name, each in policy.items()}
        self.pools[""] = Pool("", _NO_POOL, None)
        phases = {name: pool.phases for name, pool in self.pools.items()}
        for node in snapshot.nodes:
            phases[node.pool][node.state.phase].append(node)

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.snapshot.nodes)

    @cached_property
    def spreading(self) -> Spreading:
        return Spreading(self.snapshot.nodes)

    @cached_property
    def _racks_in_use(self) -> set[int]:
        return {node.rack for node in self.snapshot.nodes if node.state.phase is not Phase.ASLEEP}

    def dependency_watts(self, node: NodeView) -> float:
        """Return the watts of the equipment that would be switched on for this node alone."""
        return node.shared_watts if node.rack and node.rack not in self._racks_in_use else 0

    def usable(self, phase: Phase) -> list[NodeView]:
        return [node for pool in self.pools.values() for node in pool.phases[phase] if node.usable]

    def requeue_at(self, time: float) -> None:
        if self.now < time < self.plan.requeue_time:
            self.plan.requeue_time = time

    def apply_rules(self, pool: Pool, before: Cap) -> None:
        if rules := pool.policy.rules:
            month_kwh = self.snapshot.month_kwh.get(pool.name, 0)
            cap = cap_in_force(rules, self.snapshot.signals, month_kwh, before, self.now)
            self.plan.caps[pool.name] = cap
            self.requeue_at(cap.valid_until)
            if cap.nodes_rule or cap.watts_rule:
                pool.headroom = Headroom(cap, (n for nodes in pool.phases.values() for n in nodes))

    def forbids(self, node: NodeView, priority: float = -math.inf) -> Rule | None:
        """The rule against waking the node for pods of this priority."""
        pool = self.pools[node.pool]
        if pool.headroom is None or node.name in self.wanted or pool.exempts(priority):
            return None
        return None if node.state.phase is Phase.WAKING else pool.headroom.forbids(node)

    def wake(self, node: NodeView, why: Why, *, capped: bool = False) -> None:
        """With `capped`, the wake is left out if a rule forbids it."""
        if node.name in self.wanted or (capped and self.forbids(node)):
            return
        self.wanted.add(node.name)
        pool = self.pools[node.pool]
        if pool.headroom and node.state.phase not in (Phase.WAKING, Phase.FAILED):
            pool.headroom.open(node)
        if node.state.phase is Phase.ASLEEP:
            if pool.wakes + len(pool.phases[Phase.WAKING]) >= pool.policy.max_wakes:
                self.plan.reasons[node.name] = _WAKE_LIMIT
                return
            pool.wakes += 1
        self.plan.orders[node.name] = Order(True, why)

    def sleep(self, node: NodeView, why: Why) -> None:
        pool = self.pools[node.pool]
        pool.sleeps += 1
        if pool.policy.enforce:
            moves = frozenset(pod.uid for pod in node.workload)
            self.plan.orders[node.name] = Order(False, why, moves)
        else:
            self.plan.would_sleep.add(node.name)
            self.plan.reasons[node.name] = Why(
                Reason.WOULD_SLEEP, f"{why.message}; under Enforce it would sleep"
            )
