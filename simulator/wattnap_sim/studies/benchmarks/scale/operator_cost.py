"""Measures the chart's own operator on a large lab, from outside its process.

The pool is enforced, under the default policy. Once its empty nodes sleep, the operator is killed,
and its successor is measured: how soon it is in sync, what it costs at rest, how fast it wakes.
"""

import asyncio
import contextlib
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from wattnap.core.metering.profile_fit import LEAST_READINGS
from wattnap.errors import WattnapError
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import Client, connect
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.objects import Custom, Node
from wattnap.kube.types.pods import Pod
from wattnap_sim.lab.lab import Lab
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.scale import cluster
from wattnap_sim.studies.benchmarks.scale.baseline import sync_with_models
from wattnap_sim.studies.benchmarks.scale.load import BUSY_SHARE, HOSTNAME

POLL_SECONDS = 30
"""The chart's default, in place of the lab's."""

_PATIENCE_SECONDS = 1800
_SCRAPE_SECONDS = 30
_STEADY_SECONDS = 15
_LEARNING_POLLS = LEAST_READINGS + 4


@dataclass(frozen=True)
class CostAtRest:
    """The operator's CPU use and API writes while nothing changes."""

    core_percent: float
    writes: dict[str, int]


@dataclass(frozen=True)
class OperatorFigures:
    """The figures of the operator on one large lab."""

    pods: int
    sleepers: int
    sleep_seconds: float
    """From the pool's creation until the last of the sleepers was off."""
    sync_seconds: float
    baseline_sync_seconds: float
    rest: CostAtRest
    reaction_seconds: list[float]
    peak_megabytes: float


def peak_megabytes(process: psutil.Process) -> float:
    """Return the largest resident size so far or, except on Linux, the resident size now."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024 / 1e6
    return float(process.memory_info().rss / 1e6)


async def share_at_rest(
    operator: psutil.Process, fetch: Callable[[str], Awaitable[object]], seconds: float
) -> float:
    """Return the operator's share of a core, while it is only scraped as Prometheus would."""
    began, used = time.monotonic(), sum(operator.cpu_times()[:2])
    while (left := began + seconds - time.monotonic()) > 0:
        await fetch("/metrics")
        await asyncio.sleep(min(left, _SCRAPE_SECONDS))
    return (sum(operator.cpu_times()[:2]) - used) / (time.monotonic() - began)


