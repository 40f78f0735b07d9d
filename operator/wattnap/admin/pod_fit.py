"""Runs the operator's own fit for one pod alone."""

from msgspec.structs import replace

from wattnap.admin.cluster_scan import ClusterScan, stored_problem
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
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.client.scheduling_gates import is_flexible
from wattnap.kube.types.pods import Pod

_WITHOUT_DRIVER = (Reason.SECRET_NOT_FOUND, Reason.HOST_NOT_ALLOWED, Reason.INVALID_SPEC)


def fate_of(scan: ClusterScan, pod: Pod) -> tuple[str | None, str, str]:
    """Return the node on which the pod runs or would run, with a reason and a message."""
    view = scan.cache.view_of(pod)
    if node := pod.spec.node_name:
        return node, "Bound", f"it is bound to {node}"
    if is_flexible(pod.spec):
        return None, Reason.DEFERRED, "it is flexible work, and waits for its start"
    if pod.spec.scheduling_gates:
        gate = pod.spec.scheduling_gates[0].name
        return None, "Gated", f"nothing wakes for it while it has the gate {gate}"
    if view.daemon:
        return None, "Daemon", "a DaemonSet's pod wakes nothing; it starts when its node does"
    if node := view.nominated_node:
        return node, "Nominated", f"the scheduler is making room for it on {node}"
    return _fit(scan, view)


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
