"""Backs a worker pod of the SDK's ElasticCluster with a real Dask worker on this machine.

The pod's command is never run. The lab starts this Python's Dask worker, on loopback, with those
options that the SDK sets, and only for a scheduler on loopback. That scheduler's tasks then run
here as the lab's user. The kubelet cancels this when the machine stops, which kills the process.
"""

import asyncio
import base64
import contextlib
import re
import sys
from datetime import UTC, datetime

from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap_sim.lab.directory import LabDirectory
from wattnap_sim.lab.hardware.machine import Machine
from wattnap_sim.lab.nodes.pods import RETRY_SECONDS, PodHandle
from wattnap_sim.lab.nodes.workload import requested_millicpus

WORKER_LABEL = "wattnap.io/dask-worker"

_SCHEDULER = re.compile(r"tls://127\.0\.0\.1:[0-9]{1,5}")
_OPTION = re.compile(
    r"--name=[a-z0-9][-a-z0-9]*|--(nthreads|death-timeout)=[0-9]{1,3}"
    r"|--no-nanny|--no-dashboard|--dashboard-address=127\.0\.0\.1:0"
)
_ALWAYS = ("--host=127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
_TLS_SETTING = re.compile(r"DASK_DISTRIBUTED__COMM__TLS__(CA_FILE|WORKER__CERT|WORKER__KEY)")
_LOOK_SECONDS = 0.2


def worker_command(words: list[str]) -> list[str]:
    """Return the local command for a worker pod, or raise ValueError if it is not the SDK's."""
    if words[:2] != ["dask", "worker"] or not _SCHEDULER.fullmatch("".join(words[2:3])):
        raise ValueError("its command is not `dask worker tls://127.0.0.1:PORT`")
    if other := next((word for word in words[3:] if not _OPTION.fullmatch(word)), None):
        raise ValueError(f"the option {other} is not one that the SDK sets")
    return [sys.executable, "-P", "-m", "distributed.cli.dask_worker", *words[2:], *_ALWAYS]


async def run_worker(
    handle: PodHandle,
    machine: Machine,
    directory: LabDirectory,
    client: Client,
    inherited: dict[str, str],
) -> None:
    """Run a pod's Dask worker as a local process, and report its exit in the pod's status."""
    if handle.pod.container.container_id:
        await handle.report_exit(137, "The worker ended with its machine.")
        return
    try:
        command, tls = await _read(handle, client)
    except ValueError as error:
        await handle.report_exit(128, f"the lab cannot run this Dask worker: {error}")
        return
    name = f"pod-dask-{handle.pod.metadata.namespace}.{handle.pod.metadata.name}"
    # A killed worker cannot tidy up, so its files go where `down` removes them.
    env = inherited | tls | {"DASK_TEMPORARY_DIRECTORY": str(directory.private / "dask")}
    millicpus = requested_millicpus(handle.pod)
    machine.add_load(millicpus)
    try:
        async with directory.processes.run(name, command, env, "dask-worker") as child:
            await handle.report_running(f"process://{child.pid}", datetime.now(UTC), ready=True)
            while handle.wanted and child.returncode is None:
                await handle.changed(_LOOK_SECONDS)
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                child.terminate()
                await asyncio.wait_for(child.wait(), handle.grace_seconds)
    finally:
        machine.add_load(-millicpus)
        directory.processes.forget(name)
    status = await child.wait()
    await handle.report_exit(status if status >= 0 else 128 - status)


async def _read(handle: PodHandle, client: Client) -> tuple[list[str], dict[str, str]]:
    """Return the pod's command, and of its environment only the keys for TLS."""
    secrets = f"/api/v1/namespaces/{handle.pod.metadata.namespace}/secrets"
    while handle.wanted:
        with contextlib.suppress(ApiError):
            container = (await client.get(handle.path))["spec"]["containers"][0]
            command = worker_command(container.get("command", []) + container.get("args", []))
            source: Json = next(iter(container.get("envFrom", ())), {})
            if "secretRef" not in source:
                raise ValueError("it names no Secret with its keys")
            data = (await client.get(f"{secrets}/{source['secretRef']['name']}")).get("data", {})
            keys = filter(_TLS_SETTING.fullmatch, data)
            tls = {key: base64.b64decode(data[key]).decode() for key in keys}
            # Dask would take anything else for a path on this machine.
            if not all("\n" in text and "\0" not in text for text in tls.values()):
                raise ValueError("its Secret does not hold PEM text")
            return command, tls
        await asyncio.sleep(RETRY_SECONDS)
    raise ValueError("it was deleted before it started")
