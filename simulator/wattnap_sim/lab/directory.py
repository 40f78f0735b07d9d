"""A lab's directory: its files, its lock, and how the lab in it is stopped."""

import base64
import fcntl
import json
import shlex
import shutil
import signal
import ssl
from pathlib import Path
from typing import IO, Any

import msgspec

from wattnap.errors import BadInputError
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.processes import Process, Processes

NAMESPACE = "wattnap-system"
RELEASE = "wattnap"

_MARKER = ".wattnap-lab"
_FOLDERS = ("bin", "logs", "private")
_STOP_SECONDS = 15


class VirtualRequest(msgspec.Struct):
    """The settings of a lab whose machines are virtual."""

    guest: str
    """The folder of the guests' kernel and disk."""
    image: str = ""
    """An archive of Wattnap's image. With one, the node `control-plane` is a guest that runs it."""


class LabRequest(msgspec.Struct):
    """The settings that the supervisor starts a lab with."""

    tools: str
    machines: list[MachineSpec]
    operator: bool
    values: dict[str, Any]
    owner: Process
    outlives_owner: bool
    chart: str = ""
    """The folder of the chart to install, in place of this release's."""
    images: dict[str, str] = {}
    """The PYTHONPATH that stands for an image. Any other image runs this release's code."""
    virtual: VirtualRequest | None = None


class LabAccess(msgspec.Struct):
    """The addresses and the token of a lab that is ready."""

    server: str
    token: str
    bmc_url: str
    """Empty if the lab has no machines of its own."""


class LabDirectory:
    """The paths inside a lab's directory, and the processes recorded there."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.bin = self.path / "bin"
        self.logs = self.path / "logs"
        self.private = self.path / "private"
        self.access = self.private / "access.json"
        self.request = self.private / "request.json"
        self.ca = self.private / "ca.crt"
        self.processes = Processes(self.private / "processes", self.logs)

    @property
    def is_lab(self) -> bool:
        """Whether the directory has the marker file of a lab."""
        return (self.path / _MARKER).is_file()

    @property
    def running(self) -> bool:
        """Whether any of the lab's processes is alive."""
        return any(process.alive for process in self.processes.recorded())

    def claim(self) -> IO[str]:
        """Lock the directory and clear out an earlier lab.

        The lock holds while the returned file is open.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            ours = {_MARKER, "kubeconfig", *_FOLDERS} if self.is_lab else set()
            foreign = sorted(entry.name for entry in self.path.iterdir() if entry.name not in ours)
            if foreign and not self.running:
                raise BadInputError(
                    f"{self.path}: holds {foreign[0]}, which is not a lab's; "
                    "choose a new or empty directory"
                )
            lock = (self.path / _MARKER).open("a")
            if not _try_lock(lock) or self.running:
                lock.close()
                raise BadInputError(
                    f"{self.path}: a lab is running there; end it with "
                    f"wattnap lab down --dir {shlex.quote(str(self.path))}"
                )
            self.kubeconfig.unlink(missing_ok=True)
            for name in _FOLDERS:
                shutil.rmtree(self.path / name, ignore_errors=True)
                (self.path / name).mkdir(mode=0o700)
            (self.private / "processes").mkdir()
        except OSError as error:
            cause = "it is a file" if self.path.is_file() else error.strerror
            raise BadInputError(f"{self.path}: cannot hold a lab: {cause}") from error
        return lock

    def stop(self) -> bool:
        """End the lab's processes, and return whether there were any. The logs stay."""
        if not self.is_lab:
            return False
        was_running = self.running
        for supervisor in self.processes.recorded("supervisor"):
            supervisor.send(signal.SIGTERM)
            supervisor.wait(_STOP_SECONDS)
            supervisor.send(signal.SIGKILL)
        # Any that are left lost their supervisor.
        for process in self.processes.recorded():
            process.send(signal.SIGKILL)
            process.wait(_STOP_SECONDS)
        shutil.rmtree(self.private, ignore_errors=True)
        return was_running

    def read_request(self) -> LabRequest:
        """Return the settings that the lab was started with."""
        return msgspec.json.decode(self.request.read_bytes(), type=LabRequest)

    def tls(self) -> ssl.SSLContext:
        """Return a TLS context that trusts the lab's certificate authority."""
        return ssl.create_default_context(cafile=self.ca)

    def write_kubeconfig(
        self, path: Path, server: str, token: str, namespace: str = "default"
    ) -> None:
        """Write a kubeconfig for the lab that only this user can read."""
        authority = base64.b64encode(self.ca.read_bytes()).decode()
        cluster = {"server": server, "certificate-authority-data": authority}
        context = {"cluster": "lab", "user": "lab", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "wattnap-lab", "context": context}],
            "current-context": "wattnap-lab",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))

    def write_wrappers(self, tools: Path) -> None:
        """Write bin/kubectl and bin/helm, which see this lab and none of the user's settings."""
        home = self.private / "clients"
        settings = {
            "KUBECONFIG": self.kubeconfig,
            "KUBECACHEDIR": home / "kube",
            "KUBERC": "off",
            "HELM_CACHE_HOME": home / "helm-cache",
            "HELM_CONFIG_HOME": home / "helm-config",
            "HELM_DATA_HOME": home / "helm-data",
        }
        lines = [
            "#!/bin/sh",
            "unset KUBERNETES_MASTER HELM_KUBEAPISERVER HELM_KUBECONTEXT HELM_KUBETOKEN",
            "unset HELM_KUBECAFILE HELM_KUBEASUSER HELM_KUBEASGROUPS HELM_NAMESPACE HELM_DRIVER",
            *(f"export {name}={shlex.quote(str(value))}" for name, value in settings.items()),
        ]
        for tool in ("kubectl", "helm"):
            run = f'exec {shlex.quote(str(tools / tool))} "$@"\n'
            (self.bin / tool).write_text("\n".join((*lines, run)))
            (self.bin / tool).chmod(0o755)


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
