"""`bench queue`: part of a GPU cluster's log goes through the real Kueue, in scaled time."""

import asyncio
import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wattnap.assets import asset_dir
from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Client, Json, connect
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.pods import Pod
from wattnap_sim.lab.lab import Entry, Lab, State
from wattnap_sim.lab.nodes.workload import RUN_FOR
from wattnap_sim.lab.software import kueue
from wattnap_sim.lab.software.apps import GPU
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.studies import harness
from wattnap_sim.studies.archive import PHILLY
from wattnap_sim.studies.benchmarks.resident.sites import MachineModel
from wattnap_sim.studies.result import Result, Target
from wattnap_sim.studies.workers import in_processes

_SPEED = 100
"""The seconds of the log that pass in one second. The lab's boot of 3 s stands for 5 minutes."""
_NODES, _SHARE_OF_JOBS = 16, 0.1
_MODEL = MachineModel("gpu", 32, 512, idle_watts=900, busy_watts=2800, off_watts=15, gpus=8)
_MOST_GPUS, _LONGEST_SECONDS, _IDLE_SECONDS = 64, 2 * 3600, 600
_TAIL_SECONDS = _LONGEST_SECONDS + 1800
_PATIENCE_SECONDS = 600
_WAYS = {"alwaysOn": "Always on", "pods": "Waking for pods", "requests": "Waking for requests"}
_JOBS = "/apis/batch/v1/namespaces/default/jobs"


@dataclass(frozen=True)
class QueuedJob:
    """One job of the log, in the log's seconds."""

    submit: float
    run_seconds: float
    gpus: int

    @property
    def pods(self) -> int:
        """How many nodes it spans."""
        return math.ceil(self.gpus / _MODEL.gpus)


@dataclass(frozen=True)
class Outcome:
    """What one way of running the jobs cost, in the log's time."""

    kwh: float
    waits: list[float]
    """For each job that finished, from its submission until its last pod started."""
    wakes: int
    unused_wakes: int


def choose_jobs(log: Path, span_seconds: float, seed: int) -> list[QueuedJob]:
    """Return a random share of the jobs from the start of the log."""
    jobs, rng = read_trace(log).jobs, random.Random(seed)
    first = min(job.submit for job in jobs)
    chosen = [
        QueuedJob(job.submit - first, min(job.run_seconds, _LONGEST_SECONDS), gpus)
        for job in jobs
        if job.submit < first + span_seconds and rng.random() < _SHARE_OF_JOBS
        if 0 < (gpus := math.ceil(job.gpu_milli / 1000)) <= _MOST_GPUS
    ]
    return sorted(chosen, key=lambda job: job.submit)


def count_wakes(record: Sequence[Entry], starts: Mapping[str, Sequence[float]]) -> tuple[int, int]:
    """Count the boots, and those after which no pod started on the node before its next boot."""
    boots: defaultdict[str, list[float]] = defaultdict(list)
    for entry in record:
        if entry.kind == "state" and entry.value == State.BOOTING:
            boots[entry.node].append(entry.time)
    used = [
        any(begin <= start < end for start in starts.get(node, ()))
        for node, times in boots.items()
        for begin, end in zip(times, [*times[1:], math.inf], strict=True)
    ]
    return len(used), used.count(False)


def _queue(*, check: bool) -> list[Json]:
    quotas = {"cpu": _MODEL.cpus * _NODES, GPU: _MODEL.gpus * _NODES}
    resources = [{"name": name, "nominalQuota": count} for name, count in quotas.items()]
    group = {"coveredResources": [*quotas], "flavors": [{"name": "gpu", "resources": resources}]}
    spec: Json = {"namespaceSelector": {}, "resourceGroups": [group]}
    if check:
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": "wattnap"}]}
    specs = {"ResourceFlavor": {}, "ClusterQueue": spec, "LocalQueue": {"clusterQueue": "gpu"}}
    head = {"apiVersion": kueue.API, "metadata": {"name": "gpu"}}
    return [head | {"kind": kind, "spec": each} for kind, each in specs.items()]


