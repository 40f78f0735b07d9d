"""Converts Kubernetes' selectors to the core's."""

from collections.abc import Iterable, Mapping

from wattnap.core.model.constraints import NAME_FIELD, Alternatives, Requirement, Selector
from wattnap.kube.types.objects import Expression, LabelSelector, NodeSelector


def from_labels(labels: Mapping[str, str]) -> Selector:
    """Convert `matchLabels` or a `nodeSelector` to a selector."""
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def from_expressions(expressions: Iterable[Expression]) -> Selector:
    """Convert `matchExpressions` to a selector."""
    return tuple(Requirement(each.key, each.operator, each.values) for each in expressions)


def from_label_selector(selector: LabelSelector | None) -> Selector | None:
    """Convert a LabelSelector. A missing one, which selects nothing, stays None."""
    if selector is None:
        return None
    return from_labels(selector.match_labels) + from_expressions(selector.match_expressions)


def from_node_selector(selector: NodeSelector) -> Alternatives:
    """Convert a NodeSelector to its alternative terms, leaving out the empty ones."""
    terms = (
        from_expressions(term.match_expressions)
        + tuple(Requirement(NAME_FIELD, each.operator, each.values) for each in term.match_fields)
        for term in selector.node_selector_terms
    )
    # An empty term matches no node.
    return tuple(term for term in terms if term)
