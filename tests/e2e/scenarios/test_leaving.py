"""Trying Wattnap, losing it and removing it: doctor, observeOnly, emergencies and the uninstall."""

import json
import re
import shutil

import pytest
import yaml

from support.cluster import GROUP, HOSTNAME, add_foreign, eventually, stays
from wattnap.assets import asset_dir
from wattnap_sim.lab.lab import NAMESPACE
from wattnap_sim.lab.nodes.inventory import credentials_in

CHART = asset_dir("charts") / "wattnap"
HOME = f"--namespace={NAMESPACE}"
OPERATOR = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/wattnap"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/wattnap"
GATED = {"schedulingGates": [{"name": "wattnap.io/flexible"}]}
NODE_KWH = (115 - 5.8) * 24 / 1000


def upgrade(lab, *flags, chart=CHART, check=True):
    return lab.helm("upgrade", "wattnap", chart, HOME, "--reuse-values", *flags, check=check)


def stop_operator(lab):
    upgrade(lab, "--set=replicas=0")
    eventually(lambda: not lab.api("GET", LEASE)["spec"].get("holderIdentity"))


def behind_switch(cluster, name):
    profile = {"idleWatts": 48, "busyWatts": 48, "bootTime": "1s", "shutdownTime": "1s"}
    cluster.create("PowerProfile", "powerprofiles", name, profile)
    spec = {"http": cluster.lab.outlet(name), "profile": name}
    cluster.create("PowerDevice", "powerdevices", name, spec)
    for node in cluster.nodes:
        cluster.edit("powerdevices", node, dependsOn=[name])


def traces(cluster, name):
    node = cluster.node(name)
    labels = {k for k, v in node["metadata"]["labels"].items() if "wattnap" in f"{k}={v}"}
    taints = {t["key"] for t in node["spec"].get("taints", ()) if "wattnap" in t["key"]}
    finalizers = cluster.get("powerdevices", name)["metadata"].get("finalizers", ())
    own = {"wattnap.io/lab", "test.wattnap.io/owner"}
    return (cluster.marks(name) | labels | taints | set(finalizers)) - own


