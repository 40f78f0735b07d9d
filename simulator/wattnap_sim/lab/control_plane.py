"""Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback.

Their data is disposable: etcd does not sync to disk, and they are ended by SIGKILL. They run in
the lab's private directory and get relative paths, since some flags split theirs at commas.
"""

import asyncio
import json
import secrets
from collections.abc import Sequence
from pathlib import Path

import aiohttp

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import ApiError, Client
from wattnap_sim.lab.directory import NAMESPACE, LabDirectory
from wattnap_sim.lab.pki import write_pki
from wattnap_sim.lab.processes import free_port
from wattnap_sim.lab.vm.seed import API_SERVICE_ADDRESS, HOST_ADDRESS

_CONTROLLER_FLAGS = (
    "--secure-port=0",
    "--leader-elect=false",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
)
_REAL_KUBELET_FLAGS = (
    "--enable-admission-plugins=NodeRestriction",
    "--kubelet-client-certificate=server.crt",
    "--kubelet-client-key=server.key",
    "--kubelet-preferred-address-types=ExternalIP",
)
# A small lab has memory to spare, and no use for Go's idle threads.
_THRIFTY = {"GOGC": "400", "GOMAXPROCS": "1"}
_MOST_THRIFTY_NODES = 250
# One line for each request of the chart's pods.
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{NAMESPACE}"]}],
}


class ControlPlane:
    """Starts the control plane's four processes and keeps them running."""

    def __init__(
        self, directory: LabDirectory, tools: Path, nodes: int, guests: Sequence[str] = ()
    ) -> None:
        """Write the keys and logins. `guests` names the nodes that have real kubelets."""
        self._directory = directory
        self._runtime = _THRIFTY if nodes <= _MOST_THRIFTY_NODES else {}
        self._tools = tools
        self.port = free_port()
        self._etcd_url = f"https://127.0.0.1:{free_port()}"
        self.server = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_urlsafe(32)
        self.node_tokens = {name: secrets.token_urlsafe(32) for name in guests}
        self.restarts = False
        """Whether a component that ends is started again. Until then, that is a failure."""

        write_pki(directory.private, addresses=(HOST_ADDRESS, API_SERVICE_ADDRESS))
        directory.write_kubeconfig(directory.kubeconfig, self.server, self.token)
        users = [f"{self.token},admin,admin,system:masters"]
        for name in ("kube-controller-manager", "kube-scheduler"):
            token = secrets.token_urlsafe(32)
            users.append(f"{token},system:{name},{name}")
            directory.write_kubeconfig(directory.private / f"{name}.conf", self.server, token)
        for name, token in self.node_tokens.items():
            users.append(f"{token},system:node:{name},{name},system:nodes")
        (directory.private / "tokens.csv").write_text("\n".join(users))
        (directory.private / "audit.json").write_text(json.dumps(_AUDIT_POLICY))

    def session(self) -> aiohttp.ClientSession:
        """Return an administrator's HTTP session, made without the slow import of `kubernetes`."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._directory.tls(), limit=64),
            headers={"Authorization": f"Bearer {self.token}", "User-Agent": "wattnap-lab"},
        )

    async def start(self, client: Client, tasks: asyncio.TaskGroup) -> None:
        """Start etcd and the API server, and then the controllers and the scheduler."""
        tasks.create_task(self._keep("etcd", *self._etcd_flags()))
        tasks.create_task(self._keep("kube-apiserver", *self._api_server_flags()))
        await wait_for(client, "/readyz")
        manager = self._keep(
            "kube-controller-manager",
            *_CONTROLLER_FLAGS,
            "--kubeconfig=kube-controller-manager.conf",
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--flex-volume-plugin-dir=flex",
        )
        tasks.create_task(manager)
        tasks.create_task(
            self._keep("kube-scheduler", *_CONTROLLER_FLAGS, "--kubeconfig=kube-scheduler.conf")
        )

    def _etcd_flags(self) -> list[str]:
        peer = f"https://127.0.0.1:{free_port()}"
        tls = ("cert-file=server.crt", "key-file=server.key", "trusted-ca-file=ca.crt")
        return [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            # As kubeadm sets it.
            "--experimental-watch-progress-notify-interval=5s",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in (*tls, "client-cert-auth")),
        ]

    def _api_server_flags(self) -> list[str]:
        return [
            f"--etcd-servers={self._etcd_url}",
            "--etcd-cafile=ca.crt",
            "--etcd-certfile=server.crt",
            "--etcd-keyfile=server.key",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged",
            "--audit-policy-file=audit.json",
            "--audit-log-path=../logs/audit.log",
            "--audit-log-maxsize=50",
            "--audit-log-maxbackup=1",
            f"--service-account-issuer={self.server}",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            *(_REAL_KUBELET_FLAGS if self.node_tokens else ()),
        ]

    async def _keep(self, name: str, *flags: str) -> None:
        processes = self._directory.processes
        # etcd reads any ETCD_ variable as a flag, so the user's environment stays out.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"} | self._runtime
        while True:
            async with processes.run(name, [self._tools / name, *flags], env) as child:
                code = await child.wait()
            if not self.restarts:
                raise WattnapError(processes.failure(name, f"{name} ended with status {code}"))
            await asyncio.sleep(1)


async def wait_for(client: Client, path: str) -> None:
    """Wait until the API server answers a GET of the path without an error."""
    while True:
        try:
            async with client.open("GET", path):
                return
        except ApiError:
            await asyncio.sleep(0.1)
