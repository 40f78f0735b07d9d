"""The fake kubelets on the real control plane. Each test has a machine of its own."""

import pytest

from support.cluster import eventually
from support.lab_checks import PODS, is_ready, reach
from wattnap.errors import BadInputError
from wattnap.kube.client.bound_pods import MANY_PODS, bound_pods
from wattnap.kube.client.rest import ApiError, connect
from wattnap_sim.lab.lab import Lab, MachineSpec

GPU = "example.com/gpu"
QUICK = {"boot_seconds": 0.2, "shutdown_seconds": 0.1}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    names = ("plain", "loaded", "cycled", "daemon", "slow", "marked")
    machines = [MachineSpec(name, **QUICK) for name in names]
    plugin = {"extended_resources": {GPU: 2}, "extended_resources_delay_seconds": 3}
    machines.append(MachineSpec("gpu", labels={"model": "gpu"}, **plugin, **QUICK))
    with Lab.up(tmp_path_factory.mktemp("kubelets"), machines=machines, operator=False) as lab:
        yield lab


def pod_spec(node, cpu="0", **more):
    container = {"name": "c", "image": "none", "resources": {"requests": {"cpu": cpu}}}
    return {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]} | more


def create(lab, name, spec, run_for=None):
    annotations = {"lab.wattnap.io/run-for": run_for} if run_for else {}
    lab.api("POST", PODS, {"metadata": {"name": name, "annotations": annotations}, "spec": spec})
    return lambda: lab.api("GET", f"{PODS}/{name}")


def node(lab, name):
    return lab.api("GET", f"/api/v1/nodes/{name}")


def pods_on(lab, name):
    return lab.api("GET", f"{PODS}?fieldSelector=spec.nodeName={name}")["items"]


def test_each_machine_has_a_node_with_its_uuid_and_a_device(lab):
    for name, machine in lab.machines().items():
        assert node(lab, name)["status"]["nodeInfo"]["systemUUID"] == machine.uuid
        device = lab.api("GET", f"/apis/wattnap.io/v1alpha1/powerdevices/{name}")
        assert device["spec"]["redfish"]["url"] == lab.bmc_url(name)
    assert "control-plane" not in lab.machines()
    assert "wattnap.io/lab" not in node(lab, "control-plane")["metadata"]["labels"]
    assert lab.helm("list", "-q", "-n", "wattnap-system").stdout.split() == ["wattnap"]


def test_a_pod_loads_its_machine_until_its_time_is_up(lab):
    pod = create(lab, "timed", pod_spec("loaded", "4", restartPolicy="Never"), run_for="2s")
    busy = eventually(lambda: (m := lab.machines()["loaded"]).load and m)
    assert (busy.load, busy.watts) == (0.5, (112 + 246) / 2)
    eventually(lambda: pod()["status"]["phase"] == "Succeeded")
    assert lab.machines()["loaded"].load == 0


def test_a_run_time_that_is_no_duration_fails_the_pod_and_says_why(lab):
    pod = create(lab, "typo", pod_spec("plain"), run_for="30")
    eventually(lambda: pod()["status"]["phase"] == "Failed")
    assert "'30' is not a duration" in pod()["status"]["message"]


def test_a_loss_of_power_names_its_pods_and_the_boot_restarts_those_that_may(lab):
    server = create(lab, "server", pod_spec("cycled"))
    once = create(lab, "once", pod_spec("cycled", restartPolicy="Never"))
    eventually(lambda: is_ready(server()) and is_ready(once()))
    boot_id = node(lab, "cycled")["status"]["nodeInfo"]["bootID"]
    lab.press_power("cycled", False, hard=True)
    assert lab.record()[-1].pods == ("default/once", "default/server")
    lab.press_power("cycled", True)
    eventually(lambda: once()["status"]["phase"] == "Failed")
    eventually(lambda: server()["status"]["containerStatuses"][0]["restartCount"] == 1)
    eventually(lambda: node(lab, "cycled")["status"]["nodeInfo"]["bootID"] != boot_id)


