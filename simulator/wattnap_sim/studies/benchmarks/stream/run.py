"""Starts the operator as a process of its own on a generated cluster, and measures it."""

import asyncio
import contextlib
import gc
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from wattnap.errors import WattnapError
from wattnap_sim.lab.hardware.machine import State
from wattnap_sim.lab.hardware.server import serve
from wattnap_sim.studies import checkout, harness
from wattnap_sim.studies.benchmarks.reaction import spread
from wattnap_sim.studies.benchmarks.scale.load import BUSY_SHARE
from wattnap_sim.studies.benchmarks.scale.operator_cost import peak_megabytes, share_at_rest
from wattnap_sim.studies.benchmarks.scale.plan_time import PODS_PER_NODE
from wattnap_sim.studies.benchmarks.stream.cluster import GeneratedCluster
from wattnap_sim.studies.result import Result, Target

_LOOPBACK = "127.0.0.1"
_PATIENCE_SECONDS = 1800
_ROWS = {
    "syncSeconds": "In sync, s",
    "sleepSeconds": "The empty nodes asleep after, s",
    "restCorePercent": "At rest, % of a core",
    "reactionMeanSeconds": "Power-on request, mean s",
    "reactionP95Seconds": "Power-on request, p95 s",
    "peakMegabytes": "Peak memory, MB",
}
_NOTE = (
    "Only the operator is real. Its lists and watches are generated from the seed, and come over "
    "HTTP without TLS from a stand-in for the API server. Kubelets and BMCs are simulated."
)


class _Bench:
    """The steps of measuring one operator."""

    def __init__(self, cluster: GeneratedCluster, process: psutil.Popen, url: str, log: Path):
        self._cluster, self.process, self._url, self._log = cluster, process, url, log

    async def answers(self, path: str) -> bool:
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", self._url + path) as response:
                await response.read()
                return response.ok
        return False

    async def await_answer(self, path: str) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while self._check() and not await self.answers(path):
                await asyncio.sleep(0.1)

    async def until(self, condition: Callable[[], object], what: str) -> None:
        await harness.wait_until(lambda: self._check() and condition(), what, _PATIENCE_SECONDS)

    def sleepers(self) -> list[str]:
        return [name for name, each in self._cluster.machines.items() if each.state is State.OFF]

    async def react(self, node: str) -> float:
        began = time.time()
        self._cluster.add_unschedulable_pod(node)
        await self.until(lambda: self._cluster.bind_if_open(node), f"the wake of {node}")
        asked = (e for e in self._cluster.record if (e.node, e.value) == (node, "On"))
        return max(entry.time for entry in asked) - began

    def _check(self) -> bool:
        if self.process.poll() is not None:
            raise WattnapError(f"the operator ended: {self._log.read_text()[-1000:]}")
        return True


@contextlib.asynccontextmanager
async def _operator(cluster: GeneratedCluster, env: Mapping[str, str]) -> AsyncIterator[_Bench]:
    async with contextlib.AsyncExitStack() as stack:
        runner = web.AppRunner(cluster.api.app(), access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, _LOOPBACK, 0).start()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wattnap-")))
        kubeconfig, log = folder / "kubeconfig", folder / "operator.log"
        kubeconfig.write_text(_kubeconfig(f"http://{_LOOPBACK}:{runner.addresses[0][1]}"))
        with socket.create_server((_LOOPBACK, 0)) as free:
            port = free.getsockname()[1]
        flags = f"--kubeconfig={kubeconfig}", f"--allow-host={_LOOPBACK}", f"--port={port}"
        process = psutil.Popen(
            [sys.executable, "-P", "-m", "wattnap", "operator", f"--host={_LOOPBACK}", *flags],
            env=env,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        try:
            yield _Bench(cluster, process, f"http://{_LOOPBACK}:{port}", log)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


def _kubeconfig(server: str) -> str:
    return json.dumps(
        {
            "clusters": [{"name": "stream", "cluster": {"server": server}}],
            "users": [{"name": "stream", "user": {"token": "unchecked"}}],
            "contexts": [{"name": "stream", "context": {"cluster": "stream", "user": "stream"}}],
            "current-context": "stream",
        }
    )


async def _measure(
    nodes: int,
    trials: int,
    rest_seconds: float,
    seed: int,
    env: Mapping[str, str],
    say: harness.Progress,
) -> dict[str, float]:
    cluster, chance, figures = GeneratedCluster(nodes), random.Random(seed), {}
    bmcs = serve(
        cluster.machines, cluster.record, cluster.credentials, (_LOOPBACK, 0), lambda: True
    )
    async with bmcs as port:
        say(f"Generating {nodes:,} nodes and {nodes * PODS_PER_NODE:,} pods")
        cluster.fill(f"http://{_LOOPBACK}:{port}", nodes * PODS_PER_NODE, seed)
        # A collection that walked these objects would count as the operator's time.
        gc.freeze()
        heartbeats = asyncio.create_task(cluster.send_heartbeats())
        async with _operator(cluster, env) as bench:
            await bench.await_answer("/healthz")
            began = time.monotonic()
            await bench.await_answer("/readyz")
            figures["syncSeconds"] = time.monotonic() - began
            say("Waiting for the empty nodes to sleep")
            empty = nodes - int(nodes * BUSY_SHARE)
            await bench.until(lambda: len(bench.sleepers()) >= empty, "the empty nodes to sleep")
            figures["sleepSeconds"] = time.monotonic() - began - figures["syncSeconds"]
            say(f"Leaving it alone for twice {rest_seconds:g} s")
            await asyncio.sleep(rest_seconds)
            share = await share_at_rest(bench.process, bench.await_answer, rest_seconds)
            figures["restCorePercent"] = 100 * share
            say(f"Waking {min(trials, empty)} nodes, each for a pod")
            reactions = []
            for node in chance.sample(bench.sleepers(), min(trials, empty)):
                await asyncio.sleep(chance.uniform(0.1, 1.1))
                reactions.append(await bench.react(node))
            figures["peakMegabytes"] = peak_megabytes(bench.process)
        heartbeats.cancel()
    return figures | {f"reaction{name}Seconds": value for name, value in spread(reactions).items()}


def run_stream(
    nodes: int,
    trials: int,
    rest_seconds: float,
    beside: Path | None,
    seed: int,
    say: harness.Progress,
) -> Result:
    """Measure this operator, and then that of the checkout `beside`, on equal clusters."""
    places = (None, beside) if beside else (None,)
    with harness.ending_as_on_ctrl_c():
        runs = [
            asyncio.run(_measure(nodes, trials, rest_seconds, seed, env, say))
            for env in [checkout.environment(place) for place in places]
        ]
    others = {f"beside{k[0].upper()}{k[1:]}": v for run in runs[1:] for k, v in run.items()}
    rows = [(label, *(f"{run[key]:,.2f}" for run in runs)) for key, label in _ROWS.items()]
    settings = {"nodes": nodes, "pods": nodes * PODS_PER_NODE, "trials": trials, "seed": seed}
    return Result(
        name="stream",
        title="The operator on a generated cluster",
        settings={**settings, "restSeconds": rest_seconds, "cpus": os.cpu_count() or 0},
        figures=runs[0] | others,
        table=[("", "Wattnap", "Beside")[: len(runs) + 1], *rows],
        targets=(Target("reactionP95Seconds", below=1), Target("peakMegabytes", below=1000)),
        notes=(_NOTE,),
    )
