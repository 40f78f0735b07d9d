"""Describes the pools, the nodes and the pending pods for the page."""

from wattnap.admin.cluster_scan import ClusterScan
from wattnap.api.base.status import ready_condition
from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.accounting.energy import cpu_load
from wattnap.core.model.constraints import Labels
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Why
from wattnap.core.scaleup.node_requests import ZONE
from wattnap.kube.client.rest import Json
from wattnap.kube.types.objects import Custom
from wattnap.ui.days import days_json

_MOST_PENDING = 50
_SHOWN = ("savedKwh", "wouldSaveKwh", "wouldSleep", "wouldSaveWatts", "cost", "co2", "wattsSource")


def fleet_json(scan: ClusterScan, now: float) -> Json:
    """Return all that the page shows without a click, but for the blockers."""
    pools, pending = scan.cache.custom[POOL.name].items, scan.cache.pending()
    return {
        "pools": [_pool(scan, pools[name], now) for name in sorted(pools)],
        "nodes": [_node(scan, view) for _, view in sorted(scan.fleet.views.items())],
        "pending": sorted(pod.key for pod in pending)[:_MOST_PENDING],
        "pendingCount": len(pending),
    }


def _pool(scan: ClusterScan, pool: Custom, now: float) -> Json:
    name, ready = pool.metadata.name, ready_condition(pool.status)
    shown = {key: pool.status.get(key) for key in _SHOWN} | {
        "name": name,
        "mode": pool.spec.get("mode"),
        "problem": ready.get("message") if ready.get("status") == "False" else None,
    }
    aside = scan.cache.custom[POOL.name].aside
    days = aside.attempt(pool, "drawing its charts", days_json, scan, name, now)
    return shown | ({"problem": days.message} if isinstance(days, Why) else days)


def _node(scan: ClusterScan, view: NodeView) -> Json:
    device, load = scan.fleet.device_of(view.name), cpu_load(view)
    watts = device.resource.status.get("watts") if device else None
    watts = view.profile.watts_at(load) if watts is None else watts
    down = not (view.state.fenced or scan.cache.nodes.items[view.name].ready)
    return {
        "name": view.name,
        "pool": scan.fleet.inventory.pool_of.get(view.name, ""),
        "rack": _rack(view.labels),
        "phase": "NotReady" if down and view.state.phase == "Awake" else view.state.phase,
        "load": round(view.utilization, 2),
        "pods": len(view.workload),
        "watts": round(watts, 1),
        "alwaysOnWatts": round(view.profile.idle_watts if view.state.fenced else watts, 1),
    }


def _rack(labels: Labels) -> str:
    """Kubernetes has no label for a rack, so any whose name is "rack" will do, and else a zone."""
    racks = (value for key, value in sorted(labels.items()) if key.rpartition("/")[2] == "rack")
    return next(racks, labels.get(ZONE, ""))
