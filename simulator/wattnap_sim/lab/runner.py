"""Runs the chart's own pods as local processes that live and die with the pod.

Only this Python's `wattnap` and the lab's `kube-scheduler` are ever run, with the pod's arguments,
environment and ServiceAccount. Its Secrets are copied to files once. Other volumes, limits and
liveness probes are not applied.
The SDK's Dask workers are left to `dask_worker`.
"""

import asyncio
import base64
import contextlib
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import aiohttp

from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap_sim.lab.dask_worker import WORKER_LABEL, run_worker
from wattnap_sim.lab.directory import NAMESPACE, LabDirectory
from wattnap_sim.lab.hardware.machine import Machine
from wattnap_sim.lab.hardware.spec import CONTROL_PLANE
from wattnap_sim.lab.nodes.pods import RETRY_SECONDS, PodHandle
from wattnap_sim.lab.nodes.workload import simulate
from wattnap_sim.lab.processes import free_port
from wattnap_sim.lab.scheduler import scheduler_commands

_INHERITED = re.compile(r"PATH|HOME|TMPDIR|TZ|LANG|LC_.*|PYTHON.*|(DY)?LD_LIBRARY_PATH|COVERAGE_.*")
_TOKEN_SECONDS = 365 * 24 * 3600
_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class _Launch:
    name: str
    role: str
    command: list[str]
    env: dict[str, str]
    url: str
    probe: Json
    service: list[str] | None = None
    """The command of a stand-in for a Service that the pod calls."""


