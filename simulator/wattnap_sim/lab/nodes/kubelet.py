"""A fake kubelet. It speaks for its Node and pods while its machine runs, and is silent otherwise.

It does not check that a pod fits, mount volumes or assign addresses.
"""

import asyncio
import contextlib
import logging
import random
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from datetime import UTC, datetime

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.types.objects import Node
from wattnap_sim.lab.hardware.machine import Machine, State
from wattnap_sim.lab.nodes import manifests
from wattnap_sim.lab.nodes.pods import RETRY_SECONDS, STRATEGIC_PATCH, BoundPod, PodHandle

log = logging.getLogger(__name__)

Runtime = Callable[[PodHandle, Machine], Awaitable[None]]
"""Runs a pod until it ends or is deleted, and reports how it ended."""

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_LEASE_SECONDS = 40
_RENEW_SECONDS = 10
# Longhorn starts its instance manager on every node, as a DaemonSet would.
_NODE_AGENTS = ("DaemonSet", "InstanceManager")


@dataclass(frozen=True)
class KubeletContext:
    """The API client and the settings that the kubelets of one process share."""

    client: Client
    version: str
    simulator: str
    runtime: Runtime
    spawn: Callable[[Coroutine[None, None, None]], asyncio.Task[None]]


class Kubelet:
    """Registers one machine's Node, and runs its pods while the machine is up."""

    def __init__(self, machine: Machine, cluster: KubeletContext) -> None:
        self.machine = machine
        self.node: Node | None = None
        self._cluster = cluster
        self._name = machine.spec.name
        self._pods: dict[str, PodHandle] = {}
        self._pod_tasks: dict[str, asyncio.Task[None]] = {}
        self._node_tasks: list[asyncio.Task[None]] = []
        self._node_changed = asyncio.Event()
        self._plugins_up = True
        self._registered = False
        machine.workload = self._workload

    def start(self) -> None:
        """Begin to follow the machine's power state."""
        self.machine.listeners.append(self._follow_machine)
        self._follow_machine()

    def see_node(self, node: Node | None) -> None:
        """Take note of a new version of the Node, or of None if it is gone or someone else's."""
        self.node = node
        self._node_changed.set()
        if bool(self._pod_tasks) != self.speaks:
            for uid in self._pods:
                self._tend(uid)

    def see_pod(self, pod: BoundPod) -> None:
        """Take note of a new or changed pod that is bound to this node."""
        uid = pod.metadata.uid
        self._pods.setdefault(uid, PodHandle(self._cluster.client, pod)).update(pod)
        self._tend(uid)

    def forget_pod(self, uid: str) -> None:
        """Drop a pod that is gone from the API server."""
        self._pods.pop(uid, None)
        self._tend(uid)

    @property
    def speaks(self) -> bool:
        """Whether the kubelet is running and reports on its Node and pods."""
        return bool(self._node_tasks) and self._registered and self.node is not None

    def claims(self) -> set[str]:
        """Return the keys of the PersistentVolumeClaims that the node's unfinished pods use."""
        pods = (handle.pod for handle in self._pods.values())
        return {claim for pod in pods if not pod.finished for claim in pod.claims}

    def _workload(self) -> list[str]:
        pods = (handle.pod for handle in self._pods.values() if not handle.pod.finished)
        return [
            pod.metadata.key
            for pod in pods
            if not ((owner := pod.metadata.controller) and owner.kind in _NODE_AGENTS)
        ]

    def _follow_machine(self) -> None:
        stopping = self.machine.state is State.SHUTTING_DOWN
        if stopping and self.speaks and self.machine.spec.graceful_node_shutdown:
            self._cluster.spawn(self._announce_shutdown(list(self._pods.values())))
        for task in self._node_tasks:
            task.cancel()
        self._node_tasks, self._registered = [], False
        if self.machine.state is State.RUNNING and self.machine.reachable:
            spec = self.machine.spec
            self._plugins_up = not (self.machine.boots and spec.extended_resources_delay_seconds)
            jobs = (self._keep_status(), self._keep_lease(), self._start_plugins())
            self._node_tasks = [self._cluster.spawn(job) for job in jobs]
        for uid in self._pods:
            self._tend(uid)

    async def _announce_shutdown(self, pods: list[PodHandle]) -> None:
        ready = {"type": "Ready", "status": "False", "message": "node is shutting down"}
        patch = {"status": {"conditions": [ready | {"reason": "KubeletNotReady"}]}}
        with contextlib.suppress(ApiError):
            path = f"/api/v1/nodes/{self._name}/status"
            await self._cluster.client.patch(path, patch, STRATEGIC_PATCH)
        for handle in pods:
            if not handle.pod.finished:
                await handle.report_exit(143, "The node is shutting down.")

    def _tend(self, uid: str) -> None:
        if uid in self._pods and self.speaks:
            if uid not in self._pod_tasks:
                self._pod_tasks[uid] = self._cluster.spawn(self._run_pod(self._pods[uid]))
        elif task := self._pod_tasks.pop(uid, None):
            task.cancel()

    async def _run_pod(self, handle: PodHandle) -> None:
        if not handle.pod.finished:
            await self._cluster.runtime(handle, self.machine)
        await handle.finish_deletion()

    async def _start_plugins(self) -> None:
        if not self._plugins_up:
            await asyncio.sleep(self.machine.spec.extended_resources_delay_seconds)
            self._plugins_up = True
            self._node_changed.set()

    async def _keep_status(self) -> None:
        reported_plugins: bool | None = None
        while True:
            self._node_changed.clear()
            try:
                # Like the real one, it registers when it starts, not when its Node is deleted.
                if not self._registered:
                    await self._register()
                plugins_up = self._plugins_up
                if self.node and (not self.node.ready or reported_plugins != plugins_up):
                    await self._post_status()
                    reported_plugins = plugins_up
            except ApiError as error:
                first_try = reported_plugins is None and not self.machine.boots
                if first_try and error.status in (400, 422):
                    raise BadInputError(f"machine {self._name!r}: {error}") from error
                if error.status:
                    log.warning("node %s: %s", self._name, error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                await self._node_changed.wait()

    async def _register(self) -> None:
        if self.node is None:
            manifest = manifests.node(self.machine.spec, self._cluster.simulator)
            try:
                await self._cluster.client.create("/api/v1/nodes", manifest)
            except ApiError as error:
                if error.status != 409:
                    raise
        self._registered = True
        for uid in self._pods:
            self._tend(uid)

    async def _post_status(self) -> None:
        assert self.node
        machine, cluster = self.machine, self._cluster
        status = manifests.node_status(
            machine.spec, machine.boot_id, cluster.version, plugins_up=self._plugins_up
        )
        patch = {"metadata": {"uid": self.node.metadata.uid}, "status": status}
        await cluster.client.patch(f"/api/v1/nodes/{self._name}/status", patch, STRATEGIC_PATCH)

    async def _keep_lease(self) -> None:
        while True:
            pause: float = RETRY_SECONDS
            with contextlib.suppress(ApiError):
                if self.node:
                    await self._renew_lease(self.node)
                    # The jitter spreads the renewals of nodes that started together.
                    pause = _RENEW_SECONDS * random.uniform(0.8, 1.2)
            await asyncio.sleep(pause)

    async def _renew_lease(self, node: Node) -> None:
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": node.metadata.uid}
        lease = {
            "metadata": {"name": self._name, "ownerReferences": [owner]},
            "spec": {
                "holderIdentity": self._name,
                "leaseDurationSeconds": _LEASE_SECONDS,
                "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        try:
            await self._cluster.client.patch(f"{_LEASES}/{self._name}", lease)
        except ApiError as error:
            if error.status != 404:
                raise
            await self._cluster.client.create(_LEASES, lease)
