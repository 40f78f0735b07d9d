"""The Adaptive strategy: the least energy at which sleeping adds `targetWait` to the mean wait.

After each event, and ever more rarely while nothing happens, it computes the `features` of coming
work, has the `network` forecast the need for spare nodes, and picks the `spare_count` that gains
most at the present `wait_price`. `training` teaches the network, and `added_wait` steers the price.

It counts nodes, and does not know which of a mixed pool's nodes the coming work will need.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from wattnap.core.forecast.added_wait import AddedWait
from wattnap.core.forecast.buckets import Buckets, Floats, buckets_up_to
from wattnap.core.forecast.features import Features
from wattnap.core.forecast.network import Network
from wattnap.core.forecast.spare_count import choose
from wattnap.core.forecast.training import Trainer, whole_nodes
from wattnap.core.forecast.wait_price import WaitPrice
from wattnap.core.framework.strategy import Advice, Situation, Supply, Time
from wattnap.core.model.job_events import Stage, WorkEvent
from wattnap.core.reasons import Reason, Why

FIRST_JOBS = 20
_NO_HISTORY = Why(
    Reason.NO_HISTORY, f"Adaptive waits for the idle timeout until it has seen {FIRST_JOBS} jobs"
)
_FORECAST = Why(Reason.FORECAST, "work is likely to need it soon, by the measure of targetWait")
_LOOK_BOOTS = (0.5, 8)
"""The pause between looks is as long as the silence has been, within these bounds."""
_BARE_LOOK_BOOTS = 2
"""With no spare node to give up, it can look less often."""
_CLOCK_STEP_SECONDS = 3600
_MOST_LOOKS_IN_A_GAP = 200
"""Bounds the time that a long silence in a history takes to learn from."""

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Stored(msgspec.Struct, rename="camel"):
    clock: Time | None
    jobs: _Count
    steps: _Count
    price: WaitPrice
    network: bytes
    counts: bytes


class Adaptive:
    """The Learner of the Adaptive strategy for one pool."""

    def __init__(self) -> None:
        self._features, self._network, self._price = Features(), Network(), WaitPrice()
        self._jobs, self._price_now = 0, 0.0
        self.restart()

    def restart(self) -> None:
        """Forget the work in flight and the open forecasts, and keep what was learned."""
        self._features.restart()
        self._trainer, self._added_wait = Trainer(self._network), AddedWait()
        self._known_until = self._features.clock
        self._in_charge_since = math.inf
        self._next_look = -math.inf
        self._advice = Advice()

    def advise(self, events: Sequence[WorkEvent], situation: Situation) -> Advice:
        """Learn from the new events, and return how many empty nodes to keep."""
        now, sleep = situation.now, situation.policy.sleep
        if now < self._features.clock - _CLOCK_STEP_SECONDS:
            # The clock was set back, or a seed was dated in the future.
            counts, self._features = self._features.counts, Features()
            self._features.counts = counts
            self.restart()
        self._features.boot_seconds = situation.hardware.boot_seconds
        if sleep.target_wait_seconds != self._price.target_seconds:
            self._price.aim(sleep.target_wait_seconds)
            self._next_look = -math.inf
        news = self._take_in(events, situation) if events else False
        # Waits in a history, in an observed pool or before its first forecast are not its doing.
        in_charge = situation.supply and situation.policy.enforce and self._jobs >= FIRST_JOBS
        self._in_charge_since = min(self._in_charge_since, now) if in_charge else math.inf
        self._added_wait.note_short(situation.short, now)
        if news or now >= self._next_look:
            self._advice = self._decide(situation)
        return self._advice

    def _take_in(self, events: Sequence[WorkEvent], situation: Situation) -> bool:
        """Go through the events as if it had been there, so that a history trains it too."""
        nodes, now, news = situation.hardware.nodes, situation.now, False
        for time, together in groupby(events, key=lambda event: min(event.time, now)):
            for _ in range(_MOST_LOOKS_IN_A_GAP):
                if not self._features.clock < self._next_look < time:
                    break
                self._look(self._next_look, nodes, None)
            self._advance(time)
            for event in together:
                self._note(event)
                news = news or event.stage is not Stage.STARTED
            if self._known_until < time < now:
                self._look(time, nodes, None)
        return news

    def _advance(self, now: float) -> None:
        self._trainer.close(now, self._features.boot_seconds)
        self._features.advance(now)

    def _note(self, event: WorkEvent) -> None:
        features, news = self._features, event.time > self._known_until
        demand_before = features.demand
        features.note(event, news)
        self._added_wait.note(event, counts=event.time >= self._in_charge_since)
        if news and event.stage is Stage.ARRIVED:
            self._jobs += 1
            self._trainer.note_arrival(features.clock, demand_before, features.demand)

    def _look(self, now: float, nodes: int, supply: Supply | None) -> tuple[Buckets, Floats] | None:
        """Read the features, unless the pool is full or nothing would use them."""
        self._advance(now)
        features, boot = self._features, self._features.boot_seconds
        free = supply.free if supply else max(0, nodes - whole_nodes(features.demand))
        features.note_busy(nodes - free, nodes)
        pause = min(max(features.quiet_seconds(), _LOOK_BOOTS[0] * boot), _LOOK_BOOTS[1] * boot)
        self._next_look = now + pause
        due = self._trainer.due(features.clock, boot)
        if not (free and (due or supply)):
            return None
        buckets = buckets_up_to(free, nodes)
        rows = features.rows(buckets, nodes)
        if due:
            self._trainer.open(features.clock, features.demand, buckets, rows)
        return buckets, rows

    def _decide(self, situation: Situation) -> Advice:
        hardware, now = situation.hardware, situation.now
        for added_seconds in self._added_wait.settle(now, hardware.nodes, hardware.boot_seconds):
            self._price.charge(added_seconds, hardware.boot_seconds)
        self._price_now = self._price.value(hardware.nodes, hardware.boot_seconds)
        supply = situation.supply() if situation.supply else None
        seen = self._look(now, hardware.nodes, supply)
        if self._jobs < FIRST_JOBS:
            return Advice(timing=_NO_HISTORY, requeue_time=self._next_look)
        spare = keep = 0
        if seen and supply:
            forecasts = self._network.predict(seen[1]).tolist()
            spare, keep = choose(seen[0].spans, forecasts, supply.ready, self._price_now, hardware)
        if not keep:
            self._next_look = max(self._next_look, now + _BARE_LOOK_BOOTS * hardware.boot_seconds)
        timeout = situation.policy.sleep.idle_seconds or 0
        return Advice(spare, keep, _FORECAST, timeout, requeue_time=self._next_look)

    def describe(self) -> dict[str, Any]:
        """Return the status fields: jobs seen, added wait, its price, and spare nodes."""
        shown: dict[str, Any] = {"strategy": "Adaptive", "jobsSeen": self._jobs}
        if self._jobs < FIRST_JOBS:
            return shown | {"message": f"It acts as Timeout until it has seen {FIRST_JOBS} jobs."}
        if self._price.jobs:
            shown["addedWaitSeconds"] = round(self._price.mean_seconds, 1)
        if self._price_now:
            shown["waitPrice"] = float(f"{self._price_now:.2g}")
        message = "It keeps nodes spare where the wait that they save is worth their energy."
        return shown | {"message": message, "spareNodes": self._advice.keep_nodes}

    def dump(self) -> dict[str, Any]:
        """Return the network, the counts and the price of waiting as JSON values."""
        clock = self._features.clock if self._features.clock > -math.inf else None
        arrays = (a.astype("<f4").tobytes() for a in (self._network.state, self._features.counts))
        stored = _Stored(clock, self._jobs, self._network.steps, self._price, *arrays)
        plain: dict[str, Any] = msgspec.to_builtins(stored)
        return plain

    @classmethod
    def load(cls, data: object) -> Self:
        """Restore a learner from the result of `dump`, or raise ValueError."""
        stored, learner = msgspec.convert(data, _Stored), cls()
        learner._jobs, learner._price = stored.jobs, stored.price
        learner._network.steps = stored.steps
        _fill(learner._network.state, stored.network)
        _fill(learner._features.counts, stored.counts)
        if learner._network.state[-1].min() < 0 or learner._features.counts.min() < 0:
            raise ValueError("a sum of squares or a count is negative")
        if stored.clock is not None:
            learner._features.clock = stored.clock
        return learner


def _fill(array: NDArray[Any], data: bytes) -> None:
    array[:] = np.frombuffer(data, "<f4").reshape(array.shape)
    if not np.isfinite(array).all():
        raise ValueError("a stored number is not finite")
