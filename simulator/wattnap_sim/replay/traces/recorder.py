"""Writes down a live cluster's nodes and pods for a replay. It only lists and watches.

Each line is flushed as it is written, so a recording can be read however the recorder ended.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, BinaryIO

import msgspec

from wattnap.kube.blockers.registry import node_blocker
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert import nodes as node_facts
from wattnap.kube.convert.requests import amounts
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.objects import Claim, Fields, Node, Object, PersistentVolume
from wattnap.kube.types.pods import UNFINISHED, Pod
from wattnap_sim.replay.traces import entries
from wattnap_sim.replay.traces.movable import as_service
from wattnap_sim.replay.traces.trace import GPU

_PODS = "/api/v1/pods"
_JOBS = "/apis/batch/v1/jobs"
_TICK_SECONDS = 60

_log = logging.getLogger(__name__)


class _JobSpec(Fields):
    suspend: bool = False
    active_deadline_seconds: int | None = None


class _Job(Object):
    spec: _JobSpec


class Recorder:
    """Watches nodes, Jobs and pods, and appends a line to the file for each change."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._nodes: dict[str, entries.Node] = {}
        self._stages: dict[str, type[entries.Line]] = {}
        """The last line about each pod that has not finished."""
        self._storage = Storage()
        self._listed = False
        self.pods = 0

    @property
    def nodes(self) -> int:
        """The number of nodes recorded so far."""
        return len(self._nodes)

    async def run(self, client: Client, on_synced: Callable[[], object]) -> None:
        """Record until cancelled, and call `on_synced` once the watches have synced."""
        watches: list[Watch[Any]] = [
            Watch(client, NODES, Node, self._on_node),
            Watch(client, _JOBS, _Job, self._on_job),
            Watch(client, _PODS, Pod, self._on_pod, {"fieldSelector": UNFINISHED}),
        ]
        claims = Watch(client, "/api/v1/persistentvolumeclaims", Claim, lambda *_: None)
        volumes = Watch(client, "/api/v1/persistentvolumes", PersistentVolume, lambda *_: None)
        storage: list[Watch[Any]] = [claims, volumes]
        await _check_rights(client, watches)
        try:
            await _check_rights(client, storage)
            self._storage = Storage(claims.items, volumes.items)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            _log.warning("without the right to list volumes, a replay moves no pod that has one")
            storage = []
        self._write(entries.Header(entries.FORMAT, entries.VERSION))
        try:
            async with asyncio.TaskGroup() as group:
                # A pod is judged only once, so its volumes have to be known by then.
                for together in (storage, watches):
                    for watch in together:
                        group.create_task(watch.run())
                    while not all(watch.synced for watch in together):
                        await asyncio.sleep(0.05)
                self._listed = True
                on_synced()
                while True:
                    self._write(entries.Tick(_now()))
                    await asyncio.sleep(_TICK_SECONDS)
        finally:
            self._write(entries.Tick(_now()))

    def _write(self, line: msgspec.Struct) -> None:
        self._file.write(msgspec.json.encode(line) + b"\n")
        self._file.flush()

    def _on_node(self, _: Node | None, node: Node | None) -> None:
        if node is None:
            return
        name, before = node.metadata.name, self._nodes.get(node.metadata.name)
        allocatable = _packed(amounts(node.status.allocatable).items())
        if before:
            # A node that sleeps or starts reports no GPUs.
            allocatable = dict(Counter(before.allocatable) | Counter(allocatable))
        taints = node_facts.lasting_taints(node, awake=False)
        may_sleep = node_blocker(node) is None
        line = entries.Node(0, name, allocatable, node.metadata.labels, taints, may_sleep)
        if line != before:
            self._nodes[name] = line
            self._write(msgspec.structs.replace(line, time=_now()))

    def _on_job(self, old: _Job | None, job: _Job | None) -> None:
        if job and job.spec.suspend and not (old and old.spec.suspend):
            self._write(entries.Queued(_now(), job.metadata.uid, job.spec.active_deadline_seconds))

    def _on_pod(self, old: Pod | None, pod: Pod | None) -> None:
        now = _now()
        # After an outage, another pod may have taken the name.
        gone = old and (pod is None or pod.metadata.uid != old.metadata.uid)
        if old and gone and self._stages.pop(old.metadata.uid, None):
            self._write(entries.Finished(now, old.metadata.uid))
        if pod is None or (stage := self._stages.get(pod.metadata.uid)) is entries.Started:
            return
        view, node = pod_view(pod, self._storage), pod.spec.node_name
        uid, needs = view.uid, view.needs
        owner = pod.metadata.controller
        if view.daemon:
            if node and not (old and old.spec.node_name):
                by_set = owner and owner.kind == "DaemonSet"
                key = f"{view.namespace}/{owner.name}" if owner and by_set else view.key
                self._write(entries.Daemon(now, node, key, _packed(needs.requests)))
        elif pod.spec.scheduling_gates:
            if stage is None:
                self._advance(entries.Queued(now, uid))
        else:
            if stage is not entries.Arrived:
                self.pods += 1
                asks = _packed(needs.requests), owner.uid if owner else ""
                wants = needs.node_affinity, needs.tolerations
                self._advance(entries.Arrived(now, uid, view.namespace, *asks, *wants))
            if node:
                service = as_service(pod, view, self._storage)
                self._advance(entries.Started(now, uid, "" if self._listed else node, service))

    def _advance(self, line: entries.Queued | entries.Arrived | entries.Started) -> None:
        self._stages[line.uid] = type(line)
        self._write(line)


async def _check_rights(client: Client, watches: Iterable[Watch[Any]]) -> None:
    """Raise for a missing right, which a watch would only try again for ever."""
    for watch in watches:
        async with client.open("GET", watch.path, params={"limit": "1"}):
            pass


def _now() -> float:
    return round(time.time(), 3)


def _packed(resources: Iterable[tuple[str, int]]) -> entries.Amounts:
    """Return the resources that a replay packs by. The GPUs of all makers count as one."""
    packed: Counter[str] = Counter()
    for name, amount in resources:
        if name in ("cpu", "memory", "pods"):
            packed[name] = amount
        elif name.endswith("/gpu"):
            packed[GPU] += 1000 * amount
    return dict(+packed)
