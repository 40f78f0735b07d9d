"""Three generations of servers under the real scheduler, and under the chart's second one."""

import itertools
import random
import re
from collections import Counter

import pytest

from support.cluster import TEST_LABEL, Cluster, eventually, stays
from wattnap_sim.lab.lab import NAMESPACE, Lab
from wattnap_sim.studies.generations import GENERATIONS, LABEL, R610, R720, R730

RANK = "wattnap.io/rank"
BLOCKS, JOB_INDEX = "wattnap.io/blocks", "batch.kubernetes.io/job-completion-index"
AWAKE = {"idleTimeout": "1h"}
SECOND = {"schedulerName": "wattnap-scheduler"}
FLEETS = {
    "sixty": dict.fromkeys(GENERATIONS, 20),
    "spread": {R610: 3, R720: 2, R730: 3},
    "strict": dict.fromkeys(GENERATIONS, 3),
    "data": {R730: 14},
    "cold": {R730: 3},
    "down": {R610: 1, R730: 1},
}


def machines(owner):
    quick = {"boot_seconds": 0.3, "shutdown_seconds": 0.2}
    return [
        kind.machine(f"{kind.name}-{owner}-{number:02}", {TEST_LABEL: owner}, **quick)
        for kind, count in FLEETS[owner].items()
        for number in range(count)
    ]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    everyone = [machine for owner in FLEETS for machine in machines(owner)]
    values = {"scheduler": {"enabled": True}, "replicas": 2, "pollInterval": "1m"}
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=everyone, values=values) as lab:
        lab.apply(*(generation.manifest() for generation in GENERATIONS))
        for machine in everyone:
            path = f"/apis/wattnap.io/v1alpha1/powerdevices/{machine.name}"
            lab.api("PATCH", path, {"spec": {"profile": machine.labels[LABEL]}})
        yield lab
        logs = [log.read_text() for log in (lab.dir / "logs").glob("pod-*.log")]
        assert not [log for log in logs if re.search("Traceback|is forbidden", log)]


def cluster_of(lab, owner):
    return Cluster(lab, owner, [machine.name for machine in machines(owner)])


def nodes(cluster):
    query = f"labelSelector={TEST_LABEL}={cluster.name}"
    return cluster.lab.api("GET", f"/api/v1/nodes?{query}")["items"]


def marks(cluster):
    """How many nodes there are of each generation, rank label and soft taint."""
    return Counter(
        (
            node["metadata"]["labels"][LABEL],
            node["metadata"]["labels"].get(RANK),
            any(taint["key"] == "wattnap.io/spare" for taint in node["spec"].get("taints", ())),
        )
        for node in nodes(cluster)
    )


def steered(count):
    return dict.fromkeys([("r730", "1", False), ("r720", "2", True), ("r610", "3", True)], count)


def landed(cluster, app, replicas):
    return Counter(eventually(lambda: (homes := cluster.homes(app))[replicas - 1 :] and homes))


def test_the_stock_scheduler_puts_a_burst_on_the_best_of_sixty_nodes(lab):
    cluster = cluster_of(lab, "sixty")
    cluster.pool(sleep=AWAKE)
    eventually(lambda: marks(cluster), steered(20))

    def specs():
        return [(node["spec"], node["metadata"]["labels"]) for node in nodes(cluster)]

    stays(specs, specs())
    cluster.deployment("web", 100, cpu=11)
    homes = landed(cluster, "web", 100)
    assert sum(count for name, count in homes.items() if name.startswith("r730")) >= 95

    cluster.edit("powerpools", "sixty", mode="Observe")
    eventually(lambda: marks(cluster), {(kind.name, None, False): 20 for kind in GENERATIONS})
    cluster.clear()


def test_a_spread_out_deployment_ends_on_the_fewest_efficient_nodes_within_its_budget(lab):
    cluster = cluster_of(lab, "spread")
    hungry = [name for name in cluster.nodes if not name.startswith("r730")]
    cluster.pool("asleep", nodes=sorted(set(cluster.nodes) - set(hungry)))
    eventually(cluster.powered, hungry)
    cluster.deployment("web", 15, cpu=7)
    assert set(landed(cluster, "web", 15)) == set(hungry)
    budget = {"maxUnavailable": 3, "selector": {"matchLabels": {"app": "web"}}}
    cluster.add("/apis/policy/v1", "poddisruptionbudgets", "web", budget)
    running = []

    def powered():
        running.append(len(cluster.homes("web")))
        return [name[:4] for name in cluster.powered()]

    cluster.edit("powerpools", "asleep", nodeSelector={"matchExpressions": None})
    eventually(powered, ["r730", "r730"])
    assert len(landed(cluster, "web", 15)) == 2
    assert min(running) >= 12
    assert cluster.resets().count("On") == 2
    assert not [entry for entry in lab.record() if entry.pods]
    cluster.clear()


def test_the_extender_fills_nodes_in_strict_order_beside_a_standby(lab):
    cluster = cluster_of(lab, "strict")
    cluster.pool(sleep=AWAKE)
    eventually(lambda: marks(cluster), steered(3))
    # Each call that reaches the standby makes the scheduler connect anew.
    cluster.deployment("warm-up", 16, cpu="1m", **SECOND)
    landed(cluster, "warm-up", 16)
    cluster.scale("warm-up", 0)
    eventually(lambda: cluster.pods("warm-up"), [])

    cluster.deployment("web", 9, cpu=11, **SECOND)
    assert sorted(landed(cluster, "web", 9).values()) == [1, 8]
    cluster.scale("web", 27)
    homes = landed(cluster, "web", 27)
    by_generation = itertools.groupby(sorted(homes), key=lambda name: name[:4])
    counts = {kind: sorted(homes[name] for name in names) for kind, names in by_generation}
    assert counts == {"r730": [8, 8, 8], "r720": [1, 2]}
    assert "UnmodelledConstraint" not in map(cluster.reason, cluster.nodes)
    cluster.clear()


