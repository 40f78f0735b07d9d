"""Reads CPU use from the metrics API, which not every cluster has."""

import msgspec

from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.types.objects import Fields, Object

_API = "/apis/metrics.k8s.io/v1beta1"


class _Container(Fields):
    usage: dict[str, str] = {}


class _Metrics(Object):
    usage: dict[str, str] = {}
    containers: tuple[_Container, ...] = ()


async def cpus_used(client: Client, plural: str) -> dict[str, float]:
    """Return the CPUs that the "nodes" or the "pods" use, by key.

    Raises ApiError, with 404 if the cluster has no such API.
    """
    from kubernetes.utils import parse_quantity

    try:
        items, _ = await list_all(client, f"{_API}/{plural}", _Metrics)
        return {
            item.metadata.key: sum(
                max(float(parse_quantity(usage.get("cpu", "0"))), 0)
                for usage in (item.usage, *(each.usage for each in item.containers))
            )
            for item in items
        }
    except (msgspec.DecodeError, ValueError) as error:
        raise ApiError(0, f"the metrics API's answer cannot be read: {error}") from error
