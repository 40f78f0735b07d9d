"""Moving pods off lightly used nodes, and everything that stops a sleep on its way."""

import pytest

from support.cluster import GROUP, ON, SHUTDOWN, condition, eventually, stays

DRAINING = {"phase", "cordoned", "cordon"}


def stuck_drain(cluster, **pool):
    """Start a drain that a budget holds up. Returns the node, its pod and what lifts the budget."""
    kept, light = cluster.nodes
    cluster.pod("anchor", nodeName=kept)
    pod = cluster.settle("web", light)
    lift = cluster.protect("web")
    cluster.pool(**pool)
    eventually(lambda: cluster.marks(light), DRAINING)
    return light, pod, lift


@pytest.mark.machines(3)
def test_a_lightly_used_node_sleeps_once_its_evicted_pods_are_gone(cluster):
    kept, light, spare = cluster.nodes
    cluster.pod("anchor", cpu=5, nodeName=kept)
    pod = cluster.settle("web", light, cpu=2)
    cluster.daemon_set("agent", cpu="100m")
    cluster.lab.set_faults(light, pod_termination_seconds=3)
    cluster.pool(sleep={"spareNodes": 1})

    def disruption():
        found = cluster.lab.api("GET", cluster.path(f"pods/{pod}"))
        return condition(found, "DisruptionTarget").get("reason")

    eventually(disruption, "EvictionByEvictionAPI")
    assert (cluster.marks(light), cluster.marks(spare)) == (DRAINING, {"spare"})

    cluster.reach("Asleep", light)
    assert cluster.homes("web") == [kept]
    assert cluster.powered() == [kept, spare]
    assert cluster.resets() == [SHUTDOWN]
    eventually(lambda: light in cluster.events(pod).get("Evicted", ""))
    eventually(lambda: (cluster.marks(light), cluster.marks(spare)), ({"phase", "asleep"}, set()))


@pytest.mark.machines(4)
def test_the_eviction_budget_bounds_how_many_pods_are_moved(cluster):
    kept, *light = cluster.nodes
    cluster.pod("anchor", nodeName=kept)
    pods = {cluster.settle(f"web-{node}", node) for node in light}
    cluster.pool(drain={"maxEvictionsPerHour": 1})

    eventually(cluster.phases, ["Asleep"] + ["Awake"] * 3)
    stays(cluster.resets, [SHUTDOWN])
    assert len(pods - cluster.pod_names()) == 1
    eventually(lambda: "EvictionBudget" in map(cluster.reason, light))


@pytest.mark.machines(2)
def test_a_drain_that_a_disruption_budget_blocks_is_given_up_and_names_the_budget(cluster):
    node, pod, _ = stuck_drain(cluster, drainTimeout="4s")

    assert "web-budget" in eventually(lambda: cluster.events(node, "Node").get("DisruptionBudget"))
    eventually(lambda: cluster.marks(node), set())
    eventually(lambda: cluster.reason(node), "DisruptionBudget")
    assert "web-budget" in cluster.device(node)["message"]
    stays(lambda: cluster.phase(node), "Awake", 1)
    assert cluster.pod_names("web") == {pod}
    assert cluster.resets() == []


@pytest.mark.machines(9)
def test_a_node_stays_awake_for_a_pod_that_must_not_be_evicted_and_names_it(cluster):
    bare, scratch, disk, job, autoscaler, karpenter, legacy, custom, movable = cluster.nodes
    cluster.pod("bare", nodeName=bare)
    cluster.settle("scratch", scratch, volumes=[{"name": "work", "emptyDir": {}}])
    cluster.settle("disk", disk, volumes=[cluster.local_claim("data", disk)])
    template = cluster.template("job", prefer=job, restartPolicy="Never")
    cluster.add("/apis/batch/v1", "jobs", "job", {"template": template})
    for app, node, annotations in (
        ("autoscaler", autoscaler, {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}),
        ("karpenter", karpenter, {"karpenter.sh/do-not-disrupt": "true"}),
        ("legacy", legacy, {"karpenter.sh/do-not-evict": "true"}),
    ):
        cluster.settle(app, node, annotations=annotations)
    cluster.deployment("custom", nodeName=custom, schedulerName="custom")
    eventually(lambda: cluster.homes("job") + cluster.homes("custom"), [job, custom])
    pods = {pod["spec"]["nodeName"]: pod["metadata"]["name"] for pod in cluster.pods()}
    cluster.settle("movable", movable)
    cluster.pool()

    cluster.reach("Asleep", movable)
    expected = {
        bare: "NoController",
        job: "RunningJob",
        custom: "UnmodelledConstraint",
        **dict.fromkeys((scratch, disk), "LocalData"),
        **dict.fromkeys((autoscaler, karpenter, legacy), "DoNotEvict"),
    }
    eventually(lambda: {node: cluster.reason(node) for node in pods}, expected)
    assert all(pod in cluster.device(node)["message"] for node, pod in pods.items())
    assert cluster.pod_names() > set(pods.values())
    assert cluster.resets() == [SHUTDOWN]


@pytest.mark.machines(2)
def test_a_cordon_by_someone_else_is_left_alone(cluster):
    before, during = cluster.nodes
    cluster.edit_node(before, unschedulable=True)
    cluster.pool()
    cluster.reach("Asleep", during)
    cluster.edit_node(during, unschedulable=True)

    cluster.lab.api("DELETE", f"{GROUP}/powerpools/{cluster.name}")

    eventually(lambda: list(map(cluster.marks, cluster.nodes)), [{"cordon"}] * 2)
    assert (cluster.resets(before), cluster.resets(during)) == ([], [SHUTDOWN, ON])
    eventually(lambda: cluster.reason(before), "Cordoned")


@pytest.mark.machines(2)
def test_uncordoning_a_node_during_its_drain_calls_the_sleep_off(cluster):
    node, pod, lift_budget = stuck_drain(cluster)

    cluster.edit_node(node, unschedulable=None)

    eventually(lambda: (cluster.phase(node), cluster.reason(node)), ("Awake", "Uncordoned"))
    eventually(lambda: cluster.marks(node), set())
    lift_budget()
    stays(lambda: cluster.marks(node), set())
    assert cluster.pod_names("web") == {pod}
    assert cluster.resets() == []


@pytest.mark.machines(2)
def test_a_pod_that_lands_during_a_drain_calls_it_off_and_is_not_evicted(cluster):
    node, pod, _ = stuck_drain(cluster)

    cluster.pod("late", nodeName=node)

    cluster.reach("Awake", node)
    eventually(lambda: cluster.marks(node), set())
    assert cluster.pod_names() == {"anchor", "late", pod}
    assert cluster.resets() == []


@pytest.mark.machines(2)
def test_deleting_the_pool_during_a_drain_uncordons_the_node(cluster):
    node, pod, _ = stuck_drain(cluster)

    cluster.lab.api("DELETE", f"{GROUP}/powerpools/{cluster.name}")

    eventually(lambda: cluster.marks(node), set())
    assert cluster.pod_names("web") == {pod}
    assert cluster.resets() == []
