"""Forecasting as a black box: a real API server, scheduler and CronJob controller."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.cluster import ON, TEST_LABEL, Cluster, condition, eventually, stays
from wattnap.api.convert import to_profile
from wattnap.api.v1alpha1.profile import ProfileSpec
from wattnap.core.forecast.strategies import LEARNED, dump
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import POOL, Job, Trace, uniform_machines

BATCH = "/apis/batch/v1"
ADAPTIVE = {"strategy": "Adaptive"}
NODES = {"cron": 2, "other": 1, "cold": 3, "queue": 2, "taught": 2, "dangling": 2, "seeded": 3}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    machines = [
        MachineSpec(
            f"{owner}-{n}", labels={TEST_LABEL: owner}, boot_seconds=0.5, shutdown_seconds=0.2
        )
        for owner, count in NODES.items()
        for n in range(count)
    ]
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines) as lab:
        yield lab
        assert not [entry for entry in lab.record() if entry.pods]
        assert "Traceback" not in lab.operator_log()
        assert "forbidden" not in lab.operator_log()


def part(lab, name):
    return Cluster(lab, name, [f"{name}-{n}" for n in range(NODES[name])])


def job(cluster, app, pods, run_for="1s", **spec):
    annotations = {"lab.wattnap.io/run-for": run_for}
    template = cluster.template(app, 8, annotations=annotations, restartPolicy="Never")
    return {"parallelism": pods, "completions": pods, "template": template} | spec


def forecast(cluster):
    return cluster.pool_status().get("forecast", {})


def stored(cluster, strategy):
    path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/wattnap-learned-{cluster.name}"
    data = cluster.lab.api("GET", path)["data"] if cluster.exists(path) else {}
    return json.loads(data.get(f"{strategy}.json", "{}")).get("state", {})


@pytest.fixture(scope="module", autouse=True)
def cron(lab):
    """It fires on a whole minute, so it is set first and the other tests run meanwhile."""
    ours, other = part(lab, "cron"), part(lab, "other")
    ours.pool(sleep=ADAPTIVE)
    other.sleeping_pool()
    ours.reach("Asleep", *ours.nodes)
    at = (time.time() + 15) // 60 * 60 + 60
    local = datetime.fromtimestamp(at, ZoneInfo("Asia/Kathmandu"))
    when = {"schedule": f"{local.minute} {local.hour} * * ?", "timeZone": "Asia/Kathmandu"}
    for cluster in (ours, other):
        spec = job(cluster, "nightly", 1, "1h")
        cluster.add(BATCH, "cronjobs", "nightly", when | {"jobTemplate": {"spec": spec}})
    return ours, other, at


def test_adaptive_sleeps_and_wakes_from_a_cold_start_and_counts_each_job_once(lab):
    cluster = part(lab, "cold")
    cluster.deployment("old", 2, "100m")
    eventually(lambda: len(cluster.homes("old")), 2)
    cluster.pool(sleep=ADAPTIVE)
    # The two small pods are brought together, which is no new demand either.
    eventually(cluster.phases, ["Asleep", "Asleep", "Awake"])
    assert "acts as Timeout" in eventually(lambda: forecast(cluster))["message"]
    stays(lambda: forecast(cluster)["jobsSeen"], 0, 3)

    cluster.add(BATCH, "jobs", "wide", job(cluster, "wide", 2))
    path = cluster.path("jobs/wide", BATCH)
    eventually(lambda: lab.api("GET", path)["status"].get("succeeded"), 2)
    eventually(cluster.phases, ["Asleep", "Asleep", "Awake"])
    eventually(lambda: stored(cluster, "Adaptive").get("jobs"), 1)
    assert forecast(cluster)["jobsSeen"] == 1


def test_a_dangling_model_stops_sleeping_in_its_pool_only(lab):
    cluster = part(lab, "dangling")
    first, second = cluster.nodes
    cluster.pool("stuck", nodes=[first], sleep={"strategy": "WDPM", "model": "late"})
    cluster.pool("fine", nodes=[second])
    cluster.reach("Asleep", second)
    for plural in ("powerpools", "energypolicies"):
        eventually(lambda p=plural: cluster.readiness(p, "stuck"), ("False", "ModelNotFound"))
    assert (cluster.phase(first), cluster.resets(first)) == ("Awake", [])

    cluster.create("WorkloadModel", "workloadmodels", "late", {})
    cluster.reach("Asleep", first)
    (fit,) = eventually(lambda: cluster.get("workloadmodels", "late")["status"].get("pools"))
    assert (fit["pool"], fit["historyDays"]) == ("stuck", 0)
    assert "acts as Timeout" in fit["message"]
    assert condition(cluster.get("workloadmodels", "late"))["status"] == "True"


@pytest.fixture(scope="module")
def seeded(lab, tmp_path_factory):
    """Its history has whole-node jobs in the four hours around now, by a clock far from UTC."""
    cluster, zone = part(lab, "seeded"), "Pacific/Auckland"
    cluster.create("WorkloadModel", "workloadmodels", "daily", {})
    cluster.sleeping_pool(sleep={"strategy": "WDPM", "model": "daily"}, timeZone=zone)
    now = datetime.now(ZoneInfo(zone))
    times = (
        now + timedelta(days=-day, minutes=minute)
        for day in range(30, 44)
        for minute in range(-120, 120, 10)
    )
    trace = tmp_path_factory.mktemp("trace") / "jobs.csv"
    trace.write_text("submit,duration,cpus\n" + "".join(f"{t:%F %T},600,8\n" for t in times))
    return cluster, trace, cluster.wattnap_json("model", "seed", "daily", trace, "--pool", "seeded")


def test_a_running_operator_takes_a_seed_and_wakes_by_its_curve(seeded):
    cluster, _, result = seeded
    assert (result["jobs"], result["notes"]) == (14 * 24, [])

    def fit():
        return cluster.get("workloadmodels", "daily")["status"]["pools"][0]

    eventually(lambda: fit().get("seededAt"), result["time"])
    assert fit()["peaks"] == result["fit"]["peaks"]
    assert fit()["errorPercent"] == result["fit"]["errorPercent"]
    assert fit()["spareNodes"] in (1, 2)
    eventually(lambda: cluster.phases().count("Awake"), fit()["spareNodes"])
    eventually(lambda: "Forecast" in map(cluster.reason, cluster.nodes))


def test_a_seed_for_what_is_not_there_is_refused_by_name(seeded):
    cluster, trace, _ = seeded
    result = cluster.wattnap("model", "seed", "daily", trace, "--pool", "sedded")
    assert result.returncode == 2
    assert "there is no PowerPool 'sedded'" in result.stderr


def taught_by_replay(profile, target_seconds):
    """Replay rare jobs that each queue for about a boot. Returns what Adaptive learned."""
    trace, dice, boot, at = Trace("rare", "generated"), random.Random(1), profile.boot_seconds, 0
    for _ in range(400):
        at += boot * (10 + dice.expovariate(1 / 100))
        trace.add(Job(at, at + boot, 2 * boot, 8000, "taught"))
    policy = PoolPolicy(Sleep(Strategy.ADAPTIVE, target_wait_seconds=target_seconds))
    scenario, seen = prepare(trace, uniform_machines(2, 8, profile), Settings()), {}
    outcome = replay(scenario, policy, lambda *shown: seen.update(shown[-1][LEARNED]))
    assert outcome.pre_wakes > 200, "in the replay it wakes for the queue"
    return dump(seen[POOL])


def test_adaptive_wakes_for_a_suspended_job_as_it_learned_to_in_a_replay(lab):
    cluster = part(lab, "taught")
    name = cluster.get("powerdevices", cluster.nodes[0])["spec"]["profile"]
    profile = to_profile(ProfileSpec.model_validate(cluster.get("powerprofiles", name)["spec"]))
    learned = {"Adaptive.json": json.dumps(taught_by_replay(profile, 0.3))}
    body = {"metadata": {"name": "wattnap-learned-taught"}, "data": learned}
    lab.api("POST", f"/api/v1/namespaces/{NAMESPACE}/configmaps", body)
    cluster.sleeping_pool(sleep=ADAPTIVE | {"targetWait": "300ms"})
    assert eventually(lambda: forecast(cluster))["jobsSeen"] == 400
    stays(cluster.phases, ["Asleep", "Asleep"])
    before = cluster.resets().count(ON)

    cluster.add(BATCH, "jobs", "held", job(cluster, "held", 1, suspend=True))
    eventually(lambda: cluster.resets().count(ON) > before)
    assert cluster.pods() == []
    lab.api("DELETE", cluster.path("jobs/held", BATCH), {"propagationPolicy": "Background"})
    cluster.reach("Asleep", *cluster.nodes)


def test_a_node_is_ready_just_before_its_cron_job_fires(lab, cron):
    ours, other, at = cron
    (home,) = eventually(lambda: ours.homes("nightly"))
    (other_home,) = eventually(lambda: other.homes("nightly"))

    def powered_on(node):
        return [e.time for e in lab.record() if (e.node, e.kind, e.value) == (node, "reset", ON)]

    ready = datetime.fromisoformat(condition(ours.node(home))["lastTransitionTime"])
    assert ready < datetime.fromtimestamp(at, UTC)
    (woken_at,) = powered_on(home)
    assert at - 10 < woken_at < at
    assert ours.resets().count(ON) == 1
    assert powered_on(other_home)[0] >= at, "a pool under Timeout waits for the pod"


def test_what_was_learned_survives_the_death_of_the_operator(lab, seeded):
    daily, _, result = seeded
    cluster = part(lab, "queue")
    cluster.sleeping_pool(sleep=ADAPTIVE)
    cluster.add(BATCH, "jobs", "held", job(cluster, "held", 1, "1h", suspend=True))
    stays(lambda: forecast(cluster).get("jobsSeen", 0), 0, 1)
    lab.api("PATCH", cluster.path("jobs/held", BATCH), {"spec": {"suspend": False}})
    eventually(lambda: stored(cluster, "Adaptive").get("jobs"), 1)
    eventually(lambda: len(stored(daily, "WDPM").get("days", ())) > 10)
    # Without the seed to fall back on, the fit can only come from what was stored.
    models = "/apis/wattnap.io/v1alpha1/workloadmodels"
    lab.api("PATCH", f"{models}/daily/status", {"status": {"seeds": None}})

    lab.kill_operator()
    lab.api("PATCH", f"{models}/daily/status", {"status": {"pools": None}})
    (fit,) = eventually(lambda: daily.get("workloadmodels", "daily")["status"].get("pools"))
    assert (fit["seededAt"], fit["peaks"]) == (result["time"], result["fit"]["peaks"])
    cluster.pod("next")
    # The job that was found running is not counted again.
    eventually(lambda: forecast(cluster)["jobsSeen"], 2)
    stays(lambda: forecast(cluster)["jobsSeen"], 2, 3)


def test_adaptive_starts_warm_from_a_seed(seeded):
    """This comes last, because it replaces the seed that the other tests share."""
    cluster, trace, _ = seeded
    cluster.edit("energypolicies", "seeded", sleep={"strategy": "Adaptive"})
    cluster.wattnap_json("model", "seed", "daily", trace, "--pool", "seeded")
    eventually(lambda: forecast(cluster).get("jobsSeen"), 14 * 24)
