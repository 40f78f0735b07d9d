"""Suspend, hibernate and throttle, against the running operator."""

import pytest

from support.cluster import eventually, stays
from support.onboarding import heard, wake_test, without_bmc

machines = pytest.mark.machines
QUICK = {"enterTime": "1s", "resumeTime": "1s"}


def use(cluster, node, *depths):
    profile = {"offWatts": 6, "idleWatts": 112, "busyWatts": 246, "bootTime": "30s"}
    profile |= {"suspend": {"watts": 14} | QUICK, "hibernate": {"watts": 6} | QUICK}
    profile |= {"throttle": {"watts": 80} | QUICK, "shutdownTime": "1s"}
    cluster.create("PowerProfile", "powerprofiles", node, profile)
    cluster.edit("powerdevices", node, profile=node, sleepDepths=depths)


def boot_id(cluster, node):
    return cluster.lab.machines()[node].boot_id


@machines(1)
def test_a_node_takes_the_lighter_depth_at_first_and_resumes_with_its_boot_id(cluster):
    (node,) = cluster.nodes
    without_bmc(cluster, node, **cluster.lab.host(node))
    use(cluster, node, "Suspend", "PowerOff")
    cluster.pool()
    assert wake_test(cluster, node)["result"] == "Passed"
    cluster.reach("Asleep", node)
    assert heard(cluster, node) == ["poweroff", "suspend"]
    status, before = cluster.device(node), boot_id(cluster, node)
    assert (status["depth"], status["watts"], cluster.lab.machines()[node].acpi) == (
        "Suspend",
        14,
        "S3",
    )

    cluster.lab.set_faults(node, never_boots=True)
    cluster.pod("work")
    eventually(lambda: cluster.lab.machines()[node].state, "Booting")
    # Its Node is still Ready from before the sleep, which must not pass for a sign of life.
    stays(lambda: cluster.phase(node), "Waking")
    cluster.lab.set_faults(node)
    eventually(lambda: cluster.homes("work"), [node])
    assert (boot_id(cluster, node), len(cluster.device(node)["sleptSeconds"])) == (before, 1)


@machines(1)
def test_a_machine_that_its_bmc_wakes_from_hibernation_needs_no_test(cluster):
    (node,) = cluster.nodes
    cluster.edit("powerdevices", node, ssh=cluster.lab.host(node)["ssh"])
    use(cluster, node, "Hibernate")
    before = boot_id(cluster, node)
    cluster.sleeping_pool()
    assert cluster.lab.machines()[node].acpi == "S4"
    cluster.pod("work")
    eventually(lambda: cluster.homes("work"), [node])
    assert (boot_id(cluster, node), cluster.resets()) == (before, ["On"])


@machines(2)
def test_machines_that_cannot_be_woken_are_throttled_until_pods_need_them(cluster):
    by_cap, by_ssh = cluster.nodes
    cluster.edit("powerdevices", by_cap, redfish={"powerCapWatts": 90})
    cluster.edit("powerdevices", by_ssh, ssh=cluster.lab.host(by_ssh)["ssh"])
    for node in cluster.nodes:
        use(cluster, node, "Throttle")
    without_bmc(cluster, by_ssh)

    def throttled():
        return [cluster.lab.machines()[node].throttled for node in cluster.nodes]

    cluster.sleeping_pool(allowHardPowerOff=True)
    assert (throttled(), cluster.powered()) == ([True, True], cluster.nodes)
    cluster.deployment("work", 2, cpu="6")
    eventually(lambda: cluster.homes("work"), cluster.nodes)
    assert (throttled(), cluster.resets()) == ([False, False], [])
