"""Times the operator from an unschedulable pod to a power-on request at the BMC.

Half of the nodes are full of pods and the rest sleep. Each trial adds one pod that needs a node of
its own. A baseline trial follows it, in which a bare watcher sends the same request to a spare
machine without deciding anything. Both ends are stamped by this machine's clock.
"""

import asyncio
import os
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import aiohttp

from wattnap.core.forecast.statistics import percentile
from wattnap.errors import WattnapError
from wattnap.kube.client.rest import Client, Json, connect
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.objects import Custom
from wattnap.kube.types.pods import Pod
from wattnap_sim.lab.hardware.redfish import RESET
from wattnap_sim.lab.hardware.spec import numbered
from wattnap_sim.lab.lab import Lab, MachineSpec
from wattnap_sim.lab.nodes.manifests import LAB_LABEL
from wattnap_sim.studies import harness
from wattnap_sim.studies.result import Result, Target

# From cluster-autoscaler's FAQ, under its service level objectives.
_PUBLISHED_MEAN_SECONDS = 5.0
_PODS_PER_BUSY_NODE = 30
_SPARE = MachineSpec("spare", labels={LAB_LABEL: "false"})
_POLICY = {"sleep": {"strategy": "Timeout", "idleTimeout": "5s", "minAwakeTime": "0s"}}


@dataclass(frozen=True)
class ReactionTimes:
    """The times at which a pod was created and marked unschedulable, and the BMC was asked.

    The times are seconds since the epoch.
    """

    created_at: float
    marked_at: float
    requested_at: float


def _pod(name: str, role: str, cpu: str, **placement: object) -> Json:
    container = {"name": "work", "image": "work", "resources": {"requests": {"cpu": cpu}}}
    metadata = {"name": name, "labels": {"role": role}}
    return {"metadata": metadata, "spec": {"containers": [container], **placement}}


