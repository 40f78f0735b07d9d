"""Keeps a Feed for each EnergySchedule, and gives the loop their signals without waiting."""

import asyncio
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from wattnap.api.base.status import readiness
from wattnap.api.v1alpha1.schedule import SCHEDULE, ScheduleSpec, ScheduleStatus
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.schedules.feed import Feed
from wattnap.controllers.schedules.sources import Inlet, Sources
from wattnap.controllers.state.inventory import READING_SPEC, parse
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Why
from wattnap.kube.client.rest import ApiError, Json
from wattnap.kube.types.objects import Custom

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
_FRESHNESS_SECONDS = 30
_BLANK = dict.fromkeys(field.alias or name for name, field in ScheduleStatus.model_fields.items())


@dataclass
class _Entry:
    version: tuple[str, int]
    feed: Feed | Why
    poll: asyncio.Task[None] | None = None
    writing: bool = False
    written_at: float = -math.inf


def _feed(resource: Custom) -> Feed | Why:
    spec = parse(ScheduleSpec, resource.spec)
    return spec if isinstance(spec, Why) else Feed(spec, resource.status)


class SchedulesController:
    """Polls the source of every schedule, and writes each schedule's status."""

    def __init__(self, context: Context) -> None:
        self._client, self._cache, self._fleet = context.client, context.cache, context.fleet
        self._on_change = context.request_reconcile
        self._aside = context.cache.custom[SCHEDULE.name].aside
        self._sources = Sources(
            context.client,
            context.lease.namespace,
            context.access.hosts.allows,
            self._inlets,
            reads_secrets=not context.fleet.observe_only,
        )
        self._entries: dict[str, _Entry] = {}

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add each schedule's signal. A schedule with a problem gives its last good values."""
        tasks = inputs.tasks
        resources = self._cache.custom[SCHEDULE.name].items
        self._enrol(tasks, resources)
        self._ask_for_inlets()
        signals = {}
        for name, entry in self._entries.items():
            feed, resource, status = entry.feed, resources[name], {}
            problem = feed if isinstance(feed, Why) else None
            if isinstance(feed, Feed):
                with self._aside.guard(resource, "working out its values") as working:
                    problem, status = feed.problem(now), feed.status(now)
                    signals[name] = feed.signal(now)
                    inputs.requeue_at(signals[name].next_change(now))
                problem = working.why or problem
            # Before its first refresh, the stored status is as good as any.
            if not entry.writing and (isinstance(feed, Why) or feed.tried):
                self._report(tasks, entry, resource, status, problem, now)
        inputs.standing.signals = signals

    def report(self, decision: Decision, now: float) -> None:
        """Report nothing."""

    def _enrol(self, tasks: asyncio.TaskGroup, resources: dict[str, Custom]) -> None:
        versions = {n: (r.metadata.uid, r.metadata.generation) for n, r in resources.items()}
        for name, entry in list(self._entries.items()):
            if entry.version != versions.get(name):
                del self._entries[name]
                if entry.poll:
                    entry.poll.cancel()
        for name in versions.keys() - self._entries.keys():
            resource = resources[name]
            feed = self._aside.attempt(resource, READING_SPEC, _feed, resource)
            self._entries[name] = entry = _Entry(versions[name], feed)
            if isinstance(feed, Feed) and feed.polled:
                run = partial(feed.run, self._sources.read, self._on_change)
                entry.poll = tasks.create_task(
                    self._aside.supervise(resource, "refreshing it", run)
                )

    def _report(
        self,
        tasks: asyncio.TaskGroup,
        entry: _Entry,
        resource: Custom,
        values: Json,
        problem: Why | None,
        now: float,
    ) -> None:
        feed, stored = entry.feed, resource.status
        # What was kept outlasts an invalid spec, which may be a slip that is soon reverted.
        status = _BLANK | {key: stored.get(key) for key in ("kept", "refreshedAt")}
        status |= values
        status |= readiness(stored, resource.metadata.generation, problem, now)
        changed = {key for key, value in status.items() if stored.get(key) != value}
        # A refresh that only confirms the value is not worth a write each time.
        if now - entry.written_at < _FRESHNESS_SECONDS:
            sampled = isinstance(feed, Feed) and feed.spec.sampled
            changed -= {"refreshedAt", "knownUntil", "kept"} if sampled else {"refreshedAt"}
        if changed:
            entry.writing, entry.written_at = True, now
            tasks.create_task(self._write(entry, resource.metadata.name, status))

    async def _write(self, entry: _Entry, name: str, status: Json) -> None:
        try:
            await self._client.patch(SCHEDULE.path(name) + "/status", {"status": status})
        except ApiError as error:
            if error.status != 404:
                log.warning("writing the status of the schedule %s: %s", name, error)
        await asyncio.sleep(_PAUSE_SECONDS)
        entry.writing = False
        self._on_change()

    def _ask_for_inlets(self) -> None:
        """They cost a Redfish BMC a third of its requests, so they are read only if used."""
        feeds = (entry.feed for entry in self._entries.values())
        wanted = any(isinstance(feed, Feed) and feed.spec.inlet is not None for feed in feeds)
        for device in self._fleet.devices.values():
            if device.poller:
                device.poller.want_inlet(wanted)

    def _inlets(self) -> Iterator[Inlet]:
        for device in self._fleet.devices.values():
            poller, node = device.poller, self._cache.nodes.items.get(device.entry.node)
            if poller and poller.inlet_celsius is not None:
                labels = node.metadata.labels if node else {}
                powered = poller.reading.power is Power.ON
                yield Inlet(labels, poller.inlet_celsius, poller.metered_at, powered)
