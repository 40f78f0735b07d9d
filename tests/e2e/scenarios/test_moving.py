"""Where the real scheduler puts the pods that a drain moves, and what Wattnap learns from it."""

import json
from functools import partial

import pytest

from support.cluster import HOSTNAME, ON, SHUTDOWN, eventually, stays

_WEB = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_APART = {"podAntiAffinity": {_PREFERRED: [{"weight": 100, "podAffinityTerm": _WEB}]}}

both_presets = pytest.mark.parametrize("preset", ["Cautious", "Standard"])


def spread(when, **more):
    return [_WEB | {"maxSkew": 1, "whenUnsatisfiable": when} | more]


def run_web(cluster, replicas, cpu, **options):
    """Start one replica on each of that many nodes, and return their names."""
    cluster.deployment("web", replicas, cpu, **options)
    eventually(lambda: len(set(cluster.homes("web"))), replicas)
    return cluster.pod_names("web")


def rests_on(cluster, nodes, replicas):
    def state():
        homes = cluster.homes("web")
        return len(cluster.powered()), len(set(homes)), len(homes)

    eventually(state, (nodes, nodes, replicas))
    stays(state, (nodes, nodes, replicas))
    assert ON not in cluster.resets()


def evictions(cluster):
    """The names of the pods that Wattnap evicted."""
    query = "events?fieldSelector=source=wattnap,reason=Evicted"
    return {
        e["involvedObject"]["name"] for e in cluster.lab.api("GET", cluster.path(query))["items"]
    }


@both_presets
@pytest.mark.machines(6)
def test_replicas_with_a_hard_spread_are_packed_onto_two_nodes(cluster, preset):
    hard = spread("DoNotSchedule", nodeTaintsPolicy="Honor")
    first = run_web(cluster, 6, "200m", topologySpreadConstraints=hard)
    cluster.pool(drain={"preset": preset})
    rests_on(cluster, 2, 6)
    eventually(lambda: "SpreadReplicas" in map(cluster.reason, cluster.powered()))
    assert preset == "Cautious" or evictions(cluster) <= first


@pytest.mark.parametrize(
    ("drain", "nodes"),
    [({}, 2), ({"preset": "Standard"}, 2), ({"minSpreadNodes": 1}, 1)],
    ids=["Cautious", "Standard", "one node"],
)
@pytest.mark.machines(4)
def test_replicas_that_only_prefer_to_be_apart_stay_on_two_nodes(cluster, drain, nodes):
    soft = spread("ScheduleAnyway")
    run_web(cluster, 3, "500m", affinity=_APART, topologySpreadConstraints=soft)
    cluster.settle("base", cluster.homes("web")[0], cpu=5)
    cluster.pool(drain=drain, minAwake=1)
    rests_on(cluster, nodes, 3)


@pytest.mark.machines(5)
def test_a_preference_does_not_lure_a_pod_to_a_node_that_is_drained_next(cluster):
    soft = spread("ScheduleAnyway")
    first = run_web(cluster, 3, "500m", affinity=_APART, topologySpreadConstraints=soft)
    for number, node in enumerate(cluster.nodes):
        first.add(cluster.settle(f"tool-{number}", node, cpu="100m"))
    cluster.pool(drain={"preset": "Standard"}, maxConcurrentSleeps=1)
    rests_on(cluster, 2, 3)
    assert evictions(cluster) <= first
    eventually(lambda: [n for n in cluster.nodes if "closed" in cluster.marks(n)], [])


@both_presets
@pytest.mark.machines(2)
def test_one_large_pod_is_moved_rather_than_many_small_ones(cluster, preset):
    crowded, single = cluster.nodes
    cluster.deployment("small", 6, "200m", prefer=crowded)
    eventually(lambda: cluster.homes("small"), [crowded] * 6)
    large = cluster.settle("large", single, cpu=3)
    cluster.pool(drain={"preset": preset})
    cluster.reach("Asleep", single)
    eventually(lambda: evictions(cluster), {large})


@pytest.mark.machines(2)
def test_a_small_node_wakes_so_that_a_large_one_can_sleep(cluster):
    small, large = cluster.nodes
    watts = {"offWatts": 6, "idleWatts": 600, "busyWatts": 1000}
    cluster.create("PowerProfile", "powerprofiles", "large", watts)
    cluster.edit("powerdevices", large, profile="large")
    cluster.lab.set_faults(large, meter_watts=650)
    cluster.settle("web", large, volumes=[{"name": "cache", "emptyDir": {}}])
    cluster.pool()
    cluster.reach("Asleep", small)

    cluster.edit("energypolicies", cluster.name, drain={"preset": "Standard"})

    cluster.reach("Asleep", large)
    assert (cluster.homes("web"), cluster.reason(large)) == ([small], "Repacked")
    assert (cluster.resets(small), cluster.resets(large)) == ([SHUTDOWN, ON], [SHUTDOWN])


@both_presets
@pytest.mark.machines(3)
def test_a_move_whose_pod_lands_on_a_spare_node_is_not_repeated(cluster, preset):
    kept, light, spare = cluster.nodes
    cluster.pod("anchor", cpu=6, nodeName=kept)
    # No taint of Wattnap's steers this pod, so the scheduler picks the emptiest node.
    steering = [{"key": f"wattnap.io/{key}", "operator": "Exists"} for key in ("spare", "closed")]
    pod = cluster.settle("web", light, tolerations=steering)
    cluster.pool(sleep={"spareNodes": 1}, drain={"preset": preset})

    eventually(lambda: cluster.homes("web"), [spare])
    eventually(lambda: cluster.reason(spare), "MoveDidNotHelp")
    stays(lambda: evictions(cluster), {pod}, 3)


@pytest.mark.machines(2)
def test_no_wave_starts_while_a_pod_of_a_later_wave_cannot_be_evicted(cluster, request, tmp_path):
    source, home = cluster.nodes
    cluster.deployment("web", 2, "200m", prefer=source)
    eventually(lambda: cluster.homes("web"), [source] * 2)
    cluster.pod("base", nodeSelector={HOSTNAME: home})
    last = max((pod["metadata"] for pod in cluster.pods("web")), key=lambda meta: meta["uid"])
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"]}
    specs = {
        "validatingadmissionpolicies": {
            "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/eviction"]}]},
            "validations": [{"expression": f"request.name != '{last['name']}'"}],
        },
        "validatingadmissionpolicybindings": {
            "policyName": cluster.name,
            "validationActions": ["Deny"],
        },
    }
    for plural, spec in specs.items():
        path = f"/apis/admissionregistration.k8s.io/v1/{plural}"
        cluster.lab.api("POST", path, {"metadata": {"name": cluster.name}, "spec": spec})
        request.addfinalizer(partial(cluster.lab.api, "DELETE", f"{path}/{cluster.name}"))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": last["name"]}}
    manifest = tmp_path / "eviction.json"
    manifest.write_text(json.dumps(eviction))
    url = cluster.path(f"pods/{last['name']}/eviction?dryRun=All")
    attempt = partial(cluster.lab.kubectl, "create", "--raw", url, "-f", manifest, check=False)
    eventually(lambda: "denied request" in attempt().stderr)
    before = cluster.pod_names("web")

    cluster.pool(drain={"preset": "Standard"}, drainTimeout="8s")

    eventually(lambda: cluster.reason(source), "DrainTimeout")
    assert (cluster.pod_names("web"), evictions(cluster)) == (before, set())
