"""The part of an EnergyPolicy's `drain` that says which pods may be evicted, and when."""

import math
from collections.abc import Mapping

from msgspec import Struct

from wattnap.api.convert import to_selector
from wattnap.api.v1alpha1.policy import DrainSpec, PodRuleSpec
from wattnap.api.v1alpha1.weekly import Window, open_times
from wattnap.core.model.constraints import Selector, selects
from wattnap.kube.blockers.owners import workload_of
from wattnap.kube.types.objects import Object
from wattnap.kube.types.pods import Pod

_HORIZON_SECONDS = 15 * 86400
"""A change of the clocks can skip a weekly window once, but not twice in a row."""


class PodRule(Struct, frozen=True):
    """One entry of drain.pods. An empty set of namespaces or kinds matches any."""

    index: int
    evicts: bool
    namespaces: frozenset[str] = frozenset()
    owner_kinds: frozenset[str] = frozenset()
    selector: Selector = ()

    def __str__(self) -> str:
        return f"drain.pods[{self.index}]"

    def matches(self, pod: Pod, jobs: Mapping[str, Object]) -> bool:
        """Return whether the pod is in the rule's namespaces, and has its labels and owner kind."""
        meta, kinds = pod.metadata, self.owner_kinds
        if self.namespaces and meta.namespace not in self.namespaces:
            return False
        if not selects(self.selector, meta.labels):
            return False
        if not kinds or ((owner := meta.controller) and owner.kind in kinds):
            return True
        return workload_of(pod, jobs).kind in kinds


class PodPolicy(Struct, frozen=True):
    """A policy's preset, its rules for pods, and its drain windows."""

    standard: bool = False
    """Whether the preset is Standard. Otherwise it is Cautious."""
    rules: tuple[PodRule, ...] = ()
    expendable_below: float = -math.inf
    windows: tuple[Window, ...] = ()
    time_zone: str = "UTC"

    def rule_for(self, pod: Pod, jobs: Mapping[str, Object]) -> PodRule | None:
        """Return the first rule that matches the pod, or None."""
        for rule in self.rules:
            if rule.matches(pod, jobs):
                return rule
        return None

    def window_at(self, now: float) -> tuple[bool, float]:
        """Return whether pods may be evicted now, and until when that answer holds."""
        if not self.windows:
            return True, math.inf
        start, end = open_times(self.windows, self.time_zone, now, now + _HORIZON_SECONDS)[0]
        return (True, end) if start <= now else (False, start)


CAUTIOUS = PodPolicy()


def to_pod_rule(index: int, spec: PodRuleSpec) -> PodRule:
    """Convert the entry of drain.pods at this index."""
    return PodRule(
        index,
        evicts=spec.action == "Evict",
        namespaces=frozenset(spec.namespaces or ()),
        owner_kinds=frozenset(spec.owner_kinds or ()),
        selector=to_selector(spec.selector) if spec.selector else (),
    )


def to_pod_policy(drain: DrainSpec, time_zone: str = "UTC") -> PodPolicy:
    """Convert a policy's `drain`, whose windows are in the given time zone."""
    return PodPolicy(
        standard=drain.preset == "Standard",
        rules=tuple(to_pod_rule(index, rule) for index, rule in enumerate(drain.pods)),
        expendable_below=drain.expendable_below,
        windows=tuple(drain.windows),
        time_zone=time_zone,
    )
