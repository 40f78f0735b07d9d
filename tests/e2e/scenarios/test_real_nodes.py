"""What real kubelets, operating systems and their neighbours do around a sleep, acted out."""

import pytest

from support.cluster import ON, SHUTDOWN, add_foreign, eventually, stays
from support.metal3_peer import HOSTS, install_metal3, managed_by_metal3

CHART_VALUES = {"metal3": {"namespaces": ["default"]}}
GPU = "example.com/gpu"


def found_by_doctor(cluster):
    return {each["check"] for each in cluster.wattnap_json("doctor")["disturbed"]}


@pytest.mark.machines(2)
def test_talos_own_cordon_does_not_keep_a_sleeper_from_waking_and_another_is_named(cluster):
    talos, serviced = cluster.nodes
    cluster.sleeping_pool()
    cluster.edit_node(talos, annotations={"talos.dev/cordoned": "true"}, unschedulable=True)
    cluster.edit_node(serviced, unschedulable=True)
    assert "Talos" in cluster.wattnap_json("explain", talos)["cordon"]
    assert "someone else cordoned it" in cluster.wattnap("explain", serviced).stdout

    cluster.deployment("web", 2, cpu=8)
    eventually(lambda: cluster.lab.machines()[talos].state, "Running")
    cluster.edit_node(talos, annotations={"talos.dev/cordoned": None}, unschedulable=None)

    eventually(lambda: cluster.homes("web"), [talos])
    assert (cluster.resets(talos), cluster.resets(serviced)) == ([SHUTDOWN, ON], [SHUTDOWN])


@pytest.mark.machines(1, graceful_node_shutdown=True, shutdown_seconds=1)
def test_a_daemon_that_the_kubelet_ended_gets_its_room_before_the_workload(cluster):
    cluster.daemon_set("agent", cpu=1)
    eventually(lambda: cluster.homes("agent"), cluster.nodes)
    cluster.sleeping_pool()
    eventually(lambda: cluster.pods("agent"), [])

    cluster.deployment("web", 8, cpu=1)

    eventually(lambda: (len(cluster.homes("agent")), len(cluster.homes("web"))), (1, 7))


@pytest.mark.machines(1, extended_resources={GPU: 4}, extended_resources_delay_seconds=20)
def test_gpus_that_are_late_past_the_boot_timeout_are_not_forgotten(cluster):
    [node] = cluster.nodes
    cluster.sleeping_pool(bootTimeout="3s")
    cluster.hold(node)
    cluster.reach("Awake", node)
    cluster.edit_node(node, annotations={"wattnap.io/hold": None})

    eventually(lambda: cluster.reason(node), "ResourcesMissing")
    assert cluster.device(node)["resources"] == {GPU: 4}

    cluster.reach("Asleep", node)
    assert cluster.node(node)["status"]["allocatable"][GPU] == "4"
    cluster.pod("training", requests={GPU: 4})
    eventually(cluster.resets, [SHUTDOWN, ON] * 2)


@pytest.mark.machines(1)
def test_a_status_taint_of_cluster_autoscaler_does_not_rule_out_a_sleeper(cluster):
    [node] = cluster.nodes
    taint = "status-taint.cluster-autoscaler.kubernetes.io/agent-down"
    cluster.lab.kubectl("taint", "node", node, f"{taint}:NoSchedule")
    cluster.sleeping_pool()

    cluster.pod("web")

    eventually(cluster.resets, [SHUTDOWN, ON])
    cluster.lab.kubectl("taint", "node", node, f"{taint}:NoSchedule-")
    eventually(lambda: cluster.homes("web"), [node])


@pytest.mark.machines(1)
def test_metal3_is_told_to_keep_a_machine_on_before_its_node_returns_to_service(cluster):
    [node], lab = cluster.nodes, cluster.lab
    install_metal3(lab)

    def online():
        return lab.api("GET", f"{HOSTS}/{node}")["spec"]["online"]

    with managed_by_metal3(lab, node) as jammed:
        host = {"namespace": "default", "name": node}
        cluster.edit("powerdevices", node, redfish=None, metal3=host)
        cluster.pool(mode="Observe", allowHardPowerOff=True)
        eventually(lambda: cluster.reason(node), "IdentityUnverified")
        tested = cluster.wattnap_json("devices", "test", node, "--confirm-address")
        assert tested["result"] == "Passed"

        jammed.set()
        timeouts = {"shutdownTimeout": "3s", "lateShutdownTimeout": "3s"}
        cluster.edit("powerpools", cluster.name, mode="Enforce", **timeouts)
        eventually(online, False)
        cluster.hold(node)
        cluster.pod("web")
        eventually(lambda: cluster.homes("web"), [node])
        assert online()

        jammed.clear()
        stays(cluster.powered, [node])

    assert "ClusterAPIMetal3" not in found_by_doctor(cluster)
    lab.api("PATCH", f"{HOSTS}/{node}", {"spec": {"consumerRef": {"kind": "Metal3Machine"}}})
    assert "ClusterAPIMetal3" in found_by_doctor(cluster)


@pytest.mark.machines(1, labels={"node.openshift.io/os_id": "rhcos"})
def test_doctor_names_remediation_and_driver_upgrades_until_they_allow_for_sleep(cluster):
    cluster.pool(mode="Observe")
    health = add_foreign(cluster, "remediation.medik8s.io", "v1alpha1", "NodeHealthCheck", {})
    upgrades = {"driver": {"upgradePolicy": {"autoUpgrade": True, "maxUnavailable": "25%"}}}
    gpus = add_foreign(cluster, "nvidia.com", "v1", "ClusterPolicy", upgrades, "clusterpolicies")
    checks = {"NodeHealthCheck", "NvidiaDriverUpgrade", "ShortCertificates"}
    assert found_by_doctor(cluster) & checks == checks

    awake = {"key": "node.kubernetes.io/exclude-disruption", "operator": "DoesNotExist"}
    cluster.lab.api("PATCH", health, {"spec": {"selector": {"matchExpressions": [awake]}}})
    unlimited = {"driver": {"upgradePolicy": {"maxUnavailable": "100%"}}}
    cluster.lab.api("PATCH", gpus, {"spec": unlimited})
    assert found_by_doctor(cluster) & checks == {"ShortCertificates"}