def test_a_daemon_pod_deleted_while_off_stays_until_the_boot(lab):
    labels = {"app": "agent"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec("daemon")}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    lab.apply(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "d"}, "spec": spec}
    )
    (first,) = eventually(lambda: [p for p in pods_on(lab, "daemon") if is_ready(p)])
    lab.press_power("daemon", False)
    reach(lab, "daemon", "Off")
    assert (lab.record()[-1].value, lab.record()[-1].pods) == ("Off", ())
    path = f"{PODS}/{first['metadata']['name']}"
    lab.api("DELETE", path)
    # Once a later pod has run elsewhere, the shared watch has seen the deletion too.
    witness = create(lab, "witness", pod_spec("plain"), run_for="0.5s")
    eventually(lambda: witness()["status"]["phase"] == "Succeeded")
    assert lab.api("GET", path)["status"]["phase"] == "Running"
    lab.press_power("daemon", True)
    uid = first["metadata"]["uid"]
    eventually(lambda: [p["metadata"]["uid"] != uid for p in pods_on(lab, "daemon")] == [True])


def test_a_slow_pod_lingers_until_its_grace_period_ends(lab):
    lab.set_faults("slow", pod_termination_seconds=600)
    pod = create(lab, "slow", pod_spec("slow", terminationGracePeriodSeconds=3))
    eventually(lambda: is_ready(pod()))
    lab.api("DELETE", f"{PODS}/slow")
    witness = create(lab, "quick", pod_spec("plain"))
    eventually(lambda: is_ready(witness()))
    assert pod()["status"]["phase"] == "Running"
    eventually(lambda: not pods_on(lab, "slow"))


def test_extended_resources_appear_some_time_after_a_boot(lab):
    assert node(lab, "gpu")["status"]["allocatable"][GPU] == "2"
    lab.press_power("gpu", False, hard=True)
    lab.press_power("gpu", True)
    eventually(lambda: node(lab, "gpu")["status"]["allocatable"][GPU] == "0")
    eventually(lambda: node(lab, "gpu")["status"]["allocatable"][GPU] == "2")


def test_a_node_marked_unknown_comes_back_with_its_labels_and_taints_untouched(lab):
    pod = create(lab, "unready", pod_spec("marked"))
    eventually(lambda: is_ready(pod()))
    lab.press_power("marked", False, hard=True)
    taint = {"key": "mine", "effect": "NoSchedule"}
    marks = {"metadata": {"labels": {"wattnap.io/lab": None}}, "spec": {"taints": [taint]}}
    lab.api("PATCH", "/api/v1/nodes/marked", marks)
    unknown = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    lab.api("PATCH", "/api/v1/nodes/marked/status", unknown)
    lab.api("PATCH", f"{PODS}/unready/status", unknown)
    lab.press_power("marked", True)
    eventually(lambda: is_ready(node(lab, "marked")) and is_ready(pod()))
    assert taint in node(lab, "marked")["spec"]["taints"]
    assert "wattnap.io/lab" not in node(lab, "marked")["metadata"]["labels"]


def test_mistakes_are_reported_with_their_cause(lab):
    with pytest.raises(BadInputError, match="no machine 'node-99'"):
        lab.set_faults("node-99", bmc_down=True)
    with pytest.raises(ApiError, match="not found") as refusal:
        node(lab, "node-99")
    assert refusal.value.status == 404


def test_the_labs_clients_ignore_the_users_kubeconfig(lab, monkeypatch, tmp_path):
    (tmp_path / "config").write_text("not: [a kubeconfig")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    assert lab.kubectl("config", "current-context").stdout.strip() == "wattnap-lab"


def test_leases_and_pods_carry_on_after_the_api_server_restarts(lab):
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/plain"
    lab.kill("kube-apiserver")
    renewed = eventually(lambda: lab.api("GET", lease))["spec"]["renewTime"]
    pod = eventually(lambda: create(lab, "after", pod_spec("plain", nodeName="plain")))
    eventually(lambda: is_ready(pod()))
    eventually(lambda: lab.api("GET", lease)["spec"]["renewTime"] > renewed)


@pytest.mark.parametrize("pods_in_cluster", [0, MANY_PODS])
async def test_a_pod_is_listed_on_its_node_the_moment_it_is_bound(lab, pods_in_cluster):
    node_name, name = f"elsewhere-{pods_in_cluster}", f"just-bound-{pods_in_cluster}"
    async with connect(lab.kubeconfig) as client:
        assert await bound_pods(client, node_name, pods_in_cluster) == []
        spec = pod_spec(node_name, nodeName=node_name)
        await client.create(PODS, {"metadata": {"name": name}, "spec": spec})
        found = await bound_pods(client, node_name, pods_in_cluster)
    assert [pod.metadata.name for pod in found] == [name]
