"""Asks the core for each device's next step, and hands it to the executor if it does anything."""

import asyncio
import math
import operator

from msgspec.structs import replace

from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.wake_test import REQUEST, requested
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.placement.controller import PlacementController
from wattnap.controllers.power.executor import Executor
from wattnap.controllers.state.device import FINALIZER, Device
from wattnap.controllers.status.devices import device_status
from wattnap.core.lifecycle.equipment import step_equipment
from wattnap.core.lifecycle.startup_taints import follow_taints, just_woke
from wattnap.core.lifecycle.state_machine import Command, Observation, Step, may_let_go, step
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Order, Plan
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.wake_test import follow
from wattnap.core.scaleup.floors import UNMANAGED
from wattnap.kube.client.node_marks import STOPPING
from wattnap.kube.convert import nodes
from wattnap.kube.types.objects import Node

_NO_TEST = Order(True, Why(Reason.TEST_REFUSED, "the chart has observeOnly set"))
_REST_SECONDS = 60
"""A device without news is looked at this often all the same."""


def _is_settled(device: Device, node: Node | None, now: float) -> bool:
    """Return whether the passing of time alone changes nothing for the device."""
    state = device.state
    if node is None or state.pending or state.in_test or REQUEST in node.metadata.annotations:
        return False
    return state.phase in (Phase.AWAKE, Phase.ASLEEP) and not just_woke(state, now)


