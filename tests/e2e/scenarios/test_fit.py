"""Wakes and power-offs that depend on startup taints, admission, volumes and devices."""

import time
import uuid

import pytest

from support.cluster import HOSTNAME, ON, SHUTDOWN, eventually, stays

STORAGE, DEVICES = "/apis/storage.k8s.io/v1", "/apis/resource.k8s.io/v1"
VOLUMES = "/api/v1/persistentvolumes"
KNOWN, UNKNOWN = "readiness.k8s.io/network-not-ready", "example.com/warming-up"


def set_taint(cluster, name, key, present=True):
    def attempt():
        node = cluster.node(name)
        taints = [each for each in node["spec"].get("taints", ()) if each["key"] != key]
        taints += [{"key": key, "effect": "NoSchedule"}] * present
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "spec": {"taints": taints}}
        return cluster.lab.api("PATCH", f"/api/v1/nodes/{name}", patch)

    eventually(attempt)


def create(cluster, path, name, **body):
    cluster.lab.api("POST", path, {"metadata": {"name": name}} | body)


def disk(cluster, name):
    """Bind a claim to a volume of the test's own CSI driver. Returns the volume for a pod."""
    size, volume = {"storage": "1Gi"}, f"{cluster.name}-{name}"
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    source = {"capacity": size, "csi": {"driver": cluster.name, "volumeHandle": name}}
    create(cluster, VOLUMES, volume, spec=spec | source)
    eventually(
        lambda: cluster.lab.api("GET", f"{VOLUMES}/{volume}")["status"]["phase"], "Available"
    )
    claim = spec | {"resources": {"requests": size}, "volumeName": volume}
    cluster.add("/api/v1", "persistentvolumeclaims", name, claim)
    path = cluster.path(f"persistentvolumeclaims/{name}")

    def phase():
        # A binding that met a conflict is otherwise tried again only after 15 seconds.
        touch = {"metadata": {"annotations": {"test.wattnap.io/touched": str(uuid.uuid4())}}}
        cluster.lab.api("PATCH", path, touch)
        time.sleep(0.2)
        return cluster.lab.api("GET", path)["status"]["phase"]

    eventually(phase, "Bound")
    return {"name": "data", "persistentVolumeClaim": {"claimName": name}}


def attached(cluster, node):
    """How many volumes are attached to the node, and how many it says are in use."""
    items = cluster.lab.api("GET", f"{STORAGE}/volumeattachments")["items"]
    count = sum(it["spec"]["nodeName"] == node and it["status"]["attached"] for it in items)
    return count, len(cluster.node(node)["status"].get("volumesInUse", ()))


def offer_device(cluster, node):
    """Give the node one device, which the template `one-gpu` asks for."""
    if not cluster.exists(DEVICES):
        pytest.skip("device classes came with Kubernetes 1.34")
    driver = f"{cluster.name}.example.com"
    if not cluster.exists(f"{DEVICES}/deviceclasses/{cluster.name}"):
        selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
        create(cluster, f"{DEVICES}/deviceclasses", cluster.name, spec={"selectors": selectors})
        request = {"name": "gpu", "exactly": {"deviceClassName": cluster.name}}
        wanted = {"spec": {"devices": {"requests": [request]}}}
        cluster.add(DEVICES, "resourceclaimtemplates", "one-gpu", wanted)
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": [{"name": "gpu-0"}]}
    create(cluster, f"{DEVICES}/resourceslices", node, spec=spec)
    return [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]


def assert_one_node_serves_once_the_taint_is_lifted(cluster, node, key):
    boot_id = cluster.lab.machines()[node].boot_id
    eventually(lambda: cluster.node(node)["status"]["nodeInfo"]["bootID"], boot_id)
    eventually(lambda: key in cluster.device(node).get("newTaints", ()))
    stays(cluster.powered, [node], 1.5)
    set_taint(cluster, node, key, present=False)
    eventually(lambda: cluster.homes("work"), [node])
    assert cluster.resets().count(ON) == 1
    eventually(lambda: cluster.device(node).get("startupTaints"), [key])


