"""The shipped rules, on series written as kube-state-metrics and the operator report them.

Each case is a cluster of its own, so that one Prometheus judges them all.
"""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from support.cluster import eventually
from support.gitops import DEPLOY
from support.prometheus import RULE_FILES, exporting, groups, scraping


def agent(desired, available, misscheduled=0, updated=None):
    counts = {
        "desired_number_scheduled": desired,
        "number_available": available,
        "number_misscheduled": misscheduled,
        "updated_number_scheduled": desired if updated is None else updated,
    }
    labels = 'namespace="ns",daemonset="agent"'
    return [f"kube_daemonset_status_{key}{{{labels}}} {n}" for key, n in counts.items()]


def pod_on(node):
    owner = 'created_by_kind="DaemonSet",created_by_name="agent"'
    return f'kube_pod_info{{namespace="ns",pod="agent-{node}",node="{node}",{owner}}} 1'


def phase(name):
    return f'wattnap_device_phase{{device="a",node="a",phase="{name}"}} 1'


def not_ready(kind, reason):
    return f'wattnap_ready{{kind="{kind}",name="a",reason="{reason}"}} 0'


FENCED = 'kube_node_spec_taint{node="a",key="wattnap.io/asleep",effect="NoSchedule"} 1'
DEAD = 'kube_node_spec_taint{node="b",key="node.kubernetes.io/unreachable",effect="NoSchedule"} 1'
PODS = [FENCED, pod_on("a"), pod_on("b")]
KUBELET = 'up{{job="kubelet",namespace="ns",service="s",node="{}"}} {}'.format
EXPORTER = 'up{{job="exporter",namespace="ns",service="s",pod="agent-{}"}} {}'.format
POD_PHASE = 'kube_pod_status_phase{{namespace="ns",pod="agent-{}",phase="Pending"}} {}'.format
NODE, DAEMON_SET = "NodeAsleep a", "DaemonSetAsleep agent"

CASES = {
    "a sleeper, with no operator": ([FENCED], {NODE}),
    "a dead node beside a sleeper": ([FENCED, DEAD, phase("Asleep")], {NODE}),
    "a node that failed to wake": (
        [FENCED, phase("Failed"), not_ready("PowerDevice", "BootTimeout")],
        {"DeviceFailed a"},
    ),
    "a bad object": (['wattnap_objects_set_aside{kind="Pod"} 1'], {"ObjectSetAside"}),
    "no bad object": (['wattnap_objects_set_aside{kind="Pod"} 0'], set()),
    "a first wake": ([FENCED, phase("Waking")], {NODE}),
    "a DaemonSet's pod on a sleeper": ([*PODS, *agent(1, 1, 1)], {NODE, DAEMON_SET}),
    "and one on a dead node": ([*PODS, DEAD, *agent(0, 0, 2)], {NODE}),
    "and one that crashes": ([*PODS, *agent(1, 0, 1)], {NODE}),
    "a DaemonSet that tolerates the taint": ([*PODS, *agent(2, 1)], {NODE, DAEMON_SET}),
    "with a pod that crashes": ([*PODS, *agent(2, 0)], {NODE}),
    "with a stuck rollout": ([*PODS, *agent(2, 1, updated=1)], {NODE}),
    "pending pods": ([*PODS, POD_PHASE("a", 1), POD_PHASE("b", 1)], {NODE, "PodAsleep agent-a"}),
    "targets on a sleeper": (
        [*PODS, KUBELET("a", 0), KUBELET("b", 1), EXPORTER("a", 0), EXPORTER("b", 1)],
        {NODE, "TargetsAsleep kubelet", "TargetsAsleep exporter"},
    ),
    "targets on a dead node too": (
        [*PODS, KUBELET("a", 0), KUBELET("b", 0), EXPORTER("a", 0), EXPORTER("b", 0)],
        {NODE},
    ),
    "the brake": ([not_ready("PowerPool", "Brake")], {"Brake a"}),
    "a dangling policy": ([not_ready("PowerPool", "PolicyNotFound")], {"PoolNotReady a"}),
    "a silent BMC": ([not_ready("PowerDevice", "BmcUnreachable")], {"DeviceNotReady a"}),
    "a stale leader": (["wattnap_leader{} 1", "wattnap_cache_fresh{} 0"], {"CacheStale"}),
    "a standby": (["wattnap_leader{} 0", "wattnap_cache_fresh{} 0"], set()),
    "pods that fit nowhere": (['wattnap_unserved_pods{reason="NoNodeFits"} 2'], {"PodsUnserved"}),
    "pods that a rule holds": (['wattnap_unserved_pods{reason="RuleCap"} 2'], set()),
    "schedules": (
        ['wattnap_schedule_known{schedule="a"} 0', 'wattnap_schedule_known{schedule="b"} 1'],
        {"ScheduleWithoutValue a"},
    ),
}
SUBJECTS = ("daemonset", "pod", "node", "device", "pool", "schedule", "job")


