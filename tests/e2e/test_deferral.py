"""Flexible work as a black box, with a real API server, scheduler and Job controller."""

import time
from datetime import UTC, datetime

import pytest

from support.cluster import GROUP, ON, TEST_LABEL, Cluster, condition, eventually, stays
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec

GATE, THEIRS = {"name": "wattnap.io/flexible"}, {"name": "example.com/quota"}
NODES = {"window": 3, "lost": 1, "bad": 1, "rescue": 1}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    machines = [
        MachineSpec(
            f"{owner}-{n}", labels={TEST_LABEL: owner}, boot_seconds=0.5, shutdown_seconds=0.2
        )
        for owner, count in NODES.items()
        for n in range(count)
    ]
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines) as lab:
        yield lab
        assert "Traceback" not in lab.operator_log()
        assert "forbidden" not in lab.operator_log()


def own_cluster(lab, name):
    return Cluster(lab, name, [f"{name}-{n}" for n in range(NODES[name])])


def written(moment):
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def cheap_from(cluster, moment):
    series = [{"start": written(moment - 7200), "step": "2h", "values": [90, 10, 90, 90]}]
    spec = {"type": "Price", "unit": "EUR/MWh", "series": series}
    cluster.create("EnergySchedule", "energyschedules", cluster.name, spec)
    eventually(lambda: cluster.readiness("energyschedules", cluster.name)[0], "True")


def flexible(cluster, gates=(GATE,), **terms):
    terms = {"duration": "10m", "deadline": "4h", "schedule": cluster.name} | terms
    annotations = {f"wattnap.io/{key}": value for key, value in terms.items()}
    return {"annotations": annotations, "schedulingGates": list(gates)}


def gates(cluster, app):
    return [pod["spec"].get("schedulingGates", []) for pod in cluster.pods(app)]


def test_a_jobs_pods_start_together_in_the_cheap_window_on_nodes_that_are_ready(lab):
    cluster = own_cluster(lab, "window")
    cluster.sleeping_pool()
    cheap = int(time.time()) + 30
    cheap_from(cluster, cheap)
    template = cluster.template("train", 8, restartPolicy="Never", **flexible(cluster))
    cluster.add("/apis/batch/v1", "jobs", "train", {"parallelism": 2, "template": template})

    eventually(lambda: gates(cluster, "train"), [[GATE], [GATE]])
    for name in cluster.pod_names("train"):
        assert written(cheap) in eventually(lambda n=name: cluster.events(n).get("Deferred"))
    eventually(lambda: len(cluster.homes("train")), 2)

    assert cluster.resets().count(ON) == 2
    for pod in cluster.pods("train"):
        assert condition(pod, "PodScheduled")["lastTransitionTime"] >= written(cheap)
        assert pod["metadata"]["annotations"] == flexible(cluster)["annotations"]
        assert eventually(lambda p=pod: cluster.events(p["metadata"]["name"]).get("Released"))
        ready = condition(cluster.node(pod["spec"]["nodeName"]))
        assert ready["lastTransitionTime"] <= written(cheap)
        woken = cluster.events(pod["spec"]["nodeName"], "Node")["Waking"]
        assert "flexible work is about to be released" in woken


def test_a_deferred_pod_keeps_no_node_awake_and_starts_when_its_signal_is_lost(lab):
    cluster = own_cluster(lab, "lost")
    cluster.sleeping_pool()
    cheap_from(cluster, time.time() + 3600)
    cluster.pod("report", **flexible(cluster))
    eventually(lambda: cluster.events("report").get("Deferred"))
    stays(cluster.powered, [], seconds=1)

    lab.api("DELETE", f"{GROUP}/energyschedules/lost")

    eventually(lambda: cluster.homes("report"), cluster.nodes)
    assert "no EnergySchedule lost" in eventually(
        lambda: cluster.events("report").get("NotDeferred")
    )


def test_a_bad_annotation_is_named_and_only_our_own_gate_is_lifted(lab):
    cluster = own_cluster(lab, "bad")
    cluster.pod("typo", **flexible(cluster, (THEIRS, GATE), deadline="tomorrow"))
    cluster.pod("homeless", **flexible(cluster))

    eventually(lambda: gates(cluster, "typo"), [[THEIRS]])
    told = eventually(lambda: cluster.events("typo").get("BadAnnotation"))
    assert "wattnap.io/deadline: 'tomorrow'" in told
    eventually(lambda: cluster.homes("homeless"), cluster.nodes)
    assert "no PowerPool" in eventually(lambda: cluster.events("homeless").get("NotDeferred"))


def test_wake_all_lifts_the_gates_without_the_operator(lab):
    cluster = own_cluster(lab, "rescue")
    lab.kubectl("scale", "deployment/wattnap", "--replicas=0", f"--namespace={NAMESPACE}")
    eventually(lambda: lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"], [])
    cluster.pod("ours", **flexible(cluster))
    cluster.pod("shared", **flexible(cluster, (GATE, THEIRS)))
    cluster.pod("theirs", schedulingGates=[THEIRS])

    result = cluster.wattnap_json("wake", "--all")

    assert result["releasedPods"] == ["rescue/ours", "rescue/shared"]
    eventually(lambda: cluster.homes("ours"), cluster.nodes)
    assert gates(cluster, "shared") == gates(cluster, "theirs") == [[THEIRS]]
