"""Puts generated pods before the real kube-scheduler and before the operator's own fit.

Each pod is created with a scheduling gate. Wattnap judges it from its cache, the gate is lifted,
and the scheduler judges it. A pod that was placed stays, so the cluster fills as the cases go on.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from wattnap.core.model.constraints import Resources, Taint
from wattnap.core.model.device import DeviceState
from wattnap.core.model.dra import NodeDevices
from wattnap.core.model.snapshot import NodeView, PodView, node_view
from wattnap.core.scheduling.simulation import Simulation
from wattnap.errors import WattnapError
from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.convert.csi import STORAGE_API
from wattnap.kube.convert.devices import resource_claim_keys
from wattnap.kube.convert.nodes import CORDON
from wattnap.kube.convert.volumes import claim_keys
from wattnap.kube.types.dra import RESOURCE_API
from wattnap.kube.types.objects import Claim, Node
from wattnap.kube.types.pods import Pod
from wattnap_sim.studies.benchmarks.fit.clusters import (
    HOSTNAME,
    VOLUMES,
    GeneratedCluster,
    in_values,
)

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_PATIENCE_SECONDS = 120
# Longer than the scheduler's longest back-off, after which it tries a pod again.
_SECOND_THOUGHT_SECONDS = 12


class Fit(Protocol):
    """The operator's NodeFit, which the simulator may not import."""

    def allocatable(self, node: Node, state: DeviceState) -> Resources:
        """Return the resources that the node offers to pods."""

    def taints(self, node: Node, state: DeviceState, pool: None) -> tuple[Taint, ...]:
        """Return the taints that the operator judges the node by."""

    def pods(self, node: Node) -> list[PodView]:
        """Return the pods that are bound to the node."""

    def dra_devices(self, node: Node, state: DeviceState) -> NodeDevices:
        """Return the node's DRA devices."""


@dataclass(frozen=True)
class Verdicts:
    """Wattnap's verdict and the scheduler's on one pod and one node."""

    pod: PodView
    node: NodeView
    admitted: bool
    """Wattnap's verdict."""
    refusal: str | None
    """The scheduler's message, or None if it bound the pod."""
    manifest: Json


