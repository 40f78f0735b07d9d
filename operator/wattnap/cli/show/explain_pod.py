"""`wattnap explain pod/NAME`: the operator's own fit, run for that pod alone."""

from wattnap.admin.cluster_scan import scan_cluster
from wattnap.admin.pod_fit import fate_of
from wattnap.api.v1alpha1.pool import POOL
from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Client, Json


async def explain_pod(client: Client, namespace: str, name: str) -> Json:
    """Work out where a pod runs or which node would wake for it, and why."""
    scan, key = await scan_cluster(client), f"{namespace}/{name}"
    pod = scan.cache.pods.items.get(key)
    if pod is None:
        raise BadInputError(f"there is no pending or running pod {key!r}; is --namespace right?")
    view, (node, reason, message) = scan.cache.view_of(pod), fate_of(scan, pod)
    query = f"source=wattnap,involvedObject.uid={view.uid}"
    events = await scan.optional(f"/api/v1/namespaces/{namespace}/events?fieldSelector={query}")
    last = max(events.get("items", ()), key=lambda e: e.get("lastTimestamp") or "", default=None)
    pool = scan.fleet.views[node].pool if node in scan.fleet.views else ""
    status = scan.cache.custom[POOL.name].items[pool].status if pool else {}
    return {
        "pod": key,
        "node": node,
        "reason": str(reason),
        "message": message,
        # Caps and back-offs live in the running operator, so its word on them is passed on.
        "rulesInForce": status.get("rules") or [],
        "unmodelled": view.needs.unmodelled or None,
        "lastEvent": last and f"{last['reason']}: {last['message']}",
    }


def render_pod(result: Json) -> str:
    """Put the result of `explain_pod` into words."""
    lines = [f"pod {result['pod']}: {result['message']}."]
    if result["unmodelled"]:
        lines.append(f"  It uses {result['unmodelled']}. Wattnap does not model that.")
    if result["rulesInForce"]:
        lines.append("  Its pool has rules in force, whose caps may hold a wake back.")
    if result["lastEvent"]:
        lines.append(f"  The operator last said  {result['lastEvent']}")
    return "\n".join(lines)
