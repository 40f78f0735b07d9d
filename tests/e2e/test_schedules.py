"""Schedules on a real API server, under the operator with the chart's rights."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.cluster import GROUP, condition, eventually
from support.provider import Provider
from wattnap.api.base.status import timestamp
from wattnap.signals.manifest import MAX_APPLIED_BYTES, as_yaml, manifest
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec

TOKEN = "0123-not-for-messages"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    machines = [
        MachineSpec(name, labels={"aisle": name[:-2]}, inlet_celsius=celsius)
        for name, celsius in (("cold-1", 20), ("cold-2", 25), ("hot-1", 31))
    ]
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines) as lab:
        yield lab
        assert "Traceback" not in lab.operator_log()


@pytest.fixture
def provider(lab):
    with Provider() as server:
        yield server
        lab.api("DELETE", f"{GROUP}/energyschedules")


def apply(lab, name, **spec):
    head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "EnergySchedule"}
    spec = {"type": "Price", "unit": "EUR/MWh"} | spec
    lab.apply(head | {"metadata": {"name": name}, "spec": spec})


def store(lab, kind, name, **fields):
    metadata = {"name": name, "namespace": NAMESPACE}
    lab.apply({"apiVersion": "v1", "kind": kind, "metadata": metadata} | fields)


def shows(lab, name, reason, value):
    """Wait for that reason and value, and return the status with Ready's message."""

    def status():
        item = lab.api("GET", f"{GROUP}/energyschedules/{name}")
        return item.get("status", {}) | {"reason": None} | condition(item)

    eventually(lambda: ((seen := status())["reason"], seen.get("value")), (reason, value))
    return status()


def prices(value, unit="EUR/MWh"):
    start = time.time() // 3600 * 3600
    rows = (f"{timestamp(start + 3600 * n)},{value}\n" for n in (-1, 0, 1, 2, 4))
    return f"time,price ({unit})\n" + "".join(rows)


def test_a_series_changes_on_time_and_says_when_it_has_ended(lab):
    start = time.time() // 1 - 3600
    runs = [{"start": timestamp(start), "step": "1h6s", "values": [-3.5]}]
    apply(lab, "short", series=runs)
    status = shows(lab, "short", "NoValue", None)
    assert status["message"] == f"its values ended at {timestamp(start + 3606, 'seconds')}"
    apply(lab, "short", series=[runs[0] | {"step": "2h", "values": [-3.5, 8]}])
    status = shows(lab, "short", "Ready", -3.5)
    assert (status["nextChange"], status["nextValue"]) == (timestamp(start + 7200, "seconds"), 8)


def test_a_weekly_period_that_crosses_midnight_holds_by_its_zones_clock(lab):
    zone = "Asia/Kathmandu"
    began = datetime.now(ZoneInfo(zone)).replace(second=0, microsecond=0) - timedelta(hours=23)
    ends = began + timedelta(hours=23, minutes=50)
    period = {"days": [f"{began:%a}"], "from": f"{began:%H:%M}", "to": f"{ends:%H:%M}", "value": 9}
    apply(lab, "tariff", weekly={"timeZone": zone, "default": 1, "periods": [period]})
    assert shows(lab, "tariff", "Ready", 9)["nextChange"] == timestamp(ends.timestamp(), "seconds")
    apply(lab, "tariff", weekly={"timeZone": "Asia/Atlantis", "default": 1})
    assert "not an IANA time zone" in shows(lab, "tariff", "InvalidSpec", None)["message"]


def test_the_server_refuses_two_sources(lab):
    with pytest.raises(Exception, match="must be given, and only one"):
        apply(lab, "two", configMap={"name": "a"}, weekly={"timeZone": "UTC"})


def test_the_largest_year_of_quarter_hours_that_import_prints_can_be_applied(lab):
    start, pick = time.time() // 900 * 900 - 86400, random.Random(0).choice
    pieces = [(start + 900 * n, start + 900 * (n + 1), 123.45) for n in range(200)]
    pieces += [
        (start + 900 * n, start + 900 * (n + 1), pick((123.45, 123.45, -123.45, 123.45, -123.45)))
        for n in range(200, 366 * 96)
    ]
    resource = manifest("year", {"type": "Price", "unit": "EUR/MWh"}, pieces)
    assert len(json.dumps(resource, separators=(",", ":"))) > 0.99 * MAX_APPLIED_BYTES
    lab.kubectl("apply", "-f", "-", stdin=as_yaml(resource))
    shows(lab, "year", "Ready", 123.45)
    lab.api("DELETE", f"{GROUP}/energyschedules/year")


