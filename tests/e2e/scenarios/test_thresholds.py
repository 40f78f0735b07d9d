"""The paper's four events on twelve nodes, in seconds. `kubectl apply` makes every change."""

import json
import time
from datetime import UTC, datetime
from itertools import groupby

import pytest
import yaml

from support.cluster import GROUP, TEST_LABEL, eventually
from support.commands import manifest
from support.paths import ROOT

EXAMPLE = ROOT / "tests/cli/thresholds.yaml"
WAVE_SECONDS, NOTICE_SECONDS = 3, 9


def stamp(at):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def costs(before, after):
    """A change that is announced now, and comes after the notice."""
    change = int(time.time()) + NOTICE_SECONDS
    runs = [{"start": stamp(change - 3600), "step": "1h", "values": [before, after]}]
    return manifest("EnergySchedule", "tariff", type="Price", unit="ratio", series=runs)


def constant(name, value, type, unit):
    runs = [{"start": stamp(time.time() - 3600), "step": "1d", "values": [value]}]
    return manifest("EnergySchedule", name, type=type, unit=unit, series=runs)


def demand(cluster):
    """A pod for each node. They do not end, so that a slow machine cannot leave a node idle."""
    spec = {"replicas": 12, "selector": {"matchLabels": {"app": "work"}}}
    head = {"apiVersion": "apps/v1", "kind": "Deployment"}
    metadata = {"name": "work", "namespace": cluster.name}
    return head | {"metadata": metadata, "spec": spec | {"template": cluster.template("work", 8)}}


def statuses_since(lab, version):
    """Every status that the pool has had, so that no wave is missed between two looks."""
    query = f"watch=1&resourceVersion={version}&timeoutSeconds=2"
    lines = lab.kubectl("get", "--raw", f"{GROUP}/powerpools?{query}").stdout.splitlines()
    return [json.loads(line)["object"]["status"] for line in lines]


def rules(status):
    return [rule["name"] for rule in status.get("rules", ())]


@pytest.mark.machines(12)
def test_the_pool_follows_the_papers_events_in_waves_and_counts_its_money(cluster):
    lab, name = cluster.lab, cluster.name

    def settle(count, *holding):
        def state():
            status = cluster.pool_status()
            return status.get("candidates"), status.get("awake"), rules(status)

        eventually(state, (count, count, list(holding)))
        eventually(lambda: len(cluster.powered()), count)

    _, inlet, policy = yaml.safe_load_all(EXAMPLE.read_text())
    policy["spec"] |= {
        "ramp": {"up": 2, "down": 4, "every": f"{WAVE_SECONDS}s"},
        "lookAhead": f"{NOTICE_SECONDS}s",
        "priceSchedule": "bill",
    }
    policy["spec"]["rules"][0]["evict"] = True
    selector = {"matchLabels": {TEST_LABEL: name}}
    pool = {"nodeSelector": selector, "mode": "Enforce", "maxConcurrentSleeps": "100%"}
    lab.kubectl("apply", "-f", EXAMPLE)
    lab.apply(
        costs(1.0, 1.0),
        constant("bill", 300, "Price", "EUR/MWh"),
        constant("grid", 400, "Carbon", "gCO2eq/kWh"),
        policy,
    )
    lab.apply(manifest("PowerPool", name, policy="thresholds", **pool))
    eventually(lambda: len(cluster.powered()) <= 4)
    lab.apply(demand(cluster))
    settle(4, "peak", "shoulder")
    version = cluster.get("powerpools", name)["metadata"]["resourceVersion"]

    lab.apply(costs(1.0, 0.8))
    settle(8, "shoulder")
    lab.apply(costs(0.8, 0.5))
    settle(12)
    lab.apply(constant("inlet", 27, "Temperature", "Celsius"))
    settle(2, "heat")
    lab.apply(inlet)
    settle(12)

    history = statuses_since(lab, version)
    counts = [count for count, _ in groupby([4, *(each["candidates"] for each in history)])]
    assert counts == [4, 6, 8, 10, 12, 8, 4, 2, 4, 6, 8, 10, 12]
    ahead = {(each["candidates"], *rules(each)) for each in history}
    assert {(8, "peak", "shoulder"), (12, "shoulder")} <= ahead

    (status,) = cluster.wattnap_json("status")["pools"]
    for key, rate in (("cost", 0.3), ("co2", 0.4)):
        kwh = status["energyKwh"] - status[key]["unpricedKwh"]
        assert status[key]["total"] == pytest.approx(rate * kwh, rel=0.01)
        assert status[key]["savedByRules"] > 0
    assert "SAVED: RULES" in cluster.wattnap("status").stdout
    assert (
        cluster.metric("wattnap_cost", pool=name, currency="EUR") >= status["cost"]["total"] - 1e-6
    )
    ours = cluster.wattnap_json("schedule", "preview", "--for", "10m")["previews"][0]
    assert [(p["values"], p["maxNodes"]) for p in ours["periods"]] == [
        ({"inlet": 23.5, "tariff": 0.5}, 12)
    ]
