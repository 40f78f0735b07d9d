"""Machines that do not do as they are told, and people who switch them."""

import pytest

from support.cluster import CUT, ON, SHUTDOWN, eventually, stays


def failure(cluster, node):
    """The reasons of the Events that it has, once one is of a time-out."""
    return eventually(lambda: [r for r in cluster.events(node, "Node") if r.endswith("Timeout")])


@pytest.mark.machines(3)
def test_a_node_that_does_not_boot_fails_is_replaced_and_is_accepted_when_it_arrives(cluster):
    cluster.sleeping_pool(bootTimeout="4s", sleep={"minAwakeTime": "1h"})
    for node in cluster.nodes:
        cluster.lab.set_faults(node, never_boots=True)
    cluster.pod("web")
    [stuck] = eventually(cluster.powered)
    for node in set(cluster.nodes) - {stuck}:
        cluster.lab.set_faults(node)

    [home] = eventually(lambda: cluster.homes("web"))
    assert cluster.powered() == sorted([stuck, home])
    assert cluster.phase(stuck) == "Failed"
    assert cluster.readiness("powerdevices", stuck) == ("False", "BootTimeout")
    assert failure(cluster, stuck) == ["BootTimeout"]

    cluster.lab.set_faults(stuck)
    cluster.reach("Awake", stuck)
    eventually(lambda: cluster.marks(stuck), set())
    assert cluster.resets(stuck) == [SHUTDOWN, ON]


@pytest.mark.machines(1)
def test_a_machine_that_seems_not_to_power_on_is_asked_three_times_and_no_more(cluster):
    [node] = cluster.nodes
    cluster.sleeping_pool(bootTimeout="4s")
    cluster.lab.set_faults(node, never_boots=True, reported_power="Off")

    cluster.pod("web")

    assert failure(cluster, node) == ["BootTimeout"]
    stays(cluster.resets, [SHUTDOWN, ON, ON, ON])
    assert cluster.phase(node) == "Failed"


@pytest.mark.machines(2)
def test_a_node_that_does_not_shut_down_fails_without_a_hard_cut_and_is_not_stranded(cluster):
    deaf, late = cluster.nodes
    cluster.lab.set_faults(deaf, ignores_shutdown=True)
    cluster.lab.set_faults(late, extra_shutdown_seconds=600)
    cluster.pool(shutdownTimeout="4s", lateShutdownTimeout="30s")

    assert failure(cluster, deaf) == failure(cluster, late) == ["ShutdownTimeout"]
    cluster.lab.set_faults(late)

    cluster.reach("Asleep", late)
    cluster.reach("Awake", deaf)
    eventually(lambda: cluster.marks(deaf), set())
    assert cluster.resets(deaf) == [SHUTDOWN] * 3
    assert CUT not in cluster.resets()
    assert cluster.powered() == [deaf]


@pytest.mark.machines(3)
def test_power_is_cut_only_in_a_pool_that_allows_it_and_only_as_a_last_resort(cluster):
    deaf, crude, protected = cluster.nodes
    cluster.lab.set_faults(deaf, ignores_shutdown=True)
    for node in (crude, protected):
        cluster.lab.set_faults(node, no_graceful_shutdown=True)
    cluster.pool("gentle", nodes=[protected])
    eventually(lambda: cluster.reason(protected), "NoGracefulShutdown")
    cluster.pool(nodes=[deaf, crude], shutdownTimeout="3s", allowHardPowerOff=True)

    cluster.reach("Asleep", deaf, crude)
    assert cluster.resets(deaf) == [SHUTDOWN] * 3 + [CUT]
    assert cluster.resets(crude) == [CUT]
    assert cluster.resets(protected) == []


@pytest.mark.machines(1)
def test_a_sleeper_that_is_powered_on_by_hand_is_noticed_and_takes_pods_again(cluster):
    [node] = cluster.nodes
    cluster.sleeping_pool(sleep={"minAwakeTime": "1h"})

    cluster.lab.press_power(node, on=True)

    eventually(lambda: (cluster.phase(node), cluster.reason(node)), ("Awake", "MinAwakeTime"))
    cluster.pod("web")
    eventually(lambda: cluster.homes("web"), [node])
    eventually(lambda: "other than Wattnap" in cluster.events(node, "Node").get("Waking", ""))
    assert cluster.resets() == [SHUTDOWN]


@pytest.mark.machines(2)
def test_a_machine_that_is_powered_off_by_hand_is_woken_by_a_person_only(cluster):
    opened, other = cluster.nodes
    cluster.pool(nodes=[other])
    cluster.pool("slow", nodes=[opened], sleep={"idleTimeout": "1h"})
    cluster.reach("Asleep", other)

    cluster.lab.press_power(opened, on=False)

    eventually(lambda: cluster.reason(opened), "PoweredOffExternally")
    # The node controller would say this itself after most of a minute.
    silent = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    cluster.lab.api("PATCH", f"/api/v1/nodes/{opened}/status", silent)
    cluster.reach("Failed", opened)
    eventually(lambda: cluster.node(opened)["spec"].get("taints"))
    cluster.deployment("web", 2, cpu=8)
    eventually(lambda: cluster.homes("web"), [other])
    stays(lambda: cluster.resets(opened), [], 1)

    cluster.hold(opened)
    eventually(lambda: cluster.homes("web"), [opened, other])
    assert cluster.resets(opened) == [ON]