@pytest.mark.machines(4)
def test_doctor_prices_each_blocker_and_names_what_sleep_would_disturb(cluster):
    pinned, busy, storage, empty = cluster.nodes
    cluster.pod("bare", nodeName=pinned)
    cluster.pod("big", cpu=5, nodeName=busy)
    spread = {"maxSkew": 9, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    cluster.settle("db", pinned, topologySpreadConstraints=[spread])
    cluster.protect("db")
    cluster.pod("rook-ceph-osd", cpu="100m", nodeName=storage)
    cluster.daemon_set("kured", cpu="10m", tolerations=[{"operator": "Exists"}])
    for name, policy in (("urgent", "PreemptLowerPriority"), ("polite", "Never")):
        body = {"metadata": {"name": name}, "value": 9, "preemptionPolicy": policy}
        cluster.lab.api("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", body)
    down = 'kube_node_status_condition{condition="Ready",status="true"} == 0'
    rules = [{"alert": "NodeDown", "expr": down}, {"alert": "DiskFull", "expr": "disk > 1"}]
    alerts = {"groups": [{"rules": rules}]}
    add_foreign(cluster, "monitoring.coreos.com", "v1", "PrometheusRule", alerts)
    cluster.pool(mode="Observe")
    eventually(lambda: len(cluster.homes("kured")), 4)

    found = cluster.wattnap_json("doctor")
    costs = {
        n["node"]: {b["reason"]: b["kwhPerDay"] for b in n["blockers"]} for n in found["nodes"]
    }
    # Each machine's watts are learned from its meter, and so differ a little from the profile's.
    half, whole = (pytest.approx(NODE_KWH * share, rel=0.15) for share in (0.5, 1))
    assert costs == {
        pinned: {"NoController": half, "DisruptionBudget": half},
        busy: {"NoController": 0},
        storage: {"StorageNode": whole},
        empty: {},
    }
    assert (found["freeKwhPerDay"], found["energySource"]) == (whole, "Modelled")
    disturbed = {each["check"]: each["subject"] for each in found["disturbed"]}
    assert disturbed.keys() == {
        *("ToleratesEverything", "NoPriority", "Preemption", "HostnameSpread"),
        *("ClosedBudget", "Kured", "Rook", "NodeAlerts"),
    }
    assert disturbed["Preemption"] == "PriorityClass urgent"
    assert len(found["disturbed"]) == len(disturbed)
    assert disturbed["NodeAlerts"].endswith("theirs (NodeDown)")
    text = cluster.wattnap("explain", pinned).stdout
    assert re.search(r"db-budget allows no eviction \(1\.\d\d kWh a day, modelled\)", text)
    assert "HostnameSpread" in text
    assert "Rook" not in text


@pytest.mark.machines(2, behind=("edge",))
def test_machines_wake_without_the_operator_and_without_the_api_server(cluster, tmp_path):
    lab, (first, second) = cluster.lab, cluster.nodes
    behind_switch(cluster, "edge")
    cluster.sleeping_pool()
    cluster.reach("Asleep", "edge")
    stop_operator(lab)

    cluster.pod("picky", nodeSelector={HOSTNAME: second})
    cluster.pod("huge", cpu=99)
    picky = cluster.wattnap_json("explain", "pod/picky", "-n", cluster.name)
    assert (picky["reason"], picky["node"]) == ("Wakes", second)
    huge = cluster.wattnap("explain", "pod/huge", "-n", cluster.name).stdout
    assert "no sleeping node has enough cpu" in huge
    assert "no operator holds the Lease" in cluster.wattnap("wake", first).stderr
    assert "no operator is running" in cluster.wattnap("status").stderr
    assert cluster.powered() == []

    inventory = tmp_path / "devices.csv"
    inventory.write_text(cluster.wattnap("devices", "export").stdout)
    login = credentials_in(lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/lab-bmc"))
    (tmp_path / "lab-bmc").mkdir()
    (tmp_path / "lab-bmc/username").write_text(f"{login.username}\n")
    offline = ("wake", first, "--inventory", inventory, "--credentials", tmp_path)
    refused = cluster.wattnap(*offline, "-o", "json")
    assert refused.returncode == 1
    assert "WATTNAP_SECRET_LAB_BMC_PASSWORD" in refused.stdout
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WATTNAP_SECRET_LAB_BMC_PASSWORD", login.password)
        patch.setattr(lab, "kubeconfig", tmp_path / "no-such-cluster")
        woken = cluster.wattnap(*offline)
    assert woken.returncode == 0, woken.stdout + woken.stderr
    assert login.password not in woken.stdout + woken.stderr
    assert cluster.powered() == [first]
    assert cluster.last_time(first, "Booting") >= cluster.last_time("edge", "On") + 1

    devices = cluster.wattnap_json("wake", "--all", "--direct", "--wait=90s")["devices"]
    assert [each["device"] for each in devices if each["poweredOn"]] == [second]
    assert [traces(cluster, node) for node in cluster.nodes] == [{"hold"}, {"hold"}]
    eventually(lambda: cluster.homes("picky"), [second])
    lab.kubectl("taint", "node", second, "wattnap.io/closed:NoSchedule")
    cluster.wattnap_json("wake", first, "--direct", "--wait=90s")
    assert traces(cluster, second) == {"hold"}
    upgrade(lab, "--set=replicas=1")
    eventually(lambda: cluster.reason(first), "Held")
    assert cluster.powered() == cluster.nodes
    # --all held the other tests' nodes too.
    assert first in cluster.wattnap_json("release")["released"]


@pytest.mark.machines(2)
def test_observe_only_runs_without_rights_and_an_upgrade_brings_new_crds(cluster, tmp_path):
    lab, older = cluster.lab, shutil.copytree(CHART, tmp_path / "older")
    crd = yaml.safe_load((older / "definitions/powerpools.yaml").read_text())

    def fields(crd):
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        return schema["properties"]["spec"]["properties"]

    def installed():
        return json.loads(lab.kubectl("get", "crd", "powerpools.wattnap.io", "-ojson").stdout)

    del fields(crd)["minAwakePerZone"]
    (older / "definitions/powerpools.yaml").write_text(json.dumps(crd))
    stop_operator(lab)
    upgrade(lab, "--set=observeOnly=true,replicas=1", chart=older)
    assert "minAwakePerZone" not in fields(installed())
    account = f"--as=system:serviceaccount:{NAMESPACE}:wattnap"
    for right in ("patch nodes", "patch pods", "get secrets", "create pods --subresource=eviction"):
        answer = lab.kubectl("auth", "can-i", *right.split(), account, HOME, check=False)
        assert answer.stdout.strip() == "no", right

    cluster.pod("later", **GATED)
    cluster.pool()
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("False", "ObserveOnly"))
    eventually(lambda: cluster.pool_status().get("wouldSleep"), 2)
    assert cluster.pool_status()["wouldSaveWatts"] == pytest.approx(2 * (115 - 5.8), rel=0.15)
    eventually(lambda: cluster.pool_status()["wattsSource"], "Modelled")
    refused = cluster.wattnap("devices", "test", cluster.nodes[0])
    assert "observeOnly" in " ".join(refused.stdout.split())
    assert cluster.resets() == []

    cluster.clear()
    upgrade(lab, "--set=observeOnly=false", "--wait")
    assert "minAwakePerZone" in fields(installed())


@pytest.mark.machines(3, behind=("rack",))
def test_an_uninstall_wakes_everything_and_leaves_no_mark_or_names_what_did_not_wake(cluster):
    lab, (stubborn, willing, held) = cluster.lab, cluster.nodes
    behind_switch(cluster, "rack")
    cluster.hold(held)
    cluster.pool()
    cluster.reach("Asleep", stubborn, willing)
    values = lab.helm("get", "values", "wattnap", HOME).stdout.partition("\n")[2]
    assert "could not wake" in upgrade(lab, "--set=observeOnly=true", check=False).stderr
    specs = {name: cluster.get("powerdevices", name)["spec"] for name in cluster.nodes}

    lab.set_faults(stubborn, bmc_down=True)
    assert lab.helm("uninstall", "wattnap", HOME, check=False).returncode == 1
    (log,) = lab.dir.glob("logs/pod-retire-*.log")
    assert f"did not wake:\n  {stubborn}: " in log.read_text()
    assert lab.api("GET", OPERATOR)["spec"]["replicas"] == 1
    assert "hold" in cluster.marks(willing)
    lab.set_faults(stubborn)
    cluster.reach("Awake", *cluster.nodes)
    for node in cluster.nodes:
        cluster.edit_node(node, annotations={"wattnap.io/hold": None})
    cluster.reach("Asleep", *cluster.nodes, "rack")

    # Helm upgrades no release whose uninstall has begun.
    lab.api("PATCH", OPERATOR, {"spec": {"replicas": 0}})
    eventually(lambda: not lab.api("GET", LEASE)["spec"].get("holderIdentity"))
    cluster.pod("later", **GATED)
    cluster.hold(held)
    lab.helm("uninstall", "wattnap", HOME)
    assert cluster.powered() == cluster.nodes
    assert lab.outlets()["rack"]
    assert [traces(cluster, node) for node in cluster.nodes] == [set()] * 3
    assert not cluster.get("powerdevices", "rack")["metadata"].get("finalizers")
    eventually(lambda: cluster.homes("later"))
    assert specs == {name: cluster.get("powerdevices", name)["spec"] for name in cluster.nodes}
    assert cluster.get("powerpools", cluster.name)["spec"]["mode"] == "Enforce"
    assert not cluster.exists(LEASE)
    stays(cluster.powered, cluster.nodes, seconds=0.5)

    # With its CRDs gone too, the cluster is as it was before Wattnap.
    lab.kubectl("delete", "crds", "--selector=app.kubernetes.io/part-of=wattnap")
    assert not cluster.exists(f"{GROUP}/powerpools")
    add_foreign(cluster, "cluster.x-k8s.io", "v1beta1", "MachineHealthCheck", {})
    report = cluster.wattnap("doctor").stdout
    assert f"pod {cluster.name}/later has no controller" in report
    assert f"MachineHealthCheck {cluster.name}/theirs" in report
    lab.helm("install", "wattnap", CHART, HOME, "--values=-", "--set=replicas=0", stdin=values)
    eventually(lambda: cluster.exists(f"{GROUP}/powerpools"))
