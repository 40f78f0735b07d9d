"""Tells of what happens, in the log, in Events and in the counters."""

import logging
from collections.abc import Callable

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.controllers.accounting.months import Months
from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.state.device import Device
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason
from wattnap.kube.client.events import Events
from wattnap.kube.types.objects import Meta

log = logging.getLogger(__name__)

_COUNTED = {Phase.ASLEEP: "cycles", Phase.FAILED: "failures"}


class EventRecorder:
    """Reports each change to the log, to Events, to the metrics and to the pool's history."""

    def __init__(
        self, events: Events, metrics: Metrics, months: Callable[[str], Months | None]
    ) -> None:
        self._months = months
        self._events = events
        self._metrics = metrics

    def phase_changed(self, device: Device, pool: str, before: DeviceState) -> None:
        """Report that a device has entered a new phase."""
        state, node = device.state, device.entry.node
        phase, why = state.phase, state.why
        text = f"{node or device.name} is {phase}: {why.message}"
        log.info("%s (%s)", text, why.reason)
        self._metrics.transitions.labels(pool, phase, why.reason).inc()
        if node and phase in _COUNTED and (months := self._months(pool)):
            months.count(_COUNTED[phase])
        woke = before.phase is Phase.WAKING and phase is Phase.AWAKE
        if woke and node and before.attempts:
            self._metrics.wake_seconds.labels(pool).observe(state.since - before.since)

        # A setback goes by its cause, and normal progress by the phase reached.
        setback = phase is Phase.FAILED or (phase is Phase.AWAKE and state.retry_at > state.since)
        called_off = phase is Phase.AWAKE and why.reason is not Reason.RUNNING
        reason = why.reason if setback or called_off else phase
        meta = device.resource.metadata
        self._events.post(API_VERSION, DEVICE.name, meta, reason, text, warning=setback)
        if node and (setback or phase in (Phase.DRAINING, Phase.WAKING)):
            # `kubectl describe node` finds Events by the node's name in place of its UID.
            self._events.post("v1", "Node", Meta(node, uid=node), reason, text, warning=setback)

    def evicted(self, pod: PodView, device: Device, pool: str) -> None:
        """Count an eviction, and post an Event on the pod."""
        self._metrics.evictions.labels(pool).inc()
        if months := self._months(pool):
            months.count("evictions")
        text = f"evicted so that {device.entry.node} can sleep"
        about = Meta(pod.name, pod.namespace, pod.uid)
        self._events.post("v1", "Pod", about, "Evicted", text, warning=False)

    def served(self, pool: str, wait_seconds: float) -> None:
        """Count the wait of a pod that a wake served."""
        self._metrics.pod_wait_seconds.labels(pool).observe(wait_seconds)
        if months := self._months(pool):
            months.count_wait(wait_seconds)
