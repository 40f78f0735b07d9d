"""Objects that the API server accepts and Wattnap cannot work with, and CRDs that are missing."""

import pytest

from support.cluster import eventually, stays
from support.paths import ROOT

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def set_aside(cluster, kind):
    return cluster.metric("wattnap_objects_set_aside", kind=kind)


def warnings(cluster, kind, name):
    query = f"reason=SetAside,type=Warning,involvedObject.kind={kind},involvedObject.name={name}"
    events = cluster.lab.api("GET", f"/api/v1/events?fieldSelector={query}")["items"]
    return [event["message"] for event in events]


def operator_ids(lab):
    return [process.pid for process in lab.processes("operator")]


@pytest.mark.machines(3)
def test_nodes_sleep_beside_a_pod_a_schedule_and_a_job_that_are_set_aside(cluster):
    taken, empty, follower = cluster.nodes
    cluster.pod("huge", "1e400", nodeSelector={"kubernetes.io/hostname": taken})
    series = [{"start": "0001-01-01T00:00:00+14:00", "step": "1h", "values": [1]}]
    ancient = {"type": "Price", "unit": "EUR/MWh", "timeZone": "Pacific/Kiritimati"}
    cluster.create("EnergySchedule", "energyschedules", "ancient", ancient | {"series": series})
    template = cluster.template("dated", restartPolicy="Never")
    template["metadata"]["creationTimestamp"] = "0000-06-01T00:00:00Z"
    cluster.add("/apis/batch/v1", "jobs", "dated", {"suspend": True, "template": template})
    cluster.policy("follower")
    cluster.edit("energypolicies", "follower", priceSchedule="ancient")
    cluster.pool("follower", nodes=[follower], policy="follower")
    cluster.pool(nodes=[taken, empty])

    cluster.reach("Asleep", empty)
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("True", "Ready"))
    eventually(lambda: cluster.readiness("powerpools", "follower"), ("False", "SetAside"))
    assert cluster.resets(follower) == []
    for kind, name in (("Pod", "huge"), ("EnergySchedule", "ancient"), ("Job", "dated")):
        eventually(lambda kind=kind, name=name: len(warnings(cluster, kind, name)), 1)
        assert set_aside(cluster, kind) == 1
    assert "ancient is set aside" in cluster.wattnap("explain", follower).stdout

    now = [series[0] | {"start": "2020-01-01T00:00:00Z", "step": "36500d"}]
    cluster.edit("energyschedules", "ancient", series=now)
    cluster.lab.api("DELETE", cluster.path("pods/huge"))
    cluster.reach("Asleep", *cluster.nodes)
    assert (set_aside(cluster, "Pod"), set_aside(cluster, "EnergySchedule")) == (0, 0)


@pytest.mark.machines(2)
def test_nodes_wake_and_sleep_beside_a_daemon_set_and_a_pod_that_are_set_aside(cluster):
    cluster.sleeping_pool()
    cluster.daemon_set("huge", "1e400")
    cluster.pod("vast", "1e1000000", schedulerName="none")
    eventually(lambda: warnings(cluster, "DaemonSet", "huge") and warnings(cluster, "Pod", "vast"))

    cluster.lab.kill_operator()
    cluster.pod("web")
    eventually(lambda: cluster.homes("web"))
    for command in (["doctor"], ["explain", "pod/vast", "-n", cluster.name]):
        result = cluster.wattnap(*command)
        assert result.returncode == 0, result.stderr
        assert f"the Pod {cluster.name}/vast is set aside" in result.stderr
    cluster.lab.api("DELETE", cluster.path("pods/web"))
    cluster.reach("Asleep", *cluster.nodes)
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("True", "Ready"))


@pytest.mark.machines(2)
def test_without_a_crd_it_keeps_running_starts_and_wakes_nodes(cluster):
    lab, (first, second) = cluster.lab, cluster.nodes
    cluster.sleeping_pool()
    before = operator_ids(lab)
    lab.api("DELETE", f"{CRDS}/energypolicies.wattnap.io")
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("False", "CRDMissing"))
    cluster.hold(first)
    cluster.reach("Awake", first)
    stays(lambda: operator_ids(lab), before)

    lab.kill_operator()
    cluster.hold(second)
    cluster.reach("Awake", second)

    (crd,) = (ROOT / "crds").glob("*energypolicies*")
    lab.kubectl("apply", "--server-side", "-f", str(crd))
    eventually(lambda: cluster.policy(cluster.name) or True)
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("True", "Ready"))
    # Only kopf writes this, so it has started too.
    watts = {"offWatts": 5, "idleWatts": 100, "busyWatts": 200}
    cluster.create("PowerProfile", "powerprofiles", "late", watts | {"bootTime": "1m"})
    eventually(lambda: cluster.get("powerprofiles", "late").get("status", {}).get("breakEvenTime"))
