"""One scenario under the real operator and scheduler, beside its replay and its recording's."""

import json
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import yaml

from support.cluster import TEST_LABEL, Cluster, eventually
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.profile import Profile
from wattnap_sim.lab.lab import Lab, MachineSpec
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines

WATTNAP = [sys.executable, "-P", "-m", "wattnap"]
SECONDS, IDLE_SECONDS = 55, 4
PODS = {"long": (0, 300), "left": (14, 28), "right": (14, 28)}
"""When each is created, and for how long it runs."""
SPEC = MachineSpec("any")
TRUTH = Profile(
    SPEC.off_watts, SPEC.idle_watts, SPEC.busy_watts, SPEC.boot_watts, SPEC.shutdown_watts, 3, 1
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agreement")
    names = [f"worker-{n}" for n in range(4)]
    machines = [MachineSpec(name, labels={TEST_LABEL: "team"}) for name in names]
    with Lab.up(folder / "lab", machines=machines) as lab:
        cluster = Cluster(lab, "team", names)
        file = folder / "cluster.jsonl"
        command = [*WATTNAP, "record", file, "--kubeconfig", lab.kubeconfig, "-o", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as recorder:
            try:
                eventually(lambda: file.exists() and b'"tick"' in file.read_bytes())
                result = _play(cluster)
                _queue_a_job_and_add_daemons(cluster, file)
            finally:
                recorder.send_signal(signal.SIGINT)
            result.summary, result.exit_code = recorder.communicate()[0], recorder.wait()
    result.file = file
    return result


def _play(cluster):
    cluster.pool(sleep={"strategy": "Timeout", "idleTimeout": f"{IDLE_SECONDS}s"})
    before = cluster.lab.machines().values()
    began, jobs = time.time(), []
    for name, (at, seconds) in PODS.items():
        time.sleep(max(0, began + at - time.time()))
        jobs.append(Job(time.time(), time.time(), seconds, 8000))
        cluster.pod(name, 8, annotations={"lab.wattnap.io/run-for": f"{seconds}s"})
    time.sleep(max(0, began + SECONDS - time.time()))
    after = cluster.lab.machines().values()
    kwh = (sum(m.joules for m in after) - sum(m.joules for m in before)) / 3.6e6
    wakes = sum(machine.boots for machine in after)
    return SimpleNamespace(span=(began, time.time()), jobs=jobs, kwh=kwh, wakes=wakes)


def _queue_a_job_and_add_daemons(cluster, file):
    cluster.daemon_set("agent", requests={"memory": "1Gi"}, cpu=0)
    template = cluster.template("batch", 1, restartPolicy="Never")
    spec = {"suspend": True, "activeDeadlineSeconds": 900, "template": template}
    cluster.add("/apis/batch/v1", "jobs", "batch", spec)
    eventually(lambda: b'"queued"' in file.read_bytes() and b'"daemon"' in file.read_bytes())
    cluster.lab.api(
        "PATCH", cluster.path("jobs/batch", "/apis/batch/v1"), {"spec": {"suspend": False}}
    )
    eventually(lambda: cluster.homes("batch"))


def test_the_replay_of_a_scenario_agrees_with_the_lab_within_five_percent(run):
    trace = Trace("plan", "code", run.jobs, observed=run.span)
    scenario = prepare(trace, uniform_machines(4, 8, TRUTH), Settings())
    outcome = replay(scenario, PoolPolicy(Sleep(idle_seconds=IDLE_SECONDS)))
    print(f"lab {run.kwh:.6f} kWh, replay {outcome.energy_kwh:.6f} kWh")
    assert outcome.energy_kwh == pytest.approx(run.kwh, rel=0.05)
    assert outcome.wakes == run.wakes == 2
    assert baseline(scenario).always_on.energy_kwh > 1.15 * run.kwh


def test_so_does_the_replay_of_its_recording(run, tmp_path):
    sleep = {"strategy": "Timeout", "idleTimeout": f"{IDLE_SECONDS}s", "minAwakeTime": "0s"}
    states = ("off", "idle", "busy", "boot", "shutdown")
    profile = {f"{state}Watts": getattr(TRUTH, f"{state}_watts") for state in states}
    specs = {
        "EnergyPolicy": {"sleep": sleep},
        "PowerProfile": profile | {"bootTime": "3s", "shutdownTime": "1s"},
    }
    head = {"apiVersion": "wattnap.io/v1alpha1", "metadata": {"name": "lab"}}
    manifests = tmp_path / "lab.yaml"
    manifests.write_text(
        yaml.safe_dump_all(head | {"kind": k, "spec": s} for k, s in specs.items())
    )
    lead = run.span[0] - read_trace(run.file).observed[0]
    flags = ["--train", f"{lead:.3f}s", "--run", f"{SECONDS}s", "-f", manifests, "-o", "json"]
    result = json.loads(subprocess.check_output([*WATTNAP, "simulate", run.file, *flags]))
    assert result["jobs"] == len(PODS)
    assert result["policies"][0]["energyKwh"] == pytest.approx(run.kwh, rel=0.05)


def test_ctrl_c_ends_a_recording_cleanly(run):
    assert run.exit_code == 0
    assert json.loads(run.summary)["nodes"] == 5


def test_a_recording_has_the_queue_the_daemons_and_the_nodes_that_stay_on(run):
    trace = read_trace(run.file)
    (queued,) = (job for job in trace.jobs if job.submit < job.start)
    assert (queued.user, queued.requested_seconds, queued.cpu_milli) == ("team", 900, 1000)
    assert [m.name for m in trace.machines if not m.pool] == ["control-plane"]
    assert 31 * 2**30 in {machine.allocatable["memory"] for machine in trace.machines}
