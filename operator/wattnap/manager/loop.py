"""The control loop: on every change, one decision for the cluster and one step for each device.

A pass never awaits. It reads one consistent picture, and hands all I/O to tasks.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Mapping

from msgspec.structs import replace

from wattnap.api.v1alpha1.booking import BOOKING
from wattnap.api.v1alpha1.dataset import DATASET
from wattnap.controllers.data.controller import DataController
from wattnap.controllers.demand.bookings import BookingsController
from wattnap.controllers.demand.deferral import DeferralController
from wattnap.controllers.forecast.controller import ForecastController
from wattnap.controllers.health.controller import HealthController
from wattnap.controllers.metering.controller import MeteringController
from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.metrics.resources import StatusMetrics
from wattnap.controllers.placement.controller import PlacementController
from wattnap.controllers.power.controller import PowerController
from wattnap.controllers.power.executor import Executor
from wattnap.controllers.power.node_marks import NodeMarks
from wattnap.controllers.rules.controller import RulesController
from wattnap.controllers.rules.webhooks import Webhooks
from wattnap.controllers.schedules.controller import SchedulesController
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.equipment import equipment_view
from wattnap.controllers.status.pools import StatusReporter
from wattnap.controllers.status.recorder import EventRecorder
from wattnap.controllers.status.wake_latency import WakeLatency
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.framework.rule_caps import CAPS
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Sleep
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.kube.cache import Cache
from wattnap.kube.client.events import Events
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.rest import Client

log = logging.getLogger(__name__)

_BROKEN = Why(Reason.CHECK_FAILED, "the operator has hit an error; see its log")
_COMPLAINT_SECONDS = 60
_TICK_SECONDS = 5
_NODES_PER_TICK_SECOND = 60
_LONGEST_TICK_SECONDS = 15
"""With nothing to do, a large cluster is looked at less often. Any change still starts a pass."""
_LEAST_PAUSE_SECONDS = 0.02
_STUCK_SECONDS = 300


class Loop:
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
        self._recorder = EventRecorder(
            self._events, metrics, self.cache, lambda pool: self._reporter.months.get(pool)
        )
        self._datasets = DataController(client, self.cache, self._fleet)
        executor = Executor(
            client,
            self.cache,
            lease,
            self._recorder,
            self._datasets.replica_blocker,
            request_reconcile,
            self._fleet.blockers,
        )
        self._power = PowerController(self._fleet, self.cache, executor)
        self._rules = RulesController(self.cache, self._events, Webhooks(access))
        self._bookings = BookingsController(self.cache)
        self._marks = NodeMarks(client, request_reconcile)
        self._health = HealthController(client, self.cache, self._fleet, self._marks, self._events)
        self._reporter: StatusReporter = StatusReporter(
            client, self.cache, access.poll_seconds, request_reconcile
        )
        self.placement = PlacementController(self.cache.nodes.items)
        self._schedules = SchedulesController(
            client, self.cache, self._fleet, lease.namespace, access.hosts.allows, request_reconcile
        )
        self._learner = MeteringController(
            client, self.cache, self._fleet, access, request_reconcile
        )
        self._forecaster = ForecastController(
            client, self.cache, self._fleet, lease, request_reconcile
        )
        self._deferrer = DeferralController(client, self.cache, self._events, request_reconcile)
        self._waits = WakeLatency(self.cache, self._fleet, self._recorder.served)
        metrics.registry.register(StatusMetrics(self.cache))
        self._memory = Memory()
        self._expected: dict[tuple[str, str], tuple[str, int]] = {}
        self._calm = False
        self._started_at = math.inf
        self._complained_at = -math.inf

    @property
    def stuck(self) -> bool:
        return time.monotonic() - max(self.cache.heard_at, self._started_at) > _STUCK_SECONDS

    def expect(self, kind: str, name: str, uid: str, generation: int) -> None:
        """Another watch saw this version. Nothing sleeps until the cache has caught up with it."""
        self._expected[kind, name] = (uid, generation)

    async def run(self) -> None:
        self._started_at = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.cache.run())
            tasks.create_task(self._events.run())
            tasks.create_task(self._learner.run())
            while True:
                self._changed.clear()
                began = time.time()
                active = self.cache.synced and self._lease.held
                requeue_time = self._safe_pass(tasks, began) if active else began + 0.1
                # Pausing for as long as the pass took leaves the watches half of the CPU.
                # A scheduler that calls the extender stands still during a pass, so it gets more.
                pause = (time.time() - began) * (9 if self.placement.extender.busy else 1)
                await asyncio.sleep(max(_LEAST_PAUSE_SECONDS, min(pause, 1)))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(requeue_time - time.time(), self._tick())):
                        await self._changed.wait()

    def _tick(self) -> float:
        seconds = len(self._fleet.views) / _NODES_PER_TICK_SECOND if self._calm else 0
        return min(max(seconds, _TICK_SECONDS), _LONGEST_TICK_SECONDS)

    def _safe_pass(self, tasks: asyncio.TaskGroup, now: float) -> float:
        self._calm = False
        try:
            return self._pass(tasks, now)
        # Whatever one object makes a feature trip over, it would do so again after a restart, and
        # nothing would be woken meanwhile.
        except Exception:
            if now > self._complained_at + _COMPLAINT_SECONDS:
                self._complained_at = now
                log.exception("a pass failed; until one succeeds, nodes only wake")
            return self._waking_pass(tasks, now)

    def _waking_pass(self, tasks: asyncio.TaskGroup, now: float) -> float:
        """Pending pods, holds and floors, without forecasts, rules, bookings or reports."""
        fleet = self._fleet
        policy = {
            name: replace(each, sleep=Sleep(), rules=None, paused=_BROKEN)
            for name, each in fleet.policy.items()
        }
        snapshot = self._snapshot(fresh=False)
        plan, self._memory = decide(snapshot, policy, self._memory, now)
        requeue_time = self._power.advance(tasks, snapshot, plan, False, now)
        self.placement.reopen()
        self._mark(tasks, None)
        self._metrics.cache_fresh.set(False)
        return min(plan.requeue_time, requeue_time)

    def _pass(self, tasks: asyncio.TaskGroup, now: float) -> float:
        fleet, fresh = self._fleet, self.cache.fresh and self._caught_up()
        fleet.refresh(tasks, now)
        self._learner.see(now)
        next_change = self._schedules.refresh(tasks, now)
        if not self._connected():
            return now + 0.1
        snapshot = replace(self._snapshot(fresh), bookings=self._bookings.read(fleet.inventory))
        snapshot = replace(snapshot, data=self._datasets.read())
        snapshot = self._health.prepare(tasks, snapshot, now)
        self._memory = self._memory.with_value(CAPS, self._rules.restore(self._memory[CAPS]))
        if not fleet.observe_only:
            caps = self._memory[CAPS]
            snapshot = self._deferrer.prepare(tasks, snapshot, fleet.policy, caps, now)
        snapshot, self._memory = self._forecaster.prepare(tasks, snapshot, self._memory, now)
        plan, self._memory = decide(snapshot, fleet.policy, self._memory, now)
        self.placement.follow(fleet.views, snapshot, fleet.policy, plan, now)
        steered = self.placement.in_force(plan)
        requeue_time = min(plan.requeue_time, self._forecaster.requeue_time, next_change)
        requeue_time = min(requeue_time, self._deferrer.requeue_time, fleet.blockers.requeue_time)
        requeue_time = min(requeue_time, self._power.advance(tasks, snapshot, plan, steered, now))
        self._mark(tasks, self._bookings.marks(fleet, plan))
        self._rules.follow(tasks, fleet, plan, now)
        for booking, status, problem in self._bookings.statuses(fleet, plan, now):
            self._reporter.offer(tasks, BOOKING, booking, status, problem, now)
        for dataset, status, problem in self._datasets.follow(plan.cover, self._events):
            self._reporter.offer(tasks, DATASET, dataset, status, problem, now)
        self._forecaster.report(tasks, now)
        self._reporter.report(tasks, fleet, plan, self._rules.status, snapshot.signals, now)
        if any(pool.enforce for pool in fleet.policy.values()):
            self._recorder.unserved(plan.unserved)
        self._calm = fresh and not (plan.orders or snapshot.pending or snapshot.expected)
        self._metrics.cache_fresh.set(fresh)
        self._metrics.governed = self._rules.status
        self._metrics.latest = (fleet, plan, self._reporter.accounts)
        return requeue_time

    def _snapshot(self, fresh: bool) -> Snapshot:
        fleet = self._fleet
        return Snapshot(
            fleet.views.values(),
            self.cache.pending(),
            fresh,
            equipment=[equipment_view(d) for d in fleet.devices.values() if not d.entry.node],
            wiring=fleet.inventory.wiring,
            tests=fleet.tests(),
            signals=self._schedules.signals,
            month_kwh=self._reporter.month_kwh(),
        )

    def _connected(self) -> bool:
        """At the start, the links get a moment, or every sleeper would seem beyond waking."""
        pollers = (device.poller for device in self._fleet.devices.values() if device.poller)
        waited = time.monotonic() - self._started_at > _TICK_SECONDS
        return waited or all(poller.connected or poller.tried for poller in pollers)

    def _caught_up(self) -> bool:
        for (kind, name), (uid, generation) in list(self._expected.items()):
            known = self.cache.custom[kind].items.get(name)
            if not known or known.metadata.uid != uid or known.metadata.generation >= generation:
                del self._expected[kind, name]
        return not self._expected

    def _mark(
        self, tasks: asyncio.TaskGroup, booked: Mapping[str, Mapping[str, bool]] | None
    ) -> None:
        if self._fleet.observe_only:
            return
        grades = self.placement.ranking.grades
        for name, node in self.cache.nodes.items.items():
            device = self._fleet.device_of(name)
            if device and (device.busy or (device.poller and not device.poller.tried)):
                continue
            state = device.state if device else None
            pool = self._fleet.policy.get(self._fleet.views[name].pool)
            if state and state.phase is Phase.FAILED and not (pool and pool.enforce):
                state = None
            bookings = None if booked is None else booked.get(name, {})
            taint = self.placement.taint_for(name)
            self._marks.keep(tasks, node, state, taint, grades.get(name, 0), bookings)
