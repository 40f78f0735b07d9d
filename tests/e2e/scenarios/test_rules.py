"""Threshold rules on a running cluster."""

import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.cluster import HOSTNAME, eventually, stays
from wattnap_sim.lab.lab import NAMESPACE

QUICK = {"strategy": "Timeout", "idleTimeout": "0s", "minAwakeTime": "0s"}
NEVER = {"strategy": "Never"}


def series(*values, start=None, step="3650d"):
    begins = datetime.fromtimestamp(start or time.time() - 60, UTC).isoformat(timespec="seconds")
    return [{"start": begins, "step": step, "values": values}]


def govern(cluster, value, sleep=QUICK, *, rule=None, **policy):
    """A pool with the rule `peak`, which allows one node while the schedule is above 1."""
    name = cluster.name
    schedule = {"type": "Price", "unit": "EUR/MWh", "series": series(value)}
    cluster.create("EnergySchedule", "energyschedules", name, schedule)
    peak = {"name": "peak", "when": {"schedule": name, "above": 1}, "maxNodes": 1} | (rule or {})
    policy |= {"sleep": sleep, "rules": [peak]}
    cluster.create("EnergyPolicy", "energypolicies", name, policy)
    cluster.pool(policy=name)


def set_value(cluster, *values, **options):
    cluster.edit("energyschedules", cluster.name, series=series(*values, **options))


def candidates(cluster):
    return cluster.pool_status().get("candidates")


@pytest.fixture
def hook():
    """A loopback server, and the calls that it got."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls.append((self.headers["Authorization"], body["event"], body["candidates"]))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", calls
        server.shutdown()


@pytest.mark.machines(3)
def test_a_pod_held_back_is_told_the_rule_and_only_an_exempt_one_exceeds_it(cluster):
    govern(cluster, 2, exemptPriority=1000)
    cluster.reach("Asleep", *cluster.nodes)
    # Each has a node of its own, or the second might take the one that wakes for the third.
    first, second, third = ({HOSTNAME: node} for node in cluster.nodes)
    cluster.pod("first", cpu=8, nodeSelector=first)
    eventually(lambda: cluster.homes("first"))
    cluster.pod("second", cpu=8, nodeSelector=second)
    assert "the rule peak" in eventually(lambda: cluster.events("second").get("RuleCap"))
    eventually(
        lambda: (candidates(cluster), cluster.metric("wattnap_candidates", pool=cluster.name)),
        (1, 1),
    )
    assert cluster.get("energypolicies", cluster.name)["status"]["rules"][0]["name"] == "peak"

    vital = {"metadata": {"name": "vital"}, "value": 1000, "preemptionPolicy": "Never"}
    cluster.lab.api("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", vital)
    cluster.pod("vital", cpu=8, priorityClassName="vital", nodeSelector=third)
    eventually(lambda: cluster.homes("vital"))
    stays(lambda: len(cluster.powered()), 2)
    set_value(cluster, 0)
    eventually(lambda: cluster.homes("second"))


@pytest.mark.machines(2)
def test_over_the_cap_work_finishes_unless_the_rule_evicts(cluster):
    govern(cluster, 0, NEVER)
    cluster.deployment("web", 2, cpu=5)
    eventually(lambda: cluster.homes("web"), cluster.nodes)
    before = cluster.pod_names()
    set_value(cluster, 2)
    eventually(cluster.phases, ["Awake", "Draining"])
    (leaving,) = (node for node in cluster.nodes if cluster.reason(node) == "OverCap")
    eventually(lambda: "cordon" in cluster.marks(leaving))
    stays(cluster.pod_names, before)

    rules = cluster.get("energypolicies", cluster.name)["spec"]["rules"]
    cluster.edit("energypolicies", cluster.name, rules=[rules[0] | {"evict": True}])
    cluster.reach("Asleep", leaving)
    set_value(cluster, 0)
    eventually(lambda: cluster.homes("web"), cluster.nodes)


@pytest.mark.machines(2)
def test_a_period_that_began_without_the_operator_is_followed_and_told_of_once(cluster, hook):
    url, calls = hook
    secret = {"metadata": {"name": "hook"}, "stringData": {"token": "sesame\n"}}
    cluster.lab.api("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
    govern(cluster, 0, NEVER, rule={"webhook": {"url": url, "secretName": "hook"}})
    eventually(lambda: candidates(cluster), 2)
    cluster.lab.kill_operator()
    set_value(cluster, 2)
    eventually(cluster.phases, ["Asleep", "Awake"])
    eventually(lambda: candidates(cluster), 1)
    cluster.lab.kill_operator()
    set_value(cluster, 3)
    eventually(lambda: cluster.get("energyschedules", cluster.name)["status"]["value"], 3)
    set_value(cluster, 0)
    eventually(lambda: calls, [("Bearer sesame", "started", 1), ("Bearer sesame", "ended", 2)])


@pytest.mark.machines(2)
def test_values_that_run_out_lift_the_cap_and_say_so(cluster):
    govern(cluster, 2, NEVER)
    eventually(cluster.phases, ["Asleep", "Awake"])
    set_value(cluster, 2, step="1s")
    cluster.reach("Awake", *cluster.nodes)
    assert "has no value" in eventually(lambda: cluster.pool_status().get("rulesWithoutSignal"))[0]


@pytest.mark.machines(1)
@pytest.mark.parametrize(
    ("when", "reason"),
    [({"schedule": "none"}, "ScheduleNotFound"), ({"unit": "Celsius"}, "UnitMismatch")],
)
def test_a_rule_that_cannot_be_judged_at_all_stops_sleeping(cluster, when, reason):
    govern(cluster, 0, rule={"when": {"schedule": cluster.name, "above": 1} | when})
    for plural in ("powerpools", "energypolicies"):
        eventually(lambda p=plural: cluster.readiness(p, cluster.name), ("False", reason))
    stays(cluster.resets, [])


@pytest.mark.machines(2)
def test_a_monthly_budget_caps_the_pool_once_it_is_spent(cluster):
    govern(cluster, 0, NEVER, rule={"when": {"monthlyKwh": 0.0001, "paced": False}})
    eventually(cluster.phases, ["Asleep", "Awake"])
    eventually(lambda: cluster.pool_status()["monthKwh"] > 0.0001)
