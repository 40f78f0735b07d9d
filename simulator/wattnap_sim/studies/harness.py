"""Helpers for the demo and the benchmarks: a lab that is always cleaned up, and a pool in it."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.client.watch import Watch
from wattnap_sim.lab.hardware.bmc import BmcCredentials
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec
from wattnap_sim.lab.nodes.inventory import credentials_in
from wattnap_sim.lab.nodes.manifests import GROUP, LAB_LABEL, SECRET

Progress = Callable[[str], object]

DEVICES = f"{GROUP}/powerdevices"
PODS = "/api/v1/namespaces/default/pods"
_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def _handling(numbers: Sequence[signal.Signals], handler: Any) -> Iterator[None]:
    # A signal that the caller ignores, as under nohup, stays ignored.
    heard = (number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN)
    before = {number: signal.signal(number, handler) for number in heard}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def _interrupt(_: int, frame: FrameType | None) -> None:
    # While a loop runs, its own handler for Ctrl-C unwinds the tasks in order.
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


def ending_as_on_ctrl_c() -> contextlib.AbstractContextManager[None]:
    """Return a context in which SIGTERM and SIGHUP do what Ctrl-C does."""
    return _handling(_ENDINGS, _interrupt)


@contextlib.contextmanager
def _temporary_files_in(directory: Path) -> Iterator[None]:
    """For children started meanwhile. The lab kills its pods, which then remove nothing."""
    before = os.environ.get("TMPDIR")
    os.environ["TMPDIR"] = str(directory)
    try:
        yield
    finally:
        if before is None:
            del os.environ["TMPDIR"]
        else:
            os.environ["TMPDIR"] = before


@contextlib.contextmanager
def temporary_lab(
    machines: Sequence[MachineSpec], progress: Progress, values: Json | None = None
) -> Iterator[Lab]:
    """Run a lab with the operator during a `with` block, which must be in the main thread.

    SIGTERM and SIGHUP end it as Ctrl-C does. Nothing is left behind, except the directory of a run
    that failed, for its logs.
    """
    directory = Path(tempfile.mkdtemp(prefix="wattnap-"))
    logs = directory / "lab" / "logs"
    lab, keep_logs = None, False
    try:
        with ending_as_on_ctrl_c():
            with _temporary_files_in(directory):
                lab = Lab.up(logs.parent, machines=machines, values=values, progress=progress)
            yield lab
    except WattnapError as error:
        keep_logs = logs.is_dir() and any(logs.iterdir())
        if keep_logs and str(logs) not in str(error):
            raise WattnapError(f"{error}\nThe lab's logs are in {logs}") from error
        raise
    finally:
        with _handling((signal.SIGINT, *_ENDINGS), signal.SIG_IGN):
            if lab:
                lab.down()
            if not keep_logs:
                shutil.rmtree(directory, ignore_errors=True)


def wattnap_json(*arguments: str, env: Mapping[str, str] | None = None) -> Json:
    """Run a command as a user would, and return its JSON."""
    command = [sys.executable, "-m", "wattnap", *arguments, "--output=json"]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        raise WattnapError(f"wattnap {arguments[0]} failed: {done.stderr[-500:]}")
    result: Json = json.loads(done.stdout)
    return result


def bmc_credentials(lab: Lab) -> BmcCredentials:
    """Read the BMC credentials from the lab's Secret."""
    return credentials_in(lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{SECRET}"))


def enforced_pool(policy: Json, min_awake: int, max_sleeps: str = "100%") -> dict[str, Json]:
    """Return a policy with this spec and a pool of the lab's nodes, by their kinds' plurals."""
    pool = {
        "nodeSelector": {"matchLabels": {LAB_LABEL: "true"}},
        "policy": "lab",
        "mode": "Enforce",
        "minAwake": min_awake,
        "maxConcurrentSleeps": max_sleeps,
    }
    head = {"apiVersion": "wattnap.io/v1alpha1", "metadata": {"name": "lab"}}
    return {
        "energypolicies": head | {"kind": "EnergyPolicy", "spec": policy},
        "powerpools": head | {"kind": "PowerPool", "spec": pool},
    }


async def enforce(client: Client, policy: Json, min_awake: int, max_sleeps: str = "100%") -> None:
    """Put the lab's nodes in one pool, under a policy with this spec."""
    for plural, item in enforced_pool(policy, min_awake, max_sleeps).items():
        await client.create(f"{GROUP}/{plural}", item)


async def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    """Poll until the condition holds, or after `seconds` raise an error that names `what`."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise WattnapError(f"gave up after {seconds:g} s of waiting for {what}")
        await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def following(*watches: Watch[Any]) -> AsyncIterator[None]:
    """Keep the watches running, and in sync from the start of the block."""
    tasks = [asyncio.create_task(watch.run()) for watch in watches]
    try:
        await wait_until(lambda: all(watch.synced for watch in watches), "the API server")
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
