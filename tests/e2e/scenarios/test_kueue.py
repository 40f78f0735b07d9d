"""Jobs under the real Kueue, with the set-up in policies/kueue."""

import shutil

import pytest
import yaml

from support.cluster import ON, TEST_LABEL, condition, eventually, stays
from wattnap.api.base.status import epoch
from wattnap.assets import asset_dir
from wattnap_sim.lab.software.kueue import API, running_kueue

pytestmark = pytest.mark.skipif(not shutil.which("go"), reason="building Kueue needs Go")

RACK = "example.com/rack"
SET_UP = asset_dir("policies") / "kueue"


@pytest.fixture(scope="module", autouse=True)
def kueue(lab):
    with running_kueue(lab):
        lab.kubectl("apply", "-f", SET_UP / "admission-check.yaml")
        yield


def add_queue(cluster, *, nodes_of_quota, check=True, wake_ahead=True):
    """Put the nodes in two racks under the example's queue, named after the test."""
    for number, node in enumerate(cluster.nodes):
        cluster.edit_node(node, labels={RACK: "ab"[2 * number // len(cluster.nodes)]})
    topology, *named = yaml.safe_load_all((SET_UP / "queue.yaml").read_text())
    flavor, queue, local = named
    for each in named:
        each["metadata"]["name"] = cluster.name
    flavor["spec"]["nodeLabels"] = {TEST_LABEL: cluster.name}
    (quota,) = queue["spec"]["resourceGroups"][0]["flavors"]
    quota["name"], quota["resources"][0]["nominalQuota"] = cluster.name, 8 * nodes_of_quota
    if not check:
        del queue["spec"]["admissionChecksStrategy"]
    if not wake_ahead:
        del queue["metadata"]["annotations"]
    local["metadata"]["namespace"] = local["spec"]["clusterQueue"] = cluster.name
    cluster.lab.apply(topology, *named)
    path = cluster.path(f"localqueues/{cluster.name}", f"/apis/{API}")
    eventually(lambda: condition(cluster.lab.api("GET", path), "Active").get("status"), "True")


def submit(cluster, name, nodes, limit_seconds=None):
    """A job that fills some nodes of one rack, until it is deleted or reaches its limit."""
    labels = {"kueue.x-k8s.io/queue-name": cluster.name}
    if limit_seconds:
        labels["kueue.x-k8s.io/max-exec-time-seconds"] = str(limit_seconds)
    notes = {"kueue.x-k8s.io/podset-required-topology": RACK}
    template = cluster.template(name, 8, annotations=notes, restartPolicy="Never")
    spec = {"parallelism": nodes, "completions": nodes, "template": template}
    body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
    cluster.lab.api("POST", cluster.path("jobs", "/apis/batch/v1"), body)


def end(cluster, name):
    path = cluster.path(f"jobs/{name}", "/apis/batch/v1")
    cluster.lab.api("DELETE", path, {"propagationPolicy": "Background"})


def explain(cluster, name):
    answer = cluster.wattnap_json("explain", f"job/{name}", "-n", cluster.name)
    return f"{answer['reason']}: {answer['message']}"


@pytest.mark.machines(8)
def test_a_job_of_four_nodes_wakes_one_rack_runs_and_lets_it_sleep_again(cluster):
    cluster.sleeping_pool()
    add_queue(cluster, nodes_of_quota=8)
    submit(cluster, "train", 4)
    eventually(lambda: len(cluster.homes("train")), 4)
    assert cluster.homes("train") == cluster.powered()
    assert cluster.powered() in (cluster.nodes[:4], cluster.nodes[4:])

    end(cluster, "train")
    cluster.reach("Asleep", *cluster.nodes)
    assert cluster.resets().count(ON) == 4


@pytest.mark.machines(8)
def test_the_job_moves_to_the_other_rack_when_a_node_never_boots(cluster):
    cluster.sleeping_pool(bootTimeout="10s")
    add_queue(cluster, nodes_of_quota=8, wake_ahead=False)
    for node in cluster.nodes:
        cluster.lab.set_faults(node, never_boots=True)
    submit(cluster, "train", 4)
    eventually(lambda: len(cluster.powered()), 4)
    dead, *_ = first = cluster.powered()
    for node in set(cluster.nodes) - {dead}:
        cluster.lab.set_faults(node)

    eventually(lambda: cluster.homes("train"), [n for n in cluster.nodes if n not in first])
    cluster.reach("Asleep", *first[1:])


@pytest.mark.machines(4)
def test_without_the_check_a_job_waits_for_ever_unless_its_queue_wakes_ahead(cluster):
    cluster.sleeping_pool()
    add_queue(cluster, nodes_of_quota=4, check=False, wake_ahead=False)
    submit(cluster, "train", 2)
    eventually(lambda: "topology" in explain(cluster, "train"))
    stays(cluster.powered, [])

    cluster.lab.kubectl("annotate", "clusterqueue", cluster.name, "wattnap.io/wake-ahead=true")
    eventually(lambda: len(cluster.homes("train")), 2)
    assert cluster.resets().count(ON) == 2


@pytest.mark.machines(6)
def test_nodes_wake_ahead_of_the_next_job_and_not_for_one_that_quota_keeps_waiting(cluster):
    cluster.sleeping_pool()
    add_queue(cluster, nodes_of_quota=3)
    submit(cluster, "first", 1, limit_seconds=40)
    (home,) = eventually(lambda: cluster.homes("first"))
    submit(cluster, "next", 3)
    eventually(lambda: "should get its quota by" in explain(cluster, "next"))
    submit(cluster, "then", 3)

    eventually(lambda: len(cluster.homes("next")), 3)
    assert home in cluster.homes("next")
    workloads = cluster.lab.api("GET", cluster.path("workloads", f"/apis/{API}"))["items"]
    (admitted,) = (each for each in workloads if each["metadata"]["name"].startswith("job-next"))
    quota_at = epoch(condition(admitted, "QuotaReserved")["lastTransitionTime"])
    assert all(cluster.last_time(node, ON) < quota_at for node in cluster.homes("next"))
    assert "should get" not in explain(cluster, "then")
    assert cluster.resets().count(ON) == 3


@pytest.mark.machines(4)
def test_a_job_that_no_rack_can_hold_is_told_so_and_wakes_nothing(cluster):
    cluster.sleeping_pool()
    add_queue(cluster, nodes_of_quota=4)
    submit(cluster, "wide", 3)
    eventually(lambda: f"do not fit within one {RACK}" in explain(cluster, "wide"))
    assert ON not in cluster.resets()
