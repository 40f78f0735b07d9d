"""Finds the software in a cluster that sleeping nodes would disturb, with a fix for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from wattnap.admin.cluster_scan import ClusterScan
from wattnap.core.model.constraints import Taint, tolerates
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason
from wattnap.kube.blockers.registry import node_blocker
from wattnap.kube.client.node_marks import FENCE, UNCOUNTED
from wattnap.kube.client.rest import Json

_FENCE = (Taint(FENCE.key, FENCE.value, FENCE.effect),)
_HOSTNAME = "kubernetes.io/hostname"
_CAPI = "cluster.x-k8s.io"
_ABOUT_NODES = re.compile(
    r"kube_node_status_condition|kube_node_spec_(taint|unschedulable)|kube_daemonset_status"
    r"|\bup\s*\{[^}]*(node[-_]exporter|kubelet)[^}]*\}\s*==\s*0"
)

# For each check: what happens, and the fix.
CHECKS = {
    "ToleratesEverything": (
        "This DaemonSet tolerates the taint of sleeping nodes, so each rollout wakes them all.",
        "Replace its blanket toleration with the taints that it needs.",
    ),
    "NoPriority": (
        "This DaemonSet has no priority, so others can take the room of a pod that comes late.",
        "Give it a priorityClassName above that of the workloads.",
    ),
    "Preemption": (
        "On full awake nodes, pods of this class evict lower ones rather than wait for a wake.",
        "Use a class with preemptionPolicy: Never, or keep room with sleep.spareNodes.",
    ),
    "HostnameSpread": (
        "Its spread over hostnames counts sleeping nodes as empty, so replicas wake one node each.",
        "Set nodeTaintsPolicy: Honor, or whenUnsatisfiable: ScheduleAnyway.",
    ),
    "ClosedBudget": (
        "It allows no eviction, so drains of its pods' nodes are called off.",
        "Add replicas, or loosen the PodDisruptionBudget.",
    ),
    "Kured": (
        "kured reboots only nodes that are awake, and the holder of its lock is kept awake.",
        "Set the pool's maxSleepTime to the longest that a node may go without its patches.",
    ),
    "ShortCertificates": (
        "OpenShift's kubelet certificates last 30 days, and may be renewed only in the last 3.",
        "Set the pool's maxSleepTime to 2d or less. This check does not read that field.",
    ),
    "Longhorn": (
        "Nodes with a Longhorn replica never sleep, and under Cautious no Longhorn node does.",
        "Use drain.preset: Standard, and keep Longhorn's disks on a few nodes.",
    ),
    "Rook": (
        "Nodes with a Ceph OSD or monitor never sleep, and Rook may move a monitor to any node.",
        "Confine them to nodes outside the pools, with the CephCluster's placement.",
    ),
    "MachineHealthCheck": (
        "A MachineHealthCheck takes a sleeping node for a broken one, and replaces its machine.",
        f"Before you enforce, annotate the Machines {_CAPI}/skip-remediation, "
        "or take them out of the check's selector.",
    ),
    "NodeHealthCheck": (
        "medik8s takes a node that is not Ready for a broken one, and reboots or fences it.",
        f"Add to the check's selector that the label {UNCOUNTED} must not exist. "
        "Every sleeping node has it.",
    ),
    "ClusterAPIMetal3": (
        "Cluster API sets this host's spec.online to true at each update, which undoes its sleep.",
        "Leave the node out of the pools, and let Cluster API scale it.",
    ),
    "NvidiaDriverUpgrade": (
        "The GPU Operator counts sleeping nodes as unavailable, so its driver upgrades can stall.",
        "Run `wattnap wake --all` for an upgrade, or set the ClusterPolicy's "
        "driver.upgradePolicy.maxUnavailable to 100% and limit it with maxParallelUpgrades.",
    ),
    "NodeAlerts": (
        "These alerts take a sleeping node, or its DaemonSet pods, for a fault.",
        "Set the chart's monitoring.sleeperAlerts, and inhibit by deploy/alertmanager.yaml. "
        f"In rules of your own, leave out the nodes with the taint {FENCE.key}.",
    ),
}


@dataclass(frozen=True)
class Risk:
    """One thing that sleep would disturb, the check that found it, and the nodes concerned."""

    check: str
    subject: str
    nodes: tuple[str, ...]
    """The nodes whose sleep it concerns."""


async def find_risks(scan: ClusterScan) -> list[Risk]:
    """Run every check on the nodes that could sleep, and return the risks in order."""
    views = [view for view in scan.in_scope if not _is_control_plane(scan, view)]
    if not views:
        return []
    everywhere = tuple(sorted(view.name for view in views))
    where: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for view in views:
        for key in _on_node(scan, view):
            where[key].add(view.name)
    found = [Risk(*key, tuple(sorted(names))) for key, names in where.items()]
    general = await _preemption(scan, views) + await _health_checks(scan) + await _alerts(scan)
    general += await _node_health_checks(scan) + await _driver_upgrades(scan)
    found += [Risk(*key, everywhere) for key in general]
    found += await _hosts_of_cluster_api(scan, everywhere)
    return sorted(found, key=lambda each: (list(CHECKS).index(each.check), each.subject))


def _is_control_plane(scan: ClusterScan, view: NodeView) -> bool:
    why = node_blocker(scan.cache.nodes.items[view.name])
    return why is not None and why.reason is Reason.CONTROL_PLANE


def _on_node(scan: ClusterScan, view: NodeView) -> Iterator[tuple[str, str]]:
    cache = scan.cache
    for pod in view.pods:
        if daemon := cache.daemons.get(pod.owner or pod.uid):
            subject = f"DaemonSet {daemon.key}"
            if tolerates(daemon.needs.tolerations, _FENCE):
                yield "ToleratesEverything", subject
            # Only a pod that exists has its priority worked out.
            if pod.owner and pod.priority <= 0:
                yield "NoPriority", subject
            if "kured" in daemon.name:
                yield "Kured", subject
        elif any(
            s.term.topology_key == _HOSTNAME and not s.honor_taints for s in pod.needs.spreads
        ):
            owner = cache.pods.items[pod.key].metadata.controller
            kind, name = (owner.kind, owner.name) if owner else ("Pod", pod.name)
            yield "HostnameSpread", f"{kind} {pod.namespace}/{name}"
        if "longhorn.io/component" in pod.labels or pod.labels.get("app") == "longhorn-manager":
            yield "Longhorn", f"namespace {pod.namespace}"
        if pod.labels.get("app") in ("rook-ceph-osd", "rook-ceph-mon"):
            yield "Rook", f"namespace {pod.namespace}"
    for key in scan.budgets_on(view):
        yield "ClosedBudget", f"the budget {key}"
    if "node.openshift.io/os_id" in cache.nodes.items[view.name].metadata.labels:
        yield "ShortCertificates", "OpenShift"
    # The checks themselves are in the management cluster, which may be another one.
    if cluster := cache.nodes.items[view.name].metadata.annotations.get(f"{_CAPI}/cluster-name"):
        yield "MachineHealthCheck", f"any that the Cluster API cluster {cluster} has"


async def _preemption(scan: ClusterScan, views: list[NodeView]) -> list[tuple[str, str]]:
    lowest = min((pod.priority for view in views for pod in view.workload), default=0)
    classes = await scan.optional("/apis/scheduling.k8s.io/v1/priorityclasses")
    return [
        ("Preemption", f"PriorityClass {each['metadata']['name']}")
        for each in classes.get("items", ())
        if each["value"] > lowest
        and each.get("preemptionPolicy") != "Never"
        and not each["metadata"]["name"].startswith("system-")
    ]


async def _listed(scan: ClusterScan, group: str, plural: str) -> list[Json]:
    """List another project's resources, in whichever version the cluster prefers."""
    if not (served := await scan.optional(f"/apis/{group}")):
        return []
    version = served["preferredVersion"]["groupVersion"]
    return list((await scan.optional(f"/apis/{version}/{plural}")).get("items", ()))


