"""The cost of emptying a node or of waking one, in joules, so that it can be set against watts."""

from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.savings import running_watts, used_cpus

EVICTION_JOULES = 3600
"""The price put on disrupting an ordinary pod: a watt-hour."""
_USUAL_PAYBACK_SECONDS = 3600


def eviction_joules(node: NodeView, now: float) -> float:
    """Return the price of evicting all of the node's pods, with the work that they would lose."""
    pods = [pod for pod in node.workload if not pod.terminating]
    disruption = EVICTION_JOULES * sum(pod.eviction_weight for pod in pods)
    return disruption + sum(_lost_joules(node, pod, now) for pod in pods)


def shutdown_joules(node: NodeView) -> float:
    """Return the energy of the node's shutdown, beyond its draw when off."""
    profile = node.profile
    return (profile.shutdown_watts - profile.off_watts) * profile.shutdown_seconds


def boot_joules(node: NodeView) -> float:
    """Return the energy of the node's boot, beyond its draw when off."""
    profile = node.profile
    return (profile.boot_watts - profile.off_watts) * profile.boot_seconds


def against_moving(cycle: Cycle, node: NodeView) -> Why | None:
    """Return why the node's pods are left alone even if they fit elsewhere, or None."""
    if cycle.history.setbacks:
        for pod in node.workload:
            if why := cycle.history.setback_blocker(pod, cycle.now):
                cycle.requeue_at(cycle.history.setbacks[pod.owner].until)
                return why
    working = [pod for pod in node.workload if pod.working_since is not None]
    if not working:
        return None
    payback = cycle.pools[node.pool].policy.drain.payback_seconds or _USUAL_PAYBACK_SECONDS
    saved = (node.profile.idle_watts - node.profile.off_watts) * payback
    if eviction_joules(node, cycle.now) < saved:
        return None
    pod = max(working, key=lambda pod: _lost_joules(node, pod, cycle.now))
    message = f"evicting pod {pod.key} would throw away more work than the node's sleep saves"
    return Why(Reason.NOT_WORTH_IT, message)


def _lost_joules(node: NodeView, pod: PodView, now: float) -> float:
    """Return the pod's share of what the node has drawn since the pod began its work."""
    if pod.working_since is None:
        return 0
    all_cpu = sum(dict(each.needs.requests).get("cpu", 0) for each in node.workload)
    own_cpu = dict(pod.needs.requests).get("cpu", 0)
    # A pod that requests no CPU still uses some.
    share = own_cpu / all_cpu if own_cpu else 1 / len(node.workload)
    return share * running_watts(node, used_cpus(node)) * max(now - pod.working_since, 0)
