"""The BlockerRules for nodes."""

from wattnap.core.lifecycle.state_machine import CORDONED, Cordon
from wattnap.core.model.blocker import Blocker
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers.subjects import NodeSubject
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.convert.volumes import claim_keys

CONTROL_PLANE_LABELS = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd")
)
_KEEP_ANNOTATIONS = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)


def control_plane(subject: NodeSubject) -> Blocker | None:
    """Block a node that has a control plane label."""
    if any(label in subject.node.metadata.labels for label in CONTROL_PLANE_LABELS):
        return Blocker(Why(Reason.CONTROL_PLANE, "it runs the control plane"))
    return None


def touched_by_bad_object(subject: NodeSubject) -> Blocker | None:
    """Block a node that is set aside, or that an object which is set aside names."""
    why = subject.facts.set_aside.nodes.get(subject.node.metadata.name)
    return Blocker(why) if why else None


def cordoned(subject: NodeSubject) -> Blocker | None:
    """Block a node that someone other than Wattnap has cordoned."""
    return Blocker(CORDONED) if cordon_of(subject.node) is Cordon.THEIRS else None


def scale_down_disabled(subject: NodeSubject) -> Blocker | None:
    """Block a node with an annotation that tells autoscalers to keep it."""
    for key in _KEEP_ANNOTATIONS:
        if subject.node.metadata.annotations.get(key) == "true":
            why = Why(Reason.DO_NOT_EVICT, f"it is annotated {key}")
            return Blocker(why, "Remove the annotation from the node.")
    return None


def holds_longhorn_replica(subject: NodeSubject) -> Blocker | None:
    """Block a node that holds a Longhorn replica."""
    replica = subject.facts.longhorn_replicas.first_on(subject.node.metadata.name)
    if replica is None:
        return None
    return Blocker(
        Why(Reason.STORAGE_NODE, f"it holds the Longhorn replica {replica}"),
        "Keep Longhorn's disks on a few nodes, and have Longhorn evict this node's replicas.",
    )


def unused_longhorn_volume(subject: NodeSubject) -> Blocker | None:
    """Block a node that has a Longhorn volume attached and no pod with a claim.

    A volume that was attached by hand, or for a backup, stays attached through a drain.
    """
    volume = subject.facts.longhorn_volumes.first_on(subject.node.metadata.name)
    if volume is None or subject.leaving or any(map(claim_keys, subject.pods)):
        return None
    message = f"the Longhorn volume {volume} is attached to it, though no pod uses it"
    return Blocker(Why(Reason.VOLUMES_ATTACHED, message), "Detach the volume in Longhorn.")
