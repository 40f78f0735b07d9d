"""Finds the volumes that must be detached from a node before it is powered off.

The volumes of DaemonSets' pods are left out. Those pods stay on the node, so their volumes are
never detached, and no pod that was moved away is waiting for them.
"""

from collections.abc import Iterable

from wattnap.kube.client.rest import Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.convert.csi import Attachment
from wattnap.kube.convert.volumes import Storage, claim_keys
from wattnap.kube.types.objects import Claim, Node, PersistentVolume
from wattnap.kube.types.pods import Pod


def name_in_use(volume: PersistentVolume) -> str | None:
    """Return a CSI volume's name in a Node's `status.volumesInUse`, or None for other volumes."""
    source = volume.spec.csi
    return f"kubernetes.io/csi/{source.driver}^{source.volume_handle}" if source else None


def attached_volumes(
    node: Node, attachments: Iterable[Attachment], daemons: Iterable[Pod], storage: Storage
) -> list[str]:
    """Return the names of the volumes that must still be detached from the node.

    `attachments` and `daemons` are those of this node.
    """
    names = [each.spec.source.persistent_volume_name or each.metadata.name for each in attachments]
    names += node.status.volumes_in_use
    if not names:
        return []
    held = [volume for pod in daemons for key in claim_keys(pod) if (volume := storage.bound(key))]
    staying = {name for volume in held for name in (volume.metadata.name, name_in_use(volume))}
    return [name for name in names if name not in staying]


async def read_storage(client: Client, pods: Iterable[Pod]) -> Storage:
    """Read the pods' claims and their volumes from the API server, bypassing the cache."""
    claims: list[Claim] = []
    volumes: list[PersistentVolume] = []
    # A list by name needs no right beyond those of the watches.
    for key in {key for pod in pods for key in claim_keys(pod)}:
        namespace, _, name = key.partition("/")
        path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        claims += (await list_all(client, path, Claim, fieldSelector=f"metadata.name={name}"))[0]
    for name in {claim.spec.volume_name for claim in claims} - {""}:
        path, by_name = "/api/v1/persistentvolumes", f"metadata.name={name}"
        volumes += (await list_all(client, path, PersistentVolume, fieldSelector=by_name))[0]
    return Storage({c.metadata.key: c for c in claims}, {v.metadata.key: v for v in volumes})
