"""Asks each pool's strategy how many empty nodes to have, and keeps what it learns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from wattnap.core.forecast.shapes import Shapes, mean_hardware
from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.framework.memory import Key
from wattnap.core.framework.strategy import SPARE, Advice, Hardware, Learner, Situation, Supply
from wattnap.core.model.device import Phase
from wattnap.core.model.job_events import WorkEvent
from wattnap.core.model.policy import PoolPolicy, Strategy
from wattnap.core.model.profile import Profile
from wattnap.core.reasons import Reason

FORMAT_VERSION = 1
_RECOUNT_SECONDS = 3600
_READY = (Phase.AWAKE, Phase.WAKING)


class Learned:
    """One pool's strategy and what it has learned.

    It changes in place, so a Memory serves for only one decision.
    """

    def __init__(self, strategy: Strategy, learner: Learner | None = None) -> None:
        self.strategy = strategy
        self.learner: Learner = learner or _learner_type(strategy)()
        self._shapes: tuple[float, Shapes] | None = None

    def shapes(self, pool: Pool, now: float) -> Shapes:
        """Return what is known of the pool's nodes, which is looked at again only now and then."""
        count, known = sum(map(len, pool.phases.values())), self._shapes
        if not known or known[1].hardware.nodes != count or now >= known[0]:
            nodes = [node for each in pool.phases.values() for node in each]
            placement = pool.policy.placement
            same = known and known[1].holds_for(nodes, placement) and known[1]
            known = self._shapes = now + _RECOUNT_SECONDS, same or Shapes(nodes, placement)
        return known[1]

    def hardware(self, pool: Pool, now: float) -> Hardware:
        """Return the pool's size and mean profile."""
        return self.shapes(pool, now).hardware


LEARNED: Key[Mapping[str, Learned]] = Key("learned", {})
"""What each pool whose strategy learns has learned."""


def ask_strategies(cycle: Cycle) -> None:
    """Give each pool its strategy's advice. The pending pods must have claimed their nodes."""
    learned = {name: each for name, each in cycle.recall(LEARNED).items() if name in cycle.policy}
    for pool in cycle.named_pools:
        pool.advice = advise(cycle, pool, learned)
    cycle.remember(LEARNED, learned)


def advise(cycle: Cycle, pool: Pool, learned: dict[str, Learned]) -> Advice:
    """Return how many empty nodes the pool should have, and let its strategy learn."""
    sleep, now = pool.policy.sleep, cycle.now
    if not sleep.learns or not any(pool.phases.values()):
        return Advice(sleep.spare_nodes, sleep.spare_nodes)
    known = learned.get(pool.name)
    if known is None or known.strategy is not sleep.strategy:
        known = learned[pool.name] = Learned(sleep.strategy)
    events = [event for event in cycle.snapshot.events if event.work.pool == pool.name]
    shapes = known.shapes(pool, now)
    situation = Situation(
        pool.policy,
        shapes.hardware,
        now,
        short=bool(cycle.claimed) and _is_short(cycle, pool),
        supply=partial(_supply, cycle, pool),
        shapes=shapes,
    )
    advice = known.learner.advise(events, situation)
    cycle.requeue_at(advice.requeue_time)
    if least := sleep.spare_nodes:
        why = SPARE if least >= advice.keep_nodes else advice.why
        spare, keep = max(least, advice.spare_nodes), max(least, advice.keep_nodes)
        return replace(advice, spare_nodes=spare, keep_nodes=keep, why=why)
    return advice


def train(events: Sequence[WorkEvent], policy: PoolPolicy, profiles: Sequence[Profile]) -> Learned:
    """Learn from the past of one pool, oldest first, given the profile of each of its nodes."""
    learned = Learned(policy.sleep.strategy)
    if events:
        learned.learner.advise(events, Situation(policy, mean_hardware(profiles), events[-1].time))
    learned.learner.restart()
    return learned


def describe(learned: Learned) -> dict[str, Any]:
    """Return the status fields of `api.v1alpha1.workload.Forecast`."""
    return learned.learner.describe()


def dump(learned: Learned) -> dict[str, Any]:
    """Return what was learned as plain JSON values, under 100 kB.

    Work in flight is left out: report it again after `load`.
    """
    head = {"version": FORMAT_VERSION, "strategy": learned.strategy.value}
    return head | {"state": learned.learner.dump()}


def load(data: Mapping[str, Any]) -> Learned | None:
    """Restore the result of `dump`, or return None if it is damaged or from a later release.

    The strategy then learns afresh.
    """
    try:
        strategy = Strategy(data["strategy"])
        if data["version"] != FORMAT_VERSION:
            return None
        learner = _learner_type(strategy).load(data["state"])
    except (KeyError, TypeError, ValueError):
        return None
    learner.restart()
    return Learned(strategy, learner)


def _learner_type(strategy: Strategy) -> Any:
    # Imported late, so that only those who use Adaptive load NumPy.
    if strategy is Strategy.ADAPTIVE:
        from wattnap.core.forecast.adaptive import Adaptive

        return Adaptive
    if strategy is Strategy.WDPM:
        from wattnap.core.forecast.wdpm import Wdpm

        return Wdpm
    raise ValueError(f"the strategy {strategy} learns nothing")


def _is_short(cycle: Cycle, pool: Pool) -> bool:
    claimed, reasons = cycle.claimed, cycle.plan.reasons
    return (
        any(node.name in claimed for node in pool.phases[Phase.WAKING])
        or any(node.name in claimed for node in pool.phases[Phase.STOPPING])
        or pool.wakes > 0
        or any(why.reason is Reason.WAKE_LIMIT for why in reasons.values())
    )


def _supply(cycle: Cycle, pool: Pool, among: frozenset[str] | None = None) -> Supply:
    claimed = cycle.claimed
    ready = free = half_empty = 0
    room = 0.0
    for phase, nodes in pool.phases.items():
        empty = 0
        for node in nodes if among is None else [n for n in nodes if n.name in among]:
            if not node.workload:
                empty += node.usable and node.name not in claimed
            elif node.utilization < 1:
                room += 1 - node.utilization
                half_empty += node.utilization <= 0.5
        free += empty
        ready += empty if phase in _READY else 0
    return Supply(ready, free, room, half_empty)
