"""`lab attach` as the chart's simulator Deployment, which also exercises the pod runner."""

import subprocess
import sys

import pytest

from support.cluster import eventually
from support.lab_checks import PODS, is_ready, processes_in, reach
from wattnap_sim.lab.lab import NAMESPACE, Lab

CHART_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
SIMULATOR = f"{CHART_PODS}?labelSelector=app.kubernetes.io/component=simulator"
DEVICES = "/apis/wattnap.io/v1alpha1/powerdevices"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    values = {"simulator": {"enabled": True, "nodes": 3}}
    with Lab.up(tmp_path_factory.mktemp("attach"), 0, operator=False, values=values) as lab:
        yield lab


def simulator(lab):
    pods = lab.api("GET", SIMULATOR)["items"]
    live = (pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"])
    return next(live, None)


def attach(lab, *arguments):
    command = [sys.executable, "-m", "wattnap", "lab", "attach", f"--kubeconfig={lab.kubeconfig}"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=90)


def run_to_end(lab, name, container, labels):
    spec = {"nodeName": "control-plane", "restartPolicy": "Never"}
    spec["containers"] = [{"name": "c", "image": "none"} | container]
    metadata = {"name": name, "labels": labels, "annotations": {"lab.wattnap.io/run-for": "0s"}}
    lab.api("POST", CHART_PODS, {"metadata": metadata, "spec": spec})

    def ended():
        statuses = lab.api("GET", f"{CHART_PODS}/{name}")["status"].get("containerStatuses", ())
        return statuses and statuses[0]["state"].get("terminated")

    return eventually(ended)["exitCode"]


def test_attached_machines_run_pods_under_the_charts_rbac(lab):
    assert list(lab.machines()) == ["node-01", "node-02", "node-03"]
    spec = {"containers": [{"name": "c", "image": "none"}]}
    lab.api("POST", PODS, {"metadata": {"name": "web"}, "spec": spec})
    eventually(lambda: is_ready(lab.api("GET", f"{PODS}/web")))
    lab.api("DELETE", f"{PODS}/web")
    eventually(lambda: not lab.api("GET", PODS)["items"])
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
    eventually(lambda: lab.api("GET", f"{leases}/node-03"))


def test_a_killed_simulator_is_restarted_and_its_sleepers_stay_off(lab):
    lab.press_power("node-02", False)
    reach(lab, "node-02", "Off")
    node = "/api/v1/nodes/node-02"
    eventually(lambda: "lab.wattnap.io/powered" in lab.api("GET", node)["metadata"]["annotations"])
    before = {name: (m.state, m.uuid, m.boot_id) for name, m in lab.machines().items()}
    lab.kill("simulator")
    eventually(
        lambda: (p := simulator(lab)) and p["status"]["containerStatuses"][0]["restartCount"]
    )
    assert {name: (m.state, m.uuid, m.boot_id) for name, m in lab.machines().items()} == before


def test_a_deleted_pod_is_terminated_and_the_devices_follow_its_successor(lab):
    old, old_url = eventually(lambda: simulator(lab))["metadata"]["name"], lab.bmc_url("node-01")
    hold = {"metadata": {"finalizers": ["example.com/hold"]}}
    lab.api("PATCH", f"{CHART_PODS}/{old}", hold)
    lab.api("DELETE", f"{CHART_PODS}/{old}")
    # It exits with 0 on SIGTERM, where SIGKILL would fail the pod.
    eventually(lambda: lab.api("GET", f"{CHART_PODS}/{old}")["status"]["phase"] == "Succeeded")
    eventually(lambda: simulator(lab))
    url = lab.api("GET", f"{DEVICES}/node-01")["spec"]["redfish"]["url"]
    assert url == lab.bmc_url("node-01") != old_url
    assert sum("attach" in process.cmdline() for process in processes_in(lab.dir)) == 1


def test_a_chart_pod_ends_by_its_exit_code_and_sees_its_own_fields(lab):
    ours = {"app.kubernetes.io/part-of": "wattnap", "flag": "help"}
    field = {"fieldRef": {"fieldPath": "metadata.labels['flag']"}}
    good = {"command": ["wattnap"], "args": ["lab", "--$(FLAG)"]}
    assert (
        run_to_end(lab, "good", good | {"env": [{"name": "FLAG", "valueFrom": field}]}, ours) == 0
    )
    assert run_to_end(lab, "bad", good, ours) == 2


def test_nothing_but_the_charts_wattnap_is_ever_run(lab, tmp_path):
    touch = {"command": ["touch", str(tmp_path / "ran")]}
    assert run_to_end(lab, "other", touch, {"app.kubernetes.io/part-of": "wattnap"}) == 128
    assert not (tmp_path / "ran").exists()
    # This would exit with 2 if it ran.
    assert run_to_end(lab, "stranger", {"command": ["wattnap", "lab", "--nonsense"]}, {}) == 0


def test_attach_refuses_someone_elses_node_before_it_writes_anything(lab):
    lab.api("POST", "/api/v1/nodes", {"metadata": {"name": "real-02"}})
    result = attach(lab, "--nodes=2", "--prefix=real")
    assert result.returncode == 2
    assert "node real-02 exists" in result.stderr
    assert "real-01" not in lab.kubectl("get", "nodes,powerdevices", "-o", "name").stdout


def test_attach_refuses_someone_elses_device(lab):
    spec = {"nodeName": "x", "redfish": {"url": lab.bmc_url("x"), "secretName": "mine"}}
    device = {"apiVersion": "wattnap.io/v1alpha1", "kind": "PowerDevice", "spec": spec}
    lab.apply(device | {"metadata": {"name": "rack-01"}})
    result = attach(lab, "--nodes=1", "--prefix=rack")
    assert result.returncode == 2
    assert "PowerDevice rack-01 exists" in result.stderr


def test_attach_names_a_namespace_that_does_not_exist(lab):
    result = attach(lab, "--prefix=new", "--namespace=typo")
    assert result.returncode == 2
    assert "--namespace: the cluster has no 'typo'" in result.stderr
