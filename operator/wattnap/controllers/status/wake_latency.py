"""Times the pods that a wake served: from when they were unschedulable until they were bound.

The pod's own condition cannot tell the start, as its time stays that of a scheduling gate.
"""

import time
from collections.abc import Callable

from wattnap.controllers.state.cluster import Fleet
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import PodView
from wattnap.kube.cache import Cache
from wattnap.kube.types.pods import Pod

# The scheduler tries every unschedulable pod again at least this often.
_RETRY_SECONDS = 300


def woke_for(state: DeviceState, since: float, now: float) -> bool:
    """Return whether a node came up while a pod waited, so lately that this let it be bound."""
    return state.phase is Phase.WAKING or state.woke_at >= max(since, now - _RETRY_SECONDS)


class WakeLatency:
    """Follows unschedulable pods, and reports the wait of each that a wake served."""

    def __init__(self, cache: Cache, fleet: Fleet, served: Callable[[str, float], None]) -> None:
        """Subscribe to the cache's pods.

        `served` takes the node's pool and the wait in seconds.
        """
        self._fleet = fleet
        self._served = served
        self._since: dict[str, float] = {}
        cache.subscribe(Pod, self._on_pod)

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        if old and not (new and new.metadata.uid == old.metadata.uid):
            self._since.pop(old.metadata.uid, None)
            old = None
        if new is None:
            return
        meta, node, now = new.metadata, new.spec.node_name, time.time()
        if not node and new.unschedulable:
            # One that was waiting before this operator started has waited at most all its life.
            created = meta.creation_timestamp
            self._since.setdefault(meta.uid, created.timestamp() if created and not old else now)
        elif node and (since := self._since.pop(meta.uid, None)) is not None:
            device, pool = self._fleet.device_of(node), self._fleet.inventory.pool_of.get(node)
            if device and pool and woke_for(device.state, since, now):
                self._served(pool, max(now - since, 0))
