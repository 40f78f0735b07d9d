"""The executor's part in a replay: runs `step` on each device, and passes on its commands."""

import math
from collections.abc import Mapping
from typing import Protocol

from msgspec.structs import replace

from wattnap.core.lifecycle.state_machine import Command, Cordon, Observation, Step, step
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason
from wattnap_sim.replay.cluster.agenda import Agenda
from wattnap_sim.replay.cluster.nodes import Cluster, ReplayNode


class Evictor(Protocol):
    """Whatever carries out the evictions of a replay."""

    def due(self, node: ReplayNode) -> list[PodView]:
        """Return the pods of a draining node that may be evicted now."""

    def evict(self, pod: PodView) -> None:
        """Take the pod off its node."""


class ReplayDevices:
    """Drives the replayed nodes through the operator's state machine."""

    def __init__(
        self, cluster: Cluster, policy: Policy, end: float, services: Evictor | None = None
    ) -> None:
        self._cluster, self._end, self._services = cluster, end, services
        # No binding is ever under way in a replay, so a cordon needs no time to settle. Only where
        # drains follow one another do those pauses add up to a time that counts.
        self._limits = {
            name: p.limits if services else replace(p.limits, settle_seconds=0)
            for name, p in policy.items()
        }
        self.agenda: Agenda[ReplayNode] = Agenda()
        self.pre_wakes = 0

    def carry_out(self, orders: Mapping[str, Order], now: float) -> None:
        """Apply a plan's orders to the nodes that are not booting or shutting down."""
        for name, order in orders.items():
            node = self._cluster.by_name.get(name)
            # The others are in the middle of a boot or a shutdown, and get their order again.
            if node and node.hardware.until == math.inf:
                self._advance(node, order, now)
        if self._services:
            for node in sorted(self._cluster.closing, key=lambda node: node.index):
                if node.view.state.draining and node.machine.name not in orders:
                    self._advance(node, None, now)

    def catch_up(self, now: float) -> None:
        """Step the nodes that are due, and finish their boots and shutdowns."""
        for node in self.agenda.pop():
            if node.hardware.until <= now:
                node.hardware.finish()
            if not node.view.pods:
                self._advance(node, None, now)

    def stop_closed(self, now: float) -> None:
        """Step the nodes that were closed to new pods and have now become empty."""
        while self._cluster.closed:
            self._advance(self._cluster.closed.pop(), None, now)

    def _advance(self, node: ReplayNode, order: Order | None, now: float) -> None:
        hardware, limits, profile = node.hardware, self._limits[node.view.pool], node.view.profile
        state = first = node.view.state
        seen, pods = None, node.view.pods
        while True:
            # Only a drain looks at the cordon, which the operator sets as the drain begins.
            seen = seen or Observation(
                profile,
                hardware.power,
                hardware.ready,
                str(hardware.boots),
                cordon=Cordon.OURS,
                workload=[pod.uid for pod in pods] if pods else (),
            )
            move = step(state, seen, order, limits, now)
            if move.command is Command.EVICT and self._services:
                if state is first and (evicted := self._services.due(node)):
                    self._cluster.set_state(node, move.state)
                    for pod in evicted:
                        self._services.evict(pod)
                    self.agenda.add(now, node)
                    return
                # As in the operator, the next decision first says whose turn it is.
                move = Step(state, requeue_time=now + 1)
                break
            if move.command:
                seen = None
                if hardware.obey(move.command, now):
                    self._count_wake(node, move.state.why.reason is Reason.PENDING_POD, now)
            elif move.state is state:
                break
            state = move.state
        if state is not first:
            self._cluster.set_state(node, state)
            if pods:
                # A node that is handed back may have room for a job that waits.
                self.agenda.add(now, node)
        if (due := min(move.requeue_time, hardware.until)) < math.inf:
            self.agenda.add(due, node)

    def _count_wake(self, node: ReplayNode, asked_for: bool, now: float) -> None:
        """After the span, only the wakes count that its last jobs are still waiting for."""
        if asked_for or now <= self._end:
            node.wakes += 1
            self.pre_wakes += not asked_for