class PowerController:
    """Steps each device's state machine, and has the executor carry out the step."""

    def __init__(
        self, context: Context, executor: Executor, placement: PlacementController
    ) -> None:
        self._fleet, self._cache = context.fleet, context.cache
        self._executor, self._placement = executor, placement
        self._needed_at = math.inf
        self._startup_taints: dict[str, set[str]] | None = None
        """What each pool's nodes have learned. It is gathered at most once in a pass."""

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add nothing."""

    def report(self, decision: Decision, now: float) -> None:
        """Take every device that is not busy one step toward its order."""
        snapshot, plan = decision.snapshot, decision.plan
        steered = self._placement.in_force(plan)
        self._needed_at = min((e.at for e in snapshot.expected if e.at > now), default=math.inf)
        self._startup_taints = None
        aside = self._cache.custom[DEVICE.name].aside
        for device in [d for d in self._fleet.devices.values() if not self._rests(d, plan, now)]:
            device.rest = None
            with aside.guard(device.resource, "working out its next step"):
                decision.requeue_at(self._advance(decision.tasks, device, plan, steered, now))

    def _rests(self, device: Device, plan: Plan, now: float) -> bool:
        """Return whether the device is busy, or had nothing to do and has had no news since."""
        rest = device.rest
        if rest is None or device.busy:
            return device.busy
        recent = rest[0] <= now < rest[0] + _REST_SECONDS
        return recent and all(map(operator.is_, rest[1], self._news(device, plan)))

    def _news(self, device: Device, plan: Plan) -> tuple[object, ...]:
        """Return all that the step and the status of a settled device are worked out from."""
        name, meter, poller = device.entry.key, device.meter, device.poller
        return (
            device.resource,
            device.entry,
            device.state,
            self._fleet.inventory,
            self._fleet.views.get(name),
            self._cache.nodes.items.get(name),
            plan.orders.get(name),
            plan.reasons.get(name),
            poller and poller.read_at,
            poller and poller.metered_at,
            meter.issued_at,
            meter.remote,
        )

    def _advance(
        self, tasks: asyncio.TaskGroup, device: Device, plan: Plan, steered: bool, now: float
    ) -> float:
        fleet, name = self._fleet, device.entry.key
        view, node = fleet.views.get(name), self._cache.nodes.items.get(name)
        pool = view.pool if view else ""
        order: Order | None = Order(True, UNMANAGED)
        if view or not device.entry.node:
            order = plan.orders.get(name) if fleet.device_of(name) is device else None
        if fleet.observe_only and device.state.in_test:
            order = _NO_TEST
        wanted = order is not None and order.awake and device.state.phase is Phase.ASLEEP
        if device.poller and not device.poller.tried and not wanted:
            # After a restart, a timeout must not be judged before the BMC has been asked.
            return math.inf
        seen = device.observe(
            node, [pod.uid for pod in view.workload] if view else (), self._needed_at
        )
        if node and view and (order or device.state.phase is not Phase.AWAKE):
            seen = self._with_fit(seen, node, view)
        limits = fleet.policy[pool].limits if pool else Limits()
        if device.entry.node:
            move = step(device.state, seen, order, limits, now)
            late = device.commanded_at - device.state.commanded_at
            if device.state.phase is Phase.STOPPING and late > 0:
                # The time that a slow last check took is not the machine's. A second request
                # would bring a second check, just when the API server is slowest.
                patient = step(device.state, seen, order, limits, now - late)
                if patient.state == device.state:
                    move = Step(device.state, requeue_time=patient.requeue_time + late)
        else:
            move = step_equipment(device.state, seen, order, now)
        device.evict_now = plan.evict_now.get(name)
        if move.command is Command.EVICT and (not steered or device.evict_now == frozenset()):
            # The evicted pods must not land on the empty nodes, whose taints are on their way.
            move = Step(device.state, requeue_time=now + 1)
        if node and (move.state.in_test or REQUEST in node.metadata.annotations):
            address = device.address(node)
            request = requested(node.metadata.annotations, address, now)
            move = replace(move, state=follow(move.state, seen, order, request, address))
        if node and move.state.taints is not None:
            move = replace(move, state=follow_taints(move.state, nodes.taint_keys(node), now))
        if move.state == device.state:
            move = replace(move, state=device.state)

        gone = bool(device.entry.node) and node is None
        power = Power.UNKNOWN if seen.told_off else seen.power
        let_go = device.deleting and may_let_go(move.state, power, node_gone=gone)
        guarded = move.state.phase is not Phase.AWAKE and not let_go
        # On a Node without a device, the label would stand for a pending shutdown.
        guarded |= node is not None and STOPPING in node.metadata.labels
        mismatch = guarded != (FINALIZER in device.resource.metadata.finalizers)
        status = device_status(fleet, plan, device, move.state, now)
        if status or move.command or (mismatch and not (guarded and device.deleting)):
            self._executor.start(tasks, device, pool, move, status, guarded=guarded)
        elif order is None and move.requeue_time == math.inf and _is_settled(device, node, now):
            device.rest = now, self._news(device, plan)
        return move.requeue_time

    def _with_fit(self, seen: Observation, node: Node, view: NodeView) -> Observation:
        """Add what the node's drivers and taints say about whether it may stop, or has started."""
        fleet, phase = self._fleet, view.state.phase
        seen = replace(seen, taints=nodes.taint_keys(node))
        if phase is Phase.DRAINING:
            seen = replace(seen, volumes=fleet.fit.attached(node, view))
            seen = replace(seen, dra_devices=fleet.fit.devices_to_remember(node))
        if phase in (Phase.DRAINING, Phase.WAKING):
            seen = replace(seen, from_drivers=fleet.fit.from_drivers(node))
        if phase is Phase.WAKING:
            daemons = self._cache.daemons
            seen = replace(seen, lacks_daemons=any(pod.uid in daemons for pod in view.pods))
        if not seen.taints:
            return seen
        policy = fleet.policy.get(view.pool)
        keys = nodes.startup_keys(node, policy.startup_taints if policy else ())
        keys |= (seen.taints & self._learned(view.pool)) - (view.state.taints or set())
        return replace(seen, startup_taints=keys, starting=seen.starting or bool(keys))

    def _learned(self, pool: str) -> set[str]:
        if self._startup_taints is None:
            self._startup_taints = {}
            for view in self._fleet.views.values():
                self._startup_taints.setdefault(view.pool, set()).update(view.state.startup_taints)
        return self._startup_taints.get(pool, set())
