"""The last check before a power-off, on a cluster where no admission policy guards the node."""

import uuid

import pytest

from support.cluster import eventually

CHART_VALUES = {"admission": {"fence": False}}


@pytest.mark.machines(4)
def test_pods_node_and_bmc_are_read_once_more_just_before_the_power_off(cluster):
    # Stopping is past every decision made from the cache. Slow BMCs hold that moment open.
    landed, uncordoned, swapped, untouched = cluster.nodes
    for node in cluster.nodes:
        cluster.lab.set_faults(node, bmc_delay_seconds=4)
    cluster.pool()
    cluster.reach("Stopping", *cluster.nodes)

    cluster.pod("late", nodeName=landed)
    cluster.edit_node(uncordoned, unschedulable=None)
    cluster.lab.set_faults(swapped, reported_uuid=str(uuid.uuid4()))
    for node in (landed, uncordoned, untouched):
        cluster.lab.set_faults(node)

    cluster.reach("Asleep", untouched)
    causes = {landed: "PodArrived", uncordoned: "Uncordoned", swapped: "IdentityMismatch"}
    for node, cause in causes.items():
        eventually(lambda node=node, cause=cause: cause in cluster.events(node, "PowerDevice"))
    eventually(lambda: list(map(cluster.marks, causes)), [set()] * 3)
    assert cluster.resets(*causes) == []
    assert cluster.homes("late") == [landed]
