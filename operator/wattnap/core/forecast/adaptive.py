"""The Adaptive strategy: the least energy at which sleeping adds `targetWait` to the mean wait.

It sorts work into `shapes` by the nodes that can run it, and has a `forecaster` for each. They all
weigh waiting against energy at one `wait_price`, which `added_wait` steers.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wattnap.core.forecast.added_wait import AddedWait
from wattnap.core.forecast.buckets import Floats
from wattnap.core.forecast.features import Features
from wattnap.core.forecast.forecaster import Forecaster
from wattnap.core.forecast.network import Network
from wattnap.core.forecast.statistics import percentile
from wattnap.core.forecast.wait_price import WaitPrice
from wattnap.core.framework.strategy import (
    Advice,
    Shape,
    ShapeFinder,
    Situation,
    Spares,
    Supply,
    Time,
)
from wattnap.core.model.constraints import Needs
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.core.reasons import Reason, Why

FIRST_JOBS = 20
MOST_SHAPES = 8
_NO_HISTORY = Why(
    Reason.NO_HISTORY, f"Adaptive waits for the idle timeout until it has seen {FIRST_JOBS} jobs"
)
_FORECAST = Why(Reason.FORECAST, "work is likely to need it soon, by the measure of targetWait")
_CLOCK_STEP_SECONDS = 3600
_RECENT_JOBS = 1000

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Stored(msgspec.Struct, rename="camel", omit_defaults=True):
    clock: Time | None
    jobs: _Count
    steps: _Count
    price: WaitPrice
    network: bytes
    counts: bytes
    """Of the shape without a key, which is the only one on equal nodes."""
    shapes: Annotated[dict[str, bytes], msgspec.Meta(max_length=MOST_SHAPES)] = {}


class Adaptive:
    """The Learner of the Adaptive strategy for one pool."""

    def __init__(self) -> None:
        self._network, self._price = Network(), WaitPrice()
        self._features = {"": Features()}
        """By the key of a shape. They outlast a restart, which the forecasters do not."""
        self._jobs, self._price_now, self._clock = 0, 0.0, -math.inf
        self._recent_waits: deque[float] = deque(maxlen=_RECENT_JOBS)
        self.restart()

    def restart(self) -> None:
        """Forget the work in flight and the open forecasts, and keep what was learned."""
        for features in self._features.values():
            features.restart()
        self._forecasters: dict[str, Forecaster] = {}
        self._routes: dict[str, Forecaster] = {}
        """By the UID of the work in flight."""
        self._shapes: ShapeFinder | None = None
        self._added_wait = AddedWait()
        self._known_until = self._clock
        self._in_charge_since = math.inf
        self._advice = Advice(requeue_time=-math.inf)

    def advise(self, events: Sequence[WorkEvent], situation: Situation) -> Advice:
        """Learn from the new events, and return how many empty nodes to keep."""
        now, target_seconds = situation.now, situation.policy.sleep.target_wait_seconds
        if now < self._clock - _CLOCK_STEP_SECONDS:
            # The clock was set back, or a seed was dated in the future.
            self._features = {key: Features(each.counts) for key, each in self._features.items()}
            self._clock = -math.inf
            self.restart()
        if not self._forecasters:
            self._forecaster(_shape_of(None, situation))
        if situation.shapes is None or situation.shapes is not self._shapes:
            self._shapes = situation.shapes
            for features in self._features.values():
                features.boot_seconds = situation.hardware.boot_seconds
            for each in self._forecasters.values():
                each.follow(_shape_of(each.needs, situation))
        stirred = self._take_in(events, situation) if events else set()
        if target_seconds != self._price.target_seconds:
            self._price.aim(target_seconds)
            stirred.update(self._forecasters.values())
        # Waits in a history, in an observed pool or before its first forecast are not its doing.
        in_charge = situation.supply and situation.policy.enforce and self._jobs >= FIRST_JOBS
        self._in_charge_since = min(self._in_charge_since, now) if in_charge else math.inf
        self._added_wait.note_short(situation.short, now)
        if stirred or now >= self._advice.requeue_time:
            self._advice = self._decide(stirred, situation)
        return self._advice

    def _take_in(self, events: Sequence[WorkEvent], situation: Situation) -> set[Forecaster]:
        """Go through the events as if it had been there, and return whom they concern."""
        now, shapes, stirred = situation.now, situation.shapes, set()
        for time, together in groupby(events, key=lambda event: min(event.time, now)):
            self._clock, told = max(self._clock, time), dict[Forecaster, None]()
            for event in together:
                work, news = event.work, event.time > self._known_until
                if shapes and (nodes := shapes.nodes_filled(work)) != work.nodes:
                    event = replace(event, work=replace(work, nodes=nodes))
                self._added_wait.note(event, counts=event.time >= self._in_charge_since)
                self._jobs += news and event.stage is Stage.ARRIVED
                if forecaster := self._route(work, event.stage, situation):
                    if forecaster not in told:
                        told[forecaster] = None
                        forecaster.catch_up(time)
                    forecaster.note(event, news)
                    if event.stage is not Stage.STARTED:
                        stirred.add(forecaster)
            if self._known_until < time < now:
                for forecaster in told:
                    forecaster.look(time)
        return stirred

    def _route(self, work: Work, stage: Stage, situation: Situation) -> Forecaster | None:
        if stage is Stage.FINISHED:
            return self._routes.pop(work.uid, None)
        if work.uid not in self._routes:
            shape = _shape_of(work.needs, situation)
            if not (forecaster := self._forecaster(shape)):
                return None
            forecaster.vote(work.needs, shape)
            self._routes[work.uid] = forecaster
        return self._routes[work.uid]

    def _forecaster(self, shape: Shape) -> Forecaster | None:
        """Past MOST_SHAPES, a new shape takes the place of the one that has been idle longest."""
        key, known = shape.key, self._features
        if key not in known:
            if len(known) >= MOST_SHAPES:
                idle = [name for name, each in known.items() if name and not each.in_flight]
                if not idle:
                    return None
                del known[oldest := max(idle, key=lambda name: known[name].quiet_seconds())]
                self._forecasters.pop(oldest, None)
            known[key] = Features()
        if key not in self._forecasters:
            self._forecasters[key] = Forecaster(self._network, known[key], shape)
        return self._forecasters[key]

    def _decide(self, stirred: set[Forecaster], situation: Situation) -> Advice:
        hardware, now = situation.hardware, situation.now
        capacity = situation.shapes.capacity if situation.shapes else hardware.nodes
        for added_seconds in self._added_wait.settle(now, capacity, hardware.boot_seconds):
            self._price.charge(added_seconds, hardware.boot_seconds)
            self._recent_waits.append(added_seconds)
        self._price_now = self._price.value(hardware.nodes, hardware.boot_seconds)
        self._clock, learning = max(self._clock, now), self._jobs < FIRST_JOBS
        spare = keep = 0
        next_look, among = math.inf, []
        for each in self._forecasters.values():
            if each in stirred or now >= each.next_look:
                # No spare is kept for a shape that no job has had.
                price = None if learning or not each.features.seen else self._price_now
                each.decide(now, _supply_for(each.shape, situation), price)
            next_look = min(next_look, each.next_look)
            if each.shape.nodes is None:
                spare, keep = max(spare, each.spare), max(keep, each.keep)
            elif each.keep:
                among.append(Spares(each.shape.nodes, each.spare, each.keep, _FORECAST))
        if learning:
            return Advice(timing=_NO_HISTORY, requeue_time=next_look)
        timeout = situation.policy.sleep.idle_seconds or 0
        return Advice(spare, keep, _FORECAST, timeout, requeue_time=next_look, among=tuple(among))

    def describe(self) -> dict[str, Any]:
        """Return the status fields: jobs seen, added wait, its price, and spare nodes."""
        shown: dict[str, Any] = {"strategy": "Adaptive", "jobsSeen": self._jobs}
        if self._jobs < FIRST_JOBS:
            return shown | {"message": f"It acts as Timeout until it has seen {FIRST_JOBS} jobs."}
        if self._price.jobs:
            shown["addedWaitSeconds"] = round(self._price.mean_seconds, 1)
        if len(self._recent_waits) >= FIRST_JOBS:
            shown["addedWaitP95Seconds"] = round(percentile(self._recent_waits, 95), 1)
        if self._price_now:
            shown["waitPrice"] = float(f"{self._price_now:.2g}")
        message = "It keeps nodes spare where the wait that they save is worth their energy."
        spares = self._advice.keep_nodes + sum(each.keep_nodes for each in self._advice.among)
        return shown | {"message": message, "spareNodes": spares}

    def dump(self) -> dict[str, Any]:
        """Return the network, the counts and the price of waiting as JSON values."""
        clock = self._clock if self._clock > -math.inf else None
        counts = {key: _packed(each.counts_at(self._clock)) for key, each in self._features.items()}
        network, main = _packed(self._network.state), counts.pop("")
        stored = _Stored(clock, self._jobs, self._network.steps, self._price, network, main, counts)
        plain: dict[str, Any] = msgspec.to_builtins(stored)
        return plain

    @classmethod
    def load(cls, data: object) -> Self:
        """Restore a learner from the result of `dump`, or raise ValueError."""
        stored, learner = msgspec.convert(data, _Stored), cls()
        learner._jobs, learner._price = stored.jobs, stored.price
        learner._network.restore(_unpacked(stored.network), stored.steps)
        learner._clock = -math.inf if stored.clock is None else stored.clock
        for key, counts in {**stored.shapes, "": stored.counts}.items():
            learner._features[key] = Features(_unpacked(counts), learner._clock)
        return learner


def _shape_of(needs: Needs | None, situation: Situation) -> Shape:
    return situation.shapes.of(needs) if situation.shapes else Shape("", situation.hardware)


def _supply_for(shape: Shape, situation: Situation) -> Supply | None:
    if situation.supply is None:
        return None
    return situation.supply() if shape.nodes is None else situation.supply(shape.nodes)


def _packed(array: NDArray[Any]) -> bytes:
    return array.astype("<f4").tobytes()


def _unpacked(data: bytes) -> Floats:
    array = np.frombuffer(data, "<f4")
    if not np.isfinite(array).all():
        raise ValueError("a stored number is not finite")
    return array
