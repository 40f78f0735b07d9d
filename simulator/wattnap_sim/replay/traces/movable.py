"""Judges, for a recording, whether a replay may move a pod."""

import math

from wattnap.core.model.constraints import Needs
from wattnap.core.model.snapshot import HOSTNAME, PodView
from wattnap.kube.blockers.pod_policy import PodPolicy
from wattnap.kube.blockers.registry import judge_pod
from wattnap.kube.blockers.subjects import NO_FACTS, DrainSituation
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.types.pods import Pod
from wattnap_sim.replay.traces.trace import Service

_STANDARD = DrainSituation(PodPolicy(standard=True))


def as_service(pod: Pod, view: PodView, storage: Storage) -> Service | None:
    """Return what a replay needs to move the pod, or None if it is to stay on its node.

    It stays if no preset evicts it, or if it has a constraint that a replay does not follow.
    """
    needs = view.replacement or view.needs
    if not view.owner or view.working_since is not None or not _is_replayed(view, needs):
        return None
    if judge_pod(pod, view.needs, storage, NO_FACTS, _STANDARD, -math.inf).blockers:
        return None
    return Service(
        view.owner,
        "Standard" if view.eviction_blocker else "Cautious",
        "required" if needs.anti_affinity else "preferred" if view.apart else "",
    )


def _is_replayed(view: PodView, needs: Needs) -> bool:
    one_to_a_node = all(
        term.topology_key == HOSTNAME and term.selects(view.namespace, view.labels)
        for term in needs.anti_affinity
    )
    return one_to_a_node and not (
        needs.affinity or needs.spreads or needs.host_ports or needs.volume_affinity
    )