class _Bench:
    def __init__(self, lab: Lab, client: Client, bmc: aiohttp.ClientSession, seed: int) -> None:
        self._lab = lab
        self._client = client
        self._bmc = bmc
        self._random = random.Random(seed)
        self._marks: dict[str, asyncio.Future[float]] = {}
        self._pods = Watch(client, harness.PODS, Pod, self._on_pod, {"labelSelector": "role=trial"})
        self._devices = Watch(client, harness.DEVICES, Custom, lambda *_: None)

    async def run(
        self, nodes: Sequence[str], trials: int, progress: harness.Progress
    ) -> tuple[list[ReactionTimes], list[ReactionTimes]]:
        busy = nodes[: len(nodes) // 2]
        sleepers = len(nodes) - len(busy)
        await self._client.request("DELETE", f"{harness.DEVICES}/{_SPARE.name}")
        progress(f"Filling {len(busy)} nodes with {_PODS_PER_BUSY_NODE} pods each")
        await self._fill(busy)
        await harness.enforce(self._client, _POLICY, min_awake=0)
        operator, baseline = [], []
        async with harness.following(self._pods, self._devices):
            for number in range(trials):
                if number % sleepers == 0:
                    progress(f"Waiting for {sleepers} nodes to sleep")
                    await self._delete(harness.PODS, labelSelector="role=trial")
                    await harness.wait_until(lambda: self._asleep() == sleepers, "sleep", 300)
                if number % 10 == 0:
                    progress(f"Trials {number + 1} to {min(number + 10, trials)} of {trials}")
                operator.append(await self._try_operator(f"operator-{number}"))
                baseline.append(await self._try_baseline(f"baseline-{number}"))
        return operator, baseline

    def _asleep(self) -> int:
        return sum(d.status.get("phase") == "Asleep" for d in self._devices.items.values())

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and pod.unschedulable and (mark := self._marks.pop(pod.metadata.name, None)):
            mark.set_result(time.time())

    async def _delete(self, path: str, **params: str) -> None:
        await self._client.request("DELETE", path, params=params)

    async def _fill(self, nodes: Sequence[str]) -> None:
        for node in nodes:
            names = (f"{node}-{number}" for number in range(_PODS_PER_BUSY_NODE))
            pods = (_pod(name, "load", "250m", nodeName=node) for name in names)
            await asyncio.gather(*(self._client.create(harness.PODS, pod) for pod in pods))

    async def _submit(self, name: str, selector: dict[str, str]) -> tuple[float, float]:
        # A random pause keeps the trials from falling into step with any timer.
        await asyncio.sleep(self._random.uniform(0.1, 1.1))
        mark = self._marks[name] = asyncio.get_running_loop().create_future()
        created_at = time.time()
        await self._client.create(harness.PODS, _pod(name, "trial", "7", nodeSelector=selector))
        try:
            return created_at, await asyncio.wait_for(asyncio.shield(mark), 60)
        except TimeoutError:
            raise WattnapError(f"pod {name} was never marked unschedulable") from None

    async def _try_operator(self, name: str) -> ReactionTimes:
        created_at, marked_at = await self._submit(name, {LAB_LABEL: "true"})
        await harness.wait_until(
            lambda: self._pods.items[f"default/{name}"].status.phase == "Running",
            f"the operator to wake a node for pod {name}",
        )
        return ReactionTimes(created_at, marked_at, await self._power_on_since(created_at))

    async def _try_baseline(self, name: str) -> ReactionTimes:
        await asyncio.to_thread(self._lab.press_power, _SPARE.name, False, hard=True)
        # No node has this label, so the operator has nothing to wake.
        created_at, marked_at = await self._submit(name, {LAB_LABEL: "none"})
        url = self._lab.bmc_url(_SPARE.name) + "/redfish/v1" + RESET
        try:
            await (await self._bmc.post(url, json={"ResetType": "On"})).read()
        except aiohttp.ClientError as error:
            raise WattnapError(f"the baseline's request failed: {error}") from error
        await self._delete(f"{harness.PODS}/{name}")
        return ReactionTimes(created_at, marked_at, await self._power_on_since(created_at))

    async def _power_on_since(self, start: float) -> float:
        """When a BMC received the one request of this trial, by the BMC's own log."""
        record = await asyncio.to_thread(self._lab.record)
        requests = [e for e in record if (e.kind, e.value) == ("reset", "On") and e.time >= start]
        if len(requests) != 1:
            nodes = ", ".join(entry.node for entry in requests)
            raise WattnapError(f"one pod led to {len(requests)} power-on requests, for [{nodes}]")
        return requests[0].time


async def _measure(
    lab: Lab, nodes: Sequence[str], trials: int, seed: int, progress: harness.Progress
) -> tuple[list[ReactionTimes], list[ReactionTimes]]:
    headers = {"Authorization": harness.bmc_credentials(lab).basic}
    async with (
        connect(lab.kubeconfig) as client,
        aiohttp.ClientSession(headers=headers, raise_for_status=True) as bmc,
    ):
        return await _Bench(lab, client, bmc, seed).run(nodes, trials, progress)


def spread(seconds: Sequence[float]) -> dict[str, float]:
    """Return the mean, median, 95th percentile and maximum.

    Percentiles are by nearest rank, so each is a time that was measured.
    """
    ranks = {"P50": 50, "P95": 95, "Max": 100}
    at_rank = {name: percentile(seconds, p) for name, p in ranks.items()}
    return {"Mean": statistics.fmean(seconds)} | at_rank


def run_reaction(nodes: int, trials: int, seed: int, progress: harness.Progress) -> Result:
    """Measure the operator's reaction times in a lab, beside those of a bare watcher."""
    # A trial ends at the request, so a shorter boot only shortens the run.
    machines = [replace(machine, boot_seconds=1) for machine in numbered(nodes)]
    with harness.temporary_lab([*machines, _SPARE], progress) as lab:
        names = [machine.name for machine in machines]
        operator, baseline = asyncio.run(_measure(lab, names, trials, seed, progress))

    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [("Seconds until the request", "mean", "p50", "p95", "max")]
    for key, label, measured in (
        ("reaction", "Wattnap", operator),
        ("baseline", "Bare watcher", baseline),
    ):
        for suffix, start, seconds in (
            ("", "unschedulable", [t.requested_at - t.marked_at for t in measured]),
            ("FromCreation", "creation", [t.requested_at - t.created_at for t in measured]),
        ):
            row = spread(seconds)
            figures |= {f"{key}{suffix}{name}Seconds": value for name, value in row.items()}
            table.append((f"{label}, from {start}", *(f"{value:.3f}" for value in row.values())))
    figures["publishedClusterAutoscalerMeanSeconds"] = _PUBLISHED_MEAN_SECONDS
    table.append(("cluster-autoscaler, as published", f"{_PUBLISHED_MEAN_SECONDS:g}"))
    return Result(
        name="reaction",
        title="From an unschedulable pod to a power-on request",
        settings={
            "nodes": nodes,
            "pods": nodes // 2 * _PODS_PER_BUSY_NODE,
            "trials": trials,
            "seed": seed,
            "cpus": os.cpu_count() or 0,
        },
        figures=figures,
        table=table,
        targets=(Target("reactionP95Seconds", below=1),),
        notes=(
            "The control plane and the operator are real. The BMCs are simulated and answer at "
            "once, where a real one adds its own delay.",
            "The mark is timed when a watch shows it, so the time from creation is the strict "
            "upper bound.",
            "cluster-autoscaler was not run. Its FAQ gives this mean for under 100 nodes of up to "
            "30 pods each.",
        ),
    )
