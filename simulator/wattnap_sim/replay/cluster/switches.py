"""The switches that a replay's nodes depend on, switched by the operator's own decisions."""

import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from wattnap.core.lifecycle.equipment import step_equipment
from wattnap.core.lifecycle.state_machine import Observation
from wattnap.core.model.dependency_graph import Equipment, wire
from wattnap.core.model.plan import Order
from wattnap_sim.replay.cluster.hardware import ReplayHardware, TotalDraw
from wattnap_sim.replay.cluster.timeline import Timeline


class Switches:
    """The network switches of one replay.

    Their energy is in their own timeline, apart from the nodes'.
    """

    def __init__(
        self, equipment: Sequence[Equipment], depends_on: Mapping[str, Sequence[str]]
    ) -> None:
        self.views = list(equipment)
        self.wiring = wire(depends_on)
        self.timeline = Timeline()
        self._meter = TotalDraw()
        self._hardware = [ReplayHardware(each.profile, self._meter) for each in equipment]
        self._due = [math.inf] * len(equipment)

    def carry_out(self, orders: Mapping[str, Order], now: float) -> float:
        """Step the switches with a plan's orders, and return when to ask the core again."""
        changed = False
        for index, view in enumerate(self.views):
            if view.name not in orders and now < self._due[index]:
                continue
            hardware = self._hardware[index]
            if hardware.until <= now:
                hardware.finish()
            seen = Observation(view.profile, hardware.power, hardware.ready)
            move = step_equipment(view.state, seen, orders.get(view.name), now)
            if move.command:
                hardware.obey(move.command, now)
            moved = move.state is not view.state
            self.views[index] = replace(view, state=move.state)
            self._due[index] = now if moved else min(move.requeue_time, hardware.until)
            changed |= moved
        if changed or not self.timeline.times:
            self.timeline.note(now, self._meter.watts, 0, 0)
        return min(self._due, default=math.inf)
