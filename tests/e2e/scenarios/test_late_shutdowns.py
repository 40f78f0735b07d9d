"""Between the last check and the next boot, nothing starts on a node, and it stays Wattnap's."""

import pytest

from support.cluster import GROUP, HOSTNAME, ON, SHUTDOWN, eventually, stays
from wattnap.kube.client.rest import ApiError

EVERYTHING = [{"operator": "Exists"}]
BINDING = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/wattnap-fence"


def asked_to_shut_down(cluster, node, **pool):
    """The machine has taken the request, and runs on until its faults are cleared."""
    cluster.lab.set_faults(node, shutdown_delay_seconds=3600)
    cluster.pool(nodes=[node], **pool)
    eventually(lambda: cluster.resets(node))


def pod(cluster, name):
    return cluster.lab.api("GET", cluster.path(f"pods/{name}"))


def apply_device_again(cluster, stored):
    cluster.create("PowerDevice", "powerdevices", stored["metadata"]["name"], stored["spec"])


@pytest.mark.machines(1)
def test_a_pod_that_tolerates_the_fence_waits_for_the_next_boot(cluster):
    [node] = cluster.nodes
    asked_to_shut_down(cluster, node, shutdownTimeout="10m")

    cluster.pod("tolerant", tolerations=EVERYTHING)
    cluster.deployment("named", nodeName=node)
    with pytest.raises(ApiError, match=f"Wattnap is shutting down the node {node}"):
        cluster.pod("by-hand", nodeName=node)
    eventually(lambda: "is shutting down" in str(pod(cluster, "tolerant")["status"]))
    assert [each["spec"].get("nodeName") for each in cluster.pods()] == [None]

    cluster.lab.set_faults(node)
    eventually(lambda: cluster.homes("tolerant"), [node])
    assert cluster.resets() == [SHUTDOWN, ON]


@pytest.mark.machines(2)
def test_a_refused_pod_is_demand_for_which_another_node_wakes(cluster):
    stopping, sleeper = cluster.nodes
    cluster.pool("others", nodes=[sleeper])
    cluster.reach("Asleep", sleeper)
    # The node controller's taint keeps this pod off the sleeper, so only a wake can serve it.
    eventually(lambda: "unreachable" in str(cluster.node(sleeper)["spec"]["taints"]))
    asked_to_shut_down(cluster, stopping, shutdownTimeout="10m")

    keys = ("wattnap.io/asleep", "node.kubernetes.io/unschedulable")
    cluster.pod("tolerant", tolerations=[{"key": key, "operator": "Exists"} for key in keys])

    eventually(lambda: cluster.resets(sleeper), [SHUTDOWN, ON])
    cluster.lab.set_faults(stopping)
    eventually(lambda: cluster.homes("tolerant"))


@pytest.mark.machines(1)
def test_a_hold_does_not_lift_the_fence_while_a_shutdown_is_pending(cluster):
    [node] = cluster.nodes
    asked_to_shut_down(cluster, node, shutdownTimeout="3s")
    cluster.reach("Failed", node)

    cluster.hold(node)
    cluster.pod("web")
    stays(lambda: (cluster.homes("web"), "asleep" in cluster.marks(node)), ([], True), seconds=8)
    assert cluster.device(node)["pendingShutdown"]

    cluster.lab.set_faults(node)
    eventually(lambda: cluster.homes("web"), [node])
    assert cluster.lab.machines()[node].boots == 1
    assert "pendingShutdown" not in cluster.device(node)


@pytest.mark.machines(1)
def test_a_deleted_device_stays_until_its_machine_is_seen_on(cluster):
    [node] = cluster.nodes
    cluster.sleeping_pool(bootTimeout="3s")
    cluster.lab.set_faults(node, bmc_down=True)

    cluster.lab.api("DELETE", f"{GROUP}/powerdevices/{node}")
    cluster.reach("Failed", node)
    stays(lambda: cluster.exists(f"{GROUP}/powerdevices/{node}"), True)

    cluster.lab.set_faults(node)
    eventually(lambda: cluster.exists(f"{GROUP}/powerdevices/{node}"), False, 120)
    assert cluster.powered() == [node]
    eventually(lambda: cluster.marks(node), set())


@pytest.mark.machines(1)
def test_a_device_that_is_removed_by_force_and_applied_again_wakes_its_machine(cluster):
    [node] = cluster.nodes
    cluster.sleeping_pool()
    path, stored = f"{GROUP}/powerdevices/{node}", cluster.get("powerdevices", node)
    eventually(lambda: "unreachable" in str(cluster.node(node)["spec"]["taints"]))
    cluster.lab.set_faults(node, bmc_down=True)
    cluster.lab.api("DELETE", path)
    cluster.lab.api("PATCH", path, {"metadata": {"finalizers": None}})
    stays(lambda: "asleep" in cluster.marks(node), True)

    cluster.lab.set_faults(node)
    apply_device_again(cluster, stored)
    cluster.pod("web", nodeSelector={HOSTNAME: node})

    eventually(lambda: cluster.homes("web"), [node])


@pytest.mark.machines(1)
def test_nothing_is_powered_off_while_the_admission_policy_is_not_in_force(cluster):
    [node] = cluster.nodes
    cluster.lab.api("DELETE", BINDING)
    # The API server reloads its policies every second.
    stays(lambda: cluster.exists(BINDING), False, seconds=3)
    cluster.pool()

    events = eventually(lambda: cluster.events(node, "PowerDevice").get("CheckFailed"))
    assert "admission.fence" in events
    assert cluster.resets() == []