async def _node_health_checks(scan: ClusterScan) -> list[tuple[str, str]]:
    spares_sleepers = {"key": UNCOUNTED, "operator": "DoesNotExist"}
    return [
        ("NodeHealthCheck", f"NodeHealthCheck {each['metadata']['name']}")
        for each in await _listed(scan, "remediation.medik8s.io", "nodehealthchecks")
        if spares_sleepers
        not in each.get("spec", {}).get("selector", {}).get("matchExpressions", ())
    ]


async def _driver_upgrades(scan: ClusterScan) -> list[tuple[str, str]]:
    found = []
    for each in await _listed(scan, "nvidia.com", "clusterpolicies"):
        driver = each.get("spec", {}).get("driver", {})
        upgrades = driver.get("upgradePolicy", {})
        limited = upgrades.get("autoUpgrade") and upgrades.get("maxUnavailable") != "100%"
        if limited and driver.get("enabled", True):
            found.append(("NvidiaDriverUpgrade", f"ClusterPolicy {each['metadata']['name']}"))
    return found


async def _hosts_of_cluster_api(scan: ClusterScan, nodes: tuple[str, ...]) -> list[Risk]:
    specs = {node: device.entry.spec for node in nodes if (device := scan.fleet.device_of(node))}
    node_of = {s.metal3.target.place: node for node, s in specs.items() if s and s.metal3}
    hosts = await _listed(scan, "metal3.io", "baremetalhosts") if node_of else ()
    return [
        Risk("ClusterAPIMetal3", f"BareMetalHost {key}", (node_of[key],))
        for each in hosts
        if (key := "{namespace}/{name}".format(**each["metadata"])) in node_of
        and each.get("spec", {}).get("consumerRef", {}).get("kind") == "Metal3Machine"
    ]


async def _health_checks(scan: ClusterScan) -> list[tuple[str, str]]:
    checks = await _listed(scan, _CAPI, "machinehealthchecks")
    return [
        ("MachineHealthCheck", "MachineHealthCheck {namespace}/{name}".format(**each["metadata"]))
        for each in checks
    ]


async def _alerts(scan: ClusterScan) -> list[tuple[str, str]]:
    listed = await scan.optional("/apis/monitoring.coreos.com/v1/prometheusrules")
    alerts = {
        "PrometheusRule {namespace}/{name}".format(**each["metadata"]): {
            rule["alert"]: str(rule.get("expr"))
            for group in each.get("spec", {}).get("groups") or ()
            for rule in group.get("rules") or ()
            if "alert" in rule
        }
        for each in listed.get("items", ())
    }
    if any("WattnapNodeAsleep" in rules for rules in alerts.values()):
        return []
    found = []
    for where, rules in alerts.items():
        names = [
            n for n, expr in rules.items() if _ABOUT_NODES.search(expr) and "wattnap" not in expr
        ]
        if names:
            found.append(("NodeAlerts", f"{where} ({', '.join(sorted(names))})"))
    return found
