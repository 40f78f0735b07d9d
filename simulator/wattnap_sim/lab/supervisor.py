"""The detached process that owns a lab: `python -m wattnap_sim.lab.supervisor DIR`.

It runs the control plane as children, and the machines, their kubelets and BMCs in its own loop.
Until the lab is ready it writes progress to standard output, one JSON pair a line.
"""

import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
from pathlib import Path

import msgspec

from wattnap.assets import asset_dir
from wattnap.errors import WattnapError
from wattnap.kube.client.rest import Client
from wattnap_sim.lab.control_plane import ControlPlane, wait_for
from wattnap_sim.lab.directory import NAMESPACE, RELEASE, LabAccess, LabDirectory
from wattnap_sim.lab.hardware.machine import Machine
from wattnap_sim.lab.hardware.server import serve
from wattnap_sim.lab.hardware.spec import CONTROL_PLANE, MachineSpec
from wattnap_sim.lab.nodes import inventory
from wattnap_sim.lab.nodes.fleet import LabFleet, until
from wattnap_sim.lab.nodes.kubelet import KubeletContext
from wattnap_sim.lab.nodes.manifests import CONTROL_PLANE_ROLE
from wattnap_sim.lab.runner import PodRunner
from wattnap_sim.lab.vm.fleet import PROFILE_TIMES, VirtualFleet, guest_spec
from wattnap_sim.lab.vm.seed import HOST_ADDRESS

log = logging.getLogger(__name__)

_START_SECONDS = 300
_VIRTUAL_START_SECONDS = 1200
_VALUES = {
    "image": {"repository": "wattnap"},
    "nodeSelector": {CONTROL_PLANE_ROLE: ""},
    "tolerations": [{"key": CONTROL_PLANE_ROLE, "operator": "Exists", "effect": "NoSchedule"}],
    "pollInterval": "2s",
    "scheduler": {"image": "kube-scheduler"},
}


class Supervisor:
    """Brings a lab up step by step, and keeps its processes running."""

    def __init__(self, directory: LabDirectory) -> None:
        self._directory = directory
        self._request = directory.read_request()
        self._tools = Path(self._request.tools)
        virtual = self._request.virtual
        self._runs_image = bool(virtual and virtual.image)
        self._guests = list(self._request.machines) if virtual else []
        if self._runs_image:
            self._guests.append(guest_spec(CONTROL_PLANE))
        self._host = HOST_ADDRESS if self._runs_image else "127.0.0.1"
        """Where the operator finds this host's loopback."""
        self._step = ""
        self._ready = False

    async def run(self) -> None:
        """Start the lab, and run it until cancelled or until its owner dies."""
        self._directory.write_wrappers(self._tools)
        guests = [spec.name for spec in self._guests]
        plane = ControlPlane(self._directory, self._tools, len(self._request.machines), guests)
        limit_seconds = _VIRTUAL_START_SECONDS if guests else _START_SECONDS
        async with (
            plane.session() as session,
            contextlib.AsyncExitStack() as servers,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(self._watch_owner())
            try:
                async with asyncio.timeout(limit_seconds):
                    await self._start(plane, Client(plane.server, session), tasks, servers)
            except TimeoutError:
                raise WattnapError(f"not ready after {limit_seconds} s: {self._step}") from None
            self._ready = plane.restarts = True
            _tell("ready", "")
            await asyncio.Future()

    async def _start(
        self,
        plane: ControlPlane,
        client: Client,
        tasks: asyncio.TaskGroup,
        servers: contextlib.AsyncExitStack,
    ) -> None:
        self._begin("Starting the control plane")
        await plane.start(client, tasks)
        await client.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})

        specs, virtual = self._request.machines, self._request.virtual
        self._begin(f"Starting {len(specs)} {'virtual' if virtual else 'simulated'} machines")
        runner = PodRunner(self._directory, client)
        version = (await client.get("/version"))["gitVersion"]
        cluster = KubeletContext(client, version, "lab", runner, tasks.create_task)
        simulated = [] if self._runs_image else [MachineSpec(CONTROL_PLANE)]
        fleet = LabFleet(simulated if virtual else [*simulated, *specs], cluster)
        await fleet.start()
        everyone: dict[str, Machine] = dict(fleet.machines)
        if virtual:
            guests = VirtualFleet(self._guests, virtual, self._directory, client, fleet.record)
            await guests.start(plane.port, plane.node_tokens, tasks)
            everyone |= guests.machines
            self._begin(f"Waiting for them to boot; their consoles are in {self._directory.logs}")
            await until(guests.schedulable)
        machines, bmc_url = {spec.name: everyone[spec.name] for spec in specs}, ""
        if machines:
            credentials = await inventory.ensure_credentials(client, NAMESPACE)
            server = serve(machines, fleet.record, credentials, ("127.0.0.1", 0), fleet.registered)
            bmc_url = f"http://127.0.0.1:{await servers.enter_async_context(server)}"

        self._begin("Installing the chart")
        await self._install_chart()
        advertised = bmc_url.replace("127.0.0.1", self._host)
        await inventory.publish_devices(
            client, machines, advertised, PROFILE_TIMES if virtual else None
        )

        self._begin("Waiting for the nodes and the chart's pods")
        await until(fleet.schedulable)
        await wait_for(client, "/api/v1/namespaces/default/serviceaccounts/default")
        while not await _deployments_ready(client):
            if runner.crash:
                raise WattnapError(runner.crash)
            await asyncio.sleep(0.1)
        access = LabAccess(plane.server, plane.token, bmc_url)
        self._directory.access.write_bytes(msgspec.json.encode(access))

    async def _install_chart(self) -> None:
        ours: dict[str, object] = {**_VALUES, "allowedHosts": [self._host]}
        if not self._request.operator:
            ours["replicas"] = 0
        Path("lab-values.json").write_text(json.dumps(ours))
        Path("values.json").write_text(json.dumps(self._request.values))
        command: list[str | Path] = [self._directory.bin / "helm", "install", RELEASE]
        command += [
            self._request.chart or asset_dir("charts") / "wattnap",
            f"--namespace={NAMESPACE}",
        ]
        command += ["--values=lab-values.json", "--values=values.json"]
        processes = self._directory.processes
        async with processes.run("helm", command) as helm:
            if await helm.wait():
                raise WattnapError(processes.failure("helm", "helm install failed"))

    async def _watch_owner(self) -> None:
        while not (self._ready and self._request.outlives_owner):
            if not self._request.owner.alive:
                raise WattnapError("the process that started the lab has ended")
            await asyncio.sleep(0.5)

    def _begin(self, step: str) -> None:
        self._step = step
        _tell("step", step)


async def _deployments_ready(client: Client) -> bool:
    deployments = await client.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments")
    return all(
        item["status"].get("observedGeneration")
        and item["status"].get("readyReplicas", 0) >= item["spec"]["replicas"]
        for item in deployments["items"]
    )


def _tell(kind: str, text: str) -> None:
    log.info("%s %s", kind, text)
    # Nobody listens once the lab is ready.
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps([kind, text]).encode() + b"\n")


async def _main(directory: LabDirectory) -> None:
    running = asyncio.create_task(Supervisor(directory).run())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        await running
    except* asyncio.CancelledError:
        log.info("stopped")
    except* WattnapError as errors:
        _tell("error", str(errors.exceptions[0]))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    lab_directory = LabDirectory(Path(sys.argv[1]))
    os.chdir(lab_directory.private)
    asyncio.run(_main(lab_directory))
