"""Feeds each device's readings, load and finished pods to the core's learning.

`contribute` is part of a pass and does no I/O. A background task polls the metrics API and
Prometheus, and writes each PowerProfile's summary.
"""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass

from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.measured import summarize
from wattnap.api.v1alpha1.profile import PROFILE
from wattnap.controllers.accounting.energy import cpu_load
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.metering.completions import Completions
from wattnap.controllers.metering.prometheus import RemoteMeters
from wattnap.controllers.state.device import Device
from wattnap.core.metering.profile_fit import LoadSource
from wattnap.core.metering.sampling import Sample
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Why
from wattnap.kube.client.metrics_api import cpus_used
from wattnap.kube.client.rest import ApiError, Json

log = logging.getLogger(__name__)

_POLLS_BETWEEN_FITS = 5
_POLLS_WITHOUT_METRICS = 10


@dataclass
class _Seen:
    view: NodeView
    sample: Sample | None


class MeteringController:
    """Gathers each node's watts, load and finished work, from which its profile is learned."""

    def __init__(self, context: Context) -> None:
        self._client, self._cache, self._fleet = context.client, context.cache, context.fleet
        self._access, self._on_change = context.access, context.request_reconcile
        self._meters = RemoteMeters(context.access)
        self._completions = Completions(context.client)
        self._polling: asyncio.Task[None] | None = None
        self._seen: dict[str, _Seen] = {}
        self._source: LoadSource | None = None
        """None while it is unclear whether the cluster has a metrics API."""
        self._node_cpus: dict[str, float] = {}
        self._polled = False
        self._passed = asyncio.Event()

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Give each device's meter the latest readings, and fit its profile when that is due."""
        if self._polling is None or self._polling.done():
            self._polling = inputs.tasks.create_task(self._run())
        fleet, (polled, self._polled) = self._fleet, (self._polled, False)
        self._passed.set()
        finished = self._completions.collect(now) if polled else {}
        for name in self._seen.keys() - fleet.views.keys() if polled else ():
            self._completions.see(name, self._seen.pop(name).view.workload, (), now)
        aside = self._cache.custom[DEVICE.name].aside
        for device in fleet.devices.values():
            with aside.guard(device.resource, "metering it"):
                self._meter(device, finished.get(device.entry.node, 0), polled, now)

    def report(self, decision: Decision, now: float) -> None:
        """Report nothing."""

    def _meter(self, device: Device, finished: int, polled: bool, now: float) -> None:
        fleet, name = self._fleet, device.entry.node
        view, seen, sample = fleet.views.get(name), self._seen.get(name), device.sample()
        unchanged = seen and seen.view is view and seen.sample == sample and not polled
        if view is None or unchanged or fleet.device_of(name) is not device:
            return
        if seen is None or seen.view is not view:
            self._completions.see(name, seen.view.workload if seen else (), view.workload, now)
        self._seen[name] = _Seen(view, sample)
        self._feed(device, view, sample, finished, now)
        rested = now - device.meter.issued_at >= _POLLS_BETWEEN_FITS * self._access.poll_seconds
        if polled and rested:
            device.meter.review(device.entry.profile, now)

    def _feed(
        self, device: Device, view: NodeView, sample: Sample | None, finished: int, now: float
    ) -> None:
        watcher = device.meter.watcher
        # An outage of the metrics API pauses the learning. It must not throw the fit away.
        source = self._source or watcher.learned.source
        load: float | None = cpu_load(view)
        if source is LoadSource.METRICS:
            used, capacity = self._node_cpus.get(view.name), view.allocatable.get("cpu", 0) / 1000
            load = min(used / capacity, 1) if used is not None and capacity else None
        node = self._cache.nodes.items.get(view.name)
        # The pods of a node that has stopped reporting may be long dead.
        alive = node is not None and node.ready and self._cache.fresh
        load = load if alive else None
        watcher.see_state(device.state)
        watcher.see_load(load, source)
        if sample:
            watcher.see_sample(device.entry.profile, sample, load)
        watts = device.draw(cpu_load(view) if load is None else load)[0]
        watcher.see_work(now, watts if alive and view.workload else None, finished)

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._completions.watch.run())
            tasks.create_task(self._poll_load())
            while True:
                # Passes happen only in the leader, and only once the cache is in sync.
                await self._passed.wait()
                self._passed.clear()
                pause = tasks.create_task(asyncio.sleep(self._access.poll_seconds))
                await self._meters.read(self._fleet.devices.values())
                self._polled = True
                self._on_change()
                await self._write_summaries()
                await pause

    async def _poll_load(self) -> None:
        while True:
            polls = 1
            try:
                self._node_cpus = await cpus_used(self._client, "nodes")
                self._source = LoadSource.METRICS
            except ApiError as error:
                log.debug("reading the metrics API: %s", error)
                absent = error.status == 404
                self._node_cpus, self._source = {}, LoadSource.REQUESTS if absent else None
                polls = _POLLS_WITHOUT_METRICS if absent else 1
            await asyncio.sleep(polls * self._access.poll_seconds)

    async def _write_summaries(self) -> None:
        fits: defaultdict[str | None, list[Json]] = defaultdict(list)
        for device in self._fleet.devices.values():
            if fit := device.resource.status.get("learned"):
                fits[device.resource.spec.get("profile")].append(fit)
        profiles = self._cache.custom[PROFILE.name]
        for name in list(profiles.items):
            if (profile := profiles.items.get(name)) is None:
                continue
            summary = profiles.aside.attempt(profile, "summing up its fits", summarize, fits[name])
            if isinstance(summary, Why):
                continue
            stored = profile.status.get("measured") or {}
            if {key: value for key, value in (summary or {}).items() if value} != stored:
                try:
                    body = {"status": {"measured": summary}}
                    await self._client.patch(PROFILE.path(name) + "/status", body)
                except ApiError as error:
                    log.warning("writing the status of the profile %s: %s", name, error)
