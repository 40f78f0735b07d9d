"""One pass of the control loop, in which an error costs only the part that raised it."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from wattnap.controllers.base import Decision, Inputs, Standing
from wattnap.controllers.state.cluster import Fleet
from wattnap.core.decide import StageError, decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.manager.controllers import Controllers

log = logging.getLogger(__name__)

_COMPLAINT_SECONDS = 60
_PAUSE_SECONDS = 30
"""Sleeping stays paused this long after an error, since the pause itself may hide the fault."""


class Reconciler:
    """Has the controllers contribute, decides, and hands the decision to the controllers.

    Its guard is the last resort, for an error that no object was set aside for. A restart would
    meet that error again, and wake no node meanwhile. So it stops only that feature, and sleeping.
    """

    def __init__(
        self, fleet: Fleet, pending: Callable[[], list[PodView]], controllers: Controllers
    ) -> None:
        self.failed_at: dict[str, float] = {}
        """When each part that has lately raised an error last did so, by its name."""
        self._fleet, self._pending, self._controllers = fleet, pending, controllers
        self._complained_at: dict[str, float] = {}
        self._standing = Standing()
        self._memory = Memory()

    def refresh(self, tasks: asyncio.TaskGroup, now: float) -> None:
        """Begin a pass, by bringing the view of the cluster up to date."""
        self.failed_at = {n: at for n, at in self.failed_at.items() if now < at + _PAUSE_SECONDS}
        with self._guard(type(self._fleet).__name__, now):
            self._fleet.refresh(tasks, now)

    def reconcile(self, tasks: asyncio.TaskGroup, fresh: bool, now: float) -> Decision:
        """Finish the pass that `refresh` began. `fresh` says whether the cache is up to date."""
        controllers = (*self._controllers.features, *self._controllers.actuators)
        inputs = Inputs(tasks, self._fleet, self._pending(), self._standing, self._memory, fresh)
        for controller in controllers:
            with self._guard(type(controller).__name__, now):
                controller.contribute(inputs, now)
        self._pause(inputs)
        decision, complete = self._decide(inputs, now)
        for controller in controllers if complete else self._controllers.actuators:
            if self.failed_at.get(name := type(controller).__name__) != now:
                with self._guard(name, now):
                    controller.report(decision, now)
        return decision

    def _decide(self, inputs: Inputs, now: float) -> tuple[Decision, bool]:
        """Decide again without each stage that fails, and say whether none did."""
        snapshot, without = inputs.snapshot(), set[object]()
        while True:
            try:
                plan, self._memory = decide(
                    snapshot, self._fleet.policy, inputs.memory, now, without
                )
            except StageError as error:
                self.complain(str(error), now)
                without.add(error.stage)
                self._pause(inputs)
                # A strategy may have learned from the events already.
                snapshot = replace(snapshot, events=(), fresh=False)
            else:
                times = plan.requeue_time, inputs.requeue_time, self._fleet.blockers.requeue_time
                return Decision(inputs.tasks, snapshot, plan, min(times)), not without

    @contextlib.contextmanager
    def _guard(self, name: str, now: float) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.complain(name, now)

    def complain(self, name: str, now: float) -> None:
        """Log the error that is being handled, and pause every pool for a while."""
        self.failed_at[name] = now
        if now > self._complained_at.get(name, -math.inf) + _COMPLAINT_SECONDS:
            self._complained_at[name] = now
            log.exception("%s failed; until it works again, no node is put to sleep", name)

    def _pause(self, inputs: Inputs) -> None:
        if self.failed_at:
            message = f"the operator has hit an error in {min(self.failed_at)}; see its log"
            inputs.fresh = False
            inputs.requeue_at(max(self.failed_at.values()) + _PAUSE_SECONDS)
            for name in inputs.fleet.policy:
                inputs.pause_pool(name, Why(Reason.CHECK_FAILED, message))
