"""What Prometheus, a GitOps tool and `wattnap report` see of a working cluster."""

import csv
import io
import json
import math
import re
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from support.cluster import GROUP, ON, SHUTDOWN, eventually, stays
from support.gitops import DEPLOY, argo_health, flux_is_current
from support.prometheus import MONITORING, exporting, groups, scraping, series
from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.assets import asset_dir

TOTALS = ("hours", "kwh", "cycles", "evictions", "waitedPods", "waitSeconds")


def state_metrics(cluster):
    """Stands in for kube-state-metrics, with what the real controllers report."""
    for name in cluster.nodes:
        for taint in cluster.node(name)["spec"].get("taints", ()):
            yield series(
                "kube_node_spec_taint", node=name, key=taint["key"], effect=taint["effect"]
            )
    for pod in cluster.pods("agent"):
        labels = {"pod": pod["metadata"]["name"], "node": pod["spec"].get("nodeName", "")}
        labels |= {"created_by_kind": "DaemonSet", "created_by_name": "agent"}
        yield series("kube_pod_info", namespace=cluster.name, **labels)
    status = cluster.lab.api("GET", cluster.path("daemonsets/agent", "/apis/apps/v1"))["status"]
    for field in ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"):
        name = "kube_daemonset_status_" + re.sub("([A-Z])", r"_\1", field).lower()
        yield series(name, status.get(field, 0), namespace=cluster.name, daemonset="agent")
    name = "kube_daemonset_status_number_misscheduled"
    yield series(name, status["numberMisscheduled"], namespace=cluster.name, daemonset="agent")


def exported(lab):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{lab.operator_url}/metrics", timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    names = {f.name + "_total" * (f.type == "counter") for f in families}
    return {name for name in names if name.startswith("wattnap_") and not name.endswith("_created")}


def this_month(cluster):
    return cluster.pool_status()["history"]["months"][-1]


@pytest.mark.machines(3)
def test_the_dashboard_the_alerts_and_the_report_follow_a_pool(cluster, tmp_path):
    def about(alert, label):
        return {labels[label] for labels in prometheus.alerts(alert)}

    lab, (kept, drained, broken) = cluster.lab, cluster.nodes
    for kind, unit, value in (("Price", "EUR/kWh", 300), ("Carbon", "gCO2eq/kWh", 400)):
        spec = {"type": kind, "unit": unit, "weekly": {"timeZone": "UTC", "default": value}}
        spec["weekly"]["periods"] = [{"from": "01:00", "to": "02:00", "value": value}]
        cluster.create("EnergySchedule", "energyschedules", kind.lower(), spec)
    spec = {"type": "Temperature", "unit": "Celsius", "configMap": {"name": "absent"}}
    cluster.create("EnergySchedule", "energyschedules", "empty", spec)
    cluster.daemon_set("agent", cpu="100m")
    cluster.pod("anchor", cpu=4, nodeName=kept)
    cluster.settle("web", drained)
    eventually(lambda: cluster.homes("agent"), cluster.nodes)

    with (
        exporting(lambda: state_metrics(cluster)) as state,
        scraping(tmp_path, wattnap=lab.operator_url.partition("//")[2], state=state) as prometheus,
    ):
        cluster.pool(brakeAt=1, bootTimeout="10s")
        cluster.reach("Asleep", drained, broken)
        eventually(lambda: about("WattnapNodeAsleep", "node"), {drained, broken})
        eventually(lambda: about("WattnapDaemonSetAsleep", "daemonset"), {"agent"})
        eventually(lambda: about("WattnapScheduleWithoutValue", "schedule"), {"empty"})
        eventually(lambda: prometheus.alerts("WattnapNoLeader"), [])

        lab.set_faults(broken, never_boots=True)
        cluster.hold(broken)
        cluster.pod("giant", cpu=999)
        # A histogram's rate needs a scrape between two observations.
        for count in (1, 2):
            cluster.pod("job", cpu=7)
            eventually(lambda: cluster.homes("job"), [drained])
            eventually(lambda n=count: prometheus.query(f"wattnap_pod_wait_seconds_count == {n}"))
            if count == 1:
                lab.api("DELETE", cluster.path("pods/job?gracePeriodSeconds=0"))
                cluster.edit("powerpools", cluster.name, brakeAt=3)
                cluster.reach("Asleep", drained)
        cluster.edit("powerpools", cluster.name, brakeAt=1)
        eventually(lambda: about("WattnapDeviceFailed", "node"), {broken})
        eventually(lambda: about("WattnapBrake", "pool"), {cluster.name})
        eventually(lambda: about("WattnapPodsUnserved", "reason"), {"NoNodeFits"})

        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        for query in (target["expr"] for panel in panels for target in panel["targets"]):
            print(query)
            result = eventually(lambda q=query: prometheus.query(q.replace("$pool", cluster.name)))
            assert all(math.isfinite(value) for _, value in result)
        assert {rule["health"] for rule in prometheus.rules()} == {"ok"}
        names, page = (
            exported(lab),
            (DEPLOY.parent / "docs/reference/metrics-and-alerts.md").read_text(),
        )
        assert set(re.findall(r"`(wattnap_\w+)`", page)) == names
        assert set(re.findall(r"(?<!:)\bwattnap_\w+", json.dumps(groups()))) <= names

    failed = cluster.get("powerdevices", broken)
    assert (argo_health(failed), flux_is_current(failed)) == ("Healthy", True)
    eventually(lambda: this_month(cluster)["waitedPods"], 2)
    (row,) = csv.DictReader(io.StringIO(cluster.wattnap("report", "-o", "csv").stdout))
    assert (row["cycles"], row["evictions"], row["currency"]) == ("3", "1", "EUR")
    # Between a switch and the next reading, the watts are modelled.
    assert float(row["measuredPercent"]) > 50
    assert float(row["cost"]) == pytest.approx(300 * float(row["kwh"]), rel=0.05)
    assert float(row["co2Kg"]) == pytest.approx(0.4 * float(row["kwh"]), rel=0.05)
    assert 0.3 <= float(row["meanWaitSeconds"]) <= float(row["longestWaitSeconds"])
    print(text := cluster.wattnap("report").stdout)
    assert "MEAN WAIT" in text
    lab.set_faults(broken)
    lab.api("DELETE", f"{GROUP}/energyschedules")


