"""`bench chaos`: seeded faults in the lab, under load, judged by the hardware's own record."""

import asyncio
import contextlib
import math
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wattnap.kube.client.rest import ApiError, connect
from wattnap_sim.lab.lab import Lab, MachineSpec, State
from wattnap_sim.studies.benchmarks.chaos.faults import FaultInjector
from wattnap_sim.studies.benchmarks.chaos.load import LOOK_SECONDS, Load
from wattnap_sim.studies.benchmarks.chaos.meddling import LATE_SHUTDOWN_SECONDS, POOL
from wattnap_sim.studies.benchmarks.chaos.soak import LIMITS, MEASURES, LeakWatch, growth
from wattnap_sim.studies.harness import DEVICES, Progress, enforce, temporary_lab
from wattnap_sim.studies.result import Result, Target
from wattnap_sim.studies.workers import in_processes

_NODES = 12
_LABS_AT_ONCE = 6
_RECOVERY_SECONDS = 420
_POLICY = {
    "sleep": {"strategy": "Timeout", "idleTimeout": "2s", "minAwakeTime": "0s"},
    "drain": {"maxEvictionsPerHour": 10_000},
}
_HARMS = {
    "podsUnderPowerLoss": "Pods on a machine that lost power",
    "budgetBreaches": "Times that the disruption budget was seen broken",
    "podsThatNeverRan": "Pods that never ran",
    "strandedNodes": "Nodes stranded",
}


def _stranded(lab: Lab) -> int:
    """With the pool gone, every machine is to run, and to carry no mark or finalizer."""
    names = {name for name, each in lab.machines().items() if each.state is not State.RUNNING}
    for device in lab.api("GET", DEVICES)["items"]:
        if device.get("status", {}).get("phase") != "Awake" or device["metadata"].get("finalizers"):
            names.add(device["metadata"]["name"])
    for node in lab.api("GET", "/api/v1/nodes?labelSelector=wattnap.io/lab")["items"]:
        if node["spec"].get("taints") or node["spec"].get("unschedulable"):
            names.add(node["metadata"]["name"])
    return len(names)


def _settled(count: Callable[[], int]) -> int:
    """Return what is left of the count after the time allowed for recovery."""
    deadline = time.monotonic() + _RECOVERY_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(ApiError):
            if not count():
                return 0
        time.sleep(0.5)
    return count()


async def _manage(lab: Lab) -> None:
    async with connect(lab.kubeconfig) as client:
        await enforce(client, _POLICY, min_awake=1)
        # The brake would stop sleeping, and with it most of what can go wrong.
        limits = {"brakeAt": _NODES + 1, "bootTimeout": "12s", "shutdownTimeout": "12s"}
        limits["lateShutdownTimeout"] = f"{LATE_SHUTDOWN_SECONDS}s"
        await client.patch(POOL, {"spec": limits})


@dataclass(frozen=True)
class _Outcome:
    faults: Counter[str]
    found: Counter[str]
    levels: dict[str, list[float]]
    """Of a soak: each measure for each part of the run."""


def _run(seed: int, faults: int = 0, soak_seconds: float = 0) -> _Outcome:
    """Run a lab until it has had this many faults, or with one operator for this long."""
    machines = [MachineSpec(f"node-{n:02}", boot_seconds=1.5) for n in range(1, _NODES + 1)]
    with temporary_lab(machines, str, {"replicas": 1 if soak_seconds else 2}) as lab:
        load = Load(lab, random.Random(f"load {seed}"))
        _settled(load.unfinished)
        asyncio.run(_manage(lab))
        injector = FaultInjector(lab, load, random.Random(seed), spare_operator=bool(soak_seconds))
        leaks = LeakWatch(lab, soak_seconds) if soak_seconds else None
        end = time.monotonic() + soak_seconds
        try:
            with load.running(), leaks.running() if leaks else contextlib.nullcontext():
                while injector.done.total() < faults or time.monotonic() < end:
                    injector.strike()
        finally:
            injector.repairs.make(math.inf)
        injector.repairs.finish()
        found = _judge(lab, load)
        if leaks:
            found["soakRestarts"] = leaks.restarted
        return _Outcome(injector.done, found, leaks.levels() if leaks else {})


def _judge(lab: Lab, load: Load) -> Counter[str]:
    found = Counter(podsThatNeverRan=_settled(load.unfinished), budgetBreaches=load.breaches)
    lab.api("DELETE", POOL)
    found["strandedNodes"] = _settled(lambda: _stranded(lab))
    record = lab.record()
    found["podsUnderPowerLoss"] = sum(len(entry.pods) for entry in record)
    found["powerOffs"] = sum(e.kind == "state" and e.value == State.OFF for e in record)
    found["pods"] = len(load.names)
    # The log has the operator's requests alone.
    found["evictionsAskedFor"] = sum(
        log.read_text().count('"subresource":"eviction"') for log in lab.dir.glob("logs/audit*.log")
    )
    if any(found[name] for name in _HARMS):
        kept = shutil.copytree(
            lab.dir / "logs", tempfile.mkdtemp(prefix="wattnap-"), dirs_exist_ok=True
        )
        Path(kept, "hardware.log").write_text("".join(f"{entry}\n" for entry in record))
        print(f"A lab did harm. Its logs are in {kept}", file=sys.stderr)
    return found


def run_chaos(
    faults: int, seeds: int, seed: int, progress: Progress, soak_seconds: float = 0
) -> Result:
    """Run a lab under faults for each seed, and count the faults and the harm done.

    With `soak_seconds`, one more lab keeps the same operator for that long, to show leaks.
    """
    share = math.ceil(faults / seeds)
    jobs = [partial(_run, each, share) for each in range(seed, seed + seeds) if faults]
    if soak_seconds:
        jobs.insert(0, partial(_run, seed + seeds, soak_seconds=soak_seconds))
    progress(f"Running {len(jobs)} labs, {_LABS_AT_ONCE} at most at a time")
    with in_processes(jobs, _LABS_AT_ONCE) as results:
        outcomes = list(results)
    kinds: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for outcome in outcomes:
        kinds.update(outcome.faults)
        found.update(outcome.found)
    rows: list[tuple[str, object]] = [*sorted(kinds.items())]
    rows += [("Pods run", found["pods"]), ("Power-offs", found["powerOffs"])]
    rows += [("Evictions that the operator asked for", found["evictionsAskedFor"])]
    rows += [(label, found[name]) for name, label in _HARMS.items()]
    figures: dict[str, float] = {"faults": kinds.total(), **found}
    targets = [Target(name, 1) for name in _HARMS]
    if soak_seconds:
        soak = outcomes[0]
        figures |= {"soakFaults": soak.faults.total(), "soakPods": soak.found["pods"]}
        figures |= growth(soak.levels)
        rows += [("Soak: faults", soak.faults.total()), ("Soak: pods", soak.found["pods"])]
        targets += [Target("soakRestarts", 1), *LIMITS]
        for name, levels in soak.levels.items():
            rows.append((f"Soak: {MEASURES[name]}", " ".join(f"{each:.4g}" for each in levels)))
    return Result(
        "chaos",
        "Faults under load, and the harm that they did",
        {"nodes": _NODES, "seed": seed, "seeds": seeds, "soakSeconds": soak_seconds},
        figures,
        [("", "Count"), *((label, str(count)) for label, count in rows)],
        tuple(targets),
        (
            "The machines are simulated. The seed fixes the order of the faults, not their timing.",
            f"The disruption budget is looked at every {LOOK_SECONDS} s.",
        ),
    )
