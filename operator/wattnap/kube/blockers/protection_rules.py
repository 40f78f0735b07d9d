"""The BlockerRules for pods that must stay, whatever the preset and drain.pods say.

All but the rule for gangs also apply to the pods of DaemonSets, since a power-off ends those too.
"""

import math
import re

from wattnap.api.base.fields import seconds
from wattnap.core.model.blocker import Blocker
from wattnap.core.reasons import Reason
from wattnap.kube.blockers import longhorn
from wattnap.kube.blockers.subjects import PodSubject
from wattnap.kube.types.gangs import pod_group_of, request_of

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

_DO_NOT_EVICT = ("wattnap.io/do-not-evict", "karpenter.sh/do-not-evict")
_CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")
_CEPH = ("rook-ceph-osd", "rook-ceph-mon")
_SERVES_STORAGE = "serves storage to other nodes"
_KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
_LONGEST_DURATION = 32
_REMOVE = "Remove the annotation. No rule overrides it."


def runs_wattnap(subject: PodSubject) -> Blocker | None:
    """Block a pod that is part of Wattnap itself."""
    if subject.pod.metadata.labels.get("app.kubernetes.io/part-of") != "wattnap":
        return None
    return Blocker(subject.why(Reason.RUNS_OPERATOR, "is part of Wattnap"))


def control_plane(subject: PodSubject) -> Blocker | None:
    """Block a control plane pod in kube-system."""
    meta = subject.pod.metadata
    if meta.namespace != "kube-system" or meta.labels.get("component") not in _CONTROL_PLANE:
        return None
    return Blocker(subject.why(Reason.CONTROL_PLANE, "is part of the control plane"))


def serves_ceph(subject: PodSubject) -> Blocker | None:
    """Block a Ceph pod that serves storage to the cluster."""
    if subject.pod.metadata.labels.get("app") not in _CEPH:
        return None
    return Blocker(subject.why(Reason.STORAGE_NODE, _SERVES_STORAGE))


def serves_longhorn(subject: PodSubject) -> Blocker | None:
    """Block a Longhorn instance manager.

    Under Standard the node's Replicas decide instead, provided that they are known.
    """
    if not longhorn.is_instance_manager(subject.pod.metadata.labels):
        return None
    if not subject.standard:
        return Blocker(subject.why(Reason.STORAGE_NODE, _SERVES_STORAGE))
    if subject.facts.longhorn_known:
        return None
    return Blocker(
        subject.why(Reason.STORAGE_NODE, "may serve storage: Longhorn's Replicas cannot be listed"),
        "Check that the cluster serves replicas in longhorn.io/v1beta2, and that they may be read.",
    )


def database_primary(subject: PodSubject) -> Blocker | None:
    """Block a CloudNativePG primary, and forbid the cordon that would switch it over."""
    labels = subject.pod.metadata.labels
    # Older releases of CloudNativePG set only the label `role`.
    older = labels.get("role") if "cnpg.io/cluster" in labels else None
    if labels.get("cnpg.io/instanceRole", older) != "primary":
        return None
    predicate = "is a CloudNativePG primary, which a cordon would switch over"
    return Blocker(subject.why(Reason.DATABASE_PRIMARY, predicate), forbids_cordon=True)


def gang_member(subject: PodSubject) -> Blocker | None:
    """Block a pod that names a PodGroup, Kueue's group of pods or a ProvisioningRequest."""
    meta = subject.pod.metadata
    if not (pod_group_of(meta) or request_of(meta) or _KUEUE_GROUP in meta.labels):
        return None
    return Blocker(subject.why(Reason.GANG_MEMBER, "belongs to a gang"))


def do_not_evict(subject: PodSubject) -> Blocker | None:
    """Block a pod with an annotation that forbids its eviction, such as safe-to-evict=false."""
    annotations = subject.pod.metadata.annotations
    if not annotations:
        return None
    safe = annotations.get(SAFE_TO_EVICT, "").lower()
    if safe in ("false", "on-completion"):
        why = subject.why(Reason.DO_NOT_EVICT, f"is annotated {SAFE_TO_EVICT}={safe}")
        return Blocker(why, _REMOVE if safe == "false" else "Let the pod run to its end.")
    for key in _DO_NOT_EVICT:
        if annotations.get(key, "false").lower() != "false":
            return Blocker(subject.why(Reason.DO_NOT_EVICT, f"is annotated {key}"), _REMOVE)
    return None


def do_not_disrupt(subject: PodSubject) -> Blocker | None:
    """Block a pod that has Karpenter's do-not-disrupt annotation.

    Under Standard a duration runs out. Any other value but "false" protects for good.
    """
    value = subject.pod.metadata.annotations.get(DO_NOT_DISRUPT)
    if value is None or value.lower() == "false":
        return None
    annotated = f"is annotated {DO_NOT_DISRUPT}"
    if not subject.standard or value.lower() == "true":
        return Blocker(subject.why(Reason.DO_NOT_EVICT, annotated), _REMOVE)
    if (length := _go_seconds(value)) is None:
        predicate = f'{annotated} with a value that is neither "true" nor a duration'
        fix = "Correct the value to a duration such as 4h, or remove the annotation."
        return Blocker(subject.why(Reason.DO_NOT_EVICT, predicate), fix)
    started = subject.pod.status.start_time
    until = started.timestamp() + length if started else math.inf
    if subject.now >= until:
        return None
    why = subject.why(Reason.DO_NOT_EVICT, f"{annotated}={value}, counted from its start")
    return Blocker(why, "Wait until that time has passed.", until=until)


def _go_seconds(text: str) -> float | None:
    """Go's durations differ from Wattnap's in that they may have a sign, and have no days."""
    if len(text) > _LONGEST_DURATION or "d" in text:
        return None
    try:
        length = seconds(re.sub("^[+-]", "", text))
    except ValueError:
        return None
    return -length if text.startswith("-") else length
