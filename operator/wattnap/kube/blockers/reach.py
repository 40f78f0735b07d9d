"""Works out which nodes and pods an object that is set aside keeps as they are.

Any kind that is not named here counts as missing, which the fit already takes for the worst: a pod
whose volume, class or driver is unknown does not move.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.set_aside import BadObject
from wattnap.kube.types.objects import Meta

_NAMED_AS_ITS_NODE = ("nodes", "csinodes")
_OWNS_PODS = ("replicasets", "statefulsets", "replicationcontrollers", "jobs")
_GOVERNS_ITS_NAMESPACE = (
    "poddisruptionbudgets",
    "limitranges",
    "resourcequotas",
    "persistentvolumeclaims",
    "resourceclaims",
    "resourceclaimtemplates",
    "virtualmachineinstances",
)


@dataclass(frozen=True)
class Reach:
    """The nodes that must not sleep, and the pods that must not be evicted, with the reasons."""

    nodes: Mapping[str, Why] = field(default_factory=dict)
    pods: Mapping[tuple[str, str], Why] = field(default_factory=dict)
    """By namespace, and the UID of the pods or of their owner, or "" for all."""

    def of_pod(self, meta: Meta) -> Why | None:
        """Return why the pod must not be evicted, or None."""
        if not self.pods:
            return None
        uids = ("", meta.uid, *(owner.uid for owner in meta.owner_references))
        return next(filter(None, (self.pods.get((meta.namespace, uid)) for uid in uids)), None)


def reach_of(found: Iterable[tuple[str, BadObject]]) -> Reach:
    """Return the reach of these objects, each of which comes with the plural of its kind."""
    nodes: dict[str, Why] = {}
    pods: dict[tuple[str, str], Why] = {}
    for plural, bad in found:
        meta, why = bad.meta, Why(Reason.SET_ASIDE, bad.why.message)
        if node := meta.name if plural in _NAMED_AS_ITS_NODE else bad.node:
            nodes.setdefault(node, why)
        if plural in _OWNS_PODS or (plural == "pods" and bad.node):
            pods.setdefault((meta.namespace, meta.uid), why)
        elif plural in _GOVERNS_ITS_NAMESPACE:
            pods.setdefault((meta.namespace, ""), why)
    return Reach(nodes, pods)
