"""The modelled cluster as a whole, and the record of what its machines did."""

import base64
import random
import time

from wattnap.kube.client.rest import Json
from wattnap_sim.faults.api_server import ApiServer
from wattnap_sim.faults.machines import BOOT_SECONDS, SHUTDOWN_SECONDS, Machine
from wattnap_sim.faults.operators import NAMESPACE, Replica
from wattnap_sim.faults.workload import Workload
from wattnap_sim.lab.hardware.machine import State
from wattnap_sim.lab.nodes import manifests

NODES = 5
SHUTDOWN_TIMEOUT_SECONDS, LATE_SHUTDOWN_SECONDS = 45, 240

POOL: Json = {
    "metadata": {"name": "pool"},
    "spec": {
        "nodeSelector": {"matchLabels": {manifests.LAB_LABEL: "true"}},
        "policy": "policy",
        "mode": "Enforce",
        "minAwake": 1,
        "maxConcurrentSleeps": "100%",
        # The brake would stop sleeping, and with it most of what can go wrong.
        "brakeAt": NODES + 1,
        "shutdownTimeout": f"{SHUTDOWN_TIMEOUT_SECONDS}s",
        "lateShutdownTimeout": f"{LATE_SHUTDOWN_SECONDS}s",
    },
}
_POLICY = {
    "sleep": {"strategy": "Timeout", "idleTimeout": "2s", "minAwakeTime": "0s"},
    "drain": {"maxEvictionsPerHour": 10_000},
}


def device(name: str) -> Json:
    """Return the machine's PowerDevice."""
    return manifests.device(name, "http://bmc")


class World:
    """An API server, its machines and pods, and two replicas of the operator."""

    def __init__(self, seed: int, machines: dict[str, Machine], *, admission: bool) -> None:
        self.log: list[str] = []
        self.harms: list[str] = []
        self.power_offs = 0
        self.machines = machines
        api = self.api = ApiServer(lambda *eviction: self.workload.evict(*eviction))
        self.workload = Workload(api, machines, random.Random(f"pods {seed}"))
        for name in (f"node-{number}" for number in range(1, NODES + 1)):
            machines[name] = Machine(name, api, self._judge)
            api.create("powerdevices", device(name))
        times = {"bootTime": f"{BOOT_SECONDS}s", "shutdownTime": f"{SHUTDOWN_SECONDS}s"}
        api.create("powerprofiles", manifests.PROFILE | {"spec": manifests.PROFILE["spec"] | times})
        api.create("energypolicies", {"metadata": {"name": "policy"}, "spec": _POLICY})
        api.create("powerpools", POOL)
        login = dict.fromkeys(("username", "password"), base64.b64encode(b"model").decode())
        secret = {"name": manifests.SECRET, "namespace": NAMESPACE}
        api.create("secrets", {"metadata": secret, "data": login})
        self.replicas = [
            Replica(name, api, random.Random(f"{name} {seed}"), admission=admission)
            for name in ("operator-a", "operator-b")
        ]
        self._shown: dict[str, str] = {}
        api.listeners.append(self._note_phases)

    def note(self, text: str) -> None:
        """Add a line to the run's log."""
        self.log.append(f"{time.monotonic():9.3f} {text}")

    def harm(self, text: str) -> None:
        """Record that the run has failed."""
        self.note(f"HARM: {text}")
        self.harms.append(text)

    def stranded(self) -> list[str]:
        """Return the nodes that are not running, or carry a mark or a finalizer of Wattnap's."""
        found = []
        for name, machine in self.machines.items():
            node = self.api.get("nodes", name)
            meta = self.api.objects["powerdevices"].get(name, {}).get("metadata", {})
            marks = [*node["metadata"]["labels"], *node["metadata"]["annotations"]]
            marked = any(k.startswith("wattnap.io/") and k != manifests.LAB_LABEL for k in marks)
            closed = node["spec"].get("taints") or node["spec"].get("unschedulable")
            if machine.state is not State.RUNNING or marked or closed or meta.get("finalizers"):
                found.append(name)
        return found

    def _judge(self, machine: Machine) -> None:
        self.note(f"{machine.name} is {machine.state}")
        self.power_offs += machine.state is State.OFF
        pods = self.workload.on(machine.name)
        if pods and machine.state in (State.SHUTTING_DOWN, State.OFF):
            self.harm(f"{machine.name} lost power under {', '.join(pods)}")

    def _note_phases(self, plural: str) -> None:
        for name, each in self.api.objects[plural].items() if plural == "powerdevices" else ():
            status = each.get("status", {})
            shown = f"{status.get('phase')} ({status.get('reason')})"
            shown += ", shutdown pending" * ("pendingShutdown" in status)
            if self._shown.get(name) != shown:
                self._shown[name] = shown
                self.note(f"{name}'s device says {shown}")
