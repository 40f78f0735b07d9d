"""Switches that nodes depend on, and bookings, on a running cluster."""

import json
import time
from datetime import UTC, datetime

import pytest

from support.cluster import GROUP, eventually, stays
from support.commands import wattnap


def switch(cluster, name, *nodes, **spec):
    profile = {"idleWatts": 150, "busyWatts": 150, "bootTime": "2s", "shutdownTime": "1s"}
    cluster.create("PowerProfile", "powerprofiles", name, profile)
    spec |= {"http": cluster.lab.outlet(name), "profile": name}
    cluster.create("PowerDevice", "powerdevices", name, spec)
    for node in nodes:
        cluster.edit("powerdevices", node, dependsOn=[name])


def book(cluster, name, *flags):
    return cluster.wattnap_json("book", name, "-n", cluster.name, *flags)


def declare(cluster, name, **spec):
    head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "Booking", "metadata": {"name": name}}
    spec = {"pool": cluster.name} | spec
    cluster.lab.api("POST", cluster.path("bookings", GROUP), head | {"spec": spec})


def booking(cluster, name):
    return cluster.lab.api("GET", cluster.path(f"bookings/{name}", GROUP)).get("status", {})


@pytest.mark.machines(2, behind=("top",))
def test_a_switch_goes_off_after_its_nodes_and_is_ready_before_one_boots(cluster):
    switch(cluster, "top", *cluster.nodes, offDelay="2s")
    cluster.sleeping_pool()
    cluster.reach("Asleep", "top")
    assert not cluster.lab.outlets()["top"]
    off = max(cluster.last_time(node, "Off") for node in cluster.nodes)
    assert cluster.last_time("top", "Off") >= off + 2

    cluster.pod("web")
    (home,) = eventually(lambda: cluster.homes("web"))
    assert cluster.last_time(home, "Booting") >= cluster.last_time("top", "On") + 1.5
    eventually(lambda: (cluster.powered(), cluster.reason("top")), ([home], "DependedOn"))


@pytest.mark.machines(2)
def test_a_cycle_or_an_unknown_name_is_reported_and_switches_nothing(cluster):
    first, second = cluster.nodes
    cluster.edit("powerdevices", first, dependsOn=[second])
    cluster.edit("powerdevices", second, dependsOn=[first])
    cluster.pool()
    eventually(lambda: cluster.readiness("powerdevices", first), ("False", "DependencyCycle"))
    stays(cluster.resets, [])
    cluster.edit("powerdevices", second, dependsOn=["misspelt"])
    eventually(lambda: cluster.readiness("powerpools", cluster.name), ("False", "DeviceNotFound"))
    stays(cluster.resets, [])


@pytest.mark.machines(1)
def test_equipment_that_is_always_on_outlasts_its_nodes(cluster):
    switch(cluster, "bmc-net", *cluster.nodes, alwaysOn=True)
    cluster.sleeping_pool()
    eventually(lambda: cluster.reason("bmc-net"), "AlwaysOn")
    stays(lambda: cluster.lab.outlets()["bmc-net"], True)


@pytest.mark.machines(3)
def test_a_booking_is_made_resized_kept_over_a_restart_and_released(cluster):
    cluster.sleeping_pool()
    made = book(cluster, "build", "--pool", cluster.name, "--nodes", "1", "--wait", "90s")
    assert made["readyNodes"] == cluster.powered()
    grown = book(cluster, "build", "--nodes", "2", "--wait", "90s")
    assert made["nodes"] == grown["nodes"][:1]
    cluster.lab.kill_operator()
    assert book(cluster, "build", "--for", "2h", "--wait", "90s")["nodes"] == grown["nodes"]
    assert cluster.resets().count("On") == 2
    book(cluster, "build", "--release")
    cluster.reach("Asleep", *cluster.nodes)
    assert not any(made["label"] in cluster.node(n)["metadata"]["labels"] for n in cluster.nodes)


