import math
import random
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.views import seeded
from wattnap.core.forecast.curve import SLOTS, fit_curve
from wattnap.core.forecast.statistics import fit_gamma, gamma_density, grubbs_limit

MONDAY = date(2026, 1, 5).toordinal()


def gamma_day(start_hour, shape, scale, nodes):
    hours = ((slot / 2 + 0.25 - start_hour) % 24 for slot in range(SLOTS))
    return [nodes * gamma_density(hour, shape, scale) / 2 for hour in hours]


def weeks(weekday, weekend_factor=1.0, days=14):
    factors = (weekend_factor if day % 7 >= 5 else 1 for day in range(days))
    return {MONDAY + day: [x * f for x in weekday] for day, f in enumerate(factors)}


@pytest.mark.parametrize(("shape", "scale"), [(0.7, 2), (3, 1.5), (40, 0.1)])
def test_the_gamma_fit_has_the_greatest_likelihood(shape, scale):
    draw = random.Random(0)
    points = [draw.gammavariate(shape, scale) for _ in range(4000)]

    def likelihood(k, theta):
        return sum(math.log(gamma_density(x, k, theta)) for x in points)

    k, theta = fit_gamma(points, [1] * len(points))

    assert (k, theta) == pytest.approx((shape, scale), rel=0.07)
    for factor in (0.9999, 1.0001):
        assert likelihood(k * factor, theta / factor) < likelihood(k, theta)
        assert likelihood(k, theta * factor) < likelihood(k, theta)


@pytest.mark.parametrize(
    ("count", "alpha", "tabled"), [(10, 0.05, 2.176), (20, 0.01, 2.884), (50, 0.05, 2.956)]
)
def test_grubbs_limits_match_the_one_sided_table(count, alpha, tabled):
    assert grubbs_limit(count, alpha) == pytest.approx(tabled, abs=0.002)


def test_a_gamma_day_and_its_weekend_factor_are_recovered():
    day = gamma_day(4.5, 5, 1.6, 200)

    curve = fit_curve(weeks(day, weekend_factor=0.25), 0.05)

    assert len(curve.peaks) == 1
    assert curve.error < 0.1
    assert curve.weekend_factor == pytest.approx(0.25)
    assert curve.demand(MONDAY, 0, 24) == pytest.approx(sum(day))
    assert curve.demand(MONDAY + 4, 24, 24) == pytest.approx(sum(day) / 4)
    assert curve.demand(MONDAY, 11, 0.25) == pytest.approx(day[22] / 2, rel=0.1)


def test_a_day_with_two_peaks_is_fitted_in_two_pieces():
    day = [a + b for a, b in zip(gamma_day(5, 9, 0.4, 90), gamma_day(15, 9, 0.4, 70), strict=True)]

    curve = fit_curve(weeks(day), 0.05)

    assert [round(peak.nodes) for peak in curve.peaks] == pytest.approx([90, 70], abs=2)
    assert curve.error < 0.15
    assert curve.demand(MONDAY, 13.5, 0.5) < 0.5


def test_one_burst_is_removed_unless_the_filter_is_off():
    days = weeks(gamma_day(4.5, 5, 1.6, 200))
    clean = fit_curve(days, 0.05)
    days[MONDAY + 2][4] += 5000

    assert fit_curve(days, 0.05).bursts == 1
    assert fit_curve(days, 0.05).slots == pytest.approx(clean.slots)
    assert sum(fit_curve(days, 0).slots) == pytest.approx(sum(clean.slots) + 500)


def test_a_burst_that_comes_every_day_is_the_pattern():
    day = [20.0 * (slot == 18) for slot in range(SLOTS)]

    assert fit_curve(weeks(day), 0.05).demand(MONDAY, 9, 0.5) == pytest.approx(20, rel=0.01)


@seeded(60)
@given(st.lists(st.dictionaries(st.integers(0, 47), st.floats(0.001, 1e6)), max_size=8))
def test_any_history_gives_no_curve_or_a_sound_one(sparse):
    days = {MONDAY + i: [day.get(s, 0) for s in range(SLOTS)] for i, day in enumerate(sparse)}

    curve = fit_curve(days, 0)

    assert (curve is None) == (not any(sparse))
    if curve:
        assert all(0 <= slot < math.inf for slot in curve.slots)
        assert 0 <= curve.error <= 2.0001