class VerdictCollector:
    """Sets up generated clusters in a lab, and collects both verdicts on each pod."""

    def __init__(self, client: Client, fit_of: Callable[[Cache], Fit]) -> None:
        self._client = client
        self._changed = asyncio.Event()
        self.cache = Cache(client, self._changed.set)
        self._fit = fit_of(self.cache)
        self._provisioned: set[str] = set()

    async def set_up(self, site: GeneratedCluster) -> None:
        """Replace the last cluster by this one, and wait until its controllers have settled."""
        client, cache = self._client, self.cache
        await self._until(lambda: cache.synced, "the cache")
        for namespace in {pod.metadata.namespace for pod in cache.pods.items.values()}:
            if not namespace.startswith("wattnap"):
                path = f"/api/v1/namespaces/{namespace}/pods"
                await client.request("DELETE", path, {"gracePeriodSeconds": 0})
        await client.request("DELETE", f"{STORAGE_API}/csinodes")
        if site.resource_claims:
            await client.request("DELETE", f"{RESOURCE_API}/resourceslices")
        for node, patch in site.node_patches.items():
            await client.patch(f"{NODES}/{node}", patch)
        # A claim that comes before its volume is known waits for the controller's next resync.
        for path, manifest in site.objects:
            if path == VOLUMES:
                await client.create(path, manifest)
        await self._until(lambda: self._is_settled(site), "volumes and nodes to settle")
        for path, manifest in site.objects:
            if path != VOLUMES:
                await client.create(path, manifest)
        claims = [f"{site.namespaces[0]}/{name}" for name in site.bound_claims]
        await self._until(lambda: all(map(self._is_bound, claims)), "claims to be bound")
        for namespace in site.namespaces:
            path = f"/api/v1/namespaces/{namespace}/serviceaccounts"
            while not (await client.get(path))["items"]:
                await asyncio.sleep(0.05)
        await self._catch_up()

    async def create(self, manifest: Json) -> str:
        """Create a pod, wait until the cache has it, and return its key."""
        namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        await self._client.create(f"/api/v1/namespaces/{namespace}/pods", manifest)
        await self._until(lambda: f"{namespace}/{name}" in self.cache.pods.items, f"pod {name}")
        return f"{namespace}/{name}"

    async def judge(self, manifest: Json, node: str) -> Verdicts:
        """Get Wattnap's verdict on a gated pod, then lift the gate and get the scheduler's."""
        gated = manifest["spec"] | {"schedulingGates": [{"name": "wattnap.io/bench"}]}
        key, pods = await self.create(manifest | {"spec": gated}), self.cache.pods.items
        path = "/api/v1/namespaces/{}/pods/{}".format(*key.split("/"))
        await self._until(lambda: self._has_its_claims(pods[key]), f"the claims of {key}")
        if pods[key].spec.resource_claims:
            await self._catch_up()
        pod, views = self._views(key)
        admitted = Simulation(views.values()).admits(views[node], pod)

        await self._client.patch(path, {"spec": {"schedulingGates": None}})
        await self._until(lambda: pods[key].spec.node_name or _is_refused(pods[key]), key)
        if admitted and not pod.needs.unmodelled:
            # The scheduler may not have heard of a new claim yet. It tries again when it does.
            with contextlib.suppress(WattnapError):
                await self._until(lambda: pods[key].spec.node_name, key, _SECOND_THOUGHT_SECONDS)
        refusal = None
        if not pods[key].spec.node_name:
            # The answer to a deletion is the pod as it was last, so a late binding is not missed.
            last = await self._client.request("DELETE", path, {"gracePeriodSeconds": 0})
            if not last["spec"].get("nodeName"):
                refusal = " ".join(each.get("message", "") for each in last["status"]["conditions"])
            await self._until(lambda: key not in pods, f"{key} to go")
            if "PreBind" in (refusal or "PreBind"):
                await self._wait_for_release(last)
        else:
            await self._until(lambda: all(map(self._is_bound, claim_keys(pods[key]))), "volumes")
            if pods[key].spec.resource_claims or claim_keys(pods[key]):
                await self._catch_up()
        return Verdicts(pod, views[node], admitted, refusal, manifest)

    async def _wait_for_release(self, pod: Json) -> None:
        """Wait until no claim is reserved for the pod.

        A pod that failed while it was being bound may have been given devices already.
        """
        path = f"{RESOURCE_API}/namespaces/{pod['metadata']['namespace']}/resourceclaims"
        while "resourceClaims" in pod["spec"]:
            claims = (await self._client.get(path))["items"]
            users = (user["uid"] for it in claims for user in it["status"].get("reservedFor", ()))
            if pod["metadata"]["uid"] not in users:
                break
            await asyncio.sleep(0.05)
        await self._catch_up()

    def _views(self, key: str) -> tuple[PodView, dict[str, NodeView]]:
        cache, fit, awake = self.cache, self._fit, DeviceState()
        cache.settle()
        views = {
            name: node_view(
                name,
                fit.allocatable(node, awake),
                fit.pods(node),
                labels=node.metadata.labels,
                taints=fit.taints(node, awake, None),
                dra_devices=fit.dra_devices(node, awake),
            )
            for name, node in cache.nodes.items.items()
        }
        return cache.view_of(cache.pods.items[key]), views

    def _is_bound(self, key: str) -> bool:
        storage = self.cache.storage
        claim, volume = storage.claims.get(key), storage.bound(key)
        return bool(claim and volume and claim.status.phase == volume.status.phase == "Bound")

    def _is_settled(self, site: GeneratedCluster) -> bool:
        names = (each["metadata"]["name"] for path, each in site.objects if path == VOLUMES)
        volumes = map(self.cache.storage.volumes.get, names)
        return all(each and each.status.phase != "Pending" for each in volumes) and all(
            node.spec.unschedulable == any(taint.key == CORDON.key for taint in node.spec.taints)
            for node in self.cache.nodes.items.values()
        )

    def _has_its_claims(self, pod: Pod) -> bool:
        """Whether the controllers have made those that come from templates."""
        ephemeral = (f"{pod.metadata.key}-{v.name}" for v in pod.spec.volumes if v.ephemeral)
        made = len(resource_claim_keys(pod)) == len(pod.spec.resource_claims)
        return made and all(key in self.cache.storage.claims for key in ephemeral)

    async def _catch_up(self) -> None:
        """Wait until the cache has what the API server has of the kinds that the cases change."""
        for watch in self.cache.watches:
            if watch.served and watch.path.startswith((STORAGE_API, RESOURCE_API, NODES)):
                items = (await self._client.get(watch.path))["items"]
                newest = max((int(it["metadata"]["resourceVersion"]) for it in items), default=0)
                await self._until(lambda w=watch, v=newest: w.version >= v, watch.path)

    async def _until(
        self, condition: Callable[..., Any], what: str, seconds: float = _PATIENCE_SECONDS
    ) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise WattnapError(f"gave up after {seconds:g} s of waiting for {what}")
            self._changed.clear()
            for claim in list(self.cache.storage.claims.values()):
                await self._provision(claim)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.05):
                    await self._changed.wait()

    async def _provision(self, claim: Claim) -> None:
        """Make the volume that the scheduler has asked for, as a CSI provisioner would."""
        meta, spec = claim.metadata, claim.spec
        node = meta.annotations.get(_SELECTED_NODE)
        if not node or meta.uid in self._provisioned:
            return
        self._provisioned.add(meta.uid)
        driver = self.cache.storage.classes[spec.storage_class_name or ""].provisioner
        volume = {
            "storageClassName": spec.storage_class_name,
            "capacity": spec.resources.requests,
            "accessModes": spec.access_modes,
            "claimRef": {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid},
            "csi": {"driver": driver, "volumeHandle": meta.uid},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_values(HOSTNAME, node)]}},
        }
        await self._client.create(VOLUMES, {"metadata": {"name": meta.uid}, "spec": volume})


def _is_refused(pod: Pod) -> bool:
    reasons = (each.reason for each in pod.status.conditions if each.type == "PodScheduled")
    return next(reasons, "") in ("Unschedulable", "SchedulerError")