def summary(labels):
    subject = next((labels[key] for key in SUBJECTS if key in labels), "")
    return f"{labels['alertname'].removeprefix('Wattnap')} {subject}".strip()


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    lines = [
        line.replace("{", f'{{cluster="{case}",', 1).replace(",}", "}")
        for case, (given, _) in CASES.items()
        for line in given
    ]
    home = tmp_path_factory.mktemp("prometheus")
    with exporting(lambda: lines) as address, scraping(home, cases=address) as server:
        eventually(lambda: server.alerts("WattnapTargetsAsleep") and server.alerts("WattnapBrake"))
        yield server


@pytest.mark.parametrize("case", CASES)
def test_just_the_expected_alerts_fire(prometheus, case):
    def firing():
        return {summary(labels) for labels in prometheus.alerts() if labels.get("cluster") == case}

    eventually(firing, CASES[case][1])


def test_each_inhibition_is_tied_to_labels_that_its_source_has(prometheus):
    """Labels that both alerts lack count as equal, which would silence far too much."""
    rules = yaml.safe_load((DEPLOY / "alertmanager.yaml").read_text())["inhibit_rules"]
    equal = {rule["source_matchers"][0].split('"')[1]: set(rule["equal"]) for rule in rules}
    silent = [labels for labels in prometheus.alerts() if labels["severity"] == "none"]
    assert {each["alertname"]: set(each) - {"alertname", "severity"} for each in silent} == equal


def test_the_docs_name_every_alert():
    page = (DEPLOY.parent / "docs/reference/metrics-and-alerts.md").read_text()
    alerts = {rule["alert"] for group in groups() for rule in group["rules"] if "alert" in rule}
    assert set(re.findall(r"`(Wattnap\w+)`", page)) == alerts


@pytest.mark.skipif(not shutil.which("promtool"), reason="conda-forge has no promtool")
def test_the_alerts_keep_their_times_by_promtool(tmp_path):
    def test(given, alert, firing_at):
        query = f'count(ALERTS{{alertname="Wattnap{alert}",alertstate="firing"}}) or vector(0)'
        checks = [
            {"expr": query, "eval_time": f"{at}m", "exp_samples": [{"labels": "{}", "value": n}]}
            for at, n in firing_at.items()
        ]
        series = [{"series": key.rpartition(" ")[0], "values": v} for key, v in given.items()]
        return {"interval": "1m", "input_series": series, "promql_expr_test": checks}

    retried = {phase("Failed"): "1x4 stale _x9 1x9 stale", phase("Waking"): "_x5 1x9 stale"}
    tests = [
        test({"wattnap_leader 1": "1x9 stale"}, "NoLeader", {9: 0, 13: 0, 16: 1}),
        test({"wattnap_leader 1": "1x9 0 1x9"}, "NoLeader", {11: 0, 16: 0}),
        # It woke after ten minutes. If it dies now, KubeNodeNotReady's 15 minutes outlast this.
        test({FENCED: "1x9 stale"}, "NodeAsleep", {1: 1, 13: 1, 16: 0}),
        test(retried, "DeviceFailed", {9: 0, 12: 1, 20: 1, 27: 0}),
    ]
    path = tmp_path / "tests.yaml"
    path.write_text(json.dumps({"rule_files": list(map(str, RULE_FILES)), "tests": tests}))
    result = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
