"""A node dies while the node controller is busy with sleepers. Its grace period sets the pace."""

import time
from datetime import datetime

import pytest

from support.cluster import condition, eventually

UNREACHABLE = "node.kubernetes.io/unreachable"
CHART_VALUES = {"pollInterval": "10s"}


def evicting_since(node):
    taints = (each for each in node["spec"].get("taints", ()) if each["effect"] == "NoExecute")
    return next((each["timeAdded"] for each in taints if each["key"] == UNREACHABLE), None)


@pytest.mark.machines(202)
def test_a_node_that_dies_just_after_200_sleeps_is_tainted_ahead_of_them_and_replaced(cluster):
    doomed, survivor, *sleepers = cluster.nodes
    cluster.hold(survivor)
    # Among so many nodes the scheduler looks at a sample, so a preference would not do.
    cluster.edit_node(doomed, labels={"web": "true"})
    brief = [{"key": UNREACHABLE, "effect": "NoExecute", "tolerationSeconds": 1}]
    cluster.settle("web", doomed, cpu=8, tolerations=brief, nodeSelector={"web": "true"})
    cluster.edit_node(sleepers[0], labels={"web": "true"})
    cluster.pool()
    eventually(lambda: cluster.pool_status().get("asleep"), len(sleepers))
    # So that the controller finds it silent after all the sleepers.
    time.sleep(15)
    cluster.lab.press_power(doomed, on=False, hard=True)
    cluster.crashed.add(doomed)

    eventually(lambda: condition(cluster.node(doomed))["status"], "Unknown")
    tainted = eventually(lambda: evicting_since(cluster.node(doomed)))
    down = condition(cluster.node(doomed))["lastTransitionTime"]
    assert (datetime.fromisoformat(tainted) - datetime.fromisoformat(down)).total_seconds() <= 30
    nodes = cluster.lab.api("GET", "/api/v1/nodes")["items"]
    assert sum(evicting_since(node) is not None for node in nodes) < len(sleepers) / 2
    eventually(lambda: cluster.homes("web"), sleepers[:1])
    assert cluster.powered() == [survivor, sleepers[0]]
