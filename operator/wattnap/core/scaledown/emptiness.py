"""Times how long nodes have been quiet, and puts the empty ones to sleep."""

from collections.abc import Mapping

from wattnap.core.framework.cycle import Cycle, DrainBudget, Pool
from wattnap.core.framework.memory import Key
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import UNLIMITED, Strategy
from wattnap.core.model.rank import BY_ENERGY, steps, worst_first
from wattnap.core.model.snapshot import NodeView
from wattnap.core.model.wear import rested_at
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import MIN_AWAKE, NEVER

Timer = tuple[float, int]
"""Since when a node has been empty or lightly used, and with how many pods."""
QUIET: Key[Mapping[str, Timer]] = Key("quiet", {})
FILLED_AT: Key[Mapping[str, float]] = Key("filled at", {})
"""When each node last ceased to be empty."""

SLEEP_LIMIT = Why(Reason.SLEEP_LIMIT, "maxConcurrentSleeps nodes are on their way down")
_EMPTY = Why(Reason.EMPTY, "it was empty for the idle timeout")
_CLAIMED = Why(Reason.PENDING_POD, "a pending pod fits on it")
_WORN = Why(Reason.CYCLE_LIMIT, "it was shut down maxCyclesPerDay times in the last 24 hours")
_MIN_AWAKE_TIME = Why(Reason.MIN_AWAKE_TIME, "it woke less than minAwakeTime ago")
_RENEWING = Why(Reason.MAX_SLEEP_TIME, "it stays up a while, so that its certificate is renewed")
_RENEWAL_SECONDS = 300

# A drain that failed for one of these is no reason to keep the node once it is empty.
_ABOUT_PODS = frozenset(
    (Reason.DISRUPTION_BUDGET, Reason.DRAIN_TIMEOUT, Reason.NO_ROOM, Reason.POD_ARRIVED)
)


def sleep_empty(cycle: Cycle) -> None:
    """Put the empty nodes to sleep whose time has come, and note what that leaves for drains."""
    before, timers = cycle.recall(QUIET), dict[str, Timer]()
    cycle.drain_budgets = [_sleep_pool(cycle, pool, before, timers) for pool in cycle.named_pools]
    cycle.remember(QUIET, timers)
    if filled := [
        name
        for name, (_, pods) in before.items()
        if not pods and (name not in timers or timers[name][1])
    ]:
        cycle.remember(FILLED_AT, {**cycle.recall(FILLED_AT), **dict.fromkeys(filled, cycle.now)})


def _sleep_pool(
    cycle: Cycle, pool: Pool, before: Mapping[str, Timer], timers: dict[str, Timer]
) -> DrainBudget:
    policy, reasons, spare_nodes = pool.policy, cycle.plan.reasons, pool.advice.keep_nodes
    awake = [node for node in pool.phases[Phase.AWAKE] if node.usable]
    if why := NEVER if policy.sleep.strategy is Strategy.NEVER else pool.paused:
        reasons.update((node.name, why) for node in awake if not node.blocker)
        return DrainBudget(pool, [], 0, 0)

    due_empty: list[NodeView] = []
    light: list[NodeView] = []
    blocked_empty = 0
    most_used = policy.drain.max_utilization
    quiet = [node for node in awake if not node.eviction_blocker and node.utilization <= most_used]
    for node in quiet:
        if node.blocker:
            blocked_empty += not node.workload and node.name not in cycle.claimed
        elif why := _too_soon(cycle, pool, node, before.get(node.name), timers):
            reasons[node.name] = why
            blocked_empty += why is _WORN and not node.workload
        else:
            (light if node.workload else due_empty).append(node)

    above_floor = len(awake) - policy.min_awake
    # A node that was in use a moment ago does not relieve a spare, or hovering load would cycle it.
    surplus = len(due_empty) + blocked_empty - spare_nodes
    slots = free_slots(pool)
    if surplus > 0:
        due_empty.sort(key=lambda n: (worst_first(n, policy.placement), timers[n.name][0], n.name))
        if policy.drain.repacks and policy.placement in BY_ENERGY and not spare_nodes:
            # What is left makes up minAwake, and is not there to be filled.
            due_empty.sort(key=lambda node: -steps(node.profile.idle_watts))
    for index, node in enumerate(due_empty):
        if index >= above_floor:
            reasons[node.name] = MIN_AWAKE
        elif index >= surplus:
            reasons[node.name] = pool.advice.why
        elif index >= slots:
            reasons[node.name] = SLEEP_LIMIT
        else:
            cycle.sleep(node, _EMPTY)
    # Empty nodes that are still waiting have first call on the room above the floor.
    taken = cycle.claimed.union(cycle.kept) if cycle.kept else cycle.claimed
    waiting = sum(not n.workload and not n.blocker and n.name not in taken for n in quiet)
    leaving = max(0, waiting - max(0, spare_nodes - blocked_empty))
    return DrainBudget(pool, light, above_floor - leaving, free_slots(pool))


def free_slots(pool: Pool) -> int:
    """Return how many more of the pool's nodes may start on their way down."""
    if not pool.policy.enforce:
        return UNLIMITED
    draining = sum(not node.state.finishing for node in pool.phases[Phase.DRAINING])
    return pool.policy.max_sleeps - draining - len(pool.phases[Phase.STOPPING]) - pool.sleeps


def backing_off(cycle: Cycle, node: NodeView) -> bool:
    """Return whether a failure keeps the node awake, even if no pod would have to be evicted."""
    cycle.requeue_at(node.state.retry_at)
    return cycle.now < node.state.retry_at and node.state.why.reason not in _ABOUT_PODS


def _too_soon(
    cycle: Cycle, pool: Pool, node: NodeView, before: Timer | None, timers: dict[str, Timer]
) -> Why | None:
    """Run the node's timer, which starts again when a pod arrives and when the last one leaves."""
    now, sleep, state = cycle.now, pool.policy.sleep, node.state
    pods = len(node.workload)
    since = before[0] if before and (pods == before[1] or 0 < pods < before[1]) else now
    timers[node.name] = (since, pods)
    if node.name in cycle.claimed or node.name in cycle.kept:
        return cycle.kept.get(node.name, _CLAIMED)
    if now < state.retry_at and (backing_off(cycle, node) or pods):
        return state.why
    if sleep.cycles_per_day and now < (rested := rested_at(state.shutdowns, sleep.cycles_per_day)):
        cycle.requeue_at(rested)
        return _WORN
    advised = None if pods else pool.advice.empty_seconds
    idle_until = since + (sleep.timeout_seconds(node.profile) if advised is None else advised)
    awake_until, too_fresh = state.woke_at + sleep.min_awake_seconds, _MIN_AWAKE_TIME
    longest = pool.policy.upkeep.max_sleep_seconds
    if state.shutdowns and state.woke_at >= state.shutdowns[-1] + longest:
        renewed_at = state.woke_at + min(_RENEWAL_SECONDS, longest / 2)
        if renewed_at > awake_until:
            awake_until, too_fresh = renewed_at, _RENEWING
    if now >= idle_until and now >= awake_until:
        return None
    if idle_until < awake_until:
        cycle.requeue_at(awake_until)
        return too_fresh
    cycle.requeue_at(idle_until)
    return pool.advice.timing
