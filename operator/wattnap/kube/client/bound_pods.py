"""Lists one node's pods as they are now, without making a large cluster's etcd read them all.

Unless its etcd is recent, the API server answers a consistent list by reading every pod from etcd,
whatever the selector: gigabytes for a rack that goes to sleep. Its own cache is indexed by node,
and gives as new an answer if asked for a version that was just read from etcd.
"""

import msgspec

from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.types.pods import PODS, UNFINISHED, Pod

MANY_PODS = 2000
"""Below this, reading them all is quicker than waiting for that cache."""

# The server waits 3 s each time. Where no pod changes, kubeadm's etcd sends word every 5 to 10 s.
_TRIES = 4
_CACHE_IS_BEHIND = 504


class _Pods(msgspec.Struct):
    items: list[Pod] | None = None


async def bound_pods(client: Client, node: str, pods_in_cluster: int) -> list[Pod]:
    """List the node's unfinished pods. No pod that was bound before the call is missing."""
    selector = {"fieldSelector": f"spec.nodeName={node},{UNFINISHED}"}
    if pods_in_cluster >= MANY_PODS:
        version = (await client.get(PODS, limit="1"))["metadata"]["resourceVersion"]
        # With a limit, this too would go to etcd.
        params = selector | {"resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
        for _ in range(_TRIES):
            try:
                async with client.open("GET", PODS, params=params) as response:
                    return msgspec.json.decode(await response.read(), type=_Pods).items or []
            except ApiError as error:
                if error.status != _CACHE_IS_BEHIND:
                    raise
    return (await list_all(client, PODS, Pod, **selector))[0]
