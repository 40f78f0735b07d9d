"""Reads from a Node its hold, its taints and its extended resources."""

from wattnap.core.model.constraints import Requests, Taint
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.node_marks import HOLD, OUR_TAINTS
from wattnap.kube.convert.requests import amount
from wattnap.kube.types.objects import Node

# A node has these while it is off or starting, and loses them by itself.
_STARTING_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "readiness.k8s.io/",
    "cni.istio.io/not-ready",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
)
# It says that a node is unfit for now. A sleeper's is out of date, and a wake does not wait for it.
_STATUS_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/"
# Cilium and several CSI drivers end the key of their startup taint like this.
_AGENT_NOT_READY = "/agent-not-ready"
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def hold(node: Node) -> Why | None:
    """Return the reason for the node's hold, or None if it has no hold annotation."""
    note = node.metadata.annotations.get(HOLD)
    if note is None:
        return None
    return Why(Reason.HELD, f"it is held awake until `wattnap release`: {note[:200]}")


def _is_startup_taint(key: str, named: tuple[str, ...]) -> bool:
    """`named` holds the prefixes that the node's pool adds to the well-known ones."""
    return key.startswith(_STARTING_TAINTS + named) or key.endswith(_AGENT_NOT_READY)


def is_starting(node: Node) -> bool:
    """Return whether the node still has one of the well-known startup taints."""
    return any(_is_startup_taint(taint.key, ()) for taint in node.spec.taints)


def startup_keys(node: Node, named: tuple[str, ...]) -> frozenset[str]:
    """Return the keys of the node's startup taints: the well-known ones and those `named`."""
    return frozenset(t.key for t in node.spec.taints if _is_startup_taint(t.key, named))


def taint_keys(node: Node) -> frozenset[str]:
    """Return the keys of the taints, other than Wattnap's and a cordon's, that keep pods away."""
    taints = lasting_taints(node, awake=True)
    return frozenset(taint.key for taint in taints if taint.effect != "PreferNoSchedule")


def lasting_taints(node: Node, *, awake: bool, named: tuple[str, ...] = ()) -> tuple[Taint, ...]:
    """Return the taints that pods will face once the node is up.

    Cordons are judged apart, as their taint lags.
    """
    return tuple(
        Taint(taint.key, taint.value, taint.effect)
        for taint in node.spec.taints
        if taint.key not in (*OUR_TAINTS, CORDON.key)
        and (awake or not _is_startup_taint(taint.key, (*named, _STATUS_TAINT)))
    )


def extended_resources(node: Node) -> Requests:
    """Return the node's allocatable extended resources, such as GPUs."""
    return tuple(each for each in _extended(node) if each[1] > 0)


def zeroed_resources(node: Node) -> list[str]:
    """Return the extended resources that the node lists with a count of zero."""
    return [name for name, count in _extended(node) if not count]


def _extended(node: Node) -> list[tuple[str, int]]:
    allocatable = node.status.allocatable
    return sorted((name, amount(name, allocatable[name])) for name in allocatable if "/" in name)
