"""Finds the node behind an IP address or a host name. It asks the API server, never DNS."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import field

from wattnap.core.lifecycle.machine_id import short_host
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.types.objects import Fields, Object
from wattnap.kube.types.pods import PODS


class _Address(Fields):
    address: str = ""
    ip: str = ""


class _Status(Fields):
    addresses: tuple[_Address, ...] = ()
    pod_ips: tuple[_Address, ...] = field(default=(), name="podIPs")


class _Spec(Fields):
    node_name: str = ""


class _Thing(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


async def nodes_at(client: Client, hosts: Collection[str]) -> dict[str, str]:
    """Return the node of each host, leaving out hosts that match no node or several."""
    exact: defaultdict[str, set[str]] = defaultdict(set)
    short: defaultdict[str, set[str]] = defaultdict(set)
    for node in (await list_all(client, NODES, _Thing))[0]:
        name = node.metadata.name
        for alias in (name, *(each.address.lower() for each in node.status.addresses)):
            exact[alias].add(name)
            short[short_host(alias)].add(name)
    matches = {host: exact.get(host) or short.get(short_host(host)) or set() for host in hosts}
    if not all(matches.values()):
        # A datanode that runs as a pod has the pod's address.
        for pod in await _running_pods(client):
            for each in pod.status.pod_ips:
                if each.ip in matches and each.ip not in exact:
                    matches[each.ip].add(pod.spec.node_name)
    return {host: min(names) for host, names in matches.items() if len(names) == 1}


async def _running_pods(client: Client) -> list[_Thing]:
    try:
        return (await list_all(client, PODS, _Thing, fieldSelector="status.phase=Running"))[0]
    except ApiError as error:
        if error.status != 403:
            raise
        return []
