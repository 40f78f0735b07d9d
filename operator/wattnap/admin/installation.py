"""Finds the operator's Deployment and Lease from outside."""

import time
from dataclasses import dataclass

from wattnap.api.base.status import epoch
from wattnap.errors import BadInputError
from wattnap.kube.client.rest import ApiError, Client

_OPERATOR = "app.kubernetes.io/name=wattnap,app.kubernetes.io/component=operator"
_ALLOW = "--allow-host="
# A Lease lasts 15 s. The rest allows for this machine's clock.
_STALE_SECONDS = 25


@dataclass(frozen=True)
class Installation:
    """The operator's namespace, Deployment and allowed hosts."""

    namespace: str
    deployment: str | None = None
    allowed_hosts: tuple[str, ...] = ()


async def find_installation(client: Client, namespace: str | None) -> Installation:
    """Find the operator's one Deployment, in the given namespace or in any."""
    scope = f"/namespaces/{namespace}" if namespace else ""
    found = (await client.get(f"/apis/apps/v1{scope}/deployments", labelSelector=_OPERATOR))[
        "items"
    ]
    if len(found) != 1:
        if namespace and not found:
            return Installation(namespace)
        raise BadInputError(
            f"{client.server} has {len(found)} Deployments of the operator; "
            "name the namespace of its Secrets with --namespace"
        )
    meta, pod = found[0]["metadata"], found[0]["spec"]["template"]["spec"]
    args = (arg for container in pod["containers"] for arg in container.get("args", ()))
    hosts = tuple(arg.removeprefix(_ALLOW) for arg in args if arg.startswith(_ALLOW))
    return Installation(meta["namespace"], meta["name"], hosts)


async def operator_leads(client: Client) -> bool | None:
    """Return whether an operator has renewed its Lease lately, or None if that is unreadable."""
    try:
        path = "/apis/coordination.k8s.io/v1/leases"
        leases = (await client.get(path, fieldSelector="metadata.name=wattnap"))["items"]
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return any(
        spec.get("holderIdentity") and time.time() - epoch(spec.get("renewTime")) < _STALE_SECONDS
        for spec in (lease.get("spec", {}) for lease in leases)
    )
