"""Money and CO2 from watts, on round numbers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.controllers.accounting.bills import books_status
from wattnap.controllers.accounting.energy import Account, Tally
from wattnap.core.energy.pricing import Bill, bill
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.tariffs import Tariffs

HOUR = 3600
FEBRUARY = 31 * 24 * HOUR


def hourly(*values, unit="EUR/MWh", kind=SignalKind.PRICE, start=0):
    times = ((start + n * HOUR, value) for n, value in enumerate(values) if value is not None)
    return Signal.of(kind, unit, ((at, at + HOUR, value) for at, value in times))


def kilowatt(start, end):
    return (end - start) / HOUR


def run(signals, times, status=None, tariffs=None, **watts):
    """The status of a pool that draws 1 kW, with a pass at each of the times."""
    account = Account.resume(status or {}, times[0])
    for at in times:
        account.advance(Tally(watts=1000, **watts), at, "UTC")
        account.follow(tariffs or Tariffs(), signals)
    return books_status(account.books) | {"month": account.month}


@pytest.mark.parametrize(
    ("unit", "amount"), [("EUR/MWh", 0.2), ("ct/kWh", 2), ("EUR/kWh", 200), ("gCO2eq/kWh", 0.2)]
)
def test_each_hour_is_billed_at_its_own_value_in_any_unit(unit, amount):
    found = bill(hourly(300, -100, unit=unit), 0, 2 * HOUR, kilowatt)
    assert (found.amount, found.unpriced_kwh) == (pytest.approx(amount), 0)


@pytest.mark.parametrize("signal", [None, hourly(1, 1, unit="ratio"), hourly(None, None, 5)])
def test_energy_without_a_usable_value_is_unpriced_and_not_free(signal):
    assert bill(signal, 0, 2 * HOUR, kilowatt) == Bill(0, 2)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.none() | st.integers(-500, 500), max_size=6), st.integers(0, 6 * HOUR))
def test_the_bill_is_the_same_however_the_time_is_cut(values, cut):
    signal = hourly(*values)
    parts = bill(signal, 0, cut, kilowatt), bill(signal, cut, 6 * HOUR, kilowatt)
    known = [value for value in values if value is not None]
    assert sum(part.amount for part in parts) == pytest.approx(sum(known) / 1000, abs=1e-9)
    assert sum(part.unpriced_kwh for part in parts) == pytest.approx(6 - len(known))


def test_a_pool_counts_the_gains_of_sleeping_and_of_rules_apart():
    carbon = hourly(400, 400, unit="gCO2/kWh", kind=SignalKind.CARBON)
    signals = {"spot": hourly(100, 300), "grid": carbon}
    status = run(signals, (0, 2 * HOUR), saving_watts=500, rule_saving_watts=200)
    keys = ("unit", "total", "savedBySleeping", "savedByRules")
    assert [status["cost"][key] for key in keys] == ["EUR", 0.4, 0.12, 0.08]
    assert [status["co2"][key] for key in keys] == ["kg", 0.8, 0.24, 0.16]


def test_totals_go_on_after_a_restart_and_the_month_starts_anew():
    signals = {"spot": hourly(*[100] * 5, start=FEBRUARY - 3 * HOUR)}
    stored = run(signals, (FEBRUARY - 3 * HOUR, FEBRUARY - 2 * HOUR))
    cost = run(signals, (FEBRUARY - HOUR, FEBRUARY, FEBRUARY + HOUR), stored)["cost"]
    assert (cost["total"], cost["month"]) == (0.3, 0.1)


def test_values_that_run_out_are_said_to_have():
    status = run({"spot": hourly(100)}, (0, 3 * HOUR))
    assert (status["cost"]["total"], status["cost"]["unpricedKwh"]) == (0.1, 2)
    assert status["unpriced"] == ["cost: the schedule spot has no value for now"]


def test_two_currencies_are_never_added_up():
    stored = {"energyKwh": 7, "cost": {"unit": "GBP", "total": 9}}
    cost = run({"spot": hourly(100)}, (0, HOUR), stored)["cost"]
    assert (cost["unit"], cost["total"], cost["unpricedKwh"]) == ("EUR", 0.1, 7)


@pytest.mark.parametrize(
    ("signals", "tariffs", "cause"),
    [
        ({"a": hourly(1), "b": hourly(2)}, Tariffs(), "name one in priceSchedule"),
        ({"a": hourly(1)}, Tariffs(price="b"), "no Price values in a schedule b"),
        ({"a": hourly(1, unit="ratio")}, Tariffs(), "is in ratio"),
    ],
)
def test_a_pool_says_why_it_counts_no_money(signals, tariffs, cause):
    status = run(signals, (0, 60), tariffs=tariffs)
    assert status["cost"] is None
    assert cause in status["unpriced"][0]


def test_a_pool_without_schedules_says_nothing_of_money():
    assert run({}, (0, 60)) == {"cost": None, "co2": None, "unpriced": None, "month": "1970-01"}
