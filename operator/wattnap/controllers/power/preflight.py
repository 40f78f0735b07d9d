"""The last check before a power-off. It asks the API server and the BMC, never the cache."""

from collections.abc import Awaitable, Callable

import msgspec

from wattnap.api.convert import to_selector
from wattnap.api.v1alpha1.pool import POOL, PoolSpec
from wattnap.controllers.power.admission import await_refusals
from wattnap.controllers.state.device import Device
from wattnap.controllers.state.device_blockers import device_blocker
from wattnap.controllers.state.equipment import still_needed, unfit
from wattnap.controllers.state.inventory import parse
from wattnap.core.lifecycle.state_machine import (
    POD_ARRIVED,
    UNCORDONED,
    Command,
    Cordon,
    still_attached,
)
from wattnap.core.model.constraints import selects
from wattnap.core.model.policy import Limits
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import UNMANAGED
from wattnap.kube.blockers.registry import node_blocker
from wattnap.kube.client.bound_pods import bound_pods
from wattnap.kube.client.node_marks import NODES, cordon_of, marks_patch
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.convert import nodes
from wattnap.kube.convert.attachments import attached_volumes, read_storage
from wattnap.kube.convert.csi import ATTACHMENTS, Attachment
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.objects import Node
from wattnap.kube.types.pods import Pod

_FENCE_TRIES = 5

DataCheck = Callable[[str], Awaitable[Why | None]]
"""Says whether the blocks on a node can do without it."""
Judge = Callable[[Pod, PodView], PodView]
"""Gives a pod's view as the policy of the node's pool has it."""


async def preflight(
    client: Client,
    device: Device,
    pool: str,
    data: DataCheck,
    pods_in_cluster: int,
    *,
    hard: bool,
    judge: Judge = lambda _, view: view,
) -> Why | None:
    """Fence the node, and return the blocker to powering it off, or None."""
    # The BMC can take seconds, so it goes first. The pods go last, as they change the fastest.
    if device.poller:
        await device.poller.refresh(meters=False)
    try:
        if device.entry.depended_on and (need := await still_needed(client, device)):
            return need
        if not device.entry.node:
            return UNMANAGED if device.deleting else unfit(device)
        spec = parse(PoolSpec, (await client.get(POOL.path(pool)))["spec"] if pool else {})
        known = None if isinstance(spec, Why) else spec
        # A person asked for a wake test, so it needs no pool, and runs under Observe too.
        if device.deleting or not (device.state.cycling or (known and known.mode == "Enforce")):
            return UNMANAGED
        if hard and not (known and known.allow_hard_power_off):
            return Why(Reason.NO_GRACEFUL_SHUTDOWN, "the pool no longer allows a hard power-off")
        command = Command.CUT_POWER if hard else Command.SHUT_DOWN
        name, poller = device.entry.node, device.poller
        admission = poller and poller.access.admission_fence and device.state.may_lose_power
        return (
            await _fence(client, device, known, command)
            or (await await_refusals(client, name) if admission else None)
            or await data(name)
            or await _pods_and_volumes(client, name, pods_in_cluster, judge)
        )
    except ApiError as error:
        return Why(Reason.CHECK_FAILED, f"it could not be checked before the power-off: {error}")


async def _fence(
    client: Client, device: Device, pool: PoolSpec | None, command: Command
) -> Why | None:
    limits = Limits()
    if pool:
        limits = Limits(
            allow_hard_power_off=pool.allow_hard_power_off, require_test=pool.require_test
        )
    path = f"{NODES}/{device.entry.node}"
    for _ in range(_FENCE_TRIES):
        node = msgspec.convert(await client.get(path), Node)
        if pool and not selects(to_selector(pool.node_selector), node.metadata.labels):
            return UNMANAGED
        if cordon_of(node) is Cordon.LIFTED:
            return UNCORDONED
        if (
            why := nodes.hold(node)
            or node_blocker(node)
            or device_blocker(device, node, limits, command)
        ):
            return why
        try:
            if patch := marks_patch(node, device.state):
                await client.patch(path, patch)
            return None
        except ApiError as error:
            if error.status != 409:
                raise
    return Why(Reason.CHECK_FAILED, "its Node kept changing while it was being fenced")


async def _pods_and_volumes(
    client: Client, name: str, pods_in_cluster: int, judge: Judge
) -> Why | None:
    # The API server cannot select VolumeAttachments by their node.
    everywhere, _ = await list_all(client, ATTACHMENTS, Attachment)
    attachments = [each for each in everywhere if each.spec.node_name == name]
    node = msgspec.convert(await client.get(f"{NODES}/{name}"), Node)
    storage = Storage()
    if attachments or node.status.volumes_in_use:
        storage = await read_storage(client, await bound_pods(client, name, pods_in_cluster))
    pods = await bound_pods(client, name, pods_in_cluster)
    for pod in pods:
        view = judge(pod, pod_view(pod, Storage()))
        if why := view.eviction_blocker if view.daemon else POD_ARRIVED:
            return why
    volumes = attached_volumes(node, attachments, pods, storage)
    return still_attached(volumes) if volumes else None
