"""Explains one node or one pending pod for the page, with its Events."""

from wattnap.admin.cluster_scan import ClusterScan
from wattnap.admin.diagnosis import Diagnosis
from wattnap.admin.pod_fit import fate_of
from wattnap.core.model.device import Phase
from wattnap.core.reasons import remedy_for
from wattnap.kube.client.rest import ApiError, Json

_MOST_EVENTS = 15


async def node_details(scan: ClusterScan, name: str) -> Json | None:
    """Return why the node is in its phase, or None if there is no such node."""
    await scan.refresh()
    if (view := scan.fleet.views.get(name)) is None:
        return None
    device = scan.fleet.device_of(name)
    status = device.resource.status if device else {}
    findings = scan.findings(view) if view.state.phase is Phase.AWAKE else []
    subjects = [("Node", name), *([("PowerDevice", device.name)] if device else [])]
    return {
        "message": status.get("message") or "no PowerDevice reports on it",
        "reason": status.get("reason"),
        "advice": remedy_for(status.get("reason")),
        "blockers": Diagnosis(scan, {name: findings}).node_json(name, {}),
        "pods": sorted(pod.key for pod in view.workload),
    } | await _events(scan, "default", subjects)


async def pod_details(scan: ClusterScan, key: str) -> Json | None:
    """Return what the pod waits for, or None if there is no such pod."""
    await scan.refresh()
    if (pod := scan.cache.pods.items.get(key)) is None:
        return None
    if why := scan.cache.pods.aside.why(key):
        reason, message = str(why.reason), why.message
    else:
        _, reason, message = fate_of(scan, pod)
    said = {"message": message, "reason": reason, "advice": remedy_for(reason)}
    return said | await _events(scan, pod.metadata.namespace, [("Pod", pod.metadata.name)])


async def _events(scan: ClusterScan, namespace: str, subjects: list[tuple[str, str]]) -> Json:
    found: list[Json] = []
    try:
        for kind, name in subjects:
            about = f"involvedObject.kind={kind},involvedObject.name={name}"
            path = f"/api/v1/namespaces/{namespace}/events"
            found += (await scan.client.get(path, fieldSelector=about))["items"]
    except ApiError as error:
        return {"events": [], "eventsProblem": f"Its Events cannot be read: {error}"}
    events = [
        {"time": each.get("lastTimestamp") or each["metadata"]["creationTimestamp"]}
        | {key: each.get(key, "") for key in ("reason", "message")}
        for each in found
    ]
    return {"events": sorted(events, key=lambda each: each["time"])[::-1][:_MOST_EVENTS]}
