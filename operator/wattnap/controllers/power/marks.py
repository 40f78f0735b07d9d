"""Gives each Node the cordon, taints and labels that follow from the plan and its device."""

import time

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.bookings import BookingsController
from wattnap.controllers.placement.controller import PlacementController
from wattnap.controllers.state.device import fenced_state
from wattnap.core.lifecycle.pending_shutdown import seconds_left
from wattnap.core.model.device import DeviceState, Phase
from wattnap.kube.types.objects import Node


class MarksController:
    """Keeps Wattnap's marks on every Node in step."""

    def __init__(
        self, context: Context, placement: PlacementController, bookings: BookingsController
    ) -> None:
        self._context, self._placement, self._bookings = context, placement, bookings
        self._found_at: dict[str, float] = {}
        """When, by time.monotonic, each Node was found shutting down without a device."""

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add nothing."""

    def report(self, decision: Decision, now: float) -> None:
        """Patch each Node whose marks are out of date, unless its device is in mid-step."""
        fleet, booked = self._context.fleet, self._bookings.marks
        if fleet.observe_only:
            return
        grades = self._placement.ranking.grades
        for name, node in self._context.cache.nodes.items.items():
            device = fleet.device_of(name)
            if device and (device.busy or (device.poller and not device.poller.tried)):
                continue
            state = device.state if device else self._without_device(node, now)
            pool = fleet.policy.get(fleet.views[name].pool)
            unmanaged = not (pool and pool.enforce)
            if state and state.phase is Phase.FAILED and unmanaged and not state.fenced:
                state = None
            bookings = None if booked is None else booked.get(name, {})
            taint, grade = self._placement.taint_for(name), grades.get(name, 0)
            self._context.marks.keep(decision.tasks, node, state, taint, grade, bookings)

    def _without_device(self, node: Node, now: float) -> DeviceState | None:
        """Return the marks to keep on a Node that has no PowerDevice.

        If the device was removed in spite of its finalizer, the fence stays until the machine is
        back. It tells a new device that the sleep is Wattnap's.
        """
        name, state = node.metadata.name, fenced_state(node, now)
        if state and state.pending:
            quiet = time.monotonic() - self._found_at.setdefault(name, time.monotonic())
            return state if seconds_left(state.pending, quiet, boot_ended=False) > 0 else None
        self._found_at.pop(name, None)
        return None if node.ready else state
