"""Describes long-running software in a few numbers, and writes the manifests that run it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from wattnap.kube.client.rest import Json
from wattnap.kube.types.pods import Pod
from wattnap_sim.lab.nodes.manifests import LAB_LABEL

GPU = "nvidia.com/gpu"
MODEL_LABEL = "lab.wattnap.io/model"
BLOCK_DRIVER = "block.lab.wattnap.io"
NAMESPACE = "resident"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"

_HOSTNAME = "kubernetes.io/hostname"
_SIZE = {"storage": "20Gi"}


@dataclass(frozen=True)
class App:
    """A workload. Its requests are for one pod, with any sidecar."""

    name: str
    replicas: int
    millicpus: int
    mebibytes: int
    kind: Literal["Deployment", "StatefulSet", "DaemonSet", "Job"] = "Deployment"
    gpus: int = 0
    scratch: bool = False
    """Its pods have an emptyDir."""
    driver: str = ""
    """The CSI driver of the volume that each pod of a StatefulSet has."""
    spread: Literal["", "preferred", "required"] = ""
    """Whether its replicas have an anti-affinity to each other."""
    budget: bool = False
    """It has a PodDisruptionBudget that lets one pod go at a time."""
    models: tuple[str, ...] = ()
    """The hardware models that it is confined to, if any."""


def manifests(apps: Iterable[App]) -> list[Json]:
    """Return the manifests that the apps need, in the order in which to apply them."""
    found = [_object("v1", "Namespace", NAMESPACE, namespaced=False)]
    for app in apps:
        found += _volumes(app)
        found.append(_workload(app))
        if app.budget:
            spec = {"maxUnavailable": 1, "selector": _selector(app)}
            found.append(_object("policy/v1", "PodDisruptionBudget", app.name) | {"spec": spec})
    return found


def is_daemon(pod: Pod) -> bool:
    """Return whether a DaemonSet controls the pod."""
    return (owner := pod.metadata.controller) is not None and owner.kind == "DaemonSet"


def _object(version: str, kind: str, name: str, *, namespaced: bool = True) -> Json:
    metadata = {"name": name} | ({"namespace": NAMESPACE} if namespaced else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata}


def _selector(app: App) -> Json:
    return {"matchLabels": {"app": app.name}}


def _claim_spec() -> Json:
    resources = {"requests": _SIZE}
    return {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": resources}


def _volumes(app: App) -> list[Json]:
    found = []
    for name in (f"data-{app.name}-{n}" for n in range(app.replicas if app.driver else 0)):
        csi = {"driver": app.driver, "volumeHandle": name}
        volume = {"capacity": _SIZE, "accessModes": ["ReadWriteOnce"], "csi": csi}
        claim = _claim_spec() | {"volumeName": name}
        found.append(_object("v1", "PersistentVolume", name, namespaced=False) | {"spec": volume})
        found.append(_object("v1", "PersistentVolumeClaim", name) | {"spec": claim})
    return found


def _workload(app: App) -> Json:
    template = {"metadata": {"labels": {"app": app.name}}, "spec": _pod_spec(app)}
    if app.kind == "Job":
        job = {"template": template, "parallelism": app.replicas, "completions": app.replicas}
        return _object("batch/v1", "Job", app.name) | {"spec": job}
    spec: Json = {"template": template, "selector": _selector(app)}
    if app.kind != "DaemonSet":
        spec["replicas"] = app.replicas
    if app.kind == "StatefulSet":
        spec |= {"serviceName": app.name, "podManagementPolicy": "Parallel"}
    if app.driver:
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": _claim_spec()}]
    return _object("apps/v1", app.kind, app.name) | {"spec": spec}


def _pod_spec(app: App) -> Json:
    resources: Json = {"requests": {"cpu": f"{app.millicpus}m", "memory": f"{app.mebibytes}Mi"}}
    if app.gpus:
        resources["limits"] = {GPU: str(app.gpus)}
    affinity: Json = {}
    if app.models:
        there = {"key": MODEL_LABEL, "operator": "In", "values": app.models}
        required = {"nodeSelectorTerms": [{"matchExpressions": [there]}]}
        affinity["nodeAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": required}
    if app.spread:
        apart = {"topologyKey": _HOSTNAME, "labelSelector": _selector(app)}
        term = apart if app.spread == "required" else {"weight": 100, "podAffinityTerm": apart}
        key = f"{app.spread}DuringSchedulingIgnoredDuringExecution"
        affinity["podAntiAffinity"] = {key: [term]}
    return {
        "containers": [{"name": "main", "image": app.name, "resources": resources}],
        "restartPolicy": "Never" if app.kind == "Job" else "Always",
        "nodeSelector": {LAB_LABEL: "true"},
        "affinity": affinity,
        "volumes": [{"name": "scratch", "emptyDir": {}}] if app.scratch else [],
    }