class Bench:
    """The steps of measuring the operator in a running lab."""

    def __init__(self, lab: Lab, client: Client, probes: aiohttp.ClientSession) -> None:
        self._lab, self._client, self._probes = lab, client, probes
        self._marked_at: dict[str, float] = {}
        self._trials = Watch(client, harness.PODS, Pod, self._on_pod, {"labelSelector": "trial"})
        self._devices = Watch(client, harness.DEVICES, Custom, lambda *_: None)
        self._nodes = Watch(client, NODES, Node, lambda *_: None)
        self.watches = self._trials, self._devices, self._nodes

    @property
    def operator(self) -> psutil.Process:
        """The operator's process. It is an error if none runs."""
        running = self._lab.processes("operator")
        if not running:
            raise WattnapError("the operator ended while it was being measured")
        return psutil.Process(running[0].pid)

    def sleepers(self) -> list[str]:
        """Return the names of the devices that are Asleep."""
        devices = self._devices.items.items()
        return sorted(name for name, device in devices if device.status.get("phase") == "Asleep")

    async def await_sleep(self, empty: int) -> float:
        """Wait for the empty nodes to sleep, and return the seconds until the last went down.

        The strategy may keep spares.
        """
        began = changed_at = time.monotonic()
        before: Counter[object] = Counter()
        while time.monotonic() < began + _PATIENCE_SECONDS:
            phases = Counter(each.status.get("phase") for each in self._devices.items.values())
            if phases != before:
                before, changed_at = phases, time.monotonic()
            settled = phases.keys() == {"Awake", "Asleep"} and 2 * phases["Asleep"] > empty
            if settled and time.monotonic() > changed_at + _STEADY_SECONDS:
                return changed_at - began
            await asyncio.sleep(0.25)
        raise WattnapError(f"the empty nodes did not go to sleep; the phases are {dict(before)}")

    async def await_not_ready(self) -> None:
        """Wait until the node controller has marked every sleeping node NotReady."""
        nodes = self.sleepers()
        await harness.wait_until(
            lambda: not any(self._nodes.items[name].ready for name in nodes),
            "the node controller to notice the sleepers",
            _PATIENCE_SECONDS,
        )

    async def restart(self) -> float:
        """Kill the operator, and return the seconds that its successor takes to become ready.

        The time runs from the first answer, which comes after the imports.
        """
        await asyncio.to_thread(self._lab.kill_operator)
        await self._await_answer("/healthz")
        began = time.monotonic()
        await self._await_answer("/readyz")
        return time.monotonic() - began

    async def _await_answer(self, path: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(aiohttp.ClientError):
                async with self._probes.get(self._lab.operator_url + path) as response:
                    await response.read()
                    return
            await asyncio.sleep(0.05)
        raise WattnapError(f"the operator never answered at {path}")

    async def rest(self, seconds: float) -> CostAtRest:
        """Measure the operator while nothing changes."""
        before = await cluster.writes(self._client)
        share = await share_at_rest(self.operator, self._await_answer, seconds)
        writes = {k: n - before[k] for k, n in (await cluster.writes(self._client)).items()}
        if not writes["lease"]:
            raise WattnapError("the API server counted not even the renewals of the Lease")
        return CostAtRest(100 * share, writes)

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and pod.unschedulable:
            self._marked_at.setdefault(pod.metadata.name, time.time())

    async def react(self, node: str) -> float:
        """Return the seconds from an unschedulable pod to the request at the node's BMC.

        The pod selects one sleeper, so that neither a spare takes it nor the wake of a spare passes
        for the answer.
        """
        name, created_at = f"for-{node}", time.time()
        container = {"name": "work", "image": "work", "resources": {"requests": {"cpu": "20"}}}
        spec = {"containers": [container], "nodeSelector": {HOSTNAME: node}}
        pod = {"metadata": {"name": name, "labels": {"trial": "true"}}, "spec": spec}
        await self._client.create(harness.PODS, pod)
        await harness.wait_until(
            lambda: (seen := self._trials.items.get(f"default/{name}")) and seen.spec.node_name,
            f"the operator to wake {node}",
        )
        record = await asyncio.to_thread(self._lab.record)
        times = (e.time for e in record if (e.node, e.kind, e.value) == (node, "reset", "On"))
        return max(times) - self._marked_at.get(name, created_at)


async def _measure(
    lab: Lab,
    nodes: Sequence[str],
    pods: int,
    trials: int,
    rest_seconds: float,
    seed: int,
    say: harness.Progress,
) -> OperatorFigures:
    async with (
        connect(lab.kubeconfig) as client,
        aiohttp.ClientSession(raise_for_status=True) as probes,
    ):
        bench, chance = Bench(lab, client, probes), random.Random(seed)
        await cluster.sort_writes(client)
        await cluster.fill(client, nodes, pods, seed, say)
        async with harness.following(*bench.watches):
            say("Waiting for the empty nodes to sleep")
            await harness.enforce(client, {}, min_awake=0)
            sleep_seconds = await bench.await_sleep(len(nodes) - int(len(nodes) * BUSY_SHARE))
            sleepers = len(bench.sleepers())
            await bench.await_not_ready()
            say("Listing with the client's models, and then restarting the operator")
            baseline_seconds, listed = await asyncio.to_thread(sync_with_models, lab.kubeconfig)
            sync_seconds = await bench.restart()
            operator = bench.operator
            # Each machine's first fit is written once, and checking it is a cost from then on.
            say("Waiting until the machines' watts are learned")
            await asyncio.sleep(_LEARNING_POLLS * POLL_SECONDS)
            say(f"Leaving it alone for {rest_seconds:g} s")
            rest = await bench.rest(rest_seconds)
            say(f"Waking {min(trials, sleepers)} nodes, each for a pod")
            reactions: list[float] = []
            while len(reactions) < trials and bench.sleepers():
                # A random pause keeps the trials from falling into step with any timer.
                await asyncio.sleep(chance.uniform(0.1, 1.1))
                reactions.append(await bench.react(chance.choice(bench.sleepers())))
        if not operator.is_running():
            raise WattnapError("the operator ended while it was being measured")
        return OperatorFigures(
            listed,
            sleepers,
            sleep_seconds,
            sync_seconds,
            baseline_seconds,
            rest,
            reactions,
            peak_megabytes(operator),
        )


def measure(
    nodes: int, pods: int, trials: int, rest_seconds: float, seed: int, say: harness.Progress
) -> OperatorFigures:
    """Start a large lab, fill it with pods, and measure the operator on it."""
    machines = cluster.machines(nodes)
    with harness.temporary_lab(machines, say, {"pollInterval": f"{POLL_SECONDS}s"}) as lab:
        names = [machine.name for machine in machines]
        return asyncio.run(_measure(lab, names, pods, trials, rest_seconds, seed, say))
