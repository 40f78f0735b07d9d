"""Reads CPU use from the metrics API, which not every cluster has."""

import msgspec

from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_readable
from wattnap.kube.types.objects import Fields, Object
from wattnap.kube.types.quantity import units

_API = "/apis/metrics.k8s.io/v1beta1"
_NANO = 10**9


class _Container(Fields):
    usage: dict[str, str] = {}


class _Metrics(Object):
    usage: dict[str, str] = {}
    containers: tuple[_Container, ...] = ()


async def cpus_used(client: Client, plural: str) -> dict[str, float]:
    """Return the CPUs that the "nodes" or the "pods" use, by key.

    Raises ApiError, with 404 if the cluster has no such API.
    """
    try:
        items = await list_readable(client, f"{_API}/{plural}", _Metrics)
        return {
            item.metadata.key: sum(
                max(units(usage.get("cpu", "0"), _NANO), 0) / _NANO
                for usage in (item.usage, *(each.usage for each in item.containers))
            )
            for item in items
        }
    except (msgspec.DecodeError, ValueError) as error:
        raise ApiError(0, f"the metrics API's answer cannot be read: {error}") from error