class PodRunner:
    """The kubelets' runtime for the pods that run as real local processes."""

    def __init__(self, directory: LabDirectory, client: Client) -> None:
        self._directory = directory
        self._client = client
        self.crash = ""
        """Describes the last process that ended by itself with an error."""

    async def __call__(self, handle: PodHandle, machine: Machine) -> None:
        """Run one of the chart's pods or a Dask worker as a process, and simulate any other."""
        meta = handle.pod.metadata
        if WORKER_LABEL in meta.labels and handle.wanted:
            await run_worker(handle, machine, self._directory, self._client, _inherited())
            return
        place = (machine.spec.name, meta.namespace, meta.labels.get("app.kubernetes.io/part-of"))
        if place != (CONTROL_PLANE, NAMESPACE, "wattnap") or not handle.wanted:
            await simulate(handle, machine)
            return
        try:
            launch = await self._prepare(handle)
        except ValueError as error:
            self.crash = f"the lab cannot run pod {meta.name}: {error}"
            await handle.report_exit(128, self.crash)
            return
        try:
            async with contextlib.AsyncExitStack() as stack:
                if launch.service:
                    processes, name = self._directory.processes, f"service-{meta.name}"
                    await stack.enter_async_context(processes.run(name, launch.service, launch.env))
                await handle.report_exit(await self._run_with_restarts(handle, launch))
        finally:
            self._directory.processes.forget(launch.name)

    async def _prepare(self, handle: PodHandle) -> _Launch:
        pod, token = await self._fetch(handle)
        container, *others = pod["spec"]["containers"]
        program, *arguments = container.get("command", [""]) + container.get("args", [])
        if program not in ("wattnap", "kube-scheduler") or others:
            raise ValueError("it runs only pods with one container, whose command is wattnap")
        role = "simulator" if arguments[:2] == ["lab", "attach"] else "".join(arguments[:1])
        role = re.sub(r"\W", "", role) if program == "wattnap" else "scheduler"
        name, port = f"pod-{role}-{pod['metadata']['name']}", free_port()
        probe = container.get("readinessProbe", {})
        url = f"{probe.get('httpGet', {}).get('scheme', 'HTTP').lower()}://127.0.0.1:{port}"
        kubeconfig = self._directory.private / f"{name}.conf"
        self._directory.write_kubeconfig(kubeconfig, self._client.server, token, NAMESPACE)

        env = _inherited()
        env |= {item["name"]: _env_value(item, pod) for item in container.get("env", ())}
        env |= {
            "HOSTNAME": pod["metadata"]["name"],
            "KUBECONFIG": str(kubeconfig),
            "PYTHONUNBUFFERED": "1",
            "WATTNAP_HOST": "127.0.0.1",
            "WATTNAP_PORT": str(port),
            "WATTNAP_ADVERTISE_URL": url,
        }
        arguments = [re.sub(r"\$\((\w+)\)", lambda m: env.get(m[1], m[0]), a) for a in arguments]
        relocate = await self._mount_secrets(pod, self._directory.private / f"{name}.volumes")
        if program == "wattnap":
            if source := self._directory.read_request().images.get(container["image"]):
                env["PYTHONPATH"] = source
            command = [sys.executable, "-m", "wattnap", *map(relocate, arguments)]
            return _Launch(name, role, command, env, url, probe)
        command, service = await scheduler_commands(
            self._directory, self._client, pod, kubeconfig, port, relocate
        )
        return _Launch(name, role, command, env, url, probe, service)

    async def _mount_secrets(self, pod: Json, root: Path) -> Callable[[str], str]:
        """Write the pod's Secrets under `root`. Returns what points the paths in a text there."""
        sources = {each["name"]: each.get("secret") for each in pod["spec"].get("volumes", ())}
        folders = {}
        for mount in pod["spec"]["containers"][0].get("volumeMounts", ()):
            if not (source := sources.get(mount["name"])):
                continue
            folder = folders[mount["mountPath"]] = root / mount["name"]
            folder.mkdir(parents=True, exist_ok=True)
            path = f"/api/v1/namespaces/{NAMESPACE}/secrets/{source['secretName']}"
            try:
                data = (await self._client.get(path))["data"]
                for item in source["items"]:
                    (folder / item["path"]).write_bytes(base64.b64decode(data[item["key"]]))
            except (ApiError, KeyError) as error:
                raise ValueError(f"its volume {mount['name']} cannot be made: {error}") from error

        def relocate(text: str) -> str:
            for mount_path, folder in folders.items():
                text = text.replace(f"{mount_path}/", f"{folder}/")
            return text

        return relocate

    async def _fetch(self, handle: PodHandle) -> tuple[Json, str]:
        """Return the whole pod, and a token for its ServiceAccount."""
        meta = handle.pod.metadata
        bound = {"apiVersion": "v1", "kind": "Pod", "name": meta.name, "uid": meta.uid}
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS, "boundObjectRef": bound}}
        while handle.wanted:
            with contextlib.suppress(ApiError):
                pod = await self._client.get(handle.path)
                account = pod["spec"]["serviceAccountName"]
                path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
                return pod, (await self._client.create(path, request))["status"]["token"]
            await asyncio.sleep(RETRY_SECONDS)
        raise ValueError("it was deleted before it had a token")

    async def _run_with_restarts(self, handle: PodHandle, launch: _Launch) -> int:
        processes, policy = self._directory.processes, handle.pod.spec.restart_policy
        pause = 0.0
        while True:
            async with processes.run(
                launch.name, launch.command, launch.env, launch.role, launch.url
            ) as child:
                await self._attend(handle, launch, child)
                if not handle.wanted:
                    await _terminate(child, handle.grace_seconds)
            status = await child.wait()
            code = status if status >= 0 else 128 - status
            if code and handle.wanted:
                what = f"pod {handle.pod.metadata.name} ended with status {code}"
                self.crash = processes.failure(launch.name, what)
            if not handle.wanted or policy == "Never" or (policy == "OnFailure" and code == 0):
                return code
            # One that was killed comes back at once. One that keeps failing backs off.
            pause = 0 if status < 0 else min(2 * pause + 0.5, 10)
            await handle.report_restarting()
            resume_at = time.monotonic() + pause
            while handle.wanted and time.monotonic() < resume_at:
                await handle.changed(resume_at - time.monotonic())
            if not handle.wanted:
                return code
            handle.restarts += 1

    async def _attend(
        self, handle: PodHandle, launch: _Launch, child: asyncio.subprocess.Process
    ) -> None:
        """Probe and report until the process ends or the pod is deleted."""
        container_id, started = f"process://{child.pid}", datetime.now(UTC)
        ready, failures, probe_at = False, 0, 0.0
        await handle.report_running(container_id, started, ready=False)
        while handle.wanted and child.returncode is None:
            if time.monotonic() >= probe_at:
                failures = 0 if await _probe(launch) else failures + 1
                ready = not failures or (ready and failures < launch.probe["failureThreshold"])
                # An unready pod is probed at every tick, so that the lab starts quickly.
                probe_at = time.monotonic() + ready * launch.probe.get("periodSeconds", 10)
            if handle.pod.ready != ready:
                await handle.report_running(container_id, started, ready=ready)
            await handle.changed(_TICK_SECONDS)


def _inherited() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if _INHERITED.fullmatch(key)}


async def _probe(launch: _Launch) -> bool:
    if "httpGet" not in launch.probe:
        return True
    url = f"{launch.url}/{launch.probe['httpGet']['path'].lstrip('/')}"
    timeout = aiohttp.ClientTimeout(total=launch.probe["timeoutSeconds"])
    try:
        # A kubelet's probes check no certificate either.
        async with aiohttp.request(
            "GET", url, timeout=timeout, allow_redirects=False, ssl=False
        ) as response:
            return response.ok
    except (aiohttp.ClientError, TimeoutError):
        return False


async def _terminate(child: asyncio.subprocess.Process, grace_seconds: float) -> None:
    with contextlib.suppress(ProcessLookupError, TimeoutError):
        child.terminate()
        await asyncio.wait_for(child.wait(), grace_seconds)


def _env_value(item: Json, pod: Json) -> str:
    if "valueFrom" not in item:
        return str(item.get("value", ""))
    path = item["valueFrom"].get("fieldRef", {}).get("fieldPath")
    if path is None:
        raise ValueError(f"env {item['name']}: only values and fieldRef are supported")
    if path in ("status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"):
        return "127.0.0.1"
    section, name, *key = re.split(r"\['|'\]", path.replace(".", "['", 1))
    value = pod[section].get(name, {} if key else "")
    return str(value.get(key[0], "") if key else value)