@pytest.mark.machines(1)
def test_totals_never_go_back_when_the_leader_is_killed(cluster):
    def counted_on():
        month = this_month(cluster)
        assert all(month[key] >= seen[-1][key] for key in TOTALS), (seen[-1], month)
        seen.append(month)
        return month["waitedPods"]

    cluster.sleeping_pool()
    eventually(lambda: this_month(cluster)["cycles"], 1)
    joules = eventually(lambda: cluster.metric("wattnap_energy_joules_total", pool=cluster.name))
    seen = [this_month(cluster)]

    cluster.lab.kill_operator()
    cluster.pod("job")

    eventually(counted_on, 1)
    assert seen[-1]["kwh"] > seen[0]["kwh"] and seen[-1]["cycles"] == 1
    assert cluster.metric("wattnap_energy_joules_total", pool=cluster.name) > joules


def examples():
    """Those that name a machine or a server are left out, so that nothing is aimed at it."""
    for path in sorted(asset_dir("policies").glob("*.yaml")):
        for item in yaml.safe_load_all(path.read_text()):
            if item["kind"] != "PowerDevice" and "://" not in json.dumps(item["spec"]):
                yield item


@pytest.mark.machines(3, labels={"wattnap.io/lab": "true"})
def test_what_git_holds_does_not_drift_and_a_hold_outlasts_a_sync(cluster):
    def kubectl(*args):
        everything = json.dumps({"apiVersion": "v1", "kind": "List", "items": wanted})
        return cluster.lab.kubectl(*args, "-f", "-", stdin=everything, check=False)

    def sync():
        # Without --force-conflicts, this fails if the operator has taken over any field.
        result = kubectl("apply", "--server-side", "--field-manager=git", "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["items"]

    def declared(items):
        keys = ("generation", "labels", "annotations")
        return [(item["spec"], *map(item["metadata"].get, keys)) for item in items]

    overlay = cluster.lab.kubectl("kustomize", DEPLOY / "overlays" / "enforce").stdout
    wanted = [*examples(), *yaml.safe_load_all(overlay)]
    head = {"apiVersion": "wattnap.io/v1alpha1"}
    for name in cluster.nodes:
        spec = cluster.get("powerdevices", name)["spec"]
        wanted.append(head | {"kind": "PowerDevice", "metadata": {"name": name}, "spec": spec})
    booking = {"metadata": {"name": "brief", "namespace": cluster.name}}
    booking["spec"] = {"pool": "lab", "nodes": 1, "duration": "1s"}
    wanted.append(head | {"kind": "Booking"} | booking)
    assert {item["kind"] for item in wanted} == set(KINDS)
    first = sync()

    eventually(cluster.phases, ["Asleep", "Asleep", "Awake"])
    held = next(node for node in cluster.nodes if cluster.phase(node) == "Asleep")
    assert cluster.wattnap("wake", held, "--reason", "emergency").returncode == 0
    cluster.reach("Awake", held)
    cluster.deployment("web", 3, cpu=5)
    eventually(lambda: cluster.homes("web"), cluster.nodes)

    live = json.loads(kubectl("get", "-o", "json").stdout)["items"]
    assert declared(live) == declared(first) == declared(sync())
    stays(lambda: ("hold" in cluster.marks(held), cluster.phase(held)), (True, "Awake"), 1)
    assert cluster.resets(held) == [SHUTDOWN, ON]
    assert live[-1]["status"]["phase"] == "Expired"
    health = {item["metadata"]["name"]: (argo_health(item), flux_is_current(item)) for item in live}
    assert {name: h for name, h in health.items() if h != ("Healthy", True)} == {}
