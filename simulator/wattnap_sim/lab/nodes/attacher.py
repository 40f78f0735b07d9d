"""Stands in for every CSI driver's attacher on the simulated machines.

The real attach/detach controller creates and deletes the VolumeAttachments. This confirms them, and
keeps each Node's `status.volumesInUse` as its kubelet would, which that controller waits for.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping

from msgspec import field

from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert.attachments import name_in_use
from wattnap.kube.convert.csi import ATTACHMENTS, Attachment
from wattnap.kube.types.objects import Fields, PersistentVolume
from wattnap_sim.lab.nodes.kubelet import Kubelet

log = logging.getLogger(__name__)

_FINALIZER = "lab.wattnap.io/attacher"
_POLL_SECONDS = 0.2


class _Status(Fields):
    attached: bool = False


class _Attachment(Attachment):
    status: _Status = field(default_factory=_Status)


class Attacher:
    """Confirms VolumeAttachments, and keeps `status.volumesInUse` of the simulated Nodes."""

    def __init__(self, client: Client, kubelets: Mapping[str, Kubelet]) -> None:
        self._client = client
        self._kubelets = kubelets
        self._changed = asyncio.Event()
        self._attachments = Watch(client, ATTACHMENTS, _Attachment, self._on_change)
        self._volumes = Watch(
            client, "/api/v1/persistentvolumes", PersistentVolume, self._on_change
        )
        self._detaching_since: dict[str, float] = {}

    async def run(self) -> None:
        """Watch volumes and their attachments, and reconcile them until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._attachments.run())
            tasks.create_task(self._volumes.run())
            while not (self._attachments.synced and self._volumes.synced):
                await asyncio.sleep(_POLL_SECONDS)
            while True:
                self._changed.clear()
                busy = await self._reconcile()
                # Pods, faults and power change without a word to this class, so it polls.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS if busy else None):
                        await self._changed.wait()

    def _on_change(self, *_: object) -> None:
        self._changed.set()

    async def _reconcile(self) -> bool:
        """Confirm attachments, and return whether any simulated machine has a volume."""
        in_use: dict[str, set[str]] = {
            name: set()
            for name, kubelet in self._kubelets.items()
            if kubelet.node and kubelet.node.status.volumes_in_use
        }
        for attachment in list(self._attachments.items.values()):
            if (kubelet := self._kubelets.get(attachment.spec.node_name)) and kubelet.node:
                await self._confirm(attachment, kubelet)
                names = in_use.setdefault(attachment.spec.node_name, set())
                volume = self._volumes.items.get(attachment.spec.source.persistent_volume_name)
                claim = volume.spec.claim_ref if volume else None
                if volume and claim and claim.key in kubelet.claims():
                    names.update(filter(None, [name_in_use(volume)]))
        for name, names in in_use.items():
            kubelet = self._kubelets[name]
            if kubelet.speaks and kubelet.node and names != set(kubelet.node.status.volumes_in_use):
                status = {"volumesInUse": sorted(names) or None}
                await self._patch(f"/api/v1/nodes/{name}/status", {"status": status})
        return bool(in_use)

    async def _confirm(self, attachment: _Attachment, kubelet: Kubelet) -> None:
        meta, faults = attachment.metadata, kubelet.machine.faults
        path, others = f"{ATTACHMENTS}/{meta.name}", [f for f in meta.finalizers if f != _FINALIZER]
        if meta.deletion_timestamp is None:
            if _FINALIZER not in meta.finalizers:
                await self._patch(path, {"metadata": {"finalizers": [*others, _FINALIZER]}})
            elif not attachment.status.attached:
                await self._patch(f"{path}/status", {"status": {"attached": True}})
        elif _FINALIZER in meta.finalizers and not faults.never_detaches:
            since = self._detaching_since.setdefault(meta.uid, time.monotonic())
            if time.monotonic() >= since + faults.detach_seconds:
                await self._patch(path, {"metadata": {"uid": meta.uid, "finalizers": others}})
                del self._detaching_since[meta.uid]

    async def _patch(self, path: str, body: object) -> None:
        """Send a patch.

        A write that fails is made again by the next poll.
        """
        try:
            await self._client.patch(path, body)
        except ApiError as error:
            if error.status not in (0, 404, 409):
                log.warning("PATCH %s: %s", path, error)
