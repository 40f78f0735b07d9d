"""A pod as a kubelet sees it, and the status that a kubelet writes for it."""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime

from msgspec import field

from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.types.objects import Condition, Fields, Meta, Named, Object, Resources
from wattnap.kube.types.pods import ClaimSource

log = logging.getLogger(__name__)

STRATEGIC_PATCH = "application/strategic-merge-patch+json"
RETRY_SECONDS = 1


class _Meta(Meta):
    deletion_grace_period_seconds: int | None = None


class _Container(Fields):
    name: str
    image: str = ""
    resources: Resources = field(default_factory=Resources)


class _Volume(Fields):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Named | None = None


class _Spec(Fields):
    volumes: tuple[_Volume, ...] = ()
    node_name: str = ""
    restart_policy: str = "Always"
    containers: tuple[_Container, ...] = ()


class _Running(Fields):
    started_at: datetime | None = None


class _State(Fields):
    running: _Running | None = None


class _ContainerStatus(Fields):
    container_id: str = field(default="", name="containerID")
    restart_count: int = 0
    state: _State = field(default_factory=_State)


class _Status(Fields):
    phase: str = "Pending"
    start_time: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class BoundPod(Object):
    """The fields of a pod that the fake kubelet reads."""

    metadata: _Meta
    spec: _Spec
    status: _Status = field(default_factory=_Status)

    @property
    def finished(self) -> bool:
        """Whether the pod has succeeded or failed."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        """Whether the pod's Ready condition is true."""
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)

    @property
    def claims(self) -> list[str]:
        """The keys of the pod's PersistentVolumeClaims, ephemeral ones included."""
        meta, volumes = self.metadata, self.spec.volumes
        named = (v.persistent_volume_claim.claim_name for v in volumes if v.persistent_volume_claim)
        made = (f"{meta.name}-{v.name}" for v in volumes if v.ephemeral)
        return [f"{meta.namespace}/{name}" for name in (*named, *made)]

    @property
    def container(self) -> _ContainerStatus:
        """The status of the first container, which stands for all of them."""
        return next(iter(self.status.container_statuses), _ContainerStatus())


def timestamp(moment: datetime | None = None) -> str:
    """Format a moment in UTC, by default now, as Kubernetes writes times."""
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


class PodHandle:
    """Holds the newest version of one pod, and writes its status.

    The writes outlast an outage of the API server.
    """

    def __init__(self, client: Client, pod: BoundPod) -> None:
        self.pod = pod
        self.path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"
        self.restarts = pod.container.restart_count
        self._client = client
        self._changed = asyncio.Event()

    @property
    def wanted(self) -> bool:
        """Whether the pod should run, being neither finished nor deleted."""
        return not self.pod.finished and self.pod.metadata.deletion_timestamp is None

    @property
    def grace_seconds(self) -> int:
        """The grace period of the pod's deletion, or 0."""
        return self.pod.metadata.deletion_grace_period_seconds or 0

    def update(self, pod: BoundPod) -> None:
        """Store a newer version of the pod, and wake whoever waits in `changed`."""
        self.pod = pod
        self._changed.set()

    async def changed(self, timeout_seconds: float | None = None) -> None:
        """Wait until the pod changes or the timeout passes."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._changed.wait()
        self._changed.clear()

    async def report_running(self, container_id: str, started: datetime, *, ready: bool) -> None:
        """Write the status of a running pod."""
        state = {"running": {"startedAt": timestamp(started)}}
        await self._report({"phase": "Running"}, {"containerID": container_id}, state, ready)

    async def report_restarting(self) -> None:
        """Write the status of a pod in CrashLoopBackOff."""
        state = {"waiting": {"reason": "CrashLoopBackOff"}}
        await self._report({"phase": "Running"}, {}, state, ready=False)

    async def report_exit(self, code: int, message: str = "") -> None:
        """Write the pod's final status: Succeeded for exit code 0, else Failed."""
        phase, reason = ("Failed", "Error") if code else ("Succeeded", "Completed")
        ended: Json = {"exitCode": code, "reason": reason, "finishedAt": timestamp()}
        if running := self.pod.container.state.running:
            ended["startedAt"] = timestamp(running.started_at)
        status = {"phase": phase, "message": message}
        await self._report(status, {}, {"terminated": ended}, ready=False)

    async def finish_deletion(self) -> None:
        """Wait until the pod is deleted, then confirm that its containers are gone."""
        while self.pod.metadata.deletion_timestamp is None:
            await self.changed()
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod.metadata.uid}}
        await self._write("DELETE", self.path, options, "application/json")

    async def _report(self, status: Json, container: Json, state: Json, ready: bool) -> None:
        wanted = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
        known = {(c.type, c.status) for c in self.pod.status.conditions}
        conditions = [
            {"type": kind, "status": str(value)}
            | ({} if (kind, str(value)) in known else {"lastTransitionTime": timestamp()})
            for kind, value in wanted.items()
        ]
        shared = container | {
            "imageID": "",
            "ready": ready,
            "started": "running" in state,
            "restartCount": self.restarts,
            "state": state,
        }
        status = status | {
            "startTime": self.pod.status.start_time or timestamp(),
            "conditions": conditions,
            "containerStatuses": [
                shared | {"name": c.name, "image": c.image} for c in self.pod.spec.containers
            ],
        }
        # The uid keeps the write off a newer pod of the same name.
        patch = {"metadata": {"uid": self.pod.metadata.uid}, "status": status}
        await self._write("PATCH", f"{self.path}/status", patch, STRATEGIC_PATCH)

    async def _write(self, method: str, path: str, body: Json, content_type: str) -> None:
        while True:
            try:
                await self._client.request(method, path, body, content_type=content_type)
                return
            except ApiError as error:
                if error.status not in (0, 404):
                    log.warning("%s %s: %s", method, path, error)
                if error.status in (404, 409, 422):
                    return
                await asyncio.sleep(RETRY_SECONDS)
