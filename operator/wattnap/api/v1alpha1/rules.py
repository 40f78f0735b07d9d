"""The threshold rules of an EnergyPolicy, and their conversion to the core's."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from wattnap.api.base.fields import (
    Count,
    Duration,
    Name,
    is_positive,
    is_positive_count,
    seconds,
    share,
)
from wattnap.api.base.model import Check, Model
from wattnap.core.energy.rules import Budget, Fallback, Ramp, Rule, Threshold

_Percentile = Annotated[float, Field(ge=0, le=100)]
_COMPARISONS = ("above", "below", "abovePercentile", "belowPercentile")
_URL = r"^https?://([-A-Za-z0-9._]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[!-~]*)?$"


def _exactly_one(*fields: str) -> Check:
    return Check(
        fields[0],
        f"give exactly one of {', '.join(fields[:-1])} and {fields[-1]}",
        " + ".join(f"(has(self.{field}) ? 1 : 0)" for field in fields) + " == 1",
        lambda self: sum(self[field] is not None for field in fields) == 1,
    )


class WhenSpec(Model):
    """A rule's condition: a threshold on a schedule, or a monthly budget."""

    schedule: Name | None = Field(None, description="The EnergySchedule to compare.")
    above: float | None = Field(None, description="Holds while the value is above this.")
    below: float | None = Field(None, description="Holds while the value is below this.")
    above_percentile: _Percentile | None = Field(
        None, description="Holds above this percentile of the day: 75 is the highest six hours."
    )
    below_percentile: _Percentile | None = Field(
        None, description="Holds below this percentile of the day."
    )
    unit: str | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="Of the threshold and the hysteresis. By default the schedule's.",
    )
    monthly_kwh: float | None = Field(
        None, gt=0, description="An energy budget for each pool and month, in place of a schedule."
    )
    paced: bool | None = Field(
        None,
        description="By default a budget holds while use is over a day ahead of an even pace. "
        "With false, only once it is spent.",
    )

    checks = (
        _exactly_one(*_COMPARISONS, "monthlyKwh"),
        Check(
            "schedule",
            "must be given with a threshold, and left out with monthlyKwh",
            "has(self.schedule) != has(self.monthlyKwh)",
            lambda self: (self["schedule"] is None) != (self["monthlyKwh"] is None),
        ),
    )


class WebhookSpec(Model):
    """The URL that is called when a rule starts and ends."""

    url: str = Field(max_length=1024, pattern=_URL, description="Gets a POST of JSON.")
    secret_name: Name | None = Field(
        None, description="A Secret in the operator's namespace, whose key token is the bearer."
    )


class RuleSpec(Model):
    """A cap on a pool's nodes or watts, which applies while its condition holds."""

    name: str = Field(
        max_length=63,
        pattern="^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$",
        description="Names it in status, Events and metrics.",
    )
    when: WhenSpec = Field(description="When it holds.")
    max_nodes: Count | None = Field(
        None, description="The most nodes awake while it holds. A percentage rounds down."
    )
    max_watts: float | None = Field(
        None, ge=0, description="The most that the pool could draw with its awake nodes fully busy."
    )
    hysteresis: float = Field(
        0, ge=0, description="How far back past the threshold the value must go to end it."
    )
    evict: bool = Field(
        False, description="Evict the pods of nodes over the cap. By default they finish first."
    )
    when_unknown: Literal["NoCap", "Cap", "Keep"] = Field(
        "NoCap", description="While the schedule has no value: no cap, the cap, or as it last was."
    )
    webhook: WebhookSpec | None = Field(None, description="Called when it starts and ends.")

    checks = (
        Check(
            "maxNodes",
            "give maxNodes, maxWatts or a webhook, or the rule does nothing",
            "has(self.maxNodes) || has(self.maxWatts) || has(self.webhook)",
            lambda self: any(self[key] is not None for key in ("maxNodes", "maxWatts", "webhook")),
        ),
    )


class RampSpec(Model):
    """The number of nodes by which a cap may rise or fall in each interval."""

    up: Count = Field("100%", description="The most nodes that one wave adds. Rounds up.")
    down: Count = Field("100%", description="The most nodes that one wave takes away. Rounds up.")
    every: Duration = Field("10m", description="The time between waves.")

    checks = (is_positive_count("up"), is_positive_count("down"), is_positive("every"))


class RuleStatus(Model):
    """A rule that is in force in a pool, and since when."""

    pool: str = Field(description="The pool in which it holds.")
    name: str = Field(description="The rule.")
    since: str = Field(description="When it was first seen to hold.")


UNIQUE_NAMES = Check(
    "rules",
    "must have different names",
    "!has(self.rules) || self.rules.all(a, self.rules.exists_one(b, a.name == b.name))",
    lambda self: len({rule["name"] for rule in self["rules"]}) == len(self["rules"]),
)


def to_rules(specs: Sequence[RuleSpec], nodes: int) -> tuple[Rule, ...]:
    """Convert a policy's rules. Percentages are of the pool's `nodes`, rounded down."""
    return tuple(
        Rule(
            name=spec.name,
            when=_to_condition(spec.when),
            max_nodes=None if spec.max_nodes is None else math.floor(share(spec.max_nodes, nodes)),
            max_watts=spec.max_watts,
            hysteresis=spec.hysteresis,
            evict=spec.evict,
            fallback=Fallback(spec.when_unknown),
        )
        for spec in specs
    )


def to_ramp(spec: RampSpec, nodes: int) -> Ramp:
    """Convert a ramp. Percentages are of the pool's `nodes`, rounded up to at least one."""
    up, down = (max(math.ceil(share(count, nodes)), 1) for count in (spec.up, spec.down))
    return Ramp(up, down, seconds(spec.every))


def _to_condition(when: WhenSpec) -> Threshold | Budget:
    if when.monthly_kwh is not None:
        return Budget(when.monthly_kwh, paced=when.paced is not False)
    fields = when.model_dump(by_alias=True)
    name = next(name for name in _COMPARISONS if fields[name] is not None)
    return Threshold(
        fields["schedule"], name.startswith("above"), fields[name], "Percentile" in name, when.unit
    )
