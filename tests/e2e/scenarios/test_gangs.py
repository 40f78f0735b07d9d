"""PodGroups, ProvisioningRequests and CapacityBuffers, whose CRDs come after the operator."""

from functools import partial

import pytest

from support.cluster import ON, condition, eventually, install_crd, stays

VOLCANO, COSCHEDULING = "scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1"
REQUESTS, BUFFERS = "autoscaling.x-k8s.io/v1", "autoscaling.x-k8s.io/v1beta1"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
KUEUE = "kueue.x-k8s.io/v1beta2"
RACK = "example.com/rack"


@pytest.fixture(scope="module", autouse=True)
def crds(lab):
    """test_kueue.py has the real Kueue, where Go can build it."""
    kinds = [(VOLCANO, "PodGroup"), (COSCHEDULING, "PodGroup")]
    kinds += [(REQUESTS, "ProvisioningRequest"), (BUFFERS, "CapacityBuffer")]
    kinds += [(KUEUE, k) for k in ("Workload", "ClusterQueue", "LocalQueue", "ResourceFlavor")]
    for api, kind in kinds:
        scope = "Cluster" if kind in ("ClusterQueue", "ResourceFlavor") else "Namespaced"
        install_crd(lab, *api.split("/"), kind, scope=scope, subresources={"status": {}})


def create(cluster, api, kind, name, **spec):
    """Returns what reads it."""
    path = cluster.path(f"{kind.lower()}s", f"/apis/{api}")
    body = {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}
    eventually(lambda: cluster.lab.api("POST", path, body))
    return lambda: cluster.lab.api("GET", f"{path}/{name}")


def add_template(cluster, name, cpu, **options):
    body = {"metadata": {"name": name}, "template": cluster.template(name, cpu, **options)}
    cluster.lab.api("POST", cluster.path("podtemplates"), body)


def request(cluster, name, count, **spec):
    sets = [{"podTemplateRef": {"name": name}, "count": count}]
    spec = {"provisioningClassName": "wake.wattnap.io", "podSets": sets} | spec
    return create(cluster, REQUESTS, "ProvisioningRequest", name, **spec)


def explain(cluster, subject):
    return cluster.wattnap_json("explain", subject, "-n", cluster.name)["message"]


def add_members(cluster, group, count):
    """Pods of a scheduler that is acted out: it binds none, and finds only the last one no room."""
    for number in range(count):
        notes = {"scheduling.k8s.io/group-name": group}
        cluster.pod(name := f"{group}-{number}", 8, annotations=notes, schedulerName="volcano")
        reason = "Schedulable" if number < count - 1 else "Unschedulable"
        status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}
        cluster.lab.api("PATCH", cluster.path(f"pods/{name}/status"), {"status": status})


@pytest.mark.machines(7)
def test_a_gang_of_six_keeps_its_early_nodes_through_one_slow_boot(cluster):
    cluster.sleeping_pool()
    create(cluster, VOLCANO, "PodGroup", "train", minMember=6)
    create(cluster, VOLCANO, "PodGroup", "huge", minMember=8)
    add_members(cluster, "huge", 1)
    eventually(lambda: "only 1 of its 8 pods exist" in explain(cluster, "podgroup/huge"))
    # Before its PodGroup was seen, that pod may have woken a node like any other.
    cluster.reach("Asleep", *cluster.nodes)
    before = cluster.resets().count(ON)

    for node in cluster.nodes:
        cluster.lab.set_faults(node, never_boots=True)
    add_members(cluster, "train", 6)
    eventually(lambda: len(cluster.powered()), 6)
    slow, *early = cluster.powered()
    for node in early:
        cluster.lab.set_faults(node)
    cluster.reach("Awake", *early)
    stays(cluster.powered, [slow, *early], 3)
    assert "5 of its 6 nodes are ready; all should be by" in explain(cluster, "podgroup/train")

    cluster.lab.set_faults(slow)
    cluster.reach("Awake", slow, *early)
    for number, node in enumerate((slow, *early)):
        body = {"metadata": {"name": f"train-{number}"}, "target": {"name": node}}
        path = cluster.path(f"pods/train-{number}/binding")
        # Like a scheduler, it tries again while admission has yet to hear that a node is back.
        eventually(partial(cluster.lab.api, "POST", path, body))
    eventually(lambda: [cluster.reason(node) for node in early], ["GangMember"] * 5)
    assert cluster.resets().count(ON) == before + 6