def by_locality(cluster):
    """Makes the pool, once the scheduler's connection has found the leader."""
    cluster.deployment("warm-up", 12, cpu="1m", **SECOND)
    landed(cluster, "warm-up", 12)
    cluster.scale("warm-up", 0)
    eventually(lambda: cluster.pods("warm-up"), [])
    sleep = {"strategy": "Timeout", "idleTimeout": "0s", "minAwakeTime": "0s"}
    spec = {"placement": "Locality", "sleep": sleep, "drain": {"maxEvictionsPerHour": 0}}
    cluster.create("EnergyPolicy", "energypolicies", cluster.name, spec)
    cluster.pool(policy=cluster.name)


def fewest_replicas(cluster, holders):
    """The fewest running holders that any block has had, by the hardware's own record."""
    running, fewest = set(cluster.nodes), 3
    for entry in cluster.lab.record():
        if entry.kind == "state":
            (running.add if entry.value == "Running" else running.discard)(entry.node)
            fewest = min(fewest, *(len(running.intersection(each)) for each in holders))
    return fewest


def test_a_job_runs_beside_its_data_while_other_nodes_sleep_and_every_block_stays_awake(
    lab, tmp_path
):
    cluster, draw = cluster_of(lab, "data"), random.Random(1)
    holders = [draw.sample(cluster.nodes, 3) for _ in range(40)]
    # The datanodes go by longer names than the nodes do.
    places = (", ".join(f"{node}.example.org:9866" for node in each) for each in holders)
    lines = [f"{n}. blk_{n}_1 len=64 repl=3 [{each}]" for n, each in enumerate(places)]
    (tmp_path / "fsck").write_text("\n".join(["/logs 2560 bytes, 40 block(s):  OK", *lines]))
    lab.apply(cluster.wattnap_json("dataset", "import", tmp_path / "fsck", "--name=logs"))
    eventually(lambda: cluster.readiness("datasets", "logs"), ("True", "Ready"))
    by_locality(cluster)

    def settled():
        states = {(each["phase"], each["reason"]) for each in map(cluster.device, cluster.nodes)}
        return states == {("Asleep", "Empty"), ("Awake", "HoldsData")}

    eventually(settled)
    cover = cluster.powered()
    assert len(cover) <= 7
    explained = cluster.wattnap_json("explain", cover[0])
    assert explained["reason"] == explained["blockers"][0]["reason"] == "HoldsData"

    # Six fit on a node, so the nodes that are awake cannot take them all.
    pod = cluster.template("map", 14, annotations={BLOCKS: "logs[{index}]"}, **SECOND)
    pod["spec"]["restartPolicy"] = "Never"
    job = {"completionMode": "Indexed", "completions": 40, "parallelism": 40, "template": pod}
    cluster.add("/apis/batch/v1", "jobs", "map", job)
    landed(cluster, "map", 40)
    local = sum(
        pod["spec"]["nodeName"] in holders[int(pod["metadata"]["annotations"][JOB_INDEX])]
        for pod in cluster.pods("map")
    )
    print(f"{local} of 40 local; {len(cover)} nodes at rest, {len(cluster.powered())} for the Job")
    assert local >= 36
    assert len(cover) < len(cluster.powered()) < len(cluster.nodes)

    lab.kubectl("delete", "job/map", f"--namespace={cluster.name}")
    eventually(lambda: cluster.pods("map"), [])
    eventually(settled)
    assert fewest_replicas(cluster, holders) == 1
    eventually(lambda: cluster.get("datasets", "logs")["status"]["awakeBlocks"], 40)
    lab.kubectl("delete", "dataset/logs")
    cluster.clear()


def test_a_cold_data_set_sleeps_whole_until_a_pod_reads_it_from_elsewhere(lab):
    cluster = cluster_of(lab, "cold")
    other, *holders = cluster.nodes
    spec = {"awakeReplicas": 0, "blocks": [{"name": "a", "nodes": holders}]}
    cluster.create("Dataset", "datasets", "archive", spec)
    cluster.hold(other)
    cluster.pool()
    eventually(cluster.powered, [other])
    eventually(lambda: cluster.get("datasets", "archive")["status"]["awakeBlocks"], 0)

    cluster.pod("reader", annotations={BLOCKS: "archive/a,archive/b"}, nodeName=other)
    eventually(lambda: sorted(map(cluster.reason, holders)), ["Empty", "HoldsData"])
    eventually(lambda: cluster.get("datasets", "archive")["status"]["awakeBlocks"], 1)
    assert "no block or file 'b'" in eventually(
        lambda: cluster.events("reader").get("BadAnnotation")
    )
    lab.api("DELETE", cluster.path("pods/reader"))
    eventually(cluster.powered, [other])
    assert cluster.resets().count("On") == 1
    cluster.clear()


def test_pods_still_schedule_while_the_extender_is_down(lab):
    cluster = cluster_of(lab, "down")
    cluster.pool(sleep=AWAKE)
    eventually(lambda: marks(cluster), {("r730", "1", False): 1, ("r610", "2", True): 1})
    lab.kubectl("scale", "deployment/wattnap", "--replicas=0", f"--namespace={NAMESPACE}")
    operators = (
        f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/component=operator"
    )
    eventually(lambda: lab.api("GET", operators)["items"], [])

    cluster.deployment("web", 4, annotations={BLOCKS: "archive/a"}, **SECOND)
    assert landed(cluster, "web", 4) == {"r730-down-00": 4}
