"""Reads from a pod how much its eviction would disturb."""

from functools import lru_cache

from wattnap.core.model.constraints import PodTerm, Selector, selects
from wattnap.core.model.snapshot import HOSTNAME
from wattnap.kube.convert.selectors import from_label_selector
from wattnap.kube.types.pods import Pod

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_DELETION_COST_PER_POD = 1000
_STATEFUL_WEIGHT = 2
_LIGHTEST, _HEAVIEST = 0.5, 10


def apart(pod: Pod) -> PodTerm | None:
    """Return the first spread or anti-affinity, hard or soft, that selects the pod itself."""
    spec, meta = pod.spec, pod.metadata
    selectors = [spread.label_selector for spread in spec.topology_spread_constraints]
    if anti := spec.affinity and spec.affinity.pod_anti_affinity:
        terms = (*anti.required, *(each.pod_affinity_term for each in anti.preferred))
        selectors += [term.label_selector for term in terms]
    for selector in map(from_label_selector, selectors):
        if selector is not None and selects(selector, meta.labels):
            return _replicas(meta.namespace, selector)
    return None


@lru_cache(maxsize=4096)
def _replicas(namespace: str, selector: Selector) -> PodTerm:
    """Return the term for a group of replicas.

    The cache lets all the replicas share one object.
    """
    return PodTerm(HOSTNAME, selector, (namespace,))


def is_ready(pod: Pod) -> bool:
    """Return whether the pod's Ready condition is true."""
    return any(each.type == "Ready" and each.status == "True" for each in pod.status.conditions)


def working_since(pod: Pod) -> float | None:
    """Return when a pod that runs to completion began, or None for a service.

    Its replacement would begin the work again.
    """
    started = pod.status.start_time
    return started.timestamp() if started and pod.spec.restart_policy != "Always" else None


def eviction_weight(pod: Pod) -> float:
    """Return how much the pod's eviction counts, where an ordinary pod counts 1.

    A StatefulSet's pod counts double, because its replacement starts only after it has ended. The
    annotation by which a ReplicaSet chooses the pods to delete adds to that.
    """
    owner = pod.metadata.controller
    weight = _STATEFUL_WEIGHT if owner and owner.kind == "StatefulSet" else 1
    try:
        cost = int(pod.metadata.annotations.get(_DELETION_COST, "0")[:11])
    except ValueError:
        cost = 0
    return min(max(weight + cost / _DELETION_COST_PER_POD, _LIGHTEST), _HEAVIEST)
