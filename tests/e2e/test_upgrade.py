"""`helm upgrade` from the first release to this tree, while nodes sleep."""

import json
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from support.cluster import GROUP, HOSTNAME, ON, SHUTDOWN, TEST_LABEL, Cluster, eventually, stays
from support.paths import ROOT
from wattnap.assets import asset_dir
from wattnap_sim.lab.directory import LabDirectory, LabRequest
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec
from wattnap_sim.lab.launch import launch
from wattnap_sim.lab.processes import Process
from wattnap_sim.lab.tools import ensure_tools

RELEASE = "596b6973a46f497ead417f61979ad8ba11eb6362"
POOLS = {"adaptive": ["adaptive-0", "adaptive-1"], "daily": ["daily-0", "daily-1"]}
CLOSED_MONTH = {"month": "2020-01", "hours": 744, "kwh": 120.5, "savedKwh": 80.25, "evictions": 7}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The folder with that commit's chart, CRDs and code."""
    git = ["git", "-C", ROOT]
    find = [*git, "cat-file", "-e", RELEASE]
    if not shutil.which("git") or subprocess.run(find, capture_output=True).returncode:
        pytest.skip(f"needs git, and a checkout whose history has the commit {RELEASE[:7]}")
    folder = tmp_path_factory.mktemp("release")
    parts = ("charts", "crds", "operator", "simulator", "sdk")
    archive = subprocess.run([*git, "archive", RELEASE, *parts], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def lab(release, tmp_path):
    machines = [
        MachineSpec(name, labels={TEST_LABEL: pool}, boot_seconds=0.5, shutdown_seconds=0.2)
        for pool, names in POOLS.items()
        for name in names
    ]
    source = os.pathsep.join(str(release / part) for part in ("operator", "simulator", "sdk"))
    request = LabRequest(
        str(ensure_tools()),
        machines,
        operator=True,
        values={"image": {"tag": "released"}, "pollInterval": "1s"},
        owner=Process.of(os.getpid()),
        outlives_owner=False,
        chart=str(release / "charts/wattnap"),
        images={"wattnap:released": source},
    )
    directory = LabDirectory(tmp_path / "lab")
    with directory.claim() as lock:
        launch(directory, request, lock, print)
    with Lab(directory.path) as lab:
        yield lab


def operator_source(lab):
    """Where Python finds `wattnap` in the environment of the one running operator."""
    (process,) = lab.processes("operator")
    command = [sys.executable, "-P", "-c", "import wattnap; print(wattnap.__file__)"]
    return subprocess.check_output(command, env=psutil.Process(process.pid).environ(), text=True)


def run_pod(cluster, name, node):
    cluster.pod(name, nodeSelector={HOSTNAME: node})
    eventually(lambda: cluster.homes(name), [node])


def stored(cluster, strategy):
    path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/wattnap-learned-{cluster.name}"
    return json.loads(cluster.lab.api("GET", path)["data"][f"{strategy}.json"])["state"]


def daily_fit(cluster):
    fits = cluster.get("workloadmodels", "daily").get("status", {}).get("pools", [{}])
    return {key: fits[0].get(key) for key in ("seededAt", "historyDays", "peaks", "errorPercent")}


def seed_daily_model(cluster, release, folder):
    """With the release's own command. The jobs are hours from now, so they wake no node."""
    far = datetime.now(UTC) + timedelta(hours=12)
    times = (far - timedelta(days=d, minutes=m) for d in range(2, 16) for m in range(0, 120, 10))
    trace = folder / "jobs.csv"
    trace.write_text("submit,duration,cpus\n" + "".join(f"{t:%F %T},600,8\n" for t in times))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{release}/operator{os.pathsep}{release}/simulator")
        return cluster.wattnap_json("model", "seed", "daily", trace, "--pool", "daily")["time"]


def totals(cluster):
    """Each figure of each month, and the pool's running totals."""
    status = cluster.pool_status()
    figures = {key: status.get(key, 0) for key in ("energyKwh", "savedKwh")}
    for month in status.get("history", {}).get("months", ()):
        flat = month | {f"cost.{key}": value for key, value in month.get("cost", {}).items()}
        numbers = {key: value for key, value in flat.items() if isinstance(value, int | float)}
        figures |= {f"{month['month']} {key}": value for key, value in numbers.items()}
    return figures


def total(cluster, key):
    return sum(value for name, value in totals(cluster).items() if name.endswith(f" {key}"))


def test_every_node_model_and_monthly_figure_survives_an_upgrade(lab, release, tmp_path):
    assert operator_source(lab).startswith(str(release))
    adaptive, daily = clusters = [Cluster(lab, pool, names) for pool, names in POOLS.items()]
    nodes = [*adaptive.nodes, *daily.nodes]

    def fits():
        return {node: adaptive.device(node).get("learned", {}) for node in nodes}

    # The release learns, sleeps and counts.
    eventually(lambda: all(fit.get("loadCurve") for fit in fits().values()))
    start = f"{datetime.now(UTC) - timedelta(days=1):%FT%TZ}"
    series = [{"start": start, "step": "24h", "values": [3000] * 3}]
    price = {"type": "Price", "unit": "EUR/MWh", "series": series}
    adaptive.create("EnergySchedule", "energyschedules", "price", price)
    daily.create("WorkloadModel", "workloadmodels", "daily", {})
    adaptive.policy("priced", {"strategy": "Adaptive"})
    adaptive.edit("energypolicies", "priced", priceSchedule="price")
    # It reads a pool's history only when it first sees the pool, so it must not look yet.
    lab.processes("operator")[0].send(signal.SIGSTOP)
    adaptive.pool(policy="priced")
    daily.pool(sleep={"strategy": "WDPM", "model": "daily"})
    history = {"version": 1, "months": [CLOSED_MONTH]}
    lab.api("PATCH", f"{GROUP}/powerpools/daily/status", {"status": {"history": history}})
    lab.kill_operator()
    adaptive.reach("Asleep", *nodes)
    seeded_at = seed_daily_model(daily, release, tmp_path)
    eventually(lambda: daily_fit(daily)["seededAt"], seeded_at)
    run_pod(adaptive, "before", adaptive.nodes[0])
    eventually(lambda: stored(adaptive, "Adaptive").get("jobs"), 1)
    lab.api("DELETE", adaptive.path("pods"))
    adaptive.reach("Asleep", *nodes)
    eventually(lambda: [total(each, "cycles") for each in clusters], [3, 2])
    eventually(lambda: total(adaptive, "cost.total") > 0)
    eventually(lambda: len(stored(daily, "WDPM").get("days", ())) > 10)
    # Without the seed to fall back on, the fit can only come from what the release stored.
    lab.api("PATCH", f"{GROUP}/workloadmodels/daily/status", {"status": {"seeds": None}})
    figures, model, learned = [totals(each) for each in clusters], daily_fit(daily), fits()
    resets = adaptive.resets(*nodes)
    assert learned[adaptive.nodes[0]]["recentBootSeconds"] and model["peaks"]

    (old,) = lab.processes("operator")
    chart, home = asset_dir("charts") / "wattnap", f"--namespace={NAMESPACE}"
    lab.helm("upgrade", "wattnap", chart, home, "--reuse-values", "--set=image.tag=new", "--wait")
    eventually(lambda: not old.alive)
    assert operator_source(lab).startswith(str(ROOT))

    # What is read from here on was written by the new operator.
    lab.api("PATCH", f"{GROUP}/workloadmodels/daily/status", {"status": {"pools": None}})
    for each in clusters:
        wiped = {"status": {"forecast": None, "asleep": None}}
        lab.api("PATCH", f"{GROUP}/powerpools/{each.name}/status", wiped)
    eventually(lambda: [each.pool_status().get("asleep") for each in clusters], [2, 2])
    eventually(lambda: daily_fit(daily), model)
    eventually(lambda: adaptive.pool_status().get("forecast", {}).get("jobsSeen"), 1)
    stays(lambda: adaptive.resets(*nodes), resets)
    assert [each.phases() for each in clusters] == [["Asleep", "Asleep"]] * 2
    assert all("asleep" in adaptive.marks(node) for node in nodes)
    assert [each.readiness("powerpools", each.name)[0] for each in clusters] == ["True"] * 2

    # Each node wakes for a pod, and the counts go on from where they were.
    for each in clusters:
        for node in each.nodes:
            run_pod(each, f"after-{node}", node)
    assert adaptive.resets(*nodes) == resets + [ON] * 4
    assert set(resets) == {ON, SHUTDOWN}
    eventually(lambda: [total(each, "waitedPods") for each in clusters], [3, 2])
    assert [total(each, "cycles") for each in clusters] == [3, 2]
    for each, before in zip(clusters, figures, strict=True):
        after = totals(each)
        # A boot draws more than an idle node, so it takes a little off a saving.
        assert not {k: v for k, v in before.items() if after[k] < v - 1e-4 * ("aved" in k)}
    assert daily.pool_status()["history"]["months"][0].items() >= CLOSED_MONTH.items()
    for node, before in learned.items():
        boots = before.get("recentBootSeconds", [])
        eventually(lambda n=node: len(fits()[n].get("recentBootSeconds", ())), len(boots) + 1)
        assert fits()[node]["recentBootSeconds"][:-1] == boots
        assert fits()[node]["loadCurve"][0] == pytest.approx(before["loadCurve"][0], rel=0.05)
    assert not [entry for entry in lab.record() if entry.pods]
    assert "Traceback" not in lab.operator_log()
