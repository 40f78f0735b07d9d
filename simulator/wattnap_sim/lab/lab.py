"""A lab from Python: start one, use its cluster, and read or disturb its hardware.

Everything here is synchronous, and may be called from several threads.
"""

import json
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import msgspec
import urllib3

from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.rest import MERGE_PATCH, ApiError, Json
from wattnap_sim.lab.directory import NAMESPACE, LabAccess, LabDirectory, LabRequest, VirtualRequest
from wattnap_sim.lab.hardware.machine import Entry, MachineReport, State
from wattnap_sim.lab.hardware.spec import Faults, MachineSpec, check_machines, numbered
from wattnap_sim.lab.launch import launch
from wattnap_sim.lab.nodes.inventory import credentials_in
from wattnap_sim.lab.nodes.manifests import SECRET, SSH_SECRET, outlet
from wattnap_sim.lab.processes import Process
from wattnap_sim.lab.tools import ensure_tools
from wattnap_sim.lab.vm.fleet import numbered_guests
from wattnap_sim.lab.vm.guest import ensure_guest
from wattnap_sim.lab.vm.images import image_values

__all__ = ["NAMESPACE", "Entry", "Faults", "Lab", "MachineReport", "MachineSpec", "State"]

_TIMEOUT_SECONDS = 60


