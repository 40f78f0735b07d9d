"""The months in a pool's status, and what `wattnap report` makes of them."""

import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.api.v1alpha1.accounting import History
from wattnap.cli.show.report import command, report
from wattnap.cli.show.report_formats import as_csv, as_page
from wattnap.controllers.accounting.bills import books_status
from wattnap.controllers.accounting.energy import Account, Tally
from wattnap.controllers.accounting.months import Months
from wattnap.controllers.status.wake_latency import woke_for
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.tariffs import Tariffs
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.types.objects import Custom

HOUR = 3600
MARCH = datetime(2026, 3, 1, tzinfo=UTC).timestamp()


def price(value, unit="EUR/kWh"):
    return {"price": Signal.of(SignalKind.PRICE, unit, [(0, 2 * MARCH, value)], "UTC")}


class Operator:
    """Keeps one pool's account as the reporter does."""

    def __init__(self, status=None, now=MARCH):
        self.now = now
        self.account, self.months = Account.resume(status or {}, now), Months(status or {})

    def run(self, hours, signals=None, zone="UTC", **watts):
        tally = Tally(**{"watts": 1000, "measured_watts": 1000} | watts)
        for step in (0, hours * HOUR):
            self.now += step
            with self.months.counting(self.account):
                self.account.advance(tally, self.now, zone)
            self.account.follow(Tariffs(), signals or {})
        return self

    def status(self):
        status = {
            "history": self.months.status(),
            "energyKwh": self.account.joules / JOULES_PER_KWH,
        }
        return json.loads(json.dumps(status | books_status(self.account.books)))

    def report(self, month=None, name="main"):
        pool = {"metadata": {"name": name}, "spec": {}, "status": self.status()}
        return report([msgspec.convert(pool, Custom)], month)

    def row(self, month=None):
        return self.report(month)["pools"][0]


def test_a_month_adds_up_as_worked_by_hand():
    operator = Operator().run(2).run(10, price(0.3), saving_watts=500, measured_watts=400)
    for seconds in (100, 300):
        operator.months.count_wait(seconds)
    expected = {"month": "2026-03", "hours": 12, "kwh": 12, "savedKwh": 5, "source": "mixed"}
    expected |= {"measuredPercent": 50, "currency": "EUR", "cost": 3, "savedCost": 1.5}
    expected |= {"kwhWithoutPrice": 2, "co2Kg": None, "waitedPods": 2, "meanWaitSeconds": 200}
    assert operator.row().items() >= (expected | {"longestWaitSeconds": 300}).items()
    History.model_validate(operator.status()["history"])


@pytest.mark.parametrize(("watts", "source"), [(1000, "measured"), (0, "modelled")])
def test_the_energy_is_labelled_with_its_source(watts, source):
    assert Operator().run(1, measured_watts=watts).row()["source"] == source


def test_two_currencies_are_never_added():
    row = Operator().run(3, price(0.3)).run(2, price(2, "SEK/kWh")).row()
    assert (row["currency"], row["cost"], row["kwhWithoutPrice"]) == ("SEK", 4, 3)


def test_thirteen_months_are_kept():
    operator = Operator()
    for _ in range(500):
        operator.run(24)
    months = [each["month"] for each in operator.status()["history"]["months"]]
    assert (len(months), months[0], months[-1]) == (13, "2026-07", "2027-07")
    assert operator.row("2027-02")["kwh"] == 28 * 24


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.floats(-1, 300),
            st.sampled_from(["UTC", "Pacific/Auckland", "America/Los_Angeles"]),
            st.sampled_from(["written", "unwritten", "crash"]),
        ),
        max_size=20,
    )
)
def test_stored_totals_never_go_back_whatever_crashes_and_clocks_do(steps):
    operator = Operator()
    stored = operator.run(0).status()
    for hours, zone, fate in steps:
        operator.run(hours, price(0.3), zone).months.count("cycles")
        if fate == "crash":
            operator = Operator(stored, operator.now)
        elif fate == "written":
            before, stored = stored, operator.status()
            now = {each["month"]: each for each in stored["history"]["months"]}
            for old in before["history"]["months"]:
                new = now[old["month"]]
                assert all(
                    new[key] >= old[key] for key in ("hours", "kwh", "measuredKwh", "cycles")
                )
                assert new.get("cost", {}).get("total", 0) >= old.get("cost", {}).get("total", 0)


def test_a_name_stays_text_and_a_negative_cost_stays_a_number():
    result = Operator().run(2, price(-0.1)).report(name="=1+<script>")
    (row,) = csv.DictReader(io.StringIO(as_csv(result)))
    assert (row["pool"], row["cost"], row["co2Kg"]) == ("'=1+<script>", "-0.200000", "")
    page = as_page(result)
    assert "=1+&lt;script&gt;" in page and "-0.200 EUR" in page
    assert "<script" not in page and "://" not in page


def test_the_page_is_made_without_the_simulator():
    program = (
        "import json, sys; sys.modules['wattnap_sim'] = None;"
        "from wattnap.cli.show.report import as_page; print(as_page(json.load(sys.stdin)))"
    )
    result = json.dumps(Operator().run(2, price(0.1)).report())
    page = subprocess.check_output([sys.executable, "-c", program], input=result, text=True)
    assert "<h1>Wattnap in 2026-03</h1>" in page


def test_a_month_that_was_not_counted_is_named_with_those_that_were():
    with pytest.raises(BadInputError, match="2025-01, only in 2026-03"):
        Operator().run(1).report("2025-01")
    with pytest.raises(WattnapError, match="counted yet"):
        report([], None)


@pytest.mark.parametrize("month", ["2026-13", "March", "2026-3", ""])
def test_a_malformed_month_is_refused_before_connecting(month, tmp_path):
    with pytest.raises(BadInputError, match="not a month"):
        command(month, kubeconfig=tmp_path / "absent")


@pytest.mark.parametrize(
    ("state", "served"),
    [
        (DeviceState(woke_at=990), True),
        (DeviceState(phase=Phase.WAKING), True),
        (DeviceState(woke_at=50), False),
        (DeviceState(woke_at=200), False),
        (DeviceState(), False),
    ],
)
def test_only_a_node_that_just_woke_has_served_a_waiting_pod(state, served):
    assert woke_for(state, since=100, now=1000) is served
