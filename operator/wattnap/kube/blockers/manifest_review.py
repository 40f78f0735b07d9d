"""Tries the rules of a policy's drain.pods on the workloads among the manifests given with it."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from wattnap.api.v1alpha1.policy import DrainSpec
from wattnap.core.model.constraints import Needs
from wattnap.kube.blockers.budgets import DisruptionBudget
from wattnap.kube.blockers.pod_policy import to_pod_policy
from wattnap.kube.blockers.registry import judge_pod
from wattnap.kube.blockers.rule_review import Fault, RuleUse, review
from wattnap.kube.blockers.subjects import DrainSituation, Facts
from wattnap.kube.client.rest import Json
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.types.objects import Claim, Meta, Object, Owner, PersistentVolume
from wattnap.kube.types.pods import Pod
from wattnap.manifests.problems import closest

T = TypeVar("T", bound=Object)

_TEMPLATE = ("spec", "template")
_PODS_AT = {
    "Pod": (),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
    **dict.fromkeys(("Deployment", "ReplicaSet", "ReplicationController"), _TEMPLATE),
    **dict.fromkeys(("StatefulSet", "DaemonSet", "Job"), _TEMPLATE),
}
_HASH = "hash"


def review_manifests(drain: DrainSpec, objects: Sequence[Json]) -> Iterator[Fault]:
    """Yield the faults of the rules, as far as these objects of other API groups show them."""
    policy, facts, use = to_pod_policy(drain), Facts(longhorn_known=True), RuleUse()
    jobs: dict[str, Object] = {}
    pods = [pod for each in objects if (pod := _pod_of(each, jobs))]
    facts.jobs = jobs
    for budget in _of_kind(objects, "PodDisruptionBudget", DisruptionBudget).values():
        facts.budgets.update(None, budget, 0)
    storage = Storage(
        _of_kind(objects, "PersistentVolumeClaim", Claim),
        _of_kind(objects, "PersistentVolume", PersistentVolume, namespace=""),
    )
    for pod in pods:
        use.count(judge_pod(pod, Needs(()), storage, facts, DrainSituation(policy), 0))
    for fault in review(policy, [use], "of the workloads in these files"):
        kinds = fault.rule.owner_kinds
        # The pods of a custom resource are not in any file.
        knowable = bool(pods) and kinds <= _PODS_AT.keys()
        if fault.certain or knowable or fault.rule.index in use.matched:
            yield fault
        elif typo := _misspelt(kinds):
            yield Fault(fault.rule, typo, certain=False)


def _misspelt(kinds: frozenset[str]) -> str | None:
    known = {kind.lower(): kind for kind in _PODS_AT}
    for kind in sorted(kinds - _PODS_AT.keys()):
        if meant := closest(kind.lower(), known, 0.85):
            return f"names the owner kind {kind}; did you mean {known[meant]}?"
    return None


def _pod_of(manifest: Json, jobs: dict[str, Object]) -> Pod | None:
    """Return a pod as the workload would create it. The Job of a CronJob is added to `jobs`."""
    kind = manifest["kind"]
    if kind not in _PODS_AT or not (workload := _decoded(manifest, Object)):
        return None
    template = _at(manifest, *_PODS_AT[kind])
    spec = {key: _at(template, "spec", key) for key in ("volumes", "schedulerName")}
    if not (pod := _decoded({"metadata": _at(template, "metadata"), "spec": spec}, Pod)):
        return None
    meta, name = pod.metadata, workload.metadata.name
    meta.name, meta.namespace = name, workload.metadata.namespace
    owner = Owner(kind, name, "", controller=True)
    if kind == "Deployment":
        meta.labels["pod-template-hash"] = _HASH
        owner = Owner("ReplicaSet", f"{name}-{_HASH}", "", controller=True)
    elif kind == "CronJob":
        jobs[meta.key] = Object(Meta(owner_references=(owner,)))
        owner = Owner("Job", name, "", controller=True)
    if kind != "Pod":
        meta.owner_references = (owner,)
    return pod


def _of_kind(
    objects: Sequence[Json], kind: str, shape: type[T], namespace: str = "default"
) -> dict[str, T]:
    decoded = (_decoded(each, shape, namespace) for each in objects if each["kind"] == kind)
    return {each.metadata.key: each for each in decoded if each}


def _decoded(manifest: Json, shape: type[T], namespace: str = "default") -> T | None:
    """Other projects' objects are not Wattnap's to refuse, so one that is malformed is skipped."""
    try:
        found = msgspec.convert({"metadata": {}} | _without_nulls(manifest), shape)
    except msgspec.ValidationError:
        return None
    found.metadata.namespace = namespace and (found.metadata.namespace or namespace)
    return found


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