class Lab:
    """A handle on the lab in a directory. `Lab.up` starts a new one."""

    def __init__(self, dir: Path) -> None:
        """Open the lab that runs in a directory."""
        self._directory = LabDirectory(dir)
        self.dir = self._directory.path
        self.kubeconfig = self._directory.kubeconfig
        if not (self._directory.running and self._directory.access.exists()):
            raise BadInputError(f"{self.dir}: no lab is running there")
        self._access = msgspec.json.decode(self._directory.access.read_bytes(), type=LabAccess)
        # A TLS handshake costs many times what a request does.
        self._connections = urllib3.PoolManager(
            ssl_context=self._directory.tls(), maxsize=8, retries=False, timeout=_TIMEOUT_SECONDS
        )

    @classmethod
    def up(
        cls,
        dir: Path,
        nodes: int = 0,
        *,
        machines: Sequence[MachineSpec] | None = None,
        operator: bool = True,
        values: dict[str, Any] | None = None,
        progress: Callable[[str], object] | None = None,
        detach: bool = False,
        virtual: bool = False,
        image: Path | None = None,
    ) -> Self:
        """Start a lab and return once it is ready. `progress` hears of each step.

        Unless it is detached, the lab ends when this process does. If it is `virtual`, its
        machines are QEMU guests, and the chart's pods may run the `image` in an archive.
        """
        if nodes and machines is not None:
            raise BadInputError("give either nodes or machines, not both")
        if image and not virtual:
            raise BadInputError("--image: needs --machines vm, since only a real kubelet runs one")
        standard = numbered_guests if virtual else numbered
        specs = standard(nodes) if machines is None else list(machines)
        check_machines(specs)
        values = ({"image": image_values(image)} if image else {}) | (values or {})
        progress = progress or (lambda _: None)
        directory = LabDirectory(dir)
        with directory.claim() as lock:
            owner = Process.of(os.getpid())
            request = LabRequest(str(ensure_tools()), specs, operator, values, owner, detach)
            if virtual:
                archive = str(image.resolve()) if image else ""
                request.virtual = VirtualRequest(str(ensure_guest(progress).folder), archive)
            launch(directory, request, lock, progress)
        return cls(directory.path)

    def down(self) -> None:
        """Stop all of the lab's processes. The logs stay."""
        self._connections.clear()
        self._directory.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def kubectl(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl against the lab, and return the finished process with its output."""
        return self._run("kubectl", args, stdin, check)

    def helm(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run helm against the lab, and return the finished process with its output."""
        return self._run("helm", args, stdin, check)

    def apply(self, *manifests: Json) -> None:
        """Apply the manifests with `kubectl apply`."""
        items = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("apply", "-f", "-", stdin=json.dumps(items))

    def api(self, method: str, path: str, body: object = None) -> Json:
        """Call the API server as its administrator. A PATCH is a merge patch."""
        url = self._access.server + path
        try:
            status, reply = self._send(method, url, f"Bearer {self._access.token}", body)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise ApiError(0, f"cannot reach the API server: {error}") from error
        try:
            result = msgspec.json.decode(reply, type=Json)
        except msgspec.DecodeError:
            result = {"message": reply.decode(errors="replace")}
        if status >= 400:
            raise ApiError(status, result.get("message", f"HTTP {status}"))
        return result

    def machines(self) -> dict[str, MachineReport]:
        """Return each machine's true state, by name."""
        return msgspec.json.decode(self._control("GET", "/machines"), type=dict[str, MachineReport])

    def record(self) -> list[Entry]:
        """Return the hardware's own log, oldest entry first."""
        return msgspec.json.decode(self._control("GET", "/record"), type=list[Entry])

    def set_faults(self, node: str, **faults: object) -> None:
        """Replace the machine's faults with these fields of `Faults`."""
        self._control("PUT", f"/machines/{quote(node, safe='')}/faults", faults)

    def press_power(self, node: str, on: bool, *, hard: bool = False) -> None:
        """Switch a machine by hand. Off is an orderly shutdown, unless `hard` pulls the plug."""
        self._control("POST", f"/machines/{quote(node, safe='')}/button", {"on": on, "hard": hard})

    def outlet(self, name: str) -> Json:
        """Return a PowerDevice's `http` settings for an outlet.

        A machine has the outlet of its own name. Any other name is an outlet for equipment.
        """
        return outlet(name, self._hardware_url)

    def outlets(self) -> dict[str, bool]:
        """Return whether each outlet is on."""
        return msgspec.json.decode(self._control("GET", "/outlets"), type=dict[str, bool])

    def host(self, node: str) -> Json:
        """Apply the Secret for SSH, and return the node's `ssh` and `wakeOnLAN` settings."""
        reply = self._control("POST", f"/machines/{quote(node, safe='')}/host")
        drivers = msgspec.json.decode(reply, type=Json)
        metadata = {"name": SSH_SECRET, "namespace": NAMESPACE}
        head = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        self.apply(head | {"stringData": drivers.pop("secret")})
        drivers["ssh"]["secretName"] = SSH_SECRET
        return drivers

    def bmc_url(self, node: str) -> str:
        """Return the base URL of the node's Redfish service."""
        return f"{self._hardware_url}/{node}"

    @property
    def operator_url(self) -> str:
        """The URL of the operator's probes and metrics, which changes with each new pod."""
        return self._process("operator").url

    def operator_log(self) -> str:
        """Return the output of every operator pod so far."""
        logs = sorted(self._directory.logs.glob("pod-operator-*.log"), key=os.path.getmtime)
        return "".join(log.read_text(errors="replace") for log in logs)

    def kill_operator(self) -> None:
        """Send SIGKILL to the operator, which then restarts."""
        self.kill("operator")

    def kill(self, role: str) -> None:
        """SIGKILL "operator", "simulator" or a component such as "kube-apiserver". It restarts."""
        process = self._process(role)
        process.send(signal.SIGKILL)
        process.wait(_TIMEOUT_SECONDS)

    def processes(self, role: str) -> list[Process]:
        """Return the running processes that have the role."""
        return [process for process in self._directory.processes.recorded(role) if process.alive]

    def _process(self, role: str) -> Process:
        recorded = self._directory.processes.recorded(role)
        if not recorded:
            raise WattnapError(f"the lab runs no {role}")
        return next((process for process in recorded if process.alive), recorded[-1])

    def _run(
        self, tool: str, args: Sequence[str | Path], stdin: str | None, check: bool
    ) -> subprocess.CompletedProcess[str]:
        command = [self._directory.bin / tool, *args]
        try:
            return subprocess.run(
                command, input=stdin or "", capture_output=True, text=True, check=check
            )
        except subprocess.CalledProcessError as error:
            error.add_note(error.stderr)
            raise

    @property
    def _hardware_url(self) -> str:
        return self._access.bmc_url or self._process("simulator").url

    @cached_property
    def _bmc_authorization(self) -> str:
        secret = self.api("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{SECRET}")
        return credentials_in(secret).basic

    def _control(self, method: str, path: str, body: object = None) -> bytes:
        url = f"{self._hardware_url}/_lab{path}"
        try:
            status, reply = self._send(method, url, self._bmc_authorization, body)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise WattnapError(f"cannot reach the lab's machines: {error}") from error
        if status >= 400:
            raise BadInputError(reply.decode())
        return reply

    def _send(self, method: str, url: str, authorization: str, body: object) -> tuple[int, bytes]:
        content_type = MERGE_PATCH if method == "PATCH" else "application/json"
        headers = {"Authorization": authorization, "Content-Type": content_type}
        payload = None if body is None else msgspec.json.encode(body)
        response = self._connections.request(method, url, body=payload, headers=headers)
        return response.status, response.data