@pytest.mark.machines(2)
def test_an_exclusive_booking_keeps_other_pods_off_its_node(cluster):
    cluster.sleeping_pool()
    declare(cluster, "mine", nodes=1, exclusive=True)
    booked = eventually(lambda: booking(cluster, "mine").get("readyNodes"))
    key = booking(cluster, "mine")["label"]
    cluster.pod("stranger")
    cluster.pod("owner", nodeSelector={key: "true"}, tolerations=[{"key": key}])
    assert eventually(lambda: cluster.homes("stranger")) != booked
    eventually(lambda: cluster.homes("owner"), booked)


@pytest.mark.machines(1)
def test_a_later_booking_has_its_storage_and_node_up_by_then_and_expires_unrenewed(cluster):
    (node,) = cluster.nodes
    switch(cluster, "disks", pool=cluster.name)
    cluster.sleeping_pool()
    cluster.reach("Asleep", "disks")
    start = int(time.time()) + 12
    later = datetime.fromtimestamp(start, UTC).isoformat()
    declare(cluster, "later", devices=[node, "disks"], start=later, leaseDuration="20s")
    eventually(lambda: booking(cluster, "later").get("phase"), "Expired")
    assert start - 11 < cluster.last_time(node, "Running") < start
    assert start - 11 < cluster.last_time("disks", "On") < start
    cluster.reach("Asleep", node, "disks")


@pytest.mark.machines(2)
def test_the_pool_bounds_the_size_and_length_of_a_booking(cluster):
    cluster.sleeping_pool(bookings={"maxNodes": "50%", "maxDuration": "1h"})
    declare(cluster, "long", nodes=1, duration="2h")
    flags = ("-n", cluster.name, "--pool", cluster.name, "--nodes", "2", "--wait", "90s")
    refused = cluster.wattnap("book", "large", *flags)
    assert (refused.returncode, "at most 1 nodes" in refused.stderr) == (2, True)
    assert booking(cluster, "long")["phase"] == "Refused"
    assert not cluster.powered()


@pytest.mark.machines(2)
def test_a_plans_jobs_run_on_their_nodes_on_time_and_in_order(cluster, tmp_path):
    first, second = cluster.nodes
    # The maps take twice as long as planned, so the clock alone would start the reduce too soon.
    pod = {"metadata": {"annotations": {"lab.wattnap.io/run-for": "2s"}}}
    pod["spec"] = {"containers": [{"name": "main", "image": "none"}]}
    blocks = [{"name": node, "nodes": [node]} for node in cluster.nodes]
    maps = {"type": "map", "reads": "logs", "duration": "1s", "memory": "1Gi", "disk": "1Gi"}
    batch = {
        "machines": [
            {"name": first, "mapSlots": 1, "reduceSlots": 0},
            {"name": second, "mapSlots": 1, "reduceSlots": 1},
        ],
        "datasets": [{"name": "logs", "blocks": blocks}],
        "jobs": [{"name": "count", "tasks": [maps, {"type": "reduce", "duration": "1h"}]}],
        "kubernetes": {"name": "p", "namespace": cluster.name, "pool": cluster.name},
    }
    batch["kubernetes"]["template"] = pod
    (tmp_path / "batch.json").write_text(json.dumps(batch))
    cluster.sleeping_pool()
    start = datetime.fromtimestamp(int(time.time()) + 4, UTC).isoformat().replace("+00:00", "Z")
    wattnap("plan", tmp_path / "batch.json", "--manifests", tmp_path / "p.yaml", "--start", start)
    cluster.lab.kubectl("apply", "-f", tmp_path / "p.yaml")
    eventually(lambda: booking(cluster, f"p-{second}").get("readyNodes"), [second])
    assert not cluster.pods()

    assert len(cluster.wattnap_json("dispatch", "p", "-n", cluster.name)["complete"]) == 3
    *maps, reduce = sorted(cluster.pods(), key=lambda pod: pod["metadata"]["name"])
    assert [pod["spec"]["nodeName"] for pod in (*maps, reduce)] == [first, second, second]
    assert all(pod["metadata"]["creationTimestamp"] >= start for pod in maps)
    jobs = cluster.lab.api("GET", cluster.path("jobs", "/apis/batch/v1"))["items"]
    maps_done = max(
        job["status"]["completionTime"] for job in jobs if "map" in job["metadata"]["name"]
    )
    assert reduce["metadata"]["creationTimestamp"] >= maps_done
