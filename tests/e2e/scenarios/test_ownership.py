"""Which machines Wattnap may switch, and how it hands them back."""

import uuid

import pytest

from support.cluster import GROUP, ON, SHUTDOWN, TEST_LABEL, eventually, stays
from wattnap_sim.lab.lab import NAMESPACE

CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"


def add_device(cluster, name, node, url):
    spec = {"nodeName": node, "redfish": {"url": url, "secretName": "lab-bmc"}}
    cluster.create("PowerDevice", "powerdevices", name, spec)


@pytest.mark.machines(4)
def test_a_node_that_runs_the_control_plane_or_a_replica_of_the_operator_never_sleeps(cluster):
    labelled, with_etcd, with_replica, ordinary = cluster.nodes
    cluster.edit_node(labelled, labels={CONTROL_PLANE_ROLE: ""})
    static = {"kubernetes.io/config.mirror": "hash"}
    etcd = cluster.template("etcd", nodeName=with_etcd, annotations=static)
    etcd["metadata"] |= {"name": "etcd", "labels": {"component": "etcd"}}
    cluster.lab.api("POST", "/api/v1/namespaces/kube-system/pods", etcd)
    replica = cluster.settle("replica", with_replica)
    ours = {"metadata": {"labels": {"app.kubernetes.io/part-of": "wattnap"}}}
    cluster.lab.api("PATCH", cluster.path(f"pods/{replica}"), ours)
    cluster.pool()

    cluster.reach("Asleep", ordinary)
    reasons = [cluster.reason(node) for node in (labelled, with_etcd, with_replica)]
    assert reasons == ["ControlPlane", "ControlPlane", "RunsOperator"]
    assert cluster.resets() == [SHUTDOWN]


@pytest.mark.machines(1)
def test_the_node_under_the_leader_never_sleeps_even_without_a_control_plane_label(cluster):
    own = "control-plane"
    add_device(cluster, own, own, cluster.lab.bmc_url(own))
    cluster.edit_node(own, labels={CONTROL_PLANE_ROLE: None, TEST_LABEL: cluster.name})

    cluster.sleeping_pool()

    eventually(
        lambda: (cluster.device(own)["pool"], cluster.reason(own)), (cluster.name, "RunsOperator")
    )
    assert (cluster.phase(own), cluster.marks(own)) == ("Awake", set())
    cluster.edit_node(own, labels={CONTROL_PLANE_ROLE: ""})


@pytest.mark.machines(1)
@pytest.mark.parametrize("change", ["pool deleted", "set to Observe", "node relabelled"])
def test_a_sleeper_that_is_no_longer_enforced_wakes_with_only_the_marks_of_others(cluster, change):
    [node] = cluster.nodes
    theirs = {"key": "example.com/team", "effect": "NoSchedule"}
    cluster.edit_node(node, annotations={"example.com/rack": "7"}, taints=[theirs])
    cluster.sleeping_pool()
    eventually(lambda: cluster.marks(node), {"phase", "asleep"})

    if change == "pool deleted":
        cluster.lab.api("DELETE", f"{GROUP}/powerpools/{cluster.name}")
    elif change == "set to Observe":
        cluster.edit("powerpools", cluster.name, mode="Observe")
    else:
        cluster.edit_node(node, labels={TEST_LABEL: None})

    cluster.reach("Awake", node)
    eventually(lambda: cluster.marks(node), set())
    eventually(lambda: cluster.get("powerdevices", node)["metadata"].get("finalizers"), None)
    assert cluster.resets() == [SHUTDOWN, ON]
    assert cluster.node(node)["spec"]["taints"] == [theirs]
    assert cluster.node(node)["metadata"]["annotations"]["example.com/rack"] == "7"


@pytest.mark.machines(2)
def test_a_node_that_two_pools_select_does_not_sleep_and_both_report_it(cluster):
    contested, undisputed = cluster.nodes
    cluster.pool("rival", nodes=[contested], mode="Observe")
    cluster.pool()
    cluster.edit("powerpools", "rival", mode="Enforce")

    cluster.reach("Asleep", undisputed)
    for pool in ("rival", cluster.name):
        eventually(lambda p=pool: cluster.readiness("powerpools", p), ("False", "PoolConflict"))
    eventually(lambda: cluster.reason(contested), "PoolConflict")
    assert cluster.resets(contested) == []


