"""Which nodes are woken for pending pods, and when none is."""

import pytest

from support.cluster import HOSTNAME, ON, SHUTDOWN, condition, eventually, stays

GPU = "example.com/gpu"


@pytest.mark.machines(2)
def test_a_pod_that_fits_no_sleeper_beside_its_daemons_wakes_nothing_and_is_told_why(cluster):
    cluster.sleeping_pool()
    cluster.daemon_set("agent", cpu=1)
    cluster.pod("huge", cpu=9)
    cluster.pod("snug", cpu=7.5)
    cluster.pod("lost", nodeSelector={"disk": "ssd"})

    for pod, cause in {"huge": "enough cpu", "snug": "DaemonSets", "lost": "selector"}.items():
        assert cause in eventually(lambda pod=pod: cluster.events(pod).get("NoNodeFits"))
    stays(cluster.powered, [], 1)

    # Left pending, it could take a woken node before the DaemonSet's pod is there.
    cluster.lab.api("DELETE", cluster.path("pods/snug"))
    cluster.pod("fitting", cpu=7)
    assert eventually(lambda: cluster.homes("fitting")) == cluster.powered()
    assert cluster.resets().count(ON) == 1


@pytest.mark.machines(4)
def test_a_wake_that_does_not_help_is_followed_by_a_back_off_for_those_pods_alone(cluster):
    # No device passes the selector, which the scheduler can evaluate and Wattnap cannot.
    devices = "/apis/resource.k8s.io/v1"
    if not cluster.exists(devices):
        pytest.skip("device classes came with Kubernetes 1.34")
    rare = {"selectors": [{"cel": {"expression": "['rare'].exists(name, name == device.driver)"}}]}
    cluster.lab.api(
        "POST", f"{devices}/deviceclasses", {"metadata": {"name": "rare"}, "spec": rare}
    )
    for node in cluster.nodes:
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": "common", "nodeName": node, "pool": pool, "devices": [{"name": "one"}]}
        body = {"metadata": {"name": node}, "spec": spec}
        cluster.lab.api("POST", f"{devices}/resourceslices", body)
    request = {"name": "one", "exactly": {"deviceClassName": "rare"}}
    cluster.add(devices, "resourceclaims", "rare", {"devices": {"requests": [request]}})
    cluster.sleeping_pool()
    claims = [{"name": "rare", "resourceClaimName": "rare"}]
    cluster.deployment("hopeless", 4, cpu=8, resourceClaims=claims)

    pod = eventually(lambda: cluster.pod_names("hopeless")).pop()
    assert "CEL selector" in eventually(lambda: cluster.events(pod).get("WakeDidNotHelp"))
    explained = cluster.wattnap_json("explain", f"pod/{pod}", "--namespace", cluster.name)
    assert "CEL selector" in explained["unmodelled"]
    cluster.reach("Asleep", *cluster.nodes)
    stays(cluster.powered, [], 1)
    assert cluster.resets().count(ON) == 1

    cluster.pod("ordinary")
    eventually(lambda: cluster.homes("ordinary"))
    assert cluster.resets().count(ON) == 2


@pytest.mark.machines(3)
def test_a_node_that_is_booting_counts_as_room_for_later_pods(cluster):
    cluster.sleeping_pool()
    for node in cluster.nodes:
        cluster.lab.set_faults(node, never_boots=True)
    cluster.deployment("web", 1, cpu=4)
    [booting] = eventually(cluster.powered)

    cluster.scale("web", 2)
    eventually(lambda: [bool(condition(p, "PodScheduled")) for p in cluster.pods()], [True] * 2)
    stays(cluster.powered, [booting], 1)
    cluster.lab.set_faults(booting)

    eventually(lambda: cluster.homes("web"), [booting] * 2)
    assert cluster.resets().count(ON) == 1


@pytest.mark.machines(3, extended_resources={GPU: 1}, extended_resources_delay_seconds=3)
def test_a_node_that_is_ready_before_its_gpus_appear_is_waited_for(cluster):
    cluster.sleeping_pool()
    cluster.pod("training", requests={GPU: 1})

    [home] = eventually(lambda: cluster.homes("training"))
    assert cluster.resets(home) == [SHUTDOWN, ON]
    assert cluster.resets().count(ON) == 1


@pytest.mark.machines(2)
def test_pending_pods_of_daemon_sets_are_not_demand(cluster):
    cluster.sleeping_pool()
    everywhere = [{"operator": "Exists"}]
    cluster.daemon_set("bound", cpu=1, tolerations=everywhere)
    cluster.daemon_set("unschedulable", cpu=9, tolerations=everywhere)

    def scheduled():
        return sorted(condition(pod, "PodScheduled").get("status", "") for pod in cluster.pods())

    eventually(scheduled, ["False", "False", "True", "True"])
    stays(cluster.resets, [SHUTDOWN] * 2)
    assert {pod["status"]["phase"] for pod in cluster.pods()} == {"Pending"}
    assert not any(cluster.events(pod) for pod in cluster.pod_names())


@pytest.mark.machines(4)
def test_a_pod_that_can_run_on_one_sleeper_only_wakes_that_one(cluster):
    *_, with_disk, selected = cluster.nodes
    volume = cluster.local_claim("data", with_disk)
    cluster.sleeping_pool()

    cluster.pod("picky", nodeSelector={HOSTNAME: selected})
    cluster.pod("database", volumes=[volume])

    eventually(lambda: cluster.homes("picky") + cluster.homes("database"), [selected, with_disk])
    assert cluster.powered() == [with_disk, selected]
    assert cluster.resets().count(ON) == 2


@pytest.mark.machines(4)
def test_a_preemption_wakes_a_node_for_the_victims_and_none_for_the_nominated_pod(cluster):
    urgent = {"metadata": {"name": "urgent"}, "value": 1000}
    cluster.lab.api("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent)
    full, *sleepers = cluster.nodes
    cluster.settle("batch", full, cpu=8)
    cluster.pool()
    cluster.reach("Asleep", *sleepers)
    # The nominated pod stays pending for as long as its victim takes to end.
    cluster.lab.set_faults(full, pod_termination_seconds=3)
    for node in sleepers:
        cluster.lab.set_faults(node, never_boots=True)

    cluster.pod("urgent", cpu=8, priorityClassName="urgent")

    eventually(lambda: cluster.homes("urgent"), [full])
    for node in sleepers:
        cluster.lab.set_faults(node)
    [refuge] = eventually(lambda: cluster.homes("batch"))
    assert cluster.powered() == [full, refuge]
    assert cluster.resets().count(ON) == 1