@pytest.mark.machines(3)
@pytest.mark.parametrize("key", [KNOWN, UNKNOWN])
def test_a_taint_that_is_set_at_boot_wakes_no_second_node(cluster, key):
    cluster.sleeping_pool()
    for node in cluster.nodes:
        cluster.lab.set_faults(node, never_boots=True)
    cluster.deployment("work", cpu=5)
    [booting] = eventually(cluster.powered)
    set_taint(cluster, booting, key)
    cluster.lab.set_faults(booting)
    assert_one_node_serves_once_the_taint_is_lifted(cluster, booting, key)


@pytest.mark.machines(3)
@pytest.mark.parametrize(
    ("key", "named", "reason"),
    [(KNOWN, [], "PendingPod"), (UNKNOWN, ["example.com/warm"], "PendingPod"), (UNKNOWN, [], "")],
)
def test_a_startup_taint_that_is_set_on_sleepers_lets_one_wake(cluster, key, named, reason):
    cluster.sleeping_pool(startupTaints=named)
    for node in cluster.nodes:
        set_taint(cluster, node, key)
        cluster.lab.set_faults(node, never_boots=True)
    stays(cluster.powered, [], 1)
    cluster.deployment("work", cpu=5)
    [booting] = eventually(cluster.powered)
    assert cluster.reason(booting) == (reason or "UnmodelledConstraint")
    cluster.lab.set_faults(booting)
    assert_one_node_serves_once_the_taint_is_lifted(cluster, booting, key)


@pytest.mark.machines(3)
def test_a_daemon_set_with_requests_from_a_limit_range_leaves_no_room_and_nothing_wakes(cluster):
    cluster.sleeping_pool()
    limits = [{"type": "Container", "defaultRequest": {"cpu": "1"}}]
    cluster.add("/api/v1", "limitranges", "defaults", {"limits": limits})
    template = cluster.template("logs")
    del template["spec"]["containers"][0]["resources"]
    spec = {"selector": {"matchLabels": {"app": "logs"}}, "template": template}
    cluster.add("/apis/apps/v1", "daemonsets", "logs", spec)
    stays(cluster.powered, [], 1)
    cluster.pod("large", cpu=7.5)

    assert "DaemonSets" in eventually(lambda: cluster.events("large").get("NoNodeFits"))
    assert ON not in cluster.resets()


@pytest.mark.machines(5)
def test_six_volumes_wake_three_nodes_at_once_though_sleepers_lose_their_drivers(cluster):
    def register(node):
        driver = {"name": cluster.name, "nodeID": node, "allocatable": {"count": 2}}
        create(cluster, f"{STORAGE}/csinodes", node, spec={"drivers": [driver]})

    for node in cluster.nodes:
        register(node)
    volumes = [disk(cluster, f"data-{number}") for number in range(6)]
    cluster.sleeping_pool()
    for node in cluster.nodes:
        cluster.lab.api("DELETE", f"{STORAGE}/csinodes/{node}")
        cluster.lab.set_faults(node, never_boots=True)
    for number, volume in enumerate(volumes):
        cluster.pod(f"db-{number}", cpu=0.1, volumes=[volume])

    eventually(lambda: len(cluster.powered()), 3)
    woken = cluster.powered()
    for node in woken:
        register(node)
    for node in woken:
        cluster.lab.set_faults(node)
    eventually(
        lambda: sorted(n for i in range(6) for n in cluster.homes(f"db-{i}")), sorted(woken * 2)
    )
    assert cluster.resets().count(ON) == 3
    assert not any("NoNodeFits" in cluster.events(f"db-{number}") for number in range(6))


@pytest.mark.machines(3)
def test_only_the_sleeper_with_the_device_wakes_though_its_slice_is_gone(cluster):
    with_device = cluster.nodes[-1]
    claims = offer_device(cluster, with_device)
    cluster.sleeping_pool()
    cluster.lab.api("DELETE", f"{DEVICES}/resourceslices/{with_device}")
    cluster.deployment("train", resourceClaims=claims)

    eventually(lambda: cluster.reason(with_device), "WarmingUp")
    offer_device(cluster, with_device)
    eventually(lambda: cluster.homes("train"), [with_device])
    assert cluster.resets().count(ON) == 1


