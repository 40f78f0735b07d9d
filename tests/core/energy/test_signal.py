"""Signals, their units, and the schedules that need no source."""

import math
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from support.signal_files import at
from wattnap.api.base.url_template import expand
from wattnap.api.v1alpha1.schedule import ScheduleSpec, to_signal
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.units import convert, per_kwh

SEEDED = settings(derandomize=True, max_examples=100, deadline=None)
NIGHT = {"days": ["Sat", "Sun"], "from": "22:00", "to": "02:30", "value": 1}


def spec(**fields):
    return ScheduleSpec.model_validate({"type": "Price", "unit": "ratio"} | fields)


def weekly(zone="Europe/Paris", periods=(NIGHT,), **fields):
    return spec(weekly={"timeZone": zone, "periods": list(periods)} | fields)


@SEEDED
@given(st.lists(st.sampled_from([None, -1.0, 0.0, 2.0]), max_size=12), st.integers(-2, 14))
def test_a_signal_answers_as_the_list_of_its_slots_does(slots, t):
    known = {n: value for n, value in enumerate(slots) if value is not None}
    signal = Signal.of(SignalKind.PRICE, "ratio", [(n, n + 1, v) for n, v in known.items()][::-1])
    changes = (n for n in range(t + 1, 20) if known.get(n) != known.get(t))
    assert signal.at(t) == known.get(t)
    assert signal.next_change(t) == next(changes, math.inf)
    covered = {n: v for start, end, v in signal.pieces(t, t + 4) for n in range(start, end)}
    assert covered == {n: v for n, v in known.items() if t <= n < t + 4}


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (0.07, "EUR/kWh", "€/MWh", 70),
        (-12.5, "ct/kWh", "Eur / MWh", -125),
        (30, "cents/kWh", "USD/kWh", 0.3),
        (15, "p/kWh", "GBP per MWh", 150),
        (250, "gCO₂eq/kWh", "kgCO2/MWh", 250),
        (77, "°F", "Celsius", 25),
        (-40, "°C", "Fahrenheit", -40),
        (0.8, "ratio", "ratio", 0.8),
    ],
)
def test_units_convert_exactly(value, source, target, expected):
    assert convert(value, source, target) == expected


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("SEK/MWh", "EUR/MWh", "currencies differ"),
        ("p/kWh", "ct/kWh", "currencies differ"),
        ("ratio", "EUR/MWh", "ratio is not a unit"),
        ("g/kWh", "Celsius", "one is for Carbon"),
    ],
)
def test_units_that_do_not_meet_are_refused(source, target, cause):
    with pytest.raises(ValueError, match=cause):
        convert(1, source, target)


def test_only_prices_and_intensities_have_a_factor_per_kwh():
    found = list(map(per_kwh, ("EUR/MWh", "ct/kWh", "gCO2eq/kWh", "ratio", "Celsius")))
    assert found == [(0.001, "EUR"), (0.01, "EUR"), (0.001, "kg"), None, None]


@SEEDED
@given(
    st.sampled_from(["Europe/Paris", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    st.sampled_from(["2026-03-29", "2026-10-25", "2026-04-05", "2026-10-04", "2026-09-06"]),
)
def test_a_weekly_tariff_follows_the_wall_clock_through_its_changes(zone, day):
    start = at(f"{day}T00:00") - 86400
    signal = to_signal(weekly(zone, default=0), start, start + 3 * 86400)
    for t in range(int(start), int(start) + 3 * 86400, 900):
        local = datetime.fromtimestamp(t, ZoneInfo(zone))
        evening = local.weekday() in (5, 6) and local.hour >= 22
        morning = local.weekday() in (6, 0) and (local.hour, local.minute) < (2, 30)
        assert signal.at(t) == (evening or morning), local


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_the_day_on_which_the_clocks_change_has_23_or_25_hours(day, hours):
    sunday = {"days": ["Sun"], "from": "00:00", "to": "24:00", "value": 1}
    noon = at(f"{day}T12:00")
    signal = to_signal(weekly(periods=[sunday]), noon - 2 * 86400, noon + 2 * 86400)
    assert [end - start for start, end, _ in signal.pieces(0, math.inf)] == [hours * 3600]
    assert signal.time_zone == "Europe/Paris"


def run(start, *values):
    return {"start": f"2026-01-01T{start}:00Z", "step": "1h", "values": list(values)}


def test_a_series_is_unknown_between_its_runs():
    signal = to_signal(spec(series=[run("03:00", 4), run("00:00", -1, 2)]), -math.inf, math.inf)
    assert [signal.at(at(f"2026-01-01T0{h}:30")) for h in range(5)] == [-1, 2, None, 4, None]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: spec(series=[run("00:00", 1, 2), run("01:00", 3)]), "overlap at 2026-01-01T01"),
        (lambda: weekly(periods=[NIGHT, NIGHT | {"days": ["Mon"], "from": "02:00"}]), "Mon 02:00"),
        (lambda: weekly("Paris"), "did you mean Europe/Paris"),
        (lambda: spec(), "must be given, and only one"),
        (lambda: spec(unit="Celsius", series=[run("00:00", 1)]), "for the type Temperature"),
        (lambda: spec(http={"url": "http://a/{tomorrow}"}), "is not a placeholder"),
    ],
)
def test_a_spec_in_doubt_is_refused(make, cause):
    with pytest.raises(ValidationError, match=cause):
        make()


def test_dates_in_an_address_are_in_utc_or_in_the_schedules_days():
    url = "/{now}/{now-1d:%Y%m%d0000}/{today}/{today+1d:unixms}/{day:%Y-%m-%dT%H:%M%z}"
    assert expand(url, at("2026-03-28T23:30"), "Europe/Berlin", day=1).split("/")[1:] == [
        "2026-03-28T23:30Z",
        "202603270000",
        "2026-03-29",
        f"{at('2026-03-29T22:00'):.0f}000",
        "2026-03-30T00:00%2B0200",
    ]
