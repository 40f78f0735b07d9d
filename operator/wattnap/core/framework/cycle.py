"""The working state of one decision, which its stages share."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from wattnap.core.energy.rules import Rule
from wattnap.core.framework.drain_history import DrainHistory
from wattnap.core.framework.headroom import Headroom
from wattnap.core.framework.memory import Key, Memory
from wattnap.core.framework.strategy import Advice
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Order, Plan
from wattnap.core.model.policy import Policy, PoolPolicy, Strategy
from wattnap.core.model.rank import BY_ENERGY
from wattnap.core.model.snapshot import NodeView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.core.scheduling.simulation import Simulation
from wattnap.core.scheduling.spreading import Spreading

T = TypeVar("T")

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

    @property
    def consolidates(self) -> bool:
        """Whether the policy lets pods be moved for the sake of watts."""
        policy = self.policy
        wanted = policy.placement in BY_ENERGY and policy.drain.payback_seconds > 0
        sleeps = policy.enforce and policy.sleep.strategy is not Strategy.NEVER
        return wanted and sleeps and not self.paused

    @property
    def repacks(self) -> bool:
        """Whether the search for the cheapest set of nodes chooses the pool's drains."""
        return self.policy.drain.repacks and self.consolidates

    def exempts(self, priority: float) -> bool:
        """Return whether pods of this priority are exempt from the pool's caps."""
        rules = self.policy.rules
        return rules is not None and priority >= rules.exempt_priority


@dataclass(slots=True)
class DrainBudget:
    """The nodes and the concurrent sleeps that a pool's empty nodes leave for drains."""

    pool: Pool
    light: list[NodeView]
    """Lightly used nodes whose timers have run out."""
    above_floor: int
    slots: int


class Cycle:
    """One decision in the making. Its fields are what the stages hand to each other."""

    def __init__(
        self, snapshot: Snapshot, policy: Policy, now: float, memory: Memory | None = None
    ) -> None:
        self.snapshot = snapshot
        self.policy = policy
        self.now = now
        self._remembered = dict(memory.values) if memory else {}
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
        """What became of the pods that drains have evicted."""
        self.moving = False
        """Whether a drain is moving pods, so that the free room is not settled."""
        self.drain_budgets: list[DrainBudget] = []
        stale = None if snapshot.fresh else _STALE
        self.pools = {name: Pool(name, each, each.paused or stale) for name, each in policy.items()}
        self.named_pools = list(self.pools.values())
        self.pools[""] = Pool("", _NO_POOL, None)
        phases = {name: pool.phases for name, pool in self.pools.items()}
        for node in snapshot.nodes:
            phases[node.pool][node.state.phase].append(node)

    @property
    def memory(self) -> Memory:
        """The memory for the next decision."""
        return Memory(self._remembered)

    def recall(self, key: Key[T]) -> T:
        """Return the value that was last remembered under the key, in this decision or before."""
        value: T = self._remembered.get(key, key.default)
        return value

    def remember(self, key: Key[T], value: T) -> None:
        """Keep the value until a stage remembers another under the key."""
        self._remembered[key] = value

    @cached_property
    def simulation(self) -> Simulation:
        """The scratch copy of the cluster on which all stages place pods, made on first use."""
        return Simulation(self.snapshot.nodes)

    @cached_property
    def spreading(self) -> Spreading:
        """The count of nodes for each group of replicas, made on first use."""
        return Spreading(self.snapshot.nodes)

    @cached_property
    def _racks_in_use(self) -> set[int]:
        return {node.rack for node in self.snapshot.nodes if node.state.phase is not Phase.ASLEEP}

    def dependency_watts(self, node: NodeView) -> float:
        """Return the watts of the equipment that would be switched on for this node alone."""
        return node.shared_watts if node.rack and node.rack not in self._racks_in_use else 0

    def usable(self, phase: Phase) -> list[NodeView]:
        """Return the usable nodes of all pools that are in this phase."""
        return [node for pool in self.pools.values() for node in pool.phases[phase] if node.usable]

    def requeue_at(self, time: float) -> None:
        """Ask for another decision at this time, if it is in the future and the earliest so far."""
        if self.now < time < self.plan.requeue_time:
            self.plan.requeue_time = time

    def forbids(self, node: NodeView, priority: float = -math.inf) -> Rule | None:
        """Return the rule that forbids waking the node for pods of this priority, or None."""
        pool = self.pools[node.pool]
        if pool.headroom is None or node.name in self.wanted or pool.exempts(priority):
            return None
        return None if node.state.phase is Phase.WAKING else pool.headroom.forbids(node)

    def wake(self, node: NodeView, why: Why, *, capped: bool = False) -> None:
        """Mark the node as wanted, and order a wake if it needs one and the pool's limits allow.

        With `capped`, the wake is left out if a rule forbids it.
        """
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
        """Order the node to sleep or, in an observed pool, record that it would."""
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
