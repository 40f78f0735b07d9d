"""Models what the API server's own admission does to a pod that is made from a template.

Webhooks and admission policies are not known here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from wattnap.core.model.constraints import Labels
from wattnap.kube.convert.requests import amount
from wattnap.kube.types.objects import Expression, Fields, Object, Resources
from wattnap.kube.types.pods import Container, PodAffinity, PodSpec, PodTerm, Toleration

_POD_QUOTAS = ("pods", "count/pods", "cpu", "memory", "ephemeral-storage")
_POD_QUOTA_PREFIXES = ("requests.", "limits.", "hugepages-")


class _Limit(Fields):
    type: str
    default: dict[str, str] = {}
    default_request: dict[str, str] = {}


class _LimitRangeSpec(Fields):
    limits: tuple[_Limit, ...] | None = None


class LimitRange(Object):
    """A LimitRange, which gives default requests to a namespace's containers."""

    spec: _LimitRangeSpec = msgspec.field(default_factory=_LimitRangeSpec)


class _Overhead(Fields):
    pod_fixed: dict[str, str] = {}


class _Scheduling(Fields):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    """A RuntimeClass, which adds overhead and scheduling constraints to its pods."""

    overhead: _Overhead = msgspec.field(default_factory=_Overhead)
    scheduling: _Scheduling = msgspec.field(default_factory=_Scheduling)


class _QuotaStatus(Fields):
    hard: dict[str, str] = {}
    used: dict[str, str] = {}


class ResourceQuota(Object):
    """A ResourceQuota, with its limits and their use."""

    status: _QuotaStatus = msgspec.field(default_factory=_QuotaStatus)

    @property
    def exceeded(self) -> bool:
        """Whether pods use more than the quota allows, so that an evicted one may not be remade."""
        return any(
            amount("cpu", self.status.used.get(name, "0")) > amount("cpu", limit)
            for name, limit in self.status.hard.items()
            if name in _POD_QUOTAS
            or (name.startswith(_POD_QUOTA_PREFIXES) and name != "requests.storage")
        )


@dataclass(frozen=True)
class Admission:
    """The LimitRanges, RuntimeClasses and exceeded quotas that apply to new pods."""

    limit_ranges: Mapping[str, Mapping[str, LimitRange]] = field(default_factory=dict)
    """By namespace, and then by key."""
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    exceeded_quotas: Mapping[str, Mapping[str, ResourceQuota]] = field(default_factory=dict)
    """By namespace, and then by key."""

    def admit(self, spec: PodSpec, namespace: str, labels: Labels) -> PodSpec:
        """Return the spec with the default requests and the RuntimeClass that admission adds."""
        if defaults := self._default_requests(namespace):
            spec = replace(
                spec,
                containers=tuple(_with_defaults(each, defaults) for each in spec.containers),
                init_containers=tuple(_with_defaults(c, defaults) for c in spec.init_containers),
            )
        if runtime := self.runtime_classes.get(spec.runtime_class_name):
            spec = replace(
                spec,
                overhead=runtime.overhead.pod_fixed,
                node_selector=(spec.node_selector or {}) | runtime.scheduling.node_selector,
                tolerations=spec.tolerations + runtime.scheduling.tolerations,
            )
        if affinity := spec.affinity:
            near = _with_label_keys(affinity.pod_affinity, labels)
            apart = _with_label_keys(affinity.pod_anti_affinity, labels)
            affinity = replace(affinity, pod_affinity=near, pod_anti_affinity=apart)
            spec = replace(spec, affinity=affinity)
        return spec

    def obstacle(self, spec: PodSpec, namespace: str) -> str:
        """Name a quota or RuntimeClass that may keep the pod from being created, if any."""
        if quotas := self.exceeded_quotas.get(namespace):
            return f"the ResourceQuota {min(quotas)}, which is exceeded"
        if spec.runtime_class_name and spec.runtime_class_name not in self.runtime_classes:
            return f"the RuntimeClass {spec.runtime_class_name}, which does not exist"
        return ""

    def _default_requests(self, namespace: str) -> dict[str, str]:
        """Which of several LimitRanges applies is not defined, so the largest default is taken."""
        defaults: dict[str, str] = {}
        for limit_range in self.limit_ranges.get(namespace, {}).values():
            for limit in limit_range.spec.limits or ():
                given = limit.default | limit.default_request if limit.type == "Container" else {}
                for name, quantity in given.items():
                    if amount(name, quantity) > amount(name, defaults.get(name, "0")):
                        defaults[name] = quantity
        return defaults


def _with_defaults(container: Container, defaults: dict[str, str]) -> Container:
    own = container.resources or Resources()
    # A container's own limit becomes its request before any LimitRange is applied.
    return replace(container, resources=Resources(defaults | own.limits | own.requests))


def _with_label_keys(affinity: PodAffinity | None, labels: Labels) -> PodAffinity | None:
    if affinity is None:
        return None
    return replace(affinity, required=tuple(_merged(term, labels) for term in affinity.required))


def _merged(term: PodTerm, labels: Labels) -> PodTerm:
    """Write matchLabelKeys and mismatchLabelKeys into the selector, as the API server does."""
    added = tuple(
        Expression(key, operator, (labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
        for key in keys
        if key in labels
    )
    if not added or (selector := term.label_selector) is None:
        return term
    selector = replace(selector, match_expressions=selector.match_expressions + added)
    return replace(term, label_selector=selector)