@pytest.mark.machines(4)
def test_devices_that_name_one_node_or_one_bmc_do_not_sleep_and_each_reports_it(cluster):
    named_twice, owner, intruder, ordinary = cluster.nodes
    add_device(cluster, "twin", named_twice, cluster.lab.bmc_url("twin"))
    cluster.edit("powerdevices", intruder, redfish={"url": cluster.lab.bmc_url(owner) + "/"})
    cluster.pool()

    cluster.reach("Asleep", ordinary)
    for device in ("twin", named_twice, owner, intruder):
        eventually(
            lambda d=device: cluster.readiness("powerdevices", d), ("False", "DeviceConflict")
        )
    assert cluster.resets() == [SHUTDOWN]


@pytest.mark.machines(4)
def test_a_machine_is_powered_off_only_if_its_bmc_has_the_uuid_of_its_node(cluster):
    mistyped, busy, anonymous, byte_swapped = cluster.nodes
    lab = cluster.lab
    cluster.pod("precious", nodeName=busy)
    lab.api("DELETE", f"{GROUP}/powerdevices/{busy}")
    cluster.edit("powerdevices", mistyped, redfish={"url": lab.bmc_url(busy)})
    lab.set_faults(anonymous, no_uuid=True)
    swapped = uuid.UUID(bytes=uuid.UUID(lab.machines()[byte_swapped].uuid).bytes_le)
    lab.set_faults(byte_swapped, reported_uuid=str(swapped).upper())
    cluster.pool()

    cluster.reach("Asleep", byte_swapped)
    for node, reason in ((mistyped, "IdentityMismatch"), (anonymous, "IdentityUnverified")):
        eventually(lambda node=node: cluster.readiness("powerdevices", node), ("False", reason))
        eventually(lambda node=node: (cluster.reason(node), cluster.marks(node)), (reason, set()))
    assert cluster.resets() == [SHUTDOWN]


@pytest.mark.machines(1)
def test_deleting_the_device_of_a_sleeper_wakes_it_first(cluster):
    [node] = cluster.nodes
    path = f"{GROUP}/powerdevices/{node}"
    assert "finalizers" not in cluster.lab.api("GET", path)["metadata"]
    cluster.sleeping_pool()
    cluster.lab.set_faults(node, never_boots=True)

    assert cluster.lab.api("DELETE", path)["metadata"]["finalizers"] == ["wattnap.io/wake-first"]

    eventually(cluster.powered)
    stays(lambda: cluster.exists(path), True, 1)
    cluster.lab.set_faults(node)
    eventually(lambda: cluster.exists(path), False)
    eventually(lambda: cluster.marks(node), set())
    assert cluster.resets() == [SHUTDOWN, ON]


@pytest.mark.machines(7)
def test_a_dangling_reference_stops_sleeping_in_its_own_pool_until_it_is_mended(cluster):
    no_policy, no_profile, neighbour_1, no_secret, neighbour_2, *sound = cluster.nodes
    cluster.edit("powerdevices", no_profile, profile="later")
    cluster.edit("powerdevices", no_secret, redfish={"secretName": "later"})
    for device, reason in ((no_profile, "ProfileNotFound"), (no_secret, "SecretNotFound")):
        eventually(lambda d=device: cluster.readiness("powerdevices", d), ("False", reason))
    cluster.pool("policy", nodes=[no_policy], policy="later")
    cluster.pool("profile", nodes=[no_profile, neighbour_1])
    cluster.pool("secret", nodes=[no_secret, neighbour_2])
    cluster.pool("sound", nodes=sound)

    def readiness():
        return [cluster.readiness("powerpools", p) for p in ("policy", "profile", "secret")]

    cluster.reach("Asleep", *sound)
    assert readiness() == [("False", f"{kind}NotFound") for kind in ("Policy", "Profile", "Secret")]
    eventually(lambda: cluster.readiness("powerpools", "sound"), ("True", "Ready"))
    assert cluster.resets() == [SHUTDOWN] * 2

    cluster.policy("later")
    cluster.create(
        "PowerProfile", "powerprofiles", "later", cluster.get("powerprofiles", "lab")["spec"]
    )
    secrets = f"/api/v1/namespaces/{NAMESPACE}/secrets"
    data = cluster.lab.api("GET", f"{secrets}/lab-bmc")["data"]
    cluster.lab.api("POST", secrets, {"metadata": {"name": "later"}, "data": data})

    cluster.reach("Asleep", *cluster.nodes)
    eventually(readiness, [("True", "Ready")] * 3)