def test_a_config_map_is_followed_converted_and_outlasted(lab):
    apply(lab, "stored", configMap={"name": "prices", "interval": "1s"})
    assert "not found" in shows(lab, "stored", "RefreshFailed", None)["message"]
    store(lab, "ConfigMap", "prices", data={"prices.csv": prices(7, "ct/kWh")})
    assert shows(lab, "stored", "Ready", 70)["notes"][0].startswith("gap: no value from")
    store(lab, "ConfigMap", "prices", data={"prices.csv": prices(8).replace("Z,", ",")})
    message = shows(lab, "stored", "RefreshFailed", 70)["message"]
    assert "line 2" in message and "set spec.timeZone" in message
    lab.api("DELETE", f"{GROUP}/energyschedules/stored")


def test_a_provider_that_fails_or_hangs_costs_no_value_even_across_a_restart(lab, provider):
    store(lab, "Secret", "provider", stringData={"token": f"{TOKEN}\n"})
    token = {"secretName": "provider", "queryParameter": "key"}
    provider.answer = lambda path: (200, prices(-12.5)) if path.endswith(TOKEN) else (401, "")
    http = {"url": provider.url, "token": token, "interval": "1s", "timeout": "2s"}
    apply(lab, "spot", http=http)
    shows(lab, "spot", "Ready", -12.5)

    provider.answer = lambda path: (200, json.dumps({"error": f"no quota for {path}"}))
    eventually(lambda: "key=***" in shows(lab, "spot", "RefreshFailed", -12.5)["message"])
    lab.kill_operator()
    provider.answer = lambda path: None
    lab.api("PATCH", f"{GROUP}/energyschedules/spot/status", {"status": {"value": 1}})
    assert "within 2s; the last good" in shows(lab, "spot", "RefreshFailed", -12.5)["message"]

    provider.answer = lambda path: (200, prices(40))
    shows(lab, "spot", "Ready", 40)
    assert TOKEN not in lab.operator_log()


def test_an_address_for_one_day_is_asked_for_tomorrow_too_which_may_not_be_out(lab, provider):
    today = datetime.now(UTC).date()
    published = {f"/{today}"}
    provider.answer = lambda path: (
        (200, f"from,to,price\n{path[1:]}T00:00Z,{path[1:]}T24:00Z,5")
        if path in published
        else (204, "")
    )
    apply(lab, "daily", http={"url": provider.url + "/{day}", "interval": "1s"})
    until = lambda: shows(lab, "daily", "Ready", 5)["knownUntil"]  # noqa: E731
    assert until() == f"{today + timedelta(1)}T00:00:00Z"
    published.add(f"/{today + timedelta(1)}")
    eventually(until, f"{today + timedelta(2)}T00:00:00Z")


def test_a_host_outside_the_charts_list_is_not_contacted(lab, provider):
    apply(lab, "elsewhere", http={"url": f"http://localhost:{provider.server_port}"})
    shows(lab, "elsewhere", "HostNotAllowed", None)
    assert provider.requests == []


def test_a_query_must_give_one_series_and_its_last_answer_goes_stale(lab, provider):
    def answer(*values):
        result = [{"metric": {}, "value": [0, value]} for value in values]
        return lambda _: (200, json.dumps({"data": {"resultType": "vector", "result": result}}))

    provider.answer = answer("24.5")
    source = {"url": provider.url, "query": "room", "interval": "1s", "staleAfter": "4s"}
    apply(lab, "room", type="Temperature", unit="Celsius", prometheus=source)
    shows(lab, "room", "Ready", 24.5)
    provider.answer = answer("24.5", "30")
    assert "2 series, not one" in shows(lab, "room", "RefreshFailed", None)["message"]


def test_inlets_give_the_warmest_of_the_selected_machines_in_the_schedules_unit(lab):
    apply(lab, "all", type="Temperature", unit="Celsius", inlet={})
    cold = {"nodeSelector": {"matchLabels": {"aisle": "cold"}}, "aggregate": "Mean"}
    apply(lab, "cold", type="Temperature", unit="°F", inlet=cold)
    shows(lab, "all", "Ready", 31)
    shows(lab, "cold", "Ready", 72.5)
