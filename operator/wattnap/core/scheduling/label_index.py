"""Narrows down which pods a selector can match, and which selectors a pod, without trying all.

Most selectors demand some value of a label. What these indexes return includes every match, and
may include more, so the caller still applies the selector.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Generic, TypeVar

from wattnap.core.model.constraints import Labels, PodTerm, Requirement
from wattnap.core.model.snapshot import NodeView

T = TypeVar("T")


def _demand(term: PodTerm) -> Requirement | None:
    return next((each for each in term.selector or () if each.operator == "In"), None)


class TermIndex(Generic[T]):
    """An index of items by the pod term that each belongs to."""

    def __init__(self) -> None:
        self._by_label: dict[str, dict[str, list[T]]] = {}
        self._others: list[T] = []

    def add(self, term: PodTerm, item: T) -> None:
        """File an item under the label values that its term demands."""
        if demand := _demand(term):
            by_value = self._by_label.setdefault(demand.key, {})
            for value in set(demand.values):
                by_value.setdefault(value, []).append(item)
        else:
            self._others.append(item)

    def near(self, labels: Labels) -> list[T]:
        """Return the items whose term may select a pod with these labels."""
        found = self._others
        for key, by_value in self._by_label.items():
            if key in labels and (items := by_value.get(labels[key])):
                found = found + items
        return found


class PodIndex:
    """An index of nodes by the labels of their pods.

    Each label that is asked about costs one pass over all pods.
    """

    def __init__(self, nodes: Collection[NodeView]) -> None:
        self._nodes = nodes
        self._by_label: dict[str, dict[str | None, list[NodeView]]] = {}

    def hosts(self, term: PodTerm) -> Iterable[NodeView]:
        """Return the nodes that may have pods of the term, each once."""
        if (demand := _demand(term)) is None:
            return self._nodes
        by_value = self._by_label.get(key := demand.key)
        if by_value is None:
            by_value = self._by_label[key] = defaultdict(list)
            for node in self._nodes:
                for pod in node.pods:
                    by_value[pod.labels.get(key)].append(node)
        return {n.name: n for value in demand.values for n in by_value.get(value, ())}.values()
