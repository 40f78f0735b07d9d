"""What sleeping nodes would disturb, against the real controllers."""

import json

import pytest

from support.cluster import HOSTNAME, ON, SHUTDOWN, eventually, stays

APPS = "/apis/apps/v1"
ZONE = "topology.kubernetes.io/zone"


def roll(cluster, name):
    patch = {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}
    cluster.lab.api("PATCH", cluster.path(f"daemonsets/{name}", APPS), patch)
    flags = ("--namespace", cluster.name, "--timeout", "120s")
    cluster.lab.kubectl("rollout", "status", f"daemonset/{name}", *flags)


def versions(cluster, app):
    return [pod["metadata"].get("annotations", {}).get("version") for pod in cluster.pods(app)]


@pytest.mark.machines(3)
def test_a_daemon_set_rolls_out_without_waking_a_node(cluster):
    cluster.daemon_set("logs")
    eventually(lambda: cluster.homes("logs"), cluster.nodes)
    cluster.pool(minAwake=1)
    eventually(cluster.phases, ["Asleep", "Asleep", "Awake"])
    roll(cluster, "logs")
    eventually(lambda: versions(cluster, "logs"), ["2"])
    assert "On" not in cluster.resets()
    for node in cluster.nodes:
        cluster.hold(node)
    eventually(lambda: versions(cluster, "logs"), ["2"] * 3)


@pytest.mark.machines(3)
def test_nodes_wake_in_turn_for_a_daemon_set_that_tolerates_everything(cluster):
    cluster.daemon_set("network", tolerations=[{"operator": "Exists"}])
    eventually(lambda: cluster.homes("network"), cluster.nodes)
    cluster.sleeping_pool()
    roll(cluster, "network")
    assert versions(cluster, "network") == ["2"] * 3
    states = [e.value for e in cluster.lab.record() if e.node in cluster.nodes]
    assert [each for each in states if each in ("Booting", "Running")] == ["Booting", "Running"] * 3
    cluster.reach("Asleep", *cluster.nodes)


@pytest.mark.machines(4)
def test_no_pod_stays_pending_for_a_spread_that_counts_sleepers(cluster):
    for node, zone in zip(cluster.nodes, "aabb", strict=True):
        cluster.edit_node(node, labels={ZONE: zone})
    cluster.sleeping_pool()
    own = {"labelSelector": {"matchLabels": {"app": "web"}}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"} | own
    cluster.deployment("web", 4, topologySpreadConstraints=[spread])
    eventually(lambda: len(cluster.homes("web")), 4)
    assert len(cluster.powered()) == 2
    apart = [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    cluster.deployment("db", 3, affinity=affinity)
    eventually(lambda: len(set(cluster.homes("db"))), 3)


@pytest.mark.machines(3)
def test_each_zone_keeps_its_floor(cluster):
    for node, zone in zip(cluster.nodes, "aab", strict=True):
        cluster.edit_node(node, labels={ZONE: zone})
    cluster.pool(minAwakePerZone=1)
    eventually(cluster.powered, [cluster.nodes[0], cluster.nodes[2]])
    stays(lambda: len(cluster.powered()), 2)


@pytest.mark.machines(2)
def test_a_node_that_has_slept_too_long_is_woken_and_the_other_sleeps_in_its_place(cluster):
    cluster.pool(minAwake=1, maxSleepTime="8s")
    eventually(lambda: cluster.resets()[:3], [SHUTDOWN, ON, SHUTDOWN])
    assert all(SHUTDOWN in cluster.resets(node) for node in cluster.nodes)


@pytest.mark.machines(3)
def test_a_storage_node_and_the_holder_of_the_reboot_lock_stay_awake(cluster):
    storage, rebooting, other = cluster.nodes
    cluster.settle("rook-ceph-osd", storage)
    cluster.daemon_set("kured")
    lock = {"weave.works/kured-node-lock": json.dumps({"nodeID": rebooting, "TTL": 0})}
    path = cluster.path("daemonsets/kured", APPS)
    cluster.lab.api("PATCH", path, {"metadata": {"annotations": lock}})
    cluster.pool()
    cluster.reach("Asleep", other)
    eventually(lambda: list(map(cluster.reason, cluster.nodes[:2])), ["StorageNode", "RebootLock"])


@pytest.mark.machines(3)
def test_failed_wakes_stop_sleeping_until_the_nodes_return(cluster):
    cluster.sleeping_pool(bootTimeout="3s", brakeAt=2)
    *broken, sound = cluster.nodes
    for node in broken:
        cluster.lab.set_faults(node, never_boots=True)
        cluster.hold(node)
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("False", "Brake"))
    cluster.pod("visitor")
    eventually(lambda: cluster.homes("visitor"), [sound])
    cluster.lab.api("DELETE", cluster.path("pods/visitor"))
    eventually(lambda: cluster.reason(sound), "Brake")
    cluster.lab.set_faults(broken[0])
    cluster.reach("Asleep", sound)
