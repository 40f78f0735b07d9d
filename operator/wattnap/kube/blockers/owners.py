"""Finds the workload that a pod belongs to, as its user knows it."""

from collections.abc import Mapping

from msgspec import Struct

from wattnap.kube.types.objects import Object
from wattnap.kube.types.pods import Pod


class Workload(Struct, frozen=True):
    """The kind, namespace and name of a pod's top-level owner."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def workload_of(pod: Pod, jobs: Mapping[str, Object]) -> Workload:
    """Return the pod's Deployment or CronJob, else its controller, else the pod itself."""
    meta, owner = pod.metadata, pod.metadata.controller
    if owner is None:
        return Workload("Pod", meta.namespace, meta.name)
    # A Deployment names each ReplicaSet after itself and the hash that it labels the pods with.
    name, _, suffix = owner.name.rpartition("-")
    if owner.kind == "ReplicaSet" and suffix == meta.labels.get("pod-template-hash"):
        return Workload("Deployment", meta.namespace, name)
    job = jobs.get(f"{meta.namespace}/{owner.name}") if owner.kind == "Job" else None
    if job and (parent := job.metadata.controller) and parent.kind == "CronJob":
        return Workload(parent.kind, meta.namespace, parent.name)
    return Workload(owner.kind, meta.namespace, owner.name)
