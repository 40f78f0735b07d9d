"""The control loop: on every change, one decision for the cluster and one step for each device.

A pass never awaits. It reads one consistent picture, and hands all I/O to tasks.
"""

import asyncio
import contextlib
import math
import time

from wattnap.controllers.base import Context
from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.metrics.resources import StatusMetrics
from wattnap.controllers.placement.extender import Extender
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.node_marks import NodeMarks
from wattnap.controllers.state.statuses import Statuses
from wattnap.controllers.state.time_limits import TimeLimits
from wattnap.kube.cache import Cache
from wattnap.kube.client.events import Events
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.rest import Client
from wattnap.manager.controllers import build_controllers
from wattnap.manager.reconciler import Reconciler
from wattnap.manager.tasks import GuardedTasks

_TICK_SECONDS = 5
_NODES_PER_TICK_SECOND = 25
_LONGEST_TICK_SECONDS = 40
"""With nothing to do, a large cluster is looked at less often. Any change still starts a pass."""
_LEAST_PAUSE_SECONDS = 0.02
_STUCK_SECONDS = 300


class Loop:
    """Owns the cache and the controllers, and runs a pass whenever something changes."""

    def __init__(
        self, client: Client, lease: Lease, access: Access, metrics: Metrics, own_node: str
    ) -> None:
        self._changed = asyncio.Event()
        request_reconcile = self._changed.set
        self.cache = Cache(client, request_reconcile)
        self._lease = lease
        self._metrics = metrics
        self._fleet = Fleet(self.cache, access, own_node, request_reconcile)
        self._events = Events(client)
        self.extender = Extender(TimeLimits(self.cache.pods.items, self.cache.jobs.items))
        context = Context(
            client,
            self.cache,
            self._fleet,
            lease,
            access,
            self._events,
            NodeMarks(client, request_reconcile),
            Statuses(client, access.poll_seconds, request_reconcile),
            request_reconcile,
        )
        controllers = build_controllers(context, metrics, self.extender)
        self._reconciler = Reconciler(self._fleet, self.cache.pending, controllers)
        metrics.registry.register(StatusMetrics(self.cache))
        self._expected: dict[tuple[str, str], tuple[str, int]] = {}
        self._calm = False
        self._started_at = math.inf

    @property
    def stuck(self) -> bool:
        """Whether some watch has been silent for so long that the process should be restarted."""
        return time.monotonic() - max(self.cache.heard_at, self._started_at) > _STUCK_SECONDS

    def expect(self, kind: str, name: str, uid: str, generation: int) -> None:
        """Put nothing to sleep until the cache has this version, which another watch has seen."""
        self._expected[kind, name] = (uid, generation)

    async def run(self) -> None:
        """Run the watches and the passes until cancelled.

        A pass needs a synced cache and the Lease.
        """
        self._started_at = time.monotonic()
        async with asyncio.TaskGroup() as vital, GuardedTasks(self._task_failed) as tasks:
            vital.create_task(self.cache.run())
            vital.create_task(self._events.run())
            while True:
                self._changed.clear()
                began = time.time()
                active = self.cache.synced and self._lease.held
                requeue_time = self._pass(tasks, began) if active else began + 0.1
                # Pausing for as long as the pass took leaves the watches half of the CPU.
                # A scheduler that calls the extender stands still during a pass, so it gets more.
                pause = (time.time() - began) * (9 if self.extender.busy else 1)
                await asyncio.sleep(max(_LEAST_PAUSE_SECONDS, min(pause, 1)))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(requeue_time - time.time(), self._tick())):
                        await self._changed.wait()

    def _task_failed(self, name: str) -> None:
        self._reconciler.complain(name, time.time())

    def _tick(self) -> float:
        seconds = len(self._fleet.views) / _NODES_PER_TICK_SECOND if self._calm else 0
        return min(max(seconds, _TICK_SECONDS), _LONGEST_TICK_SECONDS)

    def _pass(self, tasks: asyncio.TaskGroup, now: float) -> float:
        """Return when the next pass is due."""
        fresh = self.cache.fresh and self._caught_up()
        self._reconciler.refresh(tasks, now)
        if not self._connected():
            return now + 0.1
        decision = self._reconciler.reconcile(tasks, fresh, now)
        sound, snapshot = fresh and not self._reconciler.failed_at, decision.snapshot
        self._calm = sound and not (decision.plan.orders or snapshot.pending or snapshot.expected)
        self._metrics.cache_fresh.set(sound)
        return decision.requeue_time

    def _connected(self) -> bool:
        """At the start, the drivers get a moment, or every sleeper would seem beyond waking."""
        pollers = (device.poller for device in self._fleet.devices.values() if device.poller)
        waited = time.monotonic() - self._started_at > _TICK_SECONDS
        return waited or all(poller.connected or poller.tried for poller in pollers)

    def _caught_up(self) -> bool:
        for (kind, name), (uid, generation) in list(self._expected.items()):
            known = self.cache.custom[kind].items.get(name)
            if not known or known.metadata.uid != uid or known.metadata.generation >= generation:
                del self._expected[kind, name]
        return not self._expected
