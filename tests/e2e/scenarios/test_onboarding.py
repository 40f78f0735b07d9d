"""Wake tests, and machines that no BMC switches, against the running operator."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest

from support.cluster import CUT, ON, SHUTDOWN, eventually, install_crd, stays
from support.onboarding import heard, wake_test, without_bmc

machines = pytest.mark.machines


def by_wake_on_lan(cluster, node):
    without_bmc(cluster, node, **cluster.lab.host(node))


@machines(2)
def test_the_command_drains_cycles_and_times_a_node_that_no_pool_manages(cluster):
    node, other = cluster.nodes
    cluster.settle("app", node)
    cluster.lab.set_faults(node, extra_boot_seconds=2)
    result = cluster.wattnap_json("devices", "test", node)
    assert (result["result"], cluster.resets()) == ("Passed", [SHUTDOWN, ON])
    assert result["bootSeconds"] == cluster.device(node)["test"]["bootSeconds"] >= 2.3
    assert cluster.homes("app") == [other]
    eventually(lambda: cluster.marks(node), set())
    rows = csv.DictReader(cluster.wattnap("devices", "export").stdout.splitlines())
    assert {row["name"]: row["redfish.url"] for row in rows}[node] == cluster.lab.bmc_url(node)


@machines(1)
def test_a_pool_can_require_a_test_which_holds_only_for_the_address_tested(cluster):
    (node,) = cluster.nodes
    cluster.pool(requireTest=True)
    eventually(lambda: cluster.readiness("powerdevices", node), ("False", "Untested"))
    assert wake_test(cluster, node)["result"] == "Passed"
    cluster.reach("Asleep", node)
    cluster.hold(node)
    cluster.reach("Awake", node)
    cluster.edit("powerdevices", node, redfish={"system": "1"})
    eventually(lambda: cluster.device(node)["observedGeneration"], 2)
    cluster.edit_node(node, annotations={"wattnap.io/hold": None})
    eventually(lambda: cluster.readiness("powerdevices", node), ("False", "Untested"))


@machines(1)
def test_without_a_uuid_a_test_needs_a_confirmation_and_then_stands_in_for_it(cluster):
    (node,) = cluster.nodes
    cluster.lab.set_faults(node, no_uuid=True)
    cluster.pool(mode="Observe")
    eventually(lambda: cluster.reason(node), "IdentityUnverified")
    refused = cluster.wattnap("devices", "test", node, "-o", "json")
    assert (refused.returncode, json.loads(refused.stdout)["result"]) == (1, "Abandoned")
    assert "--confirm-address" in refused.stderr
    assert cluster.resets() == []
    assert cluster.wattnap_json("devices", "test", node, "--confirm-address")["result"] == "Passed"
    cluster.edit("powerpools", cluster.name, mode="Enforce")
    cluster.reach("Asleep", node)


@machines(2)
def test_a_confirmed_test_of_another_machine_is_refused_by_its_uuid_or_fails(cluster):
    node, other = cluster.nodes
    cluster.lab.api("DELETE", f"/apis/wattnap.io/v1alpha1/powerdevices/{other}")
    cluster.edit("powerdevices", node, redfish={"url": cluster.lab.bmc_url(other)})
    cluster.pool(nodes=[node], bootTimeout="4s")
    eventually(lambda: cluster.reason(node), "IdentityMismatch")
    assert wake_test(cluster, node, confirm=True)["result"] == "Abandoned"
    assert cluster.resets() == []

    cluster.lab.set_faults(other, no_uuid=True)
    eventually(lambda: cluster.reason(node), "IdentityUnverified")
    test = wake_test(cluster, node, confirm=True)
    assert (test["result"], "may be another machine's" in test["message"]) == ("Failed", True)
    assert "provenAddress" not in cluster.device(node)
    assert cluster.powered() == cluster.nodes


@machines(2)
def test_a_test_yields_to_a_pinned_pod_and_to_the_floor_and_an_old_request_is_ignored(cluster):
    node, other = cluster.nodes
    cluster.pod("pet", nodeName=node)
    cluster.pool(minAwake=2)
    eventually(lambda: cluster.reason(node), "NoController")
    assert "pet" in wake_test(cluster, node)["message"]
    assert "minAwake" in wake_test(cluster, other)["message"]
    cluster.edit("powerpools", cluster.name, mode="Observe")
    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    cluster.edit_node(other, annotations={"wattnap.io/test": yesterday})
    stays(cluster.resets, [])


@machines(2)
def test_wake_on_lan_sleeps_only_once_a_test_has_shown_that_it_wakes(cluster):
    good, deaf = cluster.nodes
    cluster.lab.set_faults(deaf, ignores_wake_on_lan=True)
    for node in cluster.nodes:
        by_wake_on_lan(cluster, node)
    cluster.pool(bootTimeout="6s")
    eventually(lambda: set(map(cluster.reason, cluster.nodes)), {"IdentityUnverified"})
    assert wake_test(cluster, good)["result"] == "Passed"
    cluster.reach("Asleep", good)
    assert wake_test(cluster, deaf)["result"] == "Failed"
    assert (heard(cluster, good), heard(cluster, deaf)) == (["poweroff"] * 2, ["poweroff"])
    cluster.pod("work")
    eventually(lambda: cluster.homes("work"), [good])


@machines(2)
def test_an_ssh_host_that_is_another_node_is_found_out_by_its_boot_id(cluster):
    node, other = cluster.nodes
    by_wake_on_lan(cluster, node)
    cluster.edit("powerdevices", node, ssh=cluster.lab.host(other)["ssh"])
    cluster.pool(nodes=[node])
    eventually(lambda: cluster.reason(node), "IdentityMismatch")
    assert wake_test(cluster, node, confirm=True)["result"] == "Abandoned"
    assert heard(cluster, other) == []


@machines(2)
def test_an_outlet_is_cut_after_a_confirmed_shutdown_and_otherwise_only_if_allowed(cluster):
    gentle, bare = cluster.nodes
    lab = cluster.lab
    metered = lab.outlet(gentle) | {"standbyWatts": 20}
    without_bmc(cluster, gentle, ssh=lab.host(gentle)["ssh"], http=metered)
    without_bmc(cluster, bare, http=lab.outlet(bare))
    cluster.pool()
    assert wake_test(cluster, gentle)["result"] == "Passed"
    eventually(lambda: (cluster.phase(gentle), lab.outlets()[gentle]), ("Asleep", False))
    assert lab.machines()[gentle].hard_cuts == 0

    assert "allowHardPowerOff" in wake_test(cluster, bare, confirm=True)["message"]
    cluster.edit("powerpools", cluster.name, allowHardPowerOff=True)
    assert wake_test(cluster, bare)["result"] == "Abandoned"
    assert lab.machines()[bare].hard_cuts == 0
    assert wake_test(cluster, bare, confirm=True)["result"] == "Passed"
    assert CUT not in cluster.resets()


@machines(2)
def test_a_bmc_that_hangs_holds_up_no_other_node(cluster):
    hung, node = cluster.nodes
    cluster.lab.set_faults(hung, bmc_hangs=True)
    cluster.pool()
    cluster.reach("Asleep", node)
    assert cluster.resets(hung) == []


@machines(2)
def test_the_clusters_bare_metal_hosts_are_imported_and_matched_to_their_nodes(cluster):
    first, second = cluster.nodes
    install_crd(cluster.lab, "metal3.io", "v1alpha1", "BareMetalHost")
    hosts = cluster.path("baremetalhosts", "/apis/metal3.io/v1alpha1")
    eventually(lambda: cluster.exists(hosts))
    head = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost"}
    for name in (first, "by-label", "spare"):
        body = {"metadata": {"name": name}, "spec": {"bmc": {"address": "ipmi://192.0.2.1"}}}
        made = cluster.lab.api("POST", hosts, head | body)
        if name == "by-label":
            cluster.edit_node(second, labels={"metal3.io/uuid": made["metadata"]["uid"]})
    result = cluster.wattnap("devices", "import", "--from-metal3", "-o", "json")
    specs = [item["spec"] for item in json.loads(result.stdout)["items"]]
    ours = {
        s["metal3"]["name"]: s["nodeName"]
        for s in specs
        if s["metal3"]["namespace"] == cluster.name
    }
    assert ours == {first: first, "by-label": second}
    assert "'spare'" in result.stderr
