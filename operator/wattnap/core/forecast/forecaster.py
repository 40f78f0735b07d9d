"""Forecasts the work of one shape, and says how many of the nodes that suit it to have spare.

After each event, and ever more rarely while nothing happens, it computes the `features` of coming
work, has the `network` forecast the need for spare nodes, and picks the `spare_count` that gains
most. `training` teaches the network what came.
"""

import math

from wattnap.core.forecast.buckets import Buckets, Floats, buckets_up_to
from wattnap.core.forecast.features import Features
from wattnap.core.forecast.network import Network
from wattnap.core.forecast.spare_count import choose
from wattnap.core.forecast.training import Trainer, whole_nodes
from wattnap.core.framework.strategy import Shape, Supply
from wattnap.core.model.constraints import Needs
from wattnap.core.model.job_events import Stage, WorkEvent

_LOOK_BOOTS = (0.5, 8)
"""The pause between looks is as long as the silence has been, within these bounds."""
_IDLE_LOOK_SECONDS = 60
"""After a long silence the pause grows to this, even where machines boot in seconds."""
_BARE_LOOK_BOOTS = 2
"""With no spare node to give up, it can look less often."""
_MOST_LOOKS_IN_A_GAP = 200
"""Bounds the time that a long silence in a history takes to learn from."""
_MOST_VOTES = 20


class Forecaster:
    """The features and the open forecasts of one shape. All shapes share the network."""

    def __init__(self, network: Network, features: Features, shape: Shape) -> None:
        self.features = features
        self.needs: Needs | None = None
        """Those of a job that can use the same nodes as most recent jobs."""
        self.next_look = -math.inf
        self.spare = self.keep = 0
        self._network, self._trainer = network, Trainer(network)
        self._votes = 0
        self._slack = 0.0
        """The nodes that are taken beyond what the work fills, as where pods leave gaps."""
        self._arrivals: list[tuple[float, float]] = []
        """The nodes taken before each job of this moment, and the demand after it."""
        self.follow(shape)

    def follow(self, shape: Shape) -> None:
        """Take the nodes that suit the work, as they are now."""
        self.shape, self.features.boot_seconds = shape, shape.hardware.boot_seconds

    def vote(self, needs: Needs | None, shape: Shape) -> None:
        """Count a job that wants the same nodes first, but may be able to use fewer or more."""
        if shape is self.shape:
            self._votes = min(self._votes + 1, _MOST_VOTES)
            self.needs = needs
        elif self._votes:
            self._votes -= 1
        else:
            self.needs = needs
            self.follow(shape)

    def catch_up(self, time: float) -> None:
        """Look as often before this time as it would have, so that a history trains it too."""
        for _ in range(_MOST_LOOKS_IN_A_GAP):
            if not self.features.clock < self.next_look < time:
                break
            self.look(self.next_look)
        self._advance(time)

    def note(self, event: WorkEvent, news: bool) -> None:
        """Record a job event. If it is not `news`, it only updates the work in flight."""
        before = self.features.demand + self._slack
        self.features.note(event, news)
        if news and event.stage is Stage.ARRIVED:
            self._arrivals.append((before, self.features.demand))

    def decide(self, now: float, supply: Supply | None, price: float | None) -> None:
        """Look, and set `spare` and `keep`. Without a price it only learns."""
        hardware = self.shape.hardware
        if supply:
            self._slack = max(0, hardware.nodes - supply.free - self.features.demand)
        seen = self.look(now, supply)
        self.spare = self.keep = 0
        if price is None:
            return
        if seen and supply:
            forecasts, price = (
                self._network.predict(seen[1]).tolist(),
                price / self.shape.idle_share,
            )
            self.spare, self.keep = choose(seen[0].spans, forecasts, supply.ready, price, hardware)
        if not self.keep:
            self.next_look = max(self.next_look, now + _BARE_LOOK_BOOTS * hardware.boot_seconds)

    def look(self, now: float, supply: Supply | None = None) -> tuple[Buckets, Floats] | None:
        """Read the features, unless the nodes are all taken or nothing would use them."""
        self._advance(now)
        features, boot, nodes = self.features, self.features.boot_seconds, self.shape.hardware.nodes
        taken = whole_nodes(features.demand + self._slack)
        free = min(supply.free, nodes) if supply else max(0, nodes - taken)
        features.note_busy(nodes - free, nodes)
        quiet = features.quiet_seconds()
        longest = max(_LOOK_BOOTS[1] * boot, min(quiet / 10, _IDLE_LOOK_SECONDS))
        self.next_look = now + min(max(quiet, _LOOK_BOOTS[0] * boot), longest)
        due = self._trainer.due(features.clock, boot)
        if not (free and (due or supply)):
            return None
        if supply:
            features.note_gaps(supply.room, supply.half_empty)
        buckets = buckets_up_to(free, nodes)
        rows = features.rows(buckets, nodes)
        if due:
            self._settle_arrivals()
            self._trainer.open(features.clock, taken, buckets, rows)
        return buckets, rows

    def _advance(self, now: float) -> None:
        if now > self.features.clock:
            self._settle_arrivals()
            self._trainer.close(now, self.features.boot_seconds)
            self.features.advance(now)

    def _settle_arrivals(self) -> None:
        """Tell the trainer of the arrivals, once `decide` has seen how many nodes they took."""
        for before, demand in self._arrivals:
            if need := self._trainer.note_arrival(
                self.features.clock, before, demand + self._slack
            ):
                self.features.note_need(need)
        self._arrivals.clear()
