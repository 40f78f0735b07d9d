"""Reads from a pod how much its eviction would disturb."""

from wattnap.core.needs import selects
from wattnap.kube.pods import Pod
from wattnap.kube.selectors import from_label_selector

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_DELETION_COST_PER_POD = 1000
_STATEFUL_WEIGHT = 2
_LIGHTEST, _HEAVIEST = 0.5, 10


def spreads_out(pod: Pod) -> bool:
    """Whether a spread or an anti-affinity of the pod, hard or soft, selects the pod itself."""
    spec = pod.spec
    selectors = [spread.label_selector for spread in spec.topology_spread_constraints]
    if apart := spec.affinity and spec.affinity.pod_anti_affinity:
        terms = (*apart.required, *(each.pod_affinity_term for each in apart.preferred))
        selectors += [term.label_selector for term in terms]
    converted = map(from_label_selector, selectors)
    return any(each is not None and selects(each, pod.metadata.labels) for each in converted)


def working_since(pod: Pod) -> float | None:
    """When a pod that runs to completion began. Its replacement would begin again."""
    started = pod.status.start_time
    return started.timestamp() if started and pod.spec.restart_policy != "Always" else None


def eviction_weight(pod: Pod) -> float:
    """A StatefulSet's pod counts double, because its replacement starts only after it has ended.

    The annotation by which a ReplicaSet chooses the pods to delete adds to that.
    """
    owner = pod.metadata.controller
    weight = _STATEFUL_WEIGHT if owner and owner.kind == "StatefulSet" else 1
    # The API server accepts only a 32-bit integer here.
    cost = int(pod.metadata.annotations.get(_DELETION_COST, 0))
    return min(max(weight + cost / _DELETION_COST_PER_POD, _LIGHTEST), _HEAVIEST)
