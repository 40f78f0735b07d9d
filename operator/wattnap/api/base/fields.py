"""The value types that several resources share: durations, counts, names and selectors."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from wattnap.api.base.model import Check, Model

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_UNIT_SECONDS["d"] = 86400
_DURATION_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h|d)"
_DURATION = f"^(0|({_DURATION_PART})+)$"
_PERCENT = "^(100|[1-9]?[0-9])%$"
_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
_MAX_COUNT = 1_000_000
LONGEST_SECONDS = 10**12


def seconds(duration: str) -> float:
    """Parse a duration written as in Go, with `d` for days, or raise ValueError.

    One that is longer than all dates together counts as LONGEST_SECONDS, and so stays finite.
    """
    if not re.fullmatch(_DURATION, duration):
        raise ValueError(f"{duration!r} is not a duration such as 90s, 1h30m or 7d")
    parts = re.findall(_DURATION_PART, duration)
    return float(min(sum(float(n) * _UNIT_SECONDS[unit] for n, unit in parts), LONGEST_SECONDS))


def duration_text(length_seconds: float) -> str:
    """Write a duration to the nearest second, in the form that `seconds` reads."""
    left, text = round(min(length_seconds, LONGEST_SECONDS)), ""
    for unit in "dhms":
        whole, left = divmod(left, int(_UNIT_SECONDS[unit]))
        text += f"{whole}{unit}" if whole else ""
    return text or "0s"


def share(count: int | str, nodes: int) -> float:
    """Convert a count or a percentage of `nodes` to a number of nodes, not yet rounded."""
    return count if isinstance(count, int) else int(count[:-1]) * nodes / 100


def _refuse_bare_number(value: object) -> object:
    if type(value) in (int, float):
        raise ValueError(f"a duration needs a unit, as in {str(value)[:20]}s")
    return value


def _check_duration(text: str) -> str:
    seconds(text)
    return text


def _check_count(value: Any) -> Any:
    if type(value) is int and 0 <= value <= _MAX_COUNT:
        return value
    if isinstance(value, str) and re.fullmatch(_PERCENT, value):
        return value
    raise ValueError("must be a number of nodes, or a percentage from 0% to 100%")


Duration = Annotated[
    str,
    Field(max_length=32, json_schema_extra={"pattern": _DURATION}),
    AfterValidator(_check_duration),
    BeforeValidator(_refuse_bare_number),
]
Count = Annotated[
    Any,
    AfterValidator(_check_count),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": _PERCENT,
            "minimum": 0,
            "maximum": _MAX_COUNT,
        }
    ),
]
Name = Annotated[str, Field(max_length=253, pattern=_NAME)]
Watts = Annotated[float, Field(ge=0, le=100_000)]


def is_positive(field: str) -> Check:
    """Return the check that refuses zero in a Duration, if it is set."""
    return Check(
        field,
        "must be more than zero",
        f"!has(self.{field}) || self.{field}.matches('[1-9]')",
        lambda self: self.get(field) is None or re.search("[1-9]", str(self[field])) is not None,
    )


def is_positive_count(field: str) -> Check:
    """Return the check that refuses zero in a Count.

    CEL's string() would exceed the API server's cost budget.
    """
    value = f"self.{field}"
    return Check(
        field,
        "must be more than zero",
        f"!has({value}) || (type({value}) == int ? {value} > 0 : {value} != '0%')",
        lambda self: self[field] not in (0, "0%"),
    )


class LabelRequirement(Model):
    """One of a selector's `matchExpressions`."""

    key: str = Field(min_length=1, max_length=317, description="The label's key.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(
        description="How the label relates to the values."
    )
    values: list[str] = Field([], max_length=5000, description="The values, for In and NotIn.")

    checks = (
        Check(
            "values",
            "must be given for In and NotIn, and left out otherwise",
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            lambda self: (self["operator"] in ("In", "NotIn")) == bool(self["values"]),
        ),
    )


class LabelSelector(Model):
    """A Kubernetes label selector, as a user writes it in a spec."""

    match_labels: dict[str, str] = Field({}, description="Labels that a node must all have.")
    match_expressions: list[LabelRequirement] = Field(
        [], max_length=64, description="Requirements that a node must all meet."
    )
