"""Which pods a drain moves under each preset and rule, and the operators that it must respect."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support import kubevirt
from support.cluster import SHUTDOWN, eventually, stays
from wattnap_sim.lab.software import longhorn

STANDARD = {"preset": "Standard"}
PRESETS = pytest.mark.parametrize("preset", ["Cautious", "Standard"])
SCRATCH = [{"name": "work", "emptyDir": {}}]
HOST = [{"name": "host", "hostPath": {"path": "/var/cache"}}]


@pytest.fixture(scope="module", autouse=True)
def other_projects_crds(lab):
    """Installed first, so that the operator has found them by the time that a test needs them."""
    longhorn.install_crds(lab)
    kubevirt.install_crds(lab)


def anchor(cluster, node):
    """Keep a node awake, so that the pods of the others have somewhere to go."""
    cluster.pod("anchor", nodeName=node)


def budget(cluster, name, app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    cluster.add("/apis/policy/v1", "poddisruptionbudgets", name, spec)
    path = cluster.path(f"poddisruptionbudgets/{name}", "/apis/policy/v1")
    eventually(lambda: cluster.lab.api("GET", path)["status"].get("currentHealthy"))
    return path


def was_cordoned(cluster, node):
    return "Draining" in cluster.events(node, "Node")


def observe_then_enforce(cluster, reasons, **pool):
    """Enforce only once the operator has seen the blockers, whose watches are not in step."""
    cluster.pool(mode="Observe", **pool)
    eventually(lambda: {node: cluster.reason(node) for node in reasons}, reasons)
    cluster.edit("powerpools", cluster.name, mode="Enforce")


@PRESETS
@pytest.mark.machines(3)
def test_a_pod_under_two_budgets_is_named_before_any_cordon_and_others_sleep(cluster, preset):
    kept, stuck, free = cluster.nodes
    anchor(cluster, kept)
    pod = cluster.settle("stuck", stuck, "500m")
    cluster.settle("free", free, "500m")
    budget(cluster, "one", "stuck", maxUnavailable=1)
    second = budget(cluster, "two", "stuck", maxUnavailable=1)
    drain = {"preset": preset}
    observe_then_enforce(cluster, {stuck: "DisruptionBudget"}, drain=drain, maxConcurrentSleeps=1)

    cluster.reach("Asleep", free)
    message = cluster.device(stuck)["message"]
    assert pod in message
    assert f"{cluster.name}/one and {cluster.name}/two" in message
    assert not was_cordoned(cluster, stuck)

    cluster.lab.api("DELETE", second)
    cluster.reach("Asleep", stuck)


@PRESETS
@pytest.mark.machines(3)
def test_a_pod_that_tolerates_every_taint_is_never_evicted(cluster, preset):
    kept, tolerant, empty = cluster.nodes
    anchor(cluster, kept)
    pod = cluster.settle("agent", tolerant, "100m", tolerations=[{"operator": "Exists"}])
    cluster.pool(drain={"preset": preset})

    cluster.reach("Asleep", empty)
    eventually(lambda: cluster.reason(tolerant), "ToleratesCordon")
    assert cluster.pod_names("agent") == {pod}
    assert not was_cordoned(cluster, tolerant)
    assert cluster.resets() == [SHUTDOWN]


@pytest.mark.machines(4)
def test_the_changes_that_doctor_prints_lift_the_blockers_and_bad_rules_are_reported(cluster):
    kept, scratch, host, protected = cluster.nodes
    cluster.edit_node(kept, annotations={"karpenter.sh/do-not-disrupt": "true"})
    cluster.settle("cache", scratch, volumes=SCRATCH)
    cluster.settle("builder", host, volumes=HOST)
    cluster.settle("ledger", protected, annotations={"wattnap.io/do-not-evict": "true"})
    useless = [
        {"namespaces": ["absent"], "action": "Keep"},
        {"selector": {"matchLabels": {"app": "ledger"}}, "action": "Evict"},
    ]
    cluster.pool(drain={"pods": useless})
    eventually(lambda: [cluster.reason(node) for node in (scratch, host)], ["LocalData"] * 2)

    def warnings():
        return cluster.get("energypolicies", cluster.name).get("status", {}).get("warnings", [])

    eventually(lambda: ["cannot waive" in each for each in warnings()], [False, True])
    assert warnings()[0].startswith("drain.pods[0] matches no pod")

    owners = {each["owner"]: each for each in cluster.wattnap_json("doctor")["owners"]}
    cache, builder, ledger = (
        owners[f"Deployment {cluster.name}/{name}"] for name in ("cache", "builder", "ledger")
    )
    assert (cache["setting"], cache["rule"]) == ({"drain": STANDARD}, None)
    assert (ledger["setting"], ledger["rule"]) == (None, None)
    assert (builder["nodes"], builder["policy"]) == ([host], cluster.name)
    assert builder["kwhPerDay"] > 0
    text = cluster.wattnap("doctor").stdout
    assert f"Deployment {cluster.name}/builder blocks {host}" in text
    assert json.dumps(builder["rule"]) in text

    cluster.edit("energypolicies", cluster.name, drain={"pods": [builder["rule"]]})
    cluster.reach("Asleep", host)
    assert cluster.phase(scratch) == "Awake"
    eventually(warnings, [])
    cluster.edit("energypolicies", cluster.name, **cache["setting"])
    cluster.reach("Asleep", scratch)
    eventually(lambda: cluster.reason(protected), "DoNotEvict")
    eventually(lambda: cluster.homes("cache"))
    pinned = {row["name"]: row["pinned"] for row in cluster.wattnap_json("top", "pods")["pods"]}
    assert {pinned[name] for name in cluster.pod_names("cache")} == {None}


@pytest.mark.machines(3)
def test_outside_the_windows_only_empty_nodes_sleep(cluster):
    kept, light, empty = cluster.nodes
    anchor(cluster, kept)
    pod = cluster.settle("web", light)

    def window(start_hours, end_hours):
        times = (datetime.now(UTC) + timedelta(hours=hours) for hours in (start_hours, end_hours))
        return dict(zip(("from", "to"), (f"{time:%H:%M}" for time in times), strict=True))

    cluster.pool(drain={"windows": [window(2, 3)]})
    cluster.reach("Asleep", empty)
    eventually(lambda: cluster.reason(light), "OutsideWindow")
    assert cluster.pod_names("web") == {pod}

    cluster.edit("energypolicies", cluster.name, drain={"windows": [window(-1, 1)]})
    cluster.reach("Asleep", light)


@pytest.mark.machines(3)
def test_a_database_primary_is_not_cordoned_even_over_a_cap(cluster):
    primary, replica, empty = cluster.nodes
    for role, node in (("primary", primary), ("replica", replica)):
        pod = cluster.template(role, nodeName=node)
        pod["metadata"] |= {"name": role, "labels": {"cnpg.io/instanceRole": role}}
        cluster.lab.api("POST", cluster.path("pods"), pod)
    sleep = {"strategy": "Timeout", "idleTimeout": "1h", "minAwakeTime": "0s"}
    weekly = {"timeZone": "UTC", "default": 1}
    price = {"type": "Price", "unit": "EUR/kWh", "weekly": weekly}
    cluster.create("EnergySchedule", "energyschedules", cluster.name, price)
    rule = {"name": "dear", "when": {"schedule": cluster.name, "above": 0}, "maxNodes": 0}
    spec = {"sleep": sleep, "rules": [rule]}
    cluster.create("EnergyPolicy", "energypolicies", cluster.name, spec)
    observe_then_enforce(cluster, {primary: "DatabasePrimary"}, policy=cluster.name)

    cluster.reach("Asleep", empty)
    eventually(lambda: "cordon" in cluster.marks(replica))
    assert (cluster.phase(primary), cluster.marks(primary)) == ("Awake", set())
    assert not was_cordoned(cluster, primary)


@pytest.mark.machines(3)
def test_longhorn_nodes_sleep_under_standard_unless_they_hold_a_replica(cluster):
    holder, client, empty = cluster.nodes
    lab, size = cluster.lab, {"storage": "1Gi"}
    driver = {"metadata": {"name": longhorn.DRIVER}, "spec": {"attachRequired": False}}
    lab.api("POST", "/apis/storage.k8s.io/v1/csidrivers", driver)
    modes = {"accessModes": ["ReadWriteOnce"]}
    volume = modes | {"capacity": size, "csi": {"driver": longhorn.DRIVER, "volumeHandle": "db"}}
    volume["claimRef"] = {"namespace": cluster.name, "name": "db"}
    lab.api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "db"}, "spec": volume})
    claim = modes | {"resources": {"requests": size}, "volumeName": "db"}
    cluster.add("/api/v1", "persistentvolumeclaims", "db", claim)
    claimed = [{"name": "data", "persistentVolumeClaim": {"claimName": "db"}}]
    cluster.settle("db", client, volumes=claimed)

    def managers():
        pods = lab.api("GET", f"/api/v1/namespaces/{longhorn.NAMESPACE}/pods")["items"]
        return {pod["spec"]["nodeName"]: pod["metadata"]["uid"] for pod in pods}

    with longhorn.Longhorn(lab, cluster.nodes, [holder]) as stand_in:
        before = managers()
        cluster.pool()
        eventually(lambda: cluster.reason(empty), "StorageNode")
        eventually(lambda: "Longhorn replica" in cluster.device(holder).get("message", ""))
        assert cluster.resets() == []

        cluster.edit("energypolicies", cluster.name, drain=STANDARD)
        cluster.reach("Asleep", client, empty)
        eventually(lambda: cluster.homes("db"), [holder])
        assert stand_in.released == {client, empty}
        # Longhorn tries to start new ones once the cordon is lifted. Admission refuses those.
        stays(lambda: (managers(), cluster.resets()), ({holder: before[holder]}, [SHUTDOWN] * 2))
        assert not was_cordoned(cluster, holder)


@pytest.mark.machines(6)
def test_virtual_machines_are_migrated_and_never_shut_down(cluster, tmp_path):
    explicit, inherited, *staying = cluster.nodes
    unset, unmovable, external, unprotected = staying
    vouched = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    with kubevirt.KubeVirt(cluster, tmp_path, "LiveMigrateIfPossible") as virt:
        virt.start("explicit", explicit, "LiveMigrate")
        virt.start("inherited", inherited)
        virt.start("unset", unset, "None", annotations=vouched)
        virt.start("unmovable", unmovable, "LiveMigrate", migratable=False)
        virt.start("external", external, "External")
        virt.start("unprotected", unprotected, migratable=False)
        cluster.pool(drain=STANDARD | {"pods": [{"action": "Evict"}]})

        cluster.reach("Asleep", explicit, inherited)
        assert {virt.node_of("explicit"), virt.node_of("inherited")} <= set(staying)
        eventually(lambda: {cluster.reason(node) for node in staying}, {"VirtualMachine"})
        assert virt.shut_down == []
        asked = {(name, dry_run) for name in ("explicit", "inherited") for dry_run in (True, False)}
        assert set(virt.requests) == asked
        assert cluster.resets() == [SHUTDOWN] * 2
