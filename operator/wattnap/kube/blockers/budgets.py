"""Finds the PodDisruptionBudgets of a pod, and tells which of them can never allow an eviction."""

import math
from collections import defaultdict

from msgspec import Struct, field

from wattnap.core.model.constraints import PodTerm
from wattnap.kube.convert.selectors import from_label_selector
from wattnap.kube.types.objects import Condition, Fields, LabelSelector, Meta, Object

BUDGETS = "/apis/policy/v1/poddisruptionbudgets"
REPLACEMENT_SECONDS = 120
"""How long a budget that has lost a pod is given to count that pod's replacement."""

_Shelf = tuple[str, tuple[str, str] | None]
"""A namespace, and one of the labels that a budget requires, if it requires any."""


class BudgetSpec(Fields):
    """The spec of a PodDisruptionBudget, of which only the selector is read."""

    selector: LabelSelector | None = None


class BudgetStatus(Fields):
    """A PodDisruptionBudget's counts of pods and of allowed disruptions."""

    disruptions_allowed: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    conditions: tuple[Condition, ...] | None = None


class DisruptionBudget(Object):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)

    @property
    def needs_every_pod(self) -> bool:
        """Whether the budget would allow no eviction even if all its pods were healthy."""
        status = self.status
        # The disruption controller cannot count the pods of an owner without a scale subresource.
        uncountable = any(each.reason == "SyncFailed" for each in status.conditions or ())
        return uncountable or 0 < status.expected_pods <= status.desired_healthy


class KnownBudget(Struct, frozen=True):
    """An indexed budget: the pods it selects, and from when it counts as never allowing one."""

    key: str
    pods: PodTerm
    shut_from: float
    """From when it counts as never allowing an eviction. Infinite if it can allow one."""


class Budgets:
    """An index of PodDisruptionBudgets by namespace and label."""

    def __init__(self) -> None:
        self._shelves: defaultdict[_Shelf, dict[str, KnownBudget]] = defaultdict(dict)
        self._namespaces: set[str] = set()

    def covering(self, pod: Meta) -> list[KnownBudget]:
        """Return the budgets that select the pod."""
        if pod.namespace not in self._namespaces:
            return []
        shelves = (self._shelves.get((pod.namespace, each)) for each in (None, *pod.labels.items()))
        return [
            budget
            for shelf in shelves
            if shelf
            for budget in shelf.values()
            if budget.pods.selects(pod.namespace, pod.labels)
        ]

    def update(
        self, old: DisruptionBudget | None, new: DisruptionBudget | None, now: float
    ) -> list[PodTerm]:
        """Record a change, and return the pods whose blockers it may have changed."""
        before = after = None
        if old:
            shelf = _shelf(old)
            before = self._shelves[shelf].pop(old.metadata.key)
            if not self._shelves[shelf]:
                del self._shelves[shelf]
        if new:
            meta = new.metadata
            pods = PodTerm("", from_label_selector(new.spec.selector), (meta.namespace,))
            after = KnownBudget(meta.key, pods, _shut_from(old, new, before, now))
            self._shelves[_shelf(new)][meta.key] = after
            self._namespaces.add(meta.namespace)
        return [] if before == after else [each.pods for each in (before, after) if each]


def _shelf(budget: DisruptionBudget) -> _Shelf:
    labels = budget.spec.selector.match_labels if budget.spec.selector else {}
    return budget.metadata.namespace, min(labels.items(), default=None)


def _shut_from(
    old: DisruptionBudget | None, new: DisruptionBudget, before: KnownBudget | None, now: float
) -> float:
    if not new.needs_every_pod:
        return math.inf
    if before and before.shut_from < math.inf:
        return before.shut_from
    # With a number for minAvailable, a budget expects only the pods that exist. Between the end
    # of an evicted pod and the creation of its replacement, it seems to need all of them.
    if old and new.status.expected_pods < old.status.expected_pods:
        return now + REPLACEMENT_SECONDS
    return -math.inf
