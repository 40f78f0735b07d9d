"""Turns a pool's rules into the cap in force: the strictest one, anticipated and ramped.

The cap follows from the time now. What came before matters only to hysteresis and ramps.
"""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct

from wattnap.core.energy.rules import (
    Budget,
    Fallback,
    Rule,
    Rules,
    Threshold,
    UnknownError,
    day_span,
    passes_budget,
    passes_threshold,
)
from wattnap.core.energy.signal import Signal

Signals = Mapping[str, Signal]

_BUDGET_LOOK_SECONDS = 300


class Cap(Struct, frozen=True):
    """The limit that a pool's rules set at one moment, and which rules set it."""

    holding: frozenset[str] = frozenset()
    """The names of the rules that hold."""
    unknown: tuple[tuple[str, str], ...] = ()
    """The rules that follow their fallback, each with the cause."""
    max_nodes: int | None = None
    nodes_rule: Rule | None = None
    """It stays named while a ramp rises after it has ended."""
    watts_rule: Rule | None = None
    stepped_at: float = -math.inf
    valid_until: float = -math.inf
    inputs: object = None
    """What it was worked out from. None in a cap restored after a restart, which is not ramped."""


def cap_in_force(rules: Rules, signals: Signals, month_kwh: float, before: Cap, now: float) -> Cap:
    """Evaluate the rules at `now`, and return the cap. `before` is the last one returned."""
    budgeted = any(isinstance(rule.when, Budget) for rule in rules.each)
    inputs = (rules, tuple(signals.items()), budgeted and month_kwh)
    if now < before.valid_until and inputs == before.inputs:
        return before
    holding, unknown = _judge(rules, signals, month_kwh, before.holding, now)
    target, rule = _strictest(rules, holding)
    ahead = holding
    for time in _changes(rules, signals, now, now + rules.look_ahead_seconds):
        ahead = _foresee(rules, signals, ahead, time)
        if (later := _strictest(rules, ahead))[0] > target:
            target, rule = later
    nodes, stepped_at = _ramped(rules, before, target, now)

    looks = [now + _BUDGET_LOOK_SECONDS if budgeted else math.inf]
    for offset in {0, rules.look_ahead_seconds}:
        looks.append(next(_changes(rules, signals, now + offset, math.inf), math.inf) - offset)
    if rules.ramp and nodes != target:
        looks.append(stepped_at + rules.ramp.every_seconds)
    by_watts = (r for r in rules.each if r.name in holding and r.max_watts is not None)
    capped = nodes < rules.pool_size
    return Cap(
        holding=holding,
        unknown=unknown,
        max_nodes=nodes if capped else None,
        nodes_rule=(rule or before.nodes_rule) if capped else None,
        watts_rule=min(by_watts, key=lambda r: (r.max_watts, not r.evict), default=None),
        stepped_at=stepped_at,
        valid_until=min(looks),
        inputs=inputs,
    )


def timeline(
    rules: Rules, signals: Signals, first: Cap, start: float, end: float, month_kwh: float = 0
) -> Iterator[tuple[float, Cap]]:
    """Yield each time at which the cap may change, with the cap from then on."""
    time, cap = start, first
    while time < end:
        cap = cap_in_force(rules, signals, month_kwh, cap, time)
        yield time, cap
        time = cap.valid_until


def _judge(
    rules: Rules, signals: Signals, month_kwh: float, held: frozenset[str], time: float
) -> tuple[frozenset[str], tuple[tuple[str, str], ...]]:
    holding, unknown = set(), []
    for rule in rules.each:
        slack = rule.hysteresis if rule.name in held else 0
        try:
            if isinstance(rule.when, Budget):
                holds = passes_budget(rule.when, slack, month_kwh, time, rules.time_zone)
            else:
                holds = passes_threshold(rule.when, slack, signals, time)
        except UnknownError as error:
            unknown.append((rule.name, str(error)))
            kept = rule.fallback is Fallback.KEEP and rule.name in held
            holds = kept or rule.fallback is Fallback.CAP
        if holds:
            holding.add(rule.name)
    return frozenset(holding), tuple(unknown)


def _foresee(rules: Rules, signals: Signals, held: frozenset[str], time: float) -> frozenset[str]:
    """Return the rules that will hold. One whose future is not known stays as it is."""
    holding, unknown = _judge(rules, signals, 0, held, time)
    foreseen = {rule.name for rule, signal in _watched(rules, signals) if not signal.sampled}
    foreseen -= {name for name, _ in unknown}
    return (holding & foreseen) | (held - foreseen)


def _watched(rules: Rules, signals: Signals) -> Iterator[tuple[Rule, Signal]]:
    for rule in rules.each:
        if isinstance(rule.when, Threshold) and rule.when.schedule in signals:
            yield rule, signals[rule.when.schedule]


def _changes(rules: Rules, signals: Signals, after: float, until: float) -> Iterator[float]:
    """Yield the times at which a value or a percentile changes."""
    while True:
        times = [math.inf]
        for rule, signal in _watched(rules, signals):
            times.append(signal.next_change(after))
            if isinstance(rule.when, Threshold) and rule.when.percentile:
                times.append(day_span(after, signal.time_zone)[1])
        after = min(times)
        if after > until or after == math.inf:
            return
        yield after


def _strictest(rules: Rules, holding: frozenset[str]) -> tuple[int, Rule | None]:
    caps = [(r.max_nodes, r) for r in rules.each if r.name in holding and r.max_nodes is not None]
    nodes, rule = min(caps, key=lambda cap: (cap[0], not cap[1].evict), default=(0, None))
    return (min(nodes, rules.pool_size), rule) if rule else (rules.pool_size, None)


def _ramped(rules: Rules, before: Cap, target: int, now: float) -> tuple[int, float]:
    ramp = rules.ramp
    current = rules.pool_size if before.max_nodes is None else before.max_nodes
    if ramp is None or before.inputs is None or current == target:
        return target, before.stepped_at
    if now < before.stepped_at + ramp.every_seconds:
        return current, before.stepped_at
    return min(max(target, current - ramp.down), current + ramp.up), now
