"""Converts Pods, and the pods that DaemonSets would make, to the core's views."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from wattnap.core.model.blocks import BLOCKS, INDEX
from wattnap.core.model.constraints import Needs, Toleration
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Why
from wattnap.kube.blockers.registry import eviction_blocker, is_daemon
from wattnap.kube.convert import disruption
from wattnap.kube.convert.admission import Admission
from wattnap.kube.convert.claim_needs import ClaimNeeds
from wattnap.kube.convert.devices import Devices
from wattnap.kube.convert.spec_needs import Namespaces, spec_needs
from wattnap.kube.convert.templates import REVISION, Controller, replacement_needs
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.types.objects import Meta
from wattnap.kube.types.pods import DaemonSet, Pod

_MOST_REMEMBERED = 4096
_JOB_INDEX = "batch.kubernetes.io/job-completion-index"

# The DaemonSet controller adds these to every pod that it makes.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure")
)


@dataclass(frozen=True)
class Surroundings:
    """The objects, volumes aside, on which the needs of a pod depend."""

    devices: Devices = field(default_factory=Devices)
    namespaces: Namespaces = field(default_factory=dict)
    admission: Admission = field(default_factory=Admission)
    controllers: Mapping[str, Controller] = field(default_factory=dict)
    """By UID."""
    replacements: dict[Hashable, Needs] = field(default_factory=dict)
    """Spares replicas the same work. Whoever changes the objects above clears it."""


_UNKNOWN = Surroundings()
_UNKNOWN_NEEDS = Needs((("pods", 1),), unmodelled="a spec that cannot be read")


def pod_view(pod: Pod, storage: Storage, around: Surroundings = _UNKNOWN) -> PodView:
    """Convert a Pod to the core's view, with its own needs and those of its replacement."""
    meta, own = pod.metadata, _shared(spec_needs(pod, around.namespaces))
    needs = replacement = _with_claims(own, pod, storage, around, replacing=False)
    daemon = is_daemon(pod)
    if pod.spec.node_name and not daemon:
        replacement = _from_template(own, pod, around)
        replacement = _with_claims(replacement, pod, storage, around, replacing=True)
        if replacement.unmodelled:
            # For a pod that has its node, only the fit of its replacement is still in question.
            needs = replace(needs, unmodelled=replacement.unmodelled)
    needs = _shared(needs)
    return PodView(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        needs=needs,
        labels=meta.labels,
        priority=pod.spec.priority,
        daemon=daemon,
        eviction_blocker=eviction_blocker(pod, needs, storage),
        terminating=meta.deletion_timestamp is not None,
        unschedulable=pod.unschedulable,
        owner=owner.uid if (owner := meta.controller) else "",
        nominated_node=pod.status.nominated_node_name,
        blocks=blocks_of(meta),
        replacement=None if replacement == needs else _shared(replacement),
        apart=disruption.apart(pod),
        ready=disruption.is_ready(pod),
        working_since=disruption.working_since(pod),
        eviction_weight=disruption.eviction_weight(pod),
    )


def stand_in_view(pod: Pod, why: Why) -> PodView:
    """Return the view of a pod that cannot be converted. It takes no room, and cannot move."""
    meta, daemon = pod.metadata, is_daemon(pod)
    return PodView(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        needs=_UNKNOWN_NEEDS,
        labels=meta.labels,
        daemon=daemon,
        eviction_blocker=None if daemon else why,
        terminating=meta.deletion_timestamp is not None,
        owner=owner.uid if (owner := meta.controller) else "",
    )


def blocks_of(meta: Meta) -> str:
    """Return the pod's annotation of the blocks that it reads, with its Job index filled in."""
    blocks = meta.annotations.get(BLOCKS, "")
    return blocks and blocks.replace(INDEX, meta.annotations.get(_JOB_INDEX, INDEX)[:10])


def daemon_view(daemon_set: DaemonSet, storage: Storage, around: Surroundings) -> PodView:
    """Return a view of the pod that the DaemonSet would put on a node, with the set's UID."""
    meta, template = daemon_set.metadata, daemon_set.spec.template
    labels = template.metadata.labels
    spec = around.admission.admit(template.spec, meta.namespace, labels)
    pod = Pod(replace(meta, labels=labels), spec)
    needs = _with_claims(spec_needs(pod, around.namespaces), pod, storage, around, replacing=False)
    return PodView(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        needs=replace(
            needs, tolerations=needs.tolerations + _DAEMON_TOLERATIONS, volume_affinity=()
        ),
        labels=labels,
        daemon=True,
    )


@lru_cache(maxsize=_MOST_REMEMBERED)
def _shared(needs: Needs) -> Needs:
    """One object for equal needs saves memory, and they then compare at a glance."""
    return needs


def _with_claims(
    needs: Needs, pod: Pod, storage: Storage, around: Surroundings, *, replacing: bool
) -> Needs:
    if not (pod.spec.volumes or pod.spec.resource_claims):
        return needs
    claims = ClaimNeeds()
    storage.gather(claims, pod, replacing=replacing)
    around.devices.gather(claims, pod, replacing=replacing)
    return claims.added_to(needs)


def _from_template(running: Needs, pod: Pod, around: Surroundings) -> Needs:
    reference, spec = pod.metadata.controller, pod.spec
    if reference is None or (owner := around.controllers.get(reference.uid)) is None:
        return running
    revision = pod.metadata.labels.get(REVISION)
    key = (reference.uid, revision, running, len(spec.containers), len(spec.init_containers))
    if (needs := around.replacements.get(key)) is None:
        if len(around.replacements) >= _MOST_REMEMBERED:
            around.replacements.clear()
        needs = replacement_needs(pod, running, owner, around.admission, around.namespaces)
        needs = around.replacements[key] = _shared(needs)
    return needs
