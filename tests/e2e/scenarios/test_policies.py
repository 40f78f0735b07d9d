"""How many nodes a pool keeps awake under its policy."""

import time
from pathlib import Path

import pytest

from support.cluster import ON, SHUTDOWN, eventually, stays


@pytest.mark.machines(5, labels={"wattnap.io/lab": "true"})
def test_the_example_pool_follows_a_deployment_up_and_down(cluster):
    def awake_and_asleep():
        status = cluster.pool_status("lab")
        return status.get("awake"), status.get("asleep"), len(cluster.powered())

    cluster.lab.kubectl("apply", "-f", Path(__file__).with_name("lab-pool.yaml"))
    eventually(awake_and_asleep, (1, 4, 1))

    cluster.deployment("web", 3, cpu=5)
    eventually(lambda: len(cluster.homes("web")), 3)
    eventually(awake_and_asleep, (3, 2, 3))

    cluster.scale("web", 0)
    eventually(awake_and_asleep, (1, 4, 1))
    assert cluster.resets() == [SHUTDOWN] * 4 + [ON] * 2 + [SHUTDOWN] * 2


@pytest.mark.machines(3)
def test_a_steady_load_cycles_no_machine_and_moves_no_pod(cluster):
    first, second, empty = cluster.nodes
    pods = {cluster.settle("large", first, cpu=6), cluster.settle("small", second, cpu=3)}
    cluster.pool()

    cluster.reach("Asleep", empty)
    stays(cluster.resets, [SHUTDOWN], 3)
    eventually(lambda: (cluster.reason(first), cluster.reason(second)), ("Busy", "NoRoom"))
    assert cluster.pod_names() == pods


@pytest.mark.machines(2)
def test_a_load_that_hovers_at_the_edge_of_a_node_does_not_cycle_it(cluster):
    cluster.deployment("web", 2, cpu=5)
    eventually(lambda: cluster.homes("web"), cluster.nodes)
    cluster.pool(sleep={"idleTimeout": "6s"})

    until = time.monotonic() + 9
    while time.monotonic() < until:
        for replicas in (1, 2):
            cluster.scale("web", replicas)
            eventually(lambda: len(cluster.homes("web")), replicas)
            stays(cluster.resets, [], 0.7)


@pytest.mark.machines(4)
def test_spare_nodes_stay_awake_and_are_made_up_when_a_pod_takes_one(cluster):
    cluster.pool(sleep={"spareNodes": 1})
    eventually(cluster.phases, ["Asleep"] * 3 + ["Awake"])
    [spare] = cluster.powered()
    eventually(lambda: cluster.reason(spare), "Spare")

    cluster.pod("job")

    eventually(cluster.phases, ["Asleep"] * 2 + ["Awake"] * 2)
    stays(lambda: cluster.resets().count(ON), 1, 1)
    assert len(cluster.powered()) == 2


@pytest.mark.machines(1)
def test_a_woken_node_stays_awake_for_min_awake_time(cluster):
    [node] = cluster.nodes
    cluster.sleeping_pool(sleep={"minAwakeTime": "5s"})
    cluster.pod("brief", annotations={"lab.wattnap.io/run-for": "0s"}, restartPolicy="Never")

    eventually(cluster.resets, [SHUTDOWN, ON, SHUTDOWN])
    times = {entry.value: entry.time for entry in cluster.lab.record() if entry.node == node}
    assert times[SHUTDOWN] - times["Running"] >= 5
    assert cluster.pods()[0]["status"]["phase"] == "Succeeded"


@pytest.mark.machines(2)
def test_the_strategy_never_wakes_every_node_and_lets_none_sleep(cluster):
    cluster.sleeping_pool()

    cluster.edit("energypolicies", cluster.name, sleep={"strategy": "Never", "idleTimeout": None})

    eventually(lambda: list(map(cluster.reason, cluster.nodes)), ["StrategyNever"] * 2)
    cluster.reach("Awake", *cluster.nodes)
    stays(cluster.resets, [SHUTDOWN] * 2 + [ON] * 2)


@pytest.mark.machines(3)
def test_observe_reports_what_would_sleep_and_touches_nothing(cluster):
    def versions():
        return [cluster.node(node)["metadata"]["resourceVersion"] for node in cluster.nodes]

    kept, light, empty = cluster.nodes
    cluster.pod("anchor", nodeName=kept)
    pod = cluster.settle("web", light)
    before = versions()
    cluster.pool(mode=None)

    eventually(lambda: cluster.pool_status().get("wouldSleep"), 2)
    # The idle watts go from the profile's 115 to the true 112 as the noisy meters are learned.
    assert 2 * (110 - 5.8) < cluster.pool_status()["wouldSaveWatts"] < 2 * (115.1 - 5.8)
    eventually(lambda: [cluster.reason(light), cluster.reason(empty)], ["WouldSleep"] * 2)
    assert "2 nodes would sleep" in " ".join(cluster.wattnap("status").stdout.split())
    stays(cluster.resets, [])
    assert versions() == before
    assert cluster.pod_names("web") == {pod}


@pytest.mark.machines(3)
def test_the_metrics_agree_with_the_wattmeters(cluster):
    def metric(name, **labels):
        return cluster.metric(f"wattnap_{name}", pool=cluster.name, **labels)

    def true_watts():
        return sum(m.watts for m in cluster.lab.machines().values() if m.name in cluster.nodes)

    cluster.sleeping_pool()
    cluster.pod("work", cpu=8)
    eventually(lambda: cluster.homes("work"))

    eventually(lambda: [metric("nodes", phase=phase) for phase in ("Awake", "Asleep")], [1, 2])
    eventually(lambda: metric("pool_watts"), pytest.approx(true_watts(), rel=0.05))
    eventually(lambda: metric("wake_seconds_count"), 1)
    assert metric("wake_seconds_sum") >= 0.3

    used, saved = metric("energy_joules_total"), metric("saved_joules")
    eventually(lambda: metric("energy_joules_total") > used + true_watts())
    assert metric("saved_joules") > saved
    eventually(lambda: cluster.pool_status()["savedKwh"] > 0)
    assert cluster.pool_status()["wattsSource"] == "Measured"
