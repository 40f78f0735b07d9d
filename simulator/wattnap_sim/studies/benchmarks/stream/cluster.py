"""Fills the stand-in API server with the cluster of `bench scale`, and acts as its kubelets."""

import asyncio
import base64
import itertools
import random
import uuid
import zlib
from functools import partial

from wattnap.kube.client.rest import Json
from wattnap_sim.lab.hardware.bmc import BmcCredentials
from wattnap_sim.lab.hardware.machine import Entry, Machine, State
from wattnap_sim.lab.lab import NAMESPACE
from wattnap_sim.lab.nodes import manifests
from wattnap_sim.lab.nodes.pods import timestamp
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.scale import cluster
from wattnap_sim.studies.benchmarks.scale.load import BUSY_SHARE, HOSTNAME, deal
from wattnap_sim.studies.benchmarks.stream.api import Api

_REPORT_SECONDS = 300
"""A kubelet's default nodeStatusReportFrequency."""


class GeneratedCluster:
    """Simulated machines, with their Nodes, PowerDevices and pods in a stand-in API server."""

    def __init__(self, nodes: int) -> None:
        self.api = Api()
        self.credentials = BmcCredentials.random()
        self.record: list[Entry] = []
        self.machines = {spec.name: Machine(spec, self.record) for spec in cluster.machines(nodes)}

    def fill(self, bmc_url: str, pods: int, seed: int) -> None:
        """Create the Nodes, their pods, and an enforced pool under the default policy."""
        put, login = self.api.put, vars(self.credentials)
        data = {key: base64.b64encode(text.encode()).decode() for key, text in login.items()}
        put(
            "secrets",
            {"metadata": {"name": manifests.SECRET, "namespace": NAMESPACE}, "data": data},
        )
        put("powerprofiles", manifests.PROFILE)
        for plural, item in harness.enforced_pool({}, min_awake=0).items():
            put(plural, item)
        for name, machine in self.machines.items():
            put("nodes", manifests.node(machine.spec, "stream"))
            put("powerdevices", manifests.device(name, bmc_url))
            self._report(machine)
            machine.listeners.append(partial(self._report, machine))
        self._add_daemons()
        self._add_applications(pods - len(self.machines), seed)
        self.api.serving = True

    async def send_heartbeats(self) -> None:
        """Write each running node's status as often as a kubelet does, until cancelled."""
        for machine in itertools.cycle(self.machines.values()):
            await asyncio.sleep(_REPORT_SECONDS / len(self.machines))
            if machine.state is State.RUNNING:
                name = machine.spec.name
                conditions = (self.api.get("nodes", name) or {})["status"]["conditions"]
                beaten = [each | {"lastHeartbeatTime": timestamp()} for each in conditions]
                self.api.patch("nodes", name, {"status": {"conditions": beaten}})

    def add_unschedulable_pod(self, node: str) -> None:
        """Create a pod that selects the node, as the scheduler leaves it when no node fits."""
        refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        container = {"name": "work", "image": "work", "resources": {"requests": {"cpu": "20"}}}
        pod = {
            "metadata": {"name": f"for-{node}", "namespace": "default"},
            "spec": {"containers": [container], "nodeSelector": {HOSTNAME: node}},
            "status": {"phase": "Pending", "conditions": [refused]},
        }
        self.api.put("pods", pod)

    def bind_if_open(self, node: str) -> bool:
        """Bind that pod if its node runs and is not cordoned, and return whether it did."""
        spec = (self.api.get("nodes", node) or {})["spec"]
        if self.machines[node].state is not State.RUNNING or spec.get("unschedulable"):
            return False
        self._run(self.api.get("pods", f"for-{node}", "default") or {}, f"for-{node}", node)
        return True

    def _report(self, machine: Machine) -> None:
        status = manifests.node_status(machine.spec, machine.boot_id, "v1.34.0", plugins_up=True)
        if machine.state is State.OFF:
            unknown = {"status": "Unknown", "reason": "NodeStatusUnknown"}
            status["conditions"] = [each | unknown for each in status["conditions"]]
        if machine.state in (State.RUNNING, State.OFF):
            self.api.patch("nodes", machine.spec.name, {"status": status})

    def _add_daemons(self) -> None:
        daemon_set = cluster.daemon_set()
        daemon_set["metadata"]["namespace"] = "default"
        uid = self.api.put("daemonsets", daemon_set)["metadata"]["uid"]
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": uid}
        pod = daemon_set["spec"]["template"]
        pod["metadata"] |= {
            "namespace": "default",
            "ownerReferences": [owner | {"controller": True}],
        }
        for node in self.machines:
            self._run(pod, f"agent-{node}", node)

    def _add_applications(self, pods: int, seed: int) -> None:
        dealt = deal(random.Random(seed), pods, int(len(self.machines) * BUSY_SHARE))
        numbers = itertools.count()
        for node, apps in zip(self.machines, dealt, strict=False):
            for app in apps:
                owner = str(uuid.uuid5(uuid.NAMESPACE_OID, app.name))
                self._run(app.manifest(owner), f"{app.name}-{next(numbers)}", node)
                self.machines[node].add_load(app.pod_millicpus)

    def _run(self, pod: Json, name: str, node: str) -> None:
        now, kinds = timestamp(), ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        running = {"ready": True, "restartCount": 0, "state": {"running": {"startedAt": now}}}
        status = {
            "phase": "Running",
            "startTime": now,
            "conditions": [{"type": k, "status": "True", "lastTransitionTime": now} for k in kinds],
            "containerStatuses": [
                running | {"name": each["name"], "image": each["image"]}
                for each in pod["spec"]["containers"]
            ],
        }
        metadata, spec = pod["metadata"] | {"name": name}, pod["spec"] | {"nodeName": node}
        token = {"sources": [{"serviceAccountToken": {"path": "token"}}]}
        access = {"name": f"kube-api-access-{zlib.crc32(name.encode()):x}", "projected": token}
        spec["volumes"] = [*spec.get("volumes", ()), access]
        self.api.put("pods", {"metadata": metadata, "spec": spec, "status": status})
