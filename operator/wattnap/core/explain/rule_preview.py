"""The periods to come of a pool: its signals' values, the rules that will hold, and their cap."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.energy.caps import Cap, timeline
from wattnap.core.energy.rules import Rules, month_span
from wattnap.core.energy.signal import Signal
from wattnap.core.model.policy import PoolPolicy

_LEAD_IN_SECONDS = 86400


class RulePreview(Struct, frozen=True):
    """The signals' values, the rules that hold and their cap, during one period."""

    values: Mapping[str, float | None]
    """By the schedule's name. None is unknown."""
    rules: tuple[str, ...] = ()
    unknown: tuple[tuple[str, str], ...] = ()
    """The rules that follow their fallback, each with the cause."""
    max_nodes: int | None = None
    max_watts: float | None = None
    in_wave: bool = False
    """A ramp or the look-ahead makes the cap differ from that of the rules that hold."""


class PreviewPeriod(Struct, frozen=True):
    """A span of time in which the preview stays the same."""

    start: float
    end: float
    outlook: RulePreview


def held(signal: Signal, now: float) -> Signal:
    """Return a sampled signal as if its present reading were to stay, and any other as it is."""
    if not signal.sampled:
        return signal
    value = signal.at(now)
    pieces = () if value is None else ((-math.inf, math.inf, value),)
    return Signal.of(signal.kind, signal.unit, pieces, signal.time_zone, sampled=True)


def periods(
    policy: PoolPolicy,
    signals: Mapping[str, Signal],
    span: tuple[float, float],
    holding: frozenset[str] | None = None,
    month_kwh: float = 0,
) -> list[PreviewPeriod]:
    """Cut the span into periods, at each change of a value, a rule or the cap.

    `holding` are the rules in force at the start; without them, hysteresis and ramps are run in
    over the day before. `month_kwh` is of the start's month.
    """
    start, end = span
    caps = list(_caps(policy.rules, signals, span, holding, month_kwh)) if policy.rules else []
    caps.reverse()
    found: list[PreviewPeriod] = []
    time, cap = start, Cap()
    while time < end:
        while caps and caps[-1][0] <= time:
            cap = caps.pop()[1]
        changes = (signal.next_change(time) for signal in signals.values())
        until = min(end, caps[-1][0] if caps else end, *changes)
        outlook = _outlook(policy, cap, {name: each.at(time) for name, each in signals.items()})
        since = found.pop().start if found and found[-1].outlook == outlook else time
        found.append(PreviewPeriod(since, until, outlook))
        time = until
    return found


def _caps(
    rules: Rules,
    signals: Mapping[str, Signal],
    span: tuple[float, float],
    holding: frozenset[str] | None,
    month_kwh: float,
) -> Iterator[tuple[float, Cap]]:
    start, end = span
    month_start, month_end = month_span(start, rules.time_zone)
    time = start - _LEAD_IN_SECONDS if holding is None else start
    cap = Cap(holding or frozenset())
    for until, used_kwh in ((month_start, 0), (min(month_end, end), month_kwh), (end, 0)):
        steps = list(timeline(rules, signals, cap, time, until, used_kwh))
        yield from steps
        if steps:
            time, cap = until, replace(steps[-1][1], valid_until=-math.inf)


def _outlook(policy: PoolPolicy, cap: Cap, values: Mapping[str, float | None]) -> RulePreview:
    if not (rules := policy.rules):
        return RulePreview(values)
    in_force = [rule for rule in rules.each if rule.name in cap.holding]
    plain = min([rules.pool_size, *(r.max_nodes for r in in_force if r.max_nodes is not None)])
    nodes = rules.pool_size if cap.max_nodes is None else cap.max_nodes
    return RulePreview(
        values,
        rules=tuple(rule.name for rule in in_force),
        unknown=cap.unknown,
        max_nodes=min(max(nodes, policy.min_awake), rules.pool_size),
        max_watts=cap.watts_rule.max_watts if cap.watts_rule else None,
        in_wave=nodes != plain,
    )
