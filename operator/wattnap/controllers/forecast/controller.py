"""Gives the strategies what they learn from, keeps what they learn, and shows it in status."""

import asyncio
import time
from functools import partial

from wattnap.api.base.status import readiness
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import POOL
from wattnap.api.v1alpha1.workload import WORKLOAD, Forecast
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.gated_pods import once_released
from wattnap.controllers.forecast.checkpoint import Checkpoint
from wattnap.controllers.forecast.job_events import Tracker
from wattnap.controllers.forecast.pool_matcher import PoolMatcher
from wattnap.core.forecast.strategies import LEARNED, Learned, advise, describe
from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.snapshot import PodView, Snapshot
from wattnap.core.reasons import Why
from wattnap.kube.client.rest import Json
from wattnap.kube.client.status_writer import StatusWriter
from wattnap.kube.types.jobs import Job
from wattnap.kube.types.objects import Custom
from wattnap.kube.types.pods import Pod

_PAUSE_SECONDS = 2
_BLANK = dict.fromkeys(field.alias or name for name, field in Forecast.model_fields.items())


class ForecastController:
    """Feeds the strategies that learn, and keeps what they learn across restarts."""

    def __init__(self, context: Context) -> None:
        client, cache, fleet = context.client, context.cache, context.fleet
        self._learned: dict[str, Learned] = {}
        self._client, self._cache, self._fleet = client, cache, fleet
        self._lease, self._on_change = context.lease, context.request_reconcile
        self._matcher = PoolMatcher(fleet.views)
        self._tracker = Tracker(self._matcher, cache.jobs.items, self._is_evicted)
        self._checkpoints: dict[str, tuple[Checkpoint, asyncio.Task[None]]] = {}
        self._writer = StatusWriter(client, _PAUSE_SECONDS, self._on_change)
        cache.subscribe(Pod, once_released(self._on_pod))
        cache.subscribe(Job, self._on_job)

    @property
    def _ready(self) -> bool:
        """False for the moment that it takes to read what was learned before."""
        return all(checkpoint.tried for checkpoint, _ in self._checkpoints.values())

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add what has been learned, and the events since the last pass. Each is given once."""
        fleet, pools = self._fleet, self._cache.custom[POOL.name]
        self._enrol(inputs.tasks)
        self._matcher.refresh(fleet.inventory, now)
        events = self._tracker.collect(now)
        for name, (checkpoint, _) in self._checkpoints.items():
            with pools.aside.guard(pools.items[name], "taking up what was learned"):
                self._offer_seed(name, checkpoint)
                new = checkpoint.learned is not self._learned.get(name)
                if new and any(node.pool == name for node in fleet.views.values()):
                    self._begin(name, checkpoint.learned, now)
                    events = [event for event in events if event.work.pool != name]
                    events = sorted(events + self._tracker.in_flight(name), key=lambda e: e.time)
        inputs.events = events
        inputs.fresh &= self._ready
        inputs.memory = inputs.memory.with_value(LEARNED, self._learned)

    def report(self, decision: Decision, now: float) -> None:
        """Show the forecasts in the status of the pools and of the WorkloadModels."""
        tasks = decision.tasks
        decision.requeue_at(self._tracker.requeue_time)
        if not self._ready:
            return
        shown = {name: describe(learned) for name, learned in self._learned.items()}
        for name, pool in self._cache.custom[POOL.name].items.items():
            if pool.status.get("forecast") != (forecast := shown.get(name)):
                self._writer.write(
                    tasks,
                    POOL.path(pool.metadata.name),
                    {"forecast": forecast and _BLANK | forecast},
                )
        for name, model in self._cache.custom[WORKLOAD.name].items.items():
            spec = self._fleet.inventory.models[name]
            problem = spec if isinstance(spec, Why) else None
            status = readiness(model.status, model.metadata.generation, problem, now)
            pools = [self._fit(p, shown[p]) for p in sorted(shown) if self._model_of(p) is model]
            status["pools"] = pools or None
            if any(model.status.get(key) != value for key, value in status.items()):
                self._writer.write(tasks, WORKLOAD.path(model.metadata.name), status)

    def _enrol(self, tasks: asyncio.TaskGroup) -> None:
        pools = self._cache.custom[POOL.name].items
        wanted = {
            name: (pools[name].metadata.uid, each.sleep.strategy)
            for name, each in self._fleet.policy.items()
            if each.sleep.learns
        }
        for name, (checkpoint, task) in list(self._checkpoints.items()):
            if wanted.get(name) != (checkpoint.pool.uid, checkpoint.strategy):
                task.cancel()
                del self._checkpoints[name]
                self._learned.pop(name, None)
        for name in wanted.keys() - self._checkpoints.keys():
            pool, strategy = pools[name].metadata, wanted[name][1]
            checkpoint = Checkpoint(self._client, self._lease, pool, strategy)
            aside, run = (
                self._cache.custom[POOL.name].aside,
                partial(checkpoint.run, self._on_change),
            )
            keeping = aside.supervise(pools[name], "storing what was learned", run)
            self._checkpoints[name] = checkpoint, tasks.create_task(keeping)

    def _begin(self, name: str, learned: Learned, now: float) -> None:
        """Tell a new learner the time before the work in flight, which is then no news to it."""
        cycle = Cycle(Snapshot(self._fleet.views.values()), self._fleet.policy, now)
        advise(cycle, cycle.pools[name], {name: learned})
        learned.learner.restart()
        self._learned[name] = learned

    def _offer_seed(self, name: str, checkpoint: Checkpoint) -> None:
        model = self._model_of(name)
        seed = model.status.get("seeds", {}).get(name) if model else None
        if seed:
            checkpoint.offer_seed(seed["time"], seed["state"])

    def _model_of(self, pool: str) -> Custom | None:
        inventory = self._fleet.inventory
        policy = inventory.policies.get(inventory.pools[pool].policy_name)
        name = policy.sleep.model if isinstance(policy, PolicySpec) else None
        return self._cache.custom[WORKLOAD.name].items.get(name or "")

    def _fit(self, pool: str, forecast: Json) -> Json:
        seeded_at = self._checkpoints[pool][0].seeded_at
        return {"pool": pool} | forecast | ({"seededAt": seeded_at} if seeded_at else {})

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        now, same = time.time(), bool(old and new and old.metadata.uid == new.metadata.uid)
        if old and not same:
            self._tracker.on_pod_gone(old, now)
        if new and view:
            self._tracker.on_pod(new, view, not same, now)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        self._tracker.on_job(old, new, self._cache.countable_view_of, time.time())

    def _is_evicted(self, pod: Pod) -> bool:
        """Return whether a drain evicts the pod.

        A drain stores the UIDs of its pods before it evicts any.
        """
        device = self._fleet.device_of(pod.spec.node_name) if pod.spec.node_name else None
        return device is not None and pod.metadata.uid in device.state.draining
