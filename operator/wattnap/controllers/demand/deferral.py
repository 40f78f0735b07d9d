"""Carries out the timetable of flexible work: tells each pod its start, and lifts its gate then."""

import asyncio
import logging
import math
import time
from collections import Counter

from msgspec.structs import replace

from wattnap.api.base.status import timestamp
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.gated_pods import FlexiblePods, Gated
from wattnap.core.deferral.planner import Flexible, Slot, Timetable, defer
from wattnap.core.framework.rule_caps import CAPS
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.rest import ApiError
from wattnap.kube.client.scheduling_gates import AT_ONCE, lift
from wattnap.kube.types.pods import Pod

log = logging.getLogger(__name__)

_TRIES = 3
_RETRY_SECONDS = 1
_REFUSED_SECONDS = 30
_WORTH_TELLING_SECONDS = 300


class DeferralController:
    """Releases flexible pods when they are due, and has nodes ready for those to come."""

    def __init__(self, context: Context) -> None:
        self._client, self._events = context.client, context.events
        self._on_change = context.request_reconcile
        self._pods = FlexiblePods()
        self._timetable = Timetable()
        self._lifting: set[str] = set()
        self._failures: Counter[str] = Counter()
        self._turns = asyncio.Semaphore(AT_ONCE)
        context.cache.subscribe(Pod, self._on_pod)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Release what is due, and add the pods to come to what the decision reads."""
        if inputs.fleet.observe_only:
            return
        pods, work = self._pods, self._pods.work()
        if not pods.gated:
            self._timetable = Timetable()
            self._failures.clear()
            return
        # A pod counts as pending once it is due, or its node could sleep before the gate is off.
        coming = replace(inputs.snapshot(), pending=[*inputs.pending, *self._due()])
        ends, policy, caps = pods.ends(now), inputs.fleet.policy, inputs.memory[CAPS]
        self._timetable = table = defer(work, ends, coming, policy, caps, self._timetable, now)
        for each in work:
            self._follow(each, table.slots[each.key], now)
        for uid, gated in pods.gated.items():
            if gated.due and uid not in self._lifting:
                self._lifting.add(uid)
                inputs.tasks.create_task(self._lift(gated, gated.due))
        inputs.add_pending(self._due())
        inputs.add_upcoming(each for each in table.expected if each.at > now)
        inputs.requeue_at(table.requeue_time)

    def report(self, decision: Decision, now: float) -> None:
        """Report nothing."""

    def _due(self) -> list[PodView]:
        return [
            each.view
            for uid, each in self._pods.gated.items()
            if each.due
            and self._failures[uid] < _TRIES
            and len(each.pod.spec.scheduling_gates) == 1
        ]

    def _follow(self, work: Flexible, slot: Slot, now: float) -> None:
        if slot.start <= now:
            now_is = Why(Reason.RELEASED, f"this is {slot.why.message}")
            self._pods.release(work, now_is if slot.pool else slot.why)
            return
        for pod in work.pods:
            gated = self._pods.gated[pod.uid]
            if abs((gated.told_start or math.inf) - slot.start) >= _WORTH_TELLING_SECONDS:
                gated.told_start = slot.start
                text = f"it will start at {timestamp(slot.start, 'seconds')}, in {slot.why.message}"
                self._tell(gated, slot.why.reason, text)

    async def _lift(self, gated: Gated, why: Why) -> None:
        uid, pause = gated.view.uid, _RETRY_SECONDS
        try:
            async with self._turns:
                await lift(self._client, gated.pod)
        except ApiError as error:
            # One failure may only mean that someone else changed the pod's gates just then.
            self._failures[uid] += 1
            if self._failures[uid] == _TRIES:
                self._report_stuck(gated, error)
            elif self._failures[uid] > _TRIES and 400 <= error.status < 500:
                pause = _REFUSED_SECONDS
        else:
            self._tell(gated, why.reason, f"its gate is lifted: {why.message}")
            # Until the watch has shown it, the pod still looks gated.
            pause = _REFUSED_SECONDS
        await asyncio.sleep(pause)
        self._lifting.discard(uid)
        if uid in self._pods.gated:
            self._on_change()

    def _report_stuck(self, gated: Gated, error: ApiError) -> None:
        log.warning("lifting the gate of %s: %s", gated.view.key, error)
        hint = "; is the chart's flexibleWork.enabled false?" if error.status == 403 else ""
        self._tell(gated, Reason.GATE_STUCK, f"its gate cannot be lifted: {error}{hint}")

    def _tell(self, gated: Gated, reason: Reason, text: str) -> None:
        warning = reason not in (Reason.DEFERRED, Reason.RELEASED)
        self._events.post("v1", "Pod", gated.pod.metadata, reason, text, warning=warning)

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        self._pods.on_pod(old, new, view, time.time())
