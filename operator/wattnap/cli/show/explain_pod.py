"""`wattnap explain pod/NAME`: the operator's own fit, run for that pod alone."""

from msgspec.structs import replace

from wattnap.admin.cluster_scan import ClusterScan, scan_cluster, stored_problem
from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.data.catalog import CatalogReader
from wattnap.controllers.state.equipment import equipment_view
from wattnap.core.data.locality import serve_readers
from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.memory import Memory
from wattnap.core.lifecycle.state_machine import Cordon
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot
from wattnap.core.racks.dependencies import add_shared_watts
from wattnap.core.reasons import Reason
from wattnap.core.scaleup.pending_pods import serve_pending
from wattnap.errors import BadInputError
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.client.scheduling_gates import is_flexible

_WITHOUT_DRIVER = (Reason.SECRET_NOT_FOUND, Reason.HOST_NOT_ALLOWED, Reason.INVALID_SPEC)


async def explain_pod(client: Client, namespace: str, name: str) -> Json:
    """Work out where a pod runs or which node would wake for it, and why."""
    scan, key = await scan_cluster(client), f"{namespace}/{name}"
    pod = scan.cache.pods.items.get(key)
    if pod is None:
        raise BadInputError(f"there is no pending or running pod {key!r}; is --namespace right?")
    view, node = scan.cache.view_of(pod), None
    if pod.spec.node_name:
        node, reason, message = pod.spec.node_name, "Bound", f"it is bound to {pod.spec.node_name}"
    elif is_flexible(pod.spec):
        reason, message = Reason.DEFERRED, "it is flexible work, and waits for its start"
    elif pod.spec.scheduling_gates:
        gate = pod.spec.scheduling_gates[0].name
        reason, message = "Gated", f"nothing wakes for it while it has the gate {gate}"
    elif view.daemon:
        reason, message = "Daemon", "a DaemonSet's pod wakes nothing; it starts when its node does"
    elif view.nominated_node:
        node = view.nominated_node
        reason, message = "Nominated", f"the scheduler is making room for it on {node}"
    else:
        node, reason, message = _fit(scan, view)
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


def _fit(scan: ClusterScan, pod: PodView) -> tuple[str | None, str, str]:
    fleet = scan.fleet
    snapshot = Snapshot(
        [_as_wakeable(scan, view) for view in fleet.views.values()],
        [replace(pod, unschedulable=True)],
        equipment=[equipment_view(d) for d in fleet.devices.values() if not d.entry.node],
        wiring=fleet.inventory.wiring,
        data=CatalogReader(scan.cache).read() if pod.blocks else None,
    )
    cycle = Cycle(add_shared_watts(snapshot, fleet.policy, Memory(), 0), fleet.policy, 0)
    serve_readers(cycle)
    serve_pending(cycle)
    if why := cycle.plan.unserved.get(pod.key):
        return None, why.reason, f"nothing is woken: {why.message}"
    if node := min(cycle.wanted, default=None):
        booting = fleet.views[node].state.phase is Phase.WAKING
        return node, "Wakes", f"{node} {'is waking' if booting else 'would be woken'} for it"
    node = min(cycle.claimed, default=None)
    return node, "Fits", f"nothing is woken: it seems to fit on {node}, which needs no wake"


def _as_wakeable(scan: ClusterScan, view: NodeView) -> NodeView:
    """Return a sleeping node's view, usable if its status shows that it can be woken.

    The scan contacts no BMC, so only the device's status says whether the operator can.
    """
    device = scan.fleet.device_of(view.name)
    if device is None or view.state.phase not in (Phase.STOPPING, Phase.ASLEEP, Phase.WAKING):
        return view
    problem = stored_problem(device.resource.status)
    cordoned = cordon_of(scan.cache.nodes.items[view.name]) is Cordon.THEIRS
    lost = cordoned or view.state.in_test or (problem and problem.reason in _WITHOUT_DRIVER)
    return replace(view, usable=not lost, blocker=problem or view.blocker)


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