@pytest.mark.machines(5)
def test_a_request_wakes_one_rack_replaces_a_dead_node_and_is_held_until_bound(cluster):
    *large, small, _ = cluster.nodes
    for node in (*large, small):
        cluster.edit_node(node, labels={RACK: "b" if node == small else "a"})
    cluster.sleeping_pool(bootTimeout="8s")
    for node in large:
        cluster.lab.set_faults(node, never_boots=True)
    read = request(cluster, "job", 2)
    eventually(lambda: condition(read(), "Provisioned").get("reason"), "GangWaits")
    add_template(cluster, "job", 8, annotations={"kueue.x-k8s.io/podset-required-topology": RACK})

    eventually(lambda: len(cluster.powered()), 2)
    dead = cluster.powered()[0]
    sound = [node for node in large if node != dead]
    for node in sound:
        cluster.lab.set_faults(node)
    eventually(lambda: "all should be by" in condition(read(), "Provisioned")["message"])
    eventually(lambda: condition(read(), "Provisioned")["status"], "True")
    assert read()["status"]["provisioningClassDetails"] == {RACK: "a"}
    stays(cluster.powered, large)

    cluster.deployment("job", 2, 8, annotations={CONSUMES: "job"}, nodeSelector={RACK: "a"})
    eventually(lambda: cluster.homes("job"), sound)
    eventually(lambda: condition(read(), "BookingExpired").get("reason"), "PodsBound")
    assert explain(cluster, "provreq/job") == "all its pods are bound"
    cluster.scale("job", 0)
    cluster.reach("Asleep", *sound)
    assert cluster.resets().count(ON) == 3


@pytest.mark.machines(2)
def test_a_request_that_cannot_be_met_fails_with_its_cause_and_wakes_nothing(cluster):
    cluster.sleeping_pool()
    for name, cpu in {"wide": 8, "vast": "1e400", "hasty": 1, "typo": 1, "theirs": 1}.items():
        add_template(cluster, name, cpu)
    theirs = request(cluster, "theirs", 1, provisioningClassName="other.example.com")
    causes = {
        "even with every node empty": request(cluster, "wide", 3),
        "than Kubernetes can count": request(cluster, "vast", 1),
        "not ready in time": request(cluster, "hasty", 1, parameters={"ValidUntilSeconds": "0"}),
        "whole number": request(cluster, "typo", 1, parameters={"ValidUntilSeconds": "5m"}),
    }
    for cause, read in causes.items():
        assert cause in eventually(lambda read=read: condition(read(), "Failed"))["message"]
    assert ON not in cluster.resets()
    assert "status" not in theirs()


@pytest.mark.machines(4)
def test_a_buffer_keeps_room_only_in_a_pool_that_asks_for_that(cluster):
    cluster.sleeping_pool()
    cluster.deployment("web", 1, 8)
    scalable = {"apiGroup": "apps", "kind": "Deployment", "name": "web"}
    read = create(cluster, BUFFERS, "CapacityBuffer", "web", scalableRef=scalable, percentage=150)
    broken = create(cluster, BUFFERS, "CapacityBuffer", "broken", podTemplateRef={"name": "none"})
    eventually(lambda: cluster.homes("web"))
    stays(lambda: len(cluster.powered()), 1)

    cluster.edit("powerpools", cluster.name, headroom={"capacityBuffers": True})
    eventually(lambda: [cluster.reason(node) for node in cluster.nodes].count("Headroom"), 2)
    eventually(lambda: read().get("status", {}).get("replicas"), 2)
    assert "none does not" in eventually(lambda: condition(broken(), "Provisioning"))["message"]

    path = cluster.path("capacitybuffers/web", f"/apis/{BUFFERS}")
    cluster.lab.api("PATCH", path, {"spec": {"limits": {"cpu": 12}}})
    eventually(lambda: len(cluster.powered()), 2)


@pytest.mark.machines(3)
def test_coscheduled_pods_wake_their_nodes_once_all_of_them_exist(cluster):
    cluster.sleeping_pool()
    create(cluster, COSCHEDULING, "PodGroup", "train", minMember=2)
    template = cluster.template("train", 8, restartPolicy="Never")
    template["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = "train"
    cluster.add("/apis/batch/v1", "jobs", "train", {"parallelism": 1, "template": template})
    eventually(lambda: "only 1 of its 2 pods exist" in explain(cluster, "job/train"))
    stays(cluster.powered, [])
    path = cluster.path("jobs/train", "/apis/batch/v1")
    cluster.lab.api("PATCH", path, {"spec": {"parallelism": 2}})
    eventually(lambda: len(cluster.homes("train")), 2)
    assert cluster.resets().count(ON) == 2


@pytest.mark.machines(3)
def test_a_workload_with_a_broken_template_does_not_stop_the_forecast_for_the_next(cluster):
    cluster.sleeping_pool()
    group = {"flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 99}]}]}
    active = {"type": "Active", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    meta = {"name": "any", "annotations": {"wattnap.io/wake-ahead": "true"}}
    for kind, within, spec in (
        ("ResourceFlavor", "", {"topologyName": "racks"}),
        ("ClusterQueue", "", {"resourceGroups": [group]}),
        ("LocalQueue", f"/namespaces/{cluster.name}", {"clusterQueue": "any"}),
    ):
        path = f"/apis/{KUEUE}{within}/{kind.lower()}s"
        body = {"apiVersion": KUEUE, "kind": kind, "metadata": meta, "spec": spec}
        eventually(partial(cluster.lab.api, "POST", path, body))
        cluster.lab.api("PATCH", f"{path}/any/status", {"status": {"conditions": [active]}})
    for name, cpu in {"vast": "1e400", "sound": 8}.items():
        sets = [{"count": 2, "template": cluster.template(name, cpu, annotations={})}]
        create(cluster, KUEUE, "Workload", name, queueName="any", podSets=sets)
    eventually(lambda: [cluster.reason(node) for node in cluster.nodes].count("Gang"), 2)
    assert cluster.resets().count(ON) == 2
