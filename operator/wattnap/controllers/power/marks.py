"""Gives each Node the cordon, taints and labels that follow from the plan and its device."""

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.bookings import BookingsController
from wattnap.controllers.placement.controller import PlacementController
from wattnap.core.model.device import Phase


class MarksController:
    """Keeps Wattnap's marks on every Node in step."""

    def __init__(
        self, context: Context, placement: PlacementController, bookings: BookingsController
    ) -> None:
        self._context, self._placement, self._bookings = context, placement, bookings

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
            state = device.state if device else None
            pool = fleet.policy.get(fleet.views[name].pool)
            if state and state.phase is Phase.FAILED and not (pool and pool.enforce):
                state = None
            bookings = None if booked is None else booked.get(name, {})
            taint, grade = self._placement.taint_for(name), grades.get(name, 0)
            self._context.marks.keep(decision.tasks, node, state, taint, grade, bookings)