def _manifest(name: str, job: QueuedJob) -> Json:
    gpus = math.ceil(job.gpus / job.pods)
    limits = {"cpu": gpus * _MODEL.cpus // _MODEL.gpus, GPU: gpus}
    container = {"name": "main", "image": "none", "resources": {"limits": limits}}
    notes = {RUN_FOR: f"{job.run_seconds / _SPEED:.2f}s"}
    template = {
        "metadata": {"labels": {"app": name}, "annotations": notes},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    return {
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/queue-name": "gpu"}},
        "spec": {"parallelism": job.pods, "completions": job.pods, "template": template},
    }


class _Replay:
    def __init__(self, lab: Lab, client: Client, jobs: Sequence[QueuedJob]) -> None:
        self._lab, self._client = lab, client
        self._jobs = {f"job-{number}": job for number, job in enumerate(jobs)}
        self._started: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._succeeded: defaultdict[str, set[str]] = defaultdict(set)
        """These two are by the job, and then by the pod."""
        self._starts_on: defaultdict[str, list[float]] = defaultdict(list)
        self.pods = Watch(client, harness.PODS, Pod, self._on_pod)

    async def measure(self, seconds: float) -> Outcome:
        began, joules, submitted = time.time(), self._joules(), {}
        for name, job in self._jobs.items():
            await asyncio.sleep(began + job.submit / _SPEED - time.time())
            submitted[name] = time.time()
            await self._client.create(_JOBS, _manifest(name, job))
        await asyncio.sleep(began + seconds / _SPEED - time.time())
        # A run that is late is measured until its last job has ended.
        deadline = time.time() + _PATIENCE_SECONDS
        while len(self._finished()) < len(self._jobs) and time.time() < deadline:
            await asyncio.sleep(0.1)
        waits = [max(self._started[n].values()) - submitted[n] for n in self._finished()]
        return Outcome(
            (self._joules() - joules) * _SPEED / 3.6e6,
            [wait * _SPEED for wait in waits],
            *count_wakes(self._lab.record(), self._starts_on),
        )

    def _finished(self) -> list[str]:
        return [name for name, job in self._jobs.items() if len(self._succeeded[name]) >= job.pods]

    def _joules(self) -> float:
        return sum(machine.joules for machine in self._lab.machines().values())

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or new.status.phase not in ("Running", "Succeeded"):
            return
        job, name = new.metadata.labels["app"], new.metadata.name
        if name not in self._started[job]:
            self._started[job][name] = time.time()
            self._starts_on[new.spec.node_name].append(time.time())
        if new.status.phase == "Succeeded":
            self._succeeded[job].add(name)


async def _replay(lab: Lab, way: str, jobs: Sequence[QueuedJob], seconds: float) -> Outcome:
    async with connect(lab.kubeconfig, None) as client:
        if way != "alwaysOn":
            idle = f"{_IDLE_SECONDS / _SPEED:g}s"
            sleep = {"strategy": "Timeout", "idleTimeout": idle, "minAwakeTime": "0s"}
            await harness.enforce(client, {"sleep": sleep}, min_awake=0)
            await harness.wait_until(
                lambda: all(each.state is State.OFF for each in lab.machines().values()),
                "the nodes to sleep",
            )
        replay = _Replay(lab, client, jobs)
        async with harness.following(replay.pods):
            return await replay.measure(seconds)


def run_way(way: str, jobs: Sequence[QueuedJob], seconds: float) -> Outcome:
    """Run the jobs in a lab of their own, for at least this many of the log's seconds."""
    machines = [_MODEL.machine(number + 1) for number in range(_NODES)]
    with harness.temporary_lab(machines, str) as lab, kueue.running_kueue(lab):
        lab.kubectl("apply", "-f", asset_dir("policies") / "kueue/admission-check.yaml")
        lab.apply(_MODEL.profile(), *_queue(check=way == "requests"))
        for each in machines:
            lab.api("PATCH", f"{harness.DEVICES}/{each.name}", {"spec": {"profile": _MODEL.name}})
        lab.kubectl("wait", "--for=condition=Active", "localqueue/gpu")
        return asyncio.run(_replay(lab, way, jobs, seconds))


def run_queue(data: Path | None, span_seconds: float, seed: int, say: harness.Progress) -> Result:
    """Replay the same jobs in three labs side by side, and compare them."""
    log = PHILLY.path(data)
    if not (jobs := choose_jobs(log, span_seconds, seed)):
        raise BadInputError("--run: no job falls within so short a span")
    say("Building Kueue, which takes some minutes on first use")
    kueue.ensure_kueue()
    seconds = span_seconds + _TAIL_SECONDS
    say(f"Replaying {len(jobs)} jobs for {seconds / _SPEED:.0f} s")
    runs = [partial(run_way, way, jobs, seconds) for way in _WAYS]
    with in_processes(runs, len(runs)) as results:
        outcomes = dict(zip(_WAYS, results, strict=True))
    settings: dict[str, int | float | str] = {"nodes": _NODES, "jobs": len(jobs), "seed": seed}
    return _compare(outcomes, len(jobs), settings | {"runSeconds": span_seconds})


def _compare(
    outcomes: Mapping[str, Outcome], jobs: int, settings: dict[str, int | float | str]
) -> Result:
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [("", "kWh", "Saved", "Added wait", "Wakes", "Unused", "Done")]
    base = outcomes["alwaysOn"]
    for way, end in outcomes.items():
        added = statistics.fmean(end.waits or [0]) - statistics.fmean(base.waits or [0])
        figures |= {
            f"{way}Kwh": round(end.kwh, 2),
            f"{way}AddedWaitSeconds": round(added, 1),
            f"{way}Wakes": end.wakes,
            f"{way}UnusedWakesPercent": round(100 * end.unused_wakes / max(end.wakes, 1), 1),
            f"{way}UnfinishedJobs": jobs - len(end.waits),
        }
        saved = f"{1 - end.kwh / base.kwh:.1%}"
        counts = map(str, (end.wakes, end.unused_wakes, len(end.waits)))
        table.append((_WAYS[way], f"{end.kwh:.1f}", saved, f"{added:.0f} s", *counts))
    targets = [Target(f"{way}UnfinishedJobs", 1) for way in _WAYS]
    return Result(
        "queue",
        "Energy and waiting under Kueue, with and without ProvisioningRequests",
        settings,
        figures,
        table,
        (*targets, Target("requestsUnusedWakesPercent", 5)),
        (
            f"Kueue {kueue.VERSION} and the control plane are real. The machines and their watts "
            "are simulated. The jobs are from Microsoft's Philly trace (Jeon et al., 2019).",
            f"Time runs {_SPEED} times as fast, so each second that the software takes counts as "
            f"{_SPEED} s of waiting.",
        ),
    )
