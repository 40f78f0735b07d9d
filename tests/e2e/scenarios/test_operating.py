"""The operator's own failures, and the commands that people run beside it."""

import pytest

from support.cluster import ON, SHUTDOWN, eventually, stays
from wattnap_sim.lab.lab import NAMESPACE

LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/wattnap"
OPERATOR = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/wattnap"
OPERATOR_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


def leader(lab):
    return lab.api("GET", LEASE)["spec"].get("holderIdentity")


def start_standby(lab):
    """Returns the pods of the leader and of the standby."""
    first = leader(lab)
    lab.api("PATCH", OPERATOR, {"spec": {"replicas": 2}})
    eventually(lambda: lab.api("GET", OPERATOR)["status"].get("readyReplicas"), 2)
    [second] = {pod["metadata"]["name"] for pod in lab.api("GET", OPERATOR_PODS)["items"]} - {first}
    return first, second


@pytest.mark.machines(2)
def test_status_and_explain_tell_the_state_and_its_cause(cluster):
    kept, asleep = cluster.nodes
    cluster.pod("anchor", nodeName=kept)
    cluster.pool()
    eventually(lambda: cluster.pool_status().get("asleep"), 1)

    status = cluster.wattnap_json("status")
    [pool] = status["pools"]
    assert (pool["name"], pool["ready"], pool["awake"]) == (cluster.name, True, 1)
    phases = {device["node"]: device["phase"] for device in status["devices"]}
    assert (phases[kept], phases[asleep]) == ("Awake", "Asleep")
    cluster.pool("typo", nodes=["nowhere"])
    eventually(lambda: cluster.pool_status("typo").get("nodes"), 0)
    lines = cluster.wattnap("status").stdout.splitlines()
    assert [asleep, cluster.name, "Asleep", "Empty"] in [line.split()[:4] for line in lines]
    assert "typo has no nodes: none has the labels of its nodeSelector." in lines

    explained = cluster.wattnap_json("explain", kept)
    assert (explained["phase"], explained["reason"]) == ("Awake", "NoController")
    assert "anchor" in explained["message"]
    assert cluster.wattnap("explain", asleep).stdout.startswith(f"{asleep} is Asleep: it was empty")


@pytest.mark.machines(1)
def test_an_unknown_node_is_refused_by_name_and_nothing_is_held(cluster):
    [node] = cluster.nodes
    for command in (["explain"], ["wake", node], ["release"]):
        result = cluster.wattnap(*command, "nowhere", "-o", "json")

        assert (result.returncode, result.stdout) == (2, "")
        assert result.stderr == "error: there is no node 'nowhere'\n"
    assert cluster.marks(node) == set()


@pytest.mark.machines(2)
def test_wake_holds_a_node_awake_until_it_is_released(cluster):
    node, _ = cluster.nodes
    cluster.sleeping_pool()

    held = cluster.wattnap_json("wake", node, "--wait", "60s", "--reason", "firmware")

    assert held == {"held": [{"node": node, "phase": "Awake"}]}
    stays(cluster.powered, [node])
    eventually(lambda: cluster.reason(node), "Held")
    assert "firmware" in cluster.device(node)["message"]

    assert cluster.wattnap_json("release", node) == {"released": [node]}
    eventually(lambda: cluster.resets(node), [SHUTDOWN, ON, SHUTDOWN])


@pytest.mark.machines(2)
def test_wake_all_and_release_all_cover_every_node(cluster):
    cluster.sleeping_pool()

    assert cluster.wattnap("wake", "--all").returncode == 0
    eventually(lambda: list(map(cluster.marks, cluster.nodes)), [{"hold"}] * 2)
    assert cluster.powered() == cluster.nodes

    assert set(cluster.wattnap_json("release", "--all")["released"]) == set(cluster.lab.machines())
    eventually(cluster.powered, [])


@pytest.mark.machines(6)
def test_an_operator_that_is_killed_carries_on_from_every_phase(cluster):
    kept, draining, stopping, unsent, asleep, waking = cluster.nodes
    lab = cluster.lab
    cluster.pod("anchor", nodeName=kept)
    for node in (kept, draining):
        cluster.edit_node(node, labels={"web": "true"})
    cluster.settle("web", draining, nodeSelector={"web": "true"})
    lift_budget = cluster.protect("web")
    lab.set_faults(stopping, extra_shutdown_seconds=600)
    lab.set_faults(waking, never_boots=True)
    cluster.pool(nodes=[kept, draining, stopping, asleep, waking], shutdownTimeout="10m")
    cluster.reach("Asleep", asleep, waking)
    cluster.hold(waking)
    eventually(lambda: cluster.resets(waking), [SHUTDOWN, ON])
    # This one is stored as Stopping, but the operator dies before its BMC is told.
    lab.set_faults(unsent, bmc_delay_seconds=4)
    cluster.pool("unsent", nodes=[unsent], shutdownTimeout="15s")
    cluster.reach("Stopping", stopping, unsent)
    assert (cluster.phase(draining), cluster.phase(waking)) == ("Draining", "Waking")

    lab.kill_operator()
    assert cluster.resets(unsent) == []
    lift_budget()
    for node in (stopping, unsent, waking):
        lab.set_faults(node)

    cluster.reach("Asleep", draining, stopping, unsent, asleep)
    eventually(lambda: cluster.marks(waking), {"hold"})
    eventually(lambda: cluster.homes("web"), [kept])
    assert sorted(cluster.resets()) == [SHUTDOWN] * 5 + [ON]

    cluster.deployment("everywhere", 5, cpu=8)
    eventually(lambda: cluster.homes("everywhere"), cluster.nodes[1:])


@pytest.mark.machines(1)
def test_a_second_replica_waits_and_takes_over_when_the_leader_leaves(cluster):
    lab = cluster.lab
    first, second = start_standby(lab)
    cluster.sleeping_pool()
    assert leader(lab) == first
    assert f"leading as {second}" not in lab.operator_log()

    cheap = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}
    lab.api("PATCH", f"{OPERATOR_PODS}/{first}", {"metadata": cheap})
    lab.api("PATCH", OPERATOR, {"spec": {"replicas": 1}})

    eventually(lambda: leader(lab), second)
    cluster.pod("web")
    eventually(lambda: cluster.homes("web"))
    assert cluster.resets() == [SHUTDOWN, ON]


@pytest.mark.machines(1)
def test_a_leader_that_vanishes_is_replaced_only_once_its_lease_has_run_out(cluster):
    lab = cluster.lab
    cluster.sleeping_pool()
    first = leader(lab)

    lab.api("DELETE", f"{OPERATOR_PODS}/{first}", {"gracePeriodSeconds": 0})
    cluster.pod("web")

    stays(lambda: (leader(lab), cluster.powered()), (first, []), 10)
    eventually(lambda: cluster.homes("web"))
    assert leader(lab) != first
    assert cluster.resets() == [SHUTDOWN, ON]
