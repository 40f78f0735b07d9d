"""`bench chaos`: seeded faults in the lab, under load, judged by the hardware's own record."""

import asyncio
import contextlib
import math
import random
import time
from collections import Counter
from collections.abc import Callable

from wattnap.kube.client.rest import ApiError, connect
from wattnap_sim.lab.lab import Lab, MachineSpec, State
from wattnap_sim.lab.nodes.manifests import GROUP
from wattnap_sim.studies.benchmarks.chaos.faults import FaultInjector
from wattnap_sim.studies.benchmarks.chaos.load import LOOK_SECONDS, Load
from wattnap_sim.studies.harness import DEVICES, Progress, enforce, temporary_lab
from wattnap_sim.studies.result import Result, Target

_NODES = 12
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
        if device["status"]["phase"] != "Awake" or device["metadata"].get("finalizers"):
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
        await client.patch(f"{GROUP}/powerpools/lab", {"spec": limits})


def _run(faults: int, seed: int, progress: Progress) -> tuple[Counter[str], Counter[str]]:
    machines = [MachineSpec(f"node-{n:02}", boot_seconds=1.5) for n in range(1, _NODES + 1)]
    with temporary_lab(machines, progress, {"replicas": 2}) as lab:
        load = Load(lab, random.Random(f"load {seed}"))
        _settled(load.unfinished)
        asyncio.run(_manage(lab))
        injector = FaultInjector(lab, [machine.name for machine in machines], random.Random(seed))
        progress(f"Seed {seed}: {faults} faults")
        try:
            with load.running():
                while injector.done.total() < faults:
                    injector.strike()
        finally:
            injector.repair(math.inf)
        progress("Waiting for every pod and node")
        found = Counter(podsThatNeverRan=_settled(load.unfinished), budgetBreaches=load.breaches)
        lab.api("DELETE", f"{GROUP}/powerpools/lab")
        found["strandedNodes"] = _settled(lambda: _stranded(lab))
        record = lab.record()
        found["podsUnderPowerLoss"] = sum(len(entry.pods) for entry in record)
        found["powerOffs"] = sum(e.kind == "state" and e.value == State.OFF for e in record)
        found["pods"] = len(load.names)
        # The log has the operator's requests alone.
        found["evictionsAskedFor"] = sum(
            log.read_text().count('"subresource":"eviction"')
            for log in lab.dir.glob("logs/audit*.log")
        )
        return injector.done, found


def run_chaos(faults: int, seeds: int, seed: int, progress: Progress) -> Result:
    """Run a lab under faults for each seed, and count the faults and the harm done."""
    kinds: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for each in range(seed, seed + seeds):
        done, harms = _run(math.ceil(faults / seeds), each, progress)
        kinds.update(done)
        found.update(harms)
    rows = [*sorted(kinds.items()), ("Pods run", found["pods"]), ("Power-offs", found["powerOffs"])]
    rows += [("Evictions that the operator asked for", found["evictionsAskedFor"])]
    rows += [(label, found[name]) for name, label in _HARMS.items()]
    return Result(
        "chaos",
        "Faults under load, and the harm that they did",
        {"nodes": _NODES, "seed": seed, "seeds": seeds},
        {"faults": kinds.total(), **found},
        [("", "Count"), *((label, str(count)) for label, count in rows)],
        tuple(Target(name, 1) for name in _HARMS),
        (
            "The machines are simulated. The seed fixes the order of the faults, not their timing.",
            f"The disruption budget is looked at every {LOOK_SECONDS} s.",
        ),
    )
