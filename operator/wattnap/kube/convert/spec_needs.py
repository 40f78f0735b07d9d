"""Converts the constraints in a pod's own spec to the core's Needs, its claims aside."""

from collections.abc import Mapping

from wattnap.core.model.constraints import (
    Alternatives,
    HostPort,
    Needs,
    PodTerm,
    Spread,
    Toleration,
    selects,
)
from wattnap.kube.convert import selectors
from wattnap.kube.convert.requests import pod_requests
from wattnap.kube.types import pods
from wattnap.kube.types.objects import Meta, Object
from wattnap.kube.types.pods import Pod, PodSpec

Namespaces = Mapping[str, Object]
"""Empty if they are not known, since every cluster has some."""


def spec_needs(pod: Pod, namespaces: Namespaces) -> Needs:
    """Return a pod's requests and hard constraints. `namespaces` has each namespace's labels."""
    spec, meta = pod.spec, pod.metadata
    near, apart = _required_terms(spec)
    blind = not namespaces and selects_namespaces(spec)
    return Needs(
        requests=pod_requests(spec, pod.status),
        node_affinity=_node_affinity(spec),
        tolerations=tuple(
            Toleration(t.key, t.operator, t.value, t.effect) for t in spec.tolerations
        ),
        host_ports=_host_ports(spec),
        affinity=tuple(_term(term, meta, namespaces) for term in near),
        anti_affinity=tuple(_term(term, meta, namespaces) for term in apart),
        spreads=tuple(
            _spread(spread, meta)
            for spread in spec.topology_spread_constraints
            if spread.when_unsatisfiable == "DoNotSchedule"
        ),
        unmodelled="a pod affinity with a namespace selector" if blind else "",
    )


def selects_namespaces(spec: PodSpec) -> bool:
    """Return whether the pod's required affinities depend on the labels of namespaces."""
    near, apart = _required_terms(spec)
    return any(selectors.from_label_selector(term.namespace_selector) for term in near + apart)


def _required_terms(spec: PodSpec) -> tuple[tuple[pods.PodTerm, ...], tuple[pods.PodTerm, ...]]:
    if spec.affinity is None:
        return (), ()
    near, apart = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    return near.required if near else (), apart.required if apart else ()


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


def _term(term: pods.PodTerm, meta: Meta, namespaces: Namespaces) -> PodTerm:
    by_labels = selectors.from_label_selector(term.namespace_selector)
    names: tuple[str, ...] | None = None
    if by_labels is None:
        names = term.namespaces or (meta.namespace,)
    elif by_labels and namespaces:
        chosen = (name for name, it in namespaces.items() if selects(by_labels, it.metadata.labels))
        names = tuple(sorted({*chosen, *term.namespaces}))
    return PodTerm(term.topology_key, selectors.from_label_selector(term.label_selector), names)


def _spread(spread: pods.Spread, meta: Meta) -> Spread:
    selector = selectors.from_label_selector(spread.label_selector)
    if selector is not None:
        own = {key: meta.labels[key] for key in spread.match_label_keys if key in meta.labels}
        # A recent API server has already written these into a pod's selector.
        selector += tuple(each for each in selectors.from_labels(own) if each not in selector)
    return Spread(
        PodTerm(spread.topology_key, selector, (meta.namespace,)),
        spread.max_skew,
        spread.min_domains,
        honor_affinity=spread.node_affinity_policy == "Honor",
        honor_taints=spread.node_taints_policy == "Honor",
    )
