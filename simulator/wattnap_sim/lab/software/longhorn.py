"""A stand-in for Longhorn's manager. It stores no data, and acts out what matters to a drain:

- Each node has an instance-manager pod with a PodDisruptionBudget that allows no eviction.
- The budget is removed once the node is cordoned and has no volume attached.
- A missing instance manager is started again as soon as its node is Ready and not cordoned.
- Each PersistentVolume of the driver has a Volume, which is attached where its pod runs, and a
  Replica on each of the nodes that hold replicas.
"""

from collections.abc import Collection
from typing import Self

from wattnap.kube.client.rest import ApiError, Json
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.software.stand_in import Reconciler, create, install_crd, owned_by, wait_for

DRIVER = "driver.longhorn.io"
NAMESPACE = "longhorn-system"

_GROUP, _VERSION = "longhorn.io", "v1beta2"
_RESOURCES = f"/apis/{_GROUP}/{_VERSION}/namespaces/{NAMESPACE}"
_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_BUDGETS = f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets"
_DETACHED_VOLUME = "archive"
"""A volume that no pod uses, so that the holders have a replica from the start."""


def install_crds(lab: Lab) -> None:
    """Install Longhorn's CRDs. A running operator notices new CRDs within 15 seconds."""
    for kind in ("InstanceManager", "Replica", "Volume"):
        install_crd(lab, _GROUP, _VERSION, kind)


class Longhorn:
    """Acts as Longhorn's manager during a `with` block.

    The block begins once every node has its instance manager and its PodDisruptionBudget.
    """

    def __init__(
        self, lab: Lab, nodes: Collection[str], holders: Collection[str], manager_cpu: str = "100m"
    ) -> None:
        """`holders` are the nodes with replicas. Each instance manager requests `manager_cpu`."""
        self.released: set[str] = set()
        """The nodes whose budget was removed at some time."""
        self._lab = lab
        self._nodes = nodes
        self._holders = holders
        self._manager_cpu = manager_cpu
        self._managers: dict[str, Json] = {}
        self._attached: dict[str, str] = {}
        """The node of each Volume, or an empty string."""

    def __enter__(self) -> Self:
        lab = self._lab
        install_crds(lab)
        create(lab, "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        account = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"
        wait_for("a service account", lambda: lab.api("GET", account))
        for node in self._nodes:
            spec = {"nodeID": node, "type": "aio"}
            self._managers[node] = self._add("InstanceManager", f"instance-manager-{node}", spec)
        wait_for("the instance managers", self._reconcile)
        self._reconciler = Reconciler(self._reconcile)
        return self

    def __exit__(self, *_: object) -> None:
        self._reconciler.stop()

    def _reconcile(self) -> bool:
        """Act once as Longhorn's manager, and return whether every node had its budget already."""
        pods = self._lab.api("GET", "/api/v1/pods")["items"]
        self._follow_volumes(pods)
        own = {p["metadata"]["name"]: p for p in pods if p["metadata"]["namespace"] == NAMESPACE}
        nodes, budgets = self._by_name("/api/v1/nodes"), self._by_name(_BUDGETS)
        for node, manager in self._managers.items():
            name = manager["metadata"]["name"]
            if nodes[node]["spec"].get("unschedulable"):
                if name in budgets and node not in self._attached.values():
                    self.released.add(node)
                    self._lab.api("DELETE", f"{_BUDGETS}/{name}")
            elif name not in own and _is_ready(nodes[node]):
                self._start_manager(node)
            elif name in own and name not in budgets and own[name]["status"]["phase"] == "Running":
                spec = {"minAvailable": 1, "selector": {"matchLabels": _labels(node)}}
                create(self._lab, _BUDGETS, {"metadata": {"name": name}, "spec": spec})
        return all(manager["metadata"]["name"] in budgets for manager in self._managers.values())

    def _start_manager(self, node: str) -> None:
        """Create the pod. Admission refuses it during a shutdown, and the next pass tries again."""
        try:
            create(self._lab, _PODS, self._manager_pod(node))
        except ApiError as error:
            if error.status != 403:
                raise

    def _follow_volumes(self, pods: list[Json]) -> None:
        users = {
            (pod["metadata"]["namespace"], claim["claimName"]): pod["spec"].get("nodeName", "")
            for pod in pods
            if pod["status"]["phase"] in ("Pending", "Running")
            for volume in pod["spec"].get("volumes", ())
            if (claim := volume.get("persistentVolumeClaim"))
        }
        wanted = {_DETACHED_VOLUME: ""}
        for name, volume in self._by_name("/api/v1/persistentvolumes").items():
            if volume["spec"].get("csi", {}).get("driver") == DRIVER:
                claim = volume["spec"].get("claimRef", {})
                wanted[name] = users.get((claim.get("namespace"), claim.get("name")), "")
        for name, node in wanted.items():
            if name not in self._attached:
                self._add("Volume", name, {"numberOfReplicas": len(self._holders)})
                for holder in self._holders:
                    self._add("Replica", f"{name}-r-{holder}", {"nodeID": holder})
            if self._attached.get(name) != node:
                status = {"currentNodeID": node, "state": "attached" if node else "detached"}
                self._lab.api("PATCH", f"{_RESOURCES}/volumes/{name}", {"status": status})
                self._attached[name] = node

    def _manager_pod(self, node: str) -> Json:
        manager = self._managers[node]
        resources = {"requests": {"cpu": self._manager_cpu}}
        return {
            "metadata": {
                "name": manager["metadata"]["name"],
                "labels": _labels(node),
                "ownerReferences": owned_by(manager),
            },
            "spec": {
                "nodeName": node,
                "restartPolicy": "Never",
                "containers": [{"name": "manager", "image": "none", "resources": resources}],
                "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
            },
        }

    def _add(self, kind: str, name: str, spec: Json) -> Json:
        head = {"apiVersion": f"{_GROUP}/{_VERSION}", "kind": kind, "metadata": {"name": name}}
        return create(self._lab, f"{_RESOURCES}/{kind.lower()}s", head | {"spec": spec})

    def _by_name(self, collection: str) -> dict[str, Json]:
        items = self._lab.api("GET", collection)["items"]
        return {item["metadata"]["name"]: item for item in items}


def _labels(node: str) -> dict[str, str]:
    return {"longhorn.io/component": "instance-manager", "longhorn.io/node": node}


def _is_ready(node: Json) -> bool:
    conditions = node["status"].get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
