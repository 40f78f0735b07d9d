"""Which rules hold, and the cap that follows."""

import random
from datetime import datetime
from itertools import pairwise

import pytest

from wattnap.core.energy.caps import Cap, cap_in_force, timeline
from wattnap.core.energy.rules import Budget, Fallback, Ramp, Rule, Rules, Threshold
from wattnap.core.energy.signal import Signal, SignalKind

MINUTE, HOUR, DAY = 60, 3600, 86400


def series(values, step=HOUR, start=0, unit="EUR/MWh", **options):
    pieces = [(start + i * step, start + (i + 1) * step, v) for i, v in enumerate(values)]
    known = [piece for piece in pieces if piece[2] is not None]
    return {"s": Signal.of(SignalKind.PRICE, unit, known, **options)}


def rule(value, nodes=4, *, above=True, name="peak", percentile=False, unit=None, **options):
    return Rule(name, Threshold("s", above, value, percentile, unit), nodes, **options)


def caps(rules, signals, end, start=0):
    """The cap on nodes at each time that it changes."""
    changes = {}
    for time, cap in timeline(rules, signals, Cap(), start, end):
        if not changes or cap.max_nodes != list(changes.values())[-1]:
            changes[time] = cap.max_nodes
    return changes


def seconds_held(rules, signals, start, end):
    steps = [*timeline(rules, signals, Cap(), start, end), (end, None)]
    return sum(b - a for (a, cap), (b, _) in pairwise(steps) if cap.holding)


def test_the_strictest_rule_that_holds_sets_the_cap():
    rules = Rules((rule(50, 8, name="shoulder"), rule(80, 4)), 12)
    assert caps(rules, series([100, 80, 50]), 3 * HOUR) == {0: 4, HOUR: 8, 2 * HOUR: None}


def test_the_cap_follows_from_the_time_now_without_having_seen_the_period_begin():
    rules = Rules((rule(80),), 12, Ramp(1, 1, HOUR))
    assert cap_in_force(rules, series([0, 100]), 0, Cap(), 1.5 * HOUR).max_nodes == 4


def test_negative_prices_are_compared_like_any_other():
    rules = Rules((rule(0, above=False),), 12)
    assert caps(rules, series([5, -135.45, 0]), 3 * HOUR) == {0: None, HOUR: 4, 2 * HOUR: None}


def test_a_value_that_hovers_at_the_threshold_starts_the_rule_once():
    hovering = series([24.9, 25.1, 24.9, 25.1, 24.1, 24, 24.9])
    rules = Rules((rule(25, hysteresis=1),), 12)
    assert caps(rules, hovering, 7 * HOUR) == {0: None, HOUR: 4, 5 * HOUR: None}


@pytest.mark.parametrize(
    ("fallback", "after_high", "after_low"),
    [(Fallback.NO_CAP, None, None), (Fallback.CAP, 4, 4), (Fallback.KEEP, 4, None)],
)
def test_a_gap_in_the_signal_applies_the_stated_fallback(fallback, after_high, after_low):
    rules, signals = Rules((rule(80, fallback=fallback),), 12), series([100, None, 0, None])
    found = dict(timeline(rules, signals, Cap(), 0, 4 * HOUR))
    assert (found[HOUR].max_nodes, found[3 * HOUR].max_nodes) == (after_high, after_low)
    assert found[HOUR].unknown == (("peak", "the schedule s has no value for now"),)


def test_a_threshold_in_another_unit_is_converted():
    rules = Rules((rule(8, unit="ct/kWh"),), 12)
    assert caps(rules, series([80, 81]), 2 * HOUR) == {0: None, HOUR: 4}


@pytest.mark.parametrize(("day", "quarters"), [("03-29", 92), ("06-15", 96), ("10-25", 100)])
@pytest.mark.parametrize(("above", "percentile"), [(True, 75), (False, 25)])
def test_a_percentile_is_of_the_local_day_however_long_it_is(day, quarters, above, percentile):
    offset = "+01:00" if quarters == 92 else "+02:00"
    start = datetime.fromisoformat(f"2026-{day}T00:00{offset}").timestamp()
    today = random.Random(0).sample(range(quarters), quarters)
    signals = series([999] * 8 + today + [-999] * 8, 900, start - 7200, time_zone="Europe/Berlin")
    rules = Rules((rule(percentile, above=above, percentile=True),), 12)
    assert seconds_held(rules, signals, start, start + quarters * 900) == quarters * 900 / 4


def test_a_percentile_of_a_day_that_is_mostly_unknown_is_not_guessed():
    cap = cap_in_force(Rules((rule(50, percentile=True),), 12), series([9, 1]), 0, Cap(), 0)
    assert (cap.holding, len(cap.unknown)) == (frozenset(), 1)


def test_waves_begin_ahead_of_a_cheap_period_that_is_known():
    rules = Rules((rule(80),), 8, Ramp(2, 3, 10 * MINUTE), look_ahead_seconds=20 * MINUTE)
    expected = {0: 4, 40 * MINUTE: 6, 50 * MINUTE: None, 2 * HOUR: 5, 130 * MINUTE: 4}
    assert caps(rules, series([100, 0, 100, 100]), 3 * HOUR) == expected


def test_the_end_of_a_reading_or_of_the_known_values_is_not_taken_for_a_cheap_period():
    rules = Rules((rule(80),), 8, look_ahead_seconds=HOUR)
    for signals in (series([100]), series([100, 0], sampled=True)):
        assert cap_in_force(rules, signals, 0, Cap(), HOUR - 1).max_nodes == 4


@pytest.mark.parametrize(
    ("paced", "used", "holds"),
    [(True, 99, False), (True, 101, True), (False, 309, False), (False, 311, True)],
)
def test_a_monthly_budget_holds_when_ahead_of_its_pace_or_when_spent(paced, used, holds):
    rules = Rules((Rule("budget", Budget(310, paced), 2),), 8)
    assert bool(cap_in_force(rules, {}, used, Cap(), 9 * DAY).holding) is holds