@pytest.mark.machines(3)
def test_a_pod_with_a_volume_and_a_device_moves_to_the_node_that_has_another(cluster):
    source, without, home = cluster.nodes
    offer_device(cluster, home)
    claims = offer_device(cluster, source)
    for node in (without, home):
        cluster.pod(f"anchor-{node}", nodeName=node)
        cluster.edit_node(node, unschedulable=True)
    cluster.settle("train", source, resourceClaims=claims, volumes=[disk(cluster, "data")])
    eventually(lambda: attached(cluster, source), (1, 1))
    for node in (without, home):
        cluster.edit_node(node, unschedulable=None)
    cluster.pool(drain={"preset": "Standard"})

    cluster.reach("Asleep", source)
    eventually(lambda: cluster.homes("train"), [home])
    eventually(lambda: (attached(cluster, source), attached(cluster, home)), ((0, 0), (1, 1)))


@pytest.mark.machines(3)
def test_a_node_is_powered_off_only_once_its_volumes_are_detached(cluster):
    slow, stuck, with_daemon = cluster.nodes
    cluster.lab.set_faults(slow, never_detaches=True)
    cluster.lab.set_faults(stuck, never_detaches=True)
    for node in (slow, stuck):
        cluster.pod(node, nodeName=node, volumes=[disk(cluster, node)])
    there = {HOSTNAME: with_daemon}
    cluster.daemon_set("agent", nodeSelector=there, volumes=[disk(cluster, "agent")])
    eventually(lambda: [attached(cluster, node) for node in cluster.nodes], [(1, 1)] * 3)
    for node in (slow, stuck):
        cluster.lab.api("DELETE", cluster.path(f"pods/{node}"))
    cluster.pool("patient", nodes=[slow, with_daemon])
    cluster.pool("hasty", nodes=[stuck], drainTimeout="3s")

    cluster.reach("Asleep", with_daemon)
    given_up = eventually(lambda: cluster.events(stuck, "PowerDevice").get("VolumesAttached"))
    assert f"{cluster.name}-{stuck}" in given_up
    cluster.reach("Draining", slow)
    assert cluster.resets(slow, stuck) == []

    cluster.lab.set_faults(slow, detach_seconds=0.5)
    cluster.reach("Asleep", slow)
    assert attached(cluster, slow) == (0, 0)
    assert (cluster.resets(slow), cluster.resets(stuck)) == ([SHUTDOWN], [])


@pytest.mark.machines(1)
def test_attachments_are_read_once_more_just_before_the_power_off(cluster):
    # Stopping is past every decision made from the cache. A slow BMC holds that moment open.
    [node] = cluster.nodes
    cluster.lab.set_faults(node, bmc_delay_seconds=4)
    cluster.pool()
    cluster.reach("Stopping", node)
    spec = {"attacher": cluster.name, "nodeName": node, "source": {"persistentVolumeName": "late"}}
    create(cluster, f"{STORAGE}/volumeattachments", node, spec=spec)
    cluster.lab.set_faults(node)

    eventually(lambda: "VolumesAttached" in cluster.events(node, "PowerDevice"))
    assert cluster.resets() == []


@pytest.mark.machines(3)
def test_a_pod_stays_if_a_new_limit_range_would_make_its_replacement_too_large(cluster):
    anchored, grown, movable = cluster.nodes
    cluster.pod("anchor", cpu=4, nodeName=anchored)
    template = cluster.template("grown", prefer=grown)
    template["spec"]["containers"].append({"name": "helper", "image": "none"})
    spec = {"selector": {"matchLabels": {"app": "grown"}}, "template": template}
    cluster.add("/apis/apps/v1", "deployments", "grown", spec)
    eventually(lambda: cluster.homes("grown"), [grown])
    before = cluster.pod_names("grown")
    limits = [{"type": "Container", "defaultRequest": {"cpu": "6500m"}}]
    cluster.add("/api/v1", "limitranges", "defaults", {"limits": limits})
    cluster.settle("movable", movable)
    cluster.pool()

    cluster.reach("Asleep", movable)
    stays(lambda: cluster.pod_names("grown"), before)
    assert cluster.resets() == [SHUTDOWN]
