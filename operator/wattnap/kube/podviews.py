"""Converts Pods, and the pods that DaemonSets would make, to the core's views."""

from functools import lru_cache

from msgspec.structs import replace

from wattnap.core.needs import Alternatives, HostPort, Needs, PodTerm, Spread, Toleration
from wattnap.core.views import BLOCKS, INDEX, PodView
from wattnap.kube import disruption, pods, selectors
from wattnap.kube.objects import Meta
from wattnap.kube.pins import is_daemon, pin
from wattnap.kube.pods import DaemonSet, Pod, PodSpec
from wattnap.kube.requests import pod_requests
from wattnap.kube.volumes import Storage

_JOB_INDEX = "batch.kubernetes.io/job-completion-index"

# The DaemonSet controller adds these to every pod that it makes.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure")
)


def pod_view(pod: Pod, storage: Storage) -> PodView:
    meta, needs = pod.metadata, _shared(_needs(pod, storage))
    return PodView(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        needs=needs,
        labels=meta.labels,
        priority=pod.spec.priority,
        daemon=is_daemon(pod),
        pin=pin(pod, needs, storage),
        terminating=meta.deletion_timestamp is not None,
        unschedulable=pod.unschedulable,
        owner=owner.uid if (owner := meta.controller) else "",
        nominated_node=pod.status.nominated_node_name,
        blocks=blocks_of(meta),
        spreads_out=disruption.spreads_out(pod),
        working_since=disruption.working_since(pod),
        eviction_weight=disruption.eviction_weight(pod),
    )


def blocks_of(meta: Meta) -> str:
    blocks = meta.annotations.get(BLOCKS, "")
    return blocks and blocks.replace(INDEX, meta.annotations.get(_JOB_INDEX, INDEX)[:10])


def daemon_view(daemon_set: DaemonSet) -> PodView:
    """The pod that it would put on a node. The view has the DaemonSet's UID."""
    meta, template = daemon_set.metadata, daemon_set.spec.template
    needs = _needs(Pod(metadata=meta, spec=template.spec), Storage())
    return PodView(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        needs=replace(
            needs, tolerations=needs.tolerations + _DAEMON_TOLERATIONS, volume_affinity=()
        ),
        labels=template.metadata.labels,
        daemon=True,
    )


@lru_cache(maxsize=4096)
def _shared(needs: Needs) -> Needs:
    """One object for equal needs saves memory, and they then compare at a glance."""
    return needs


def _needs(pod: Pod, storage: Storage) -> Needs:
    spec, meta = pod.spec, pod.metadata
    affinity = spec.affinity or pods.Affinity()
    near = affinity.pod_affinity.required if affinity.pod_affinity else ()
    apart = affinity.pod_anti_affinity.required if affinity.pod_anti_affinity else ()
    unmodelled = ""
    if spec.resource_claims:
        unmodelled = "a resource claim"
    elif any(selectors.from_label_selector(term.namespace_selector) for term in near + apart):
        unmodelled = "a pod affinity with a namespace selector"
    return Needs(
        requests=pod_requests(spec, pod.status),
        node_affinity=_node_affinity(spec),
        volume_affinity=storage.affinity(pod),
        tolerations=tuple(
            Toleration(t.key, t.operator, t.value, t.effect) for t in spec.tolerations
        ),
        host_ports=_host_ports(spec),
        affinity=tuple(_term(term, meta) for term in near),
        anti_affinity=tuple(_term(term, meta) for term in apart),
        spreads=tuple(
            _spread(spread, meta)
            for spread in spec.topology_spread_constraints
            if spread.when_unsatisfiable == "DoNotSchedule"
        ),
        unmodelled=unmodelled,
    )


def _node_affinity(spec: PodSpec) -> tuple[Alternatives, ...]:
    conditions: list[Alternatives] = []
    if spec.node_selector:
        conditions.append((selectors.from_labels(spec.node_selector),))
    if spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required:
        conditions.append(selectors.from_node_selector(spec.affinity.node_affinity.required))
    return tuple(conditions)


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    return tuple(
        HostPort(number, port.protocol, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.container_port if spec.host_network else port.host_port)
    )


def _term(term: pods.PodTerm, meta: Meta) -> PodTerm:
    # Namespaces' labels are not watched. Taking any selector for all of them errs on the side of
    # keeping other pods away from this one.
    namespaces = None if term.namespace_selector else term.namespaces or (meta.namespace,)
    selector = selectors.from_label_selector(term.label_selector)
    return PodTerm(term.topology_key, selector, namespaces)


def _spread(spread: pods.Spread, meta: Meta) -> Spread:
    selector = selectors.from_label_selector(spread.label_selector)
    if selector is not None:
        own = {key: meta.labels[key] for key in spread.match_label_keys if key in meta.labels}
        selector += selectors.from_labels(own)
    return Spread(
        PodTerm(spread.topology_key, selector, (meta.namespace,)),
        spread.max_skew,
        spread.min_domains,
        honor_affinity=spread.node_affinity_policy == "Honor",
        honor_taints=spread.node_taints_policy == "Honor",
    )
