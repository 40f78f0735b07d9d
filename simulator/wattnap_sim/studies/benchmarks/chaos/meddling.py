"""The faults of `bench chaos` that people cause: edits, awkward pods, bad objects and Ctrl-C."""

import contextlib
import functools
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from wattnap.kube.client.node_marks import HOLD, NODES
from wattnap.kube.client.rest import ApiError, Json
from wattnap.kube.types.pods import REFUSAL
from wattnap_sim.lab.lab import NAMESPACE, Lab
from wattnap_sim.lab.nodes.manifests import GROUP
from wattnap_sim.studies.benchmarks.chaos.load import Load, pod_spec
from wattnap_sim.studies.benchmarks.chaos.repairs import Repairs
from wattnap_sim.studies.harness import DEVICES

Fault = Callable[[], str | None]
"""Injects a fault and returns its name, or None if it has no target yet."""

LATE_SHUTDOWN_SECONDS = 45
"""The pool's lateShutdownTimeout. The machines keep well within it."""
POOL = f"{GROUP}/powerpools/lab"

_SCALE = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/wattnap/scale"
_OWN = {"bad": "true"}
_TEMPLATE = {"metadata": {"labels": _OWN}, "spec": pod_spec("1e400")}
_SERIES = [{"start": "0001-01-01T00:00:00+14:00", "step": "1h", "values": [1]}]
_BAD_OBJECTS: dict[str, tuple[str, Json]] = {
    "Pod": ("/api/v1/namespaces/kube-public/pods", pod_spec("1e1000000")),
    "DaemonSet": (
        "/apis/apps/v1/namespaces/kube-public/daemonsets",
        {"selector": {"matchLabels": _OWN}, "template": _TEMPLATE},
    ),
    "EnergySchedule": (
        f"{GROUP}/energyschedules",
        {"type": "Price", "unit": "EUR/MWh", "timeZone": "Pacific/Kiritimati", "series": _SERIES},
    ),
}


class Meddling:
    """Does what people and their tools do to a cluster, at the worst moments."""

    def __init__(self, lab: Lab, load: Load, repairs: Repairs, rng: random.Random) -> None:
        self._lab, self._load, self._repairs, self._rng = lab, load, repairs, rng

    def faults(self) -> list[Fault]:
        """Return the faults that leave the operator's process alone."""
        return [
            *(functools.partial(self._add_bad, kind) for kind in _BAD_OBJECTS),
            *(self._tolerate, self._name_node, self._hold_late_shutdown) * 2,
            self._delete_sleeper,
            self._delete_pool,
        ]

    def interrupt_retire(self) -> str | None:
        """Run `wattnap retire`, and press Ctrl-C once it has stopped the operator."""
        lab, repairs = self._lab, self._repairs
        replicas = {"spec": {"replicas": lab.api("GET", _SCALE)["spec"]["replicas"]}}
        command = [
            sys.executable,
            "-P",
            "-m",
            "wattnap",
            "retire",
            f"--kubeconfig={lab.kubeconfig}",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
            repairs.keep_trying(
                lambda: child.poll() is not None or not lab.api("GET", _SCALE)["spec"]
            )
            time.sleep(self._rng.uniform(0, 3))
            child.send_signal(signal.SIGINT)
            message = child.communicate()[1]
        if child.returncode == 0 or b"Scale the Deployment" in message:
            repairs.keep_trying(lambda: lab.api("PATCH", _SCALE, replicas))
        return "Ctrl-C in retire" if b"interrupted" in message else None

    def _node_in(self, *phases: str) -> str | None:
        devices = self._lab.api("GET", DEVICES)["items"]
        names = [
            d["metadata"]["name"] for d in devices if d.get("status", {}).get("phase") in phases
        ]
        return self._rng.choice(names) if names else None

    def _add_bad(self, kind: str) -> str:
        collection, spec = _BAD_OBJECTS[kind]
        body: Json = {"metadata": {"generateName": "bad-"}, "spec": spec}
        if collection.startswith(GROUP):
            body |= {"apiVersion": "wattnap.io/v1alpha1", "kind": kind}
        path = f"{collection}/{self._lab.api('POST', collection, body)['metadata']['name']}"
        self._repairs.add(self._rng.uniform(5, 25), lambda: self._delete(path))
        return f"bad {kind}"

    def _delete(self, path: str) -> None:
        try:
            self._lab.api("DELETE", path)
        except ApiError as error:
            if error.status != 404:
                raise

    def _tolerate(self) -> str | None:
        if node := self._node_in("Stopping"):
            there = {"kubernetes.io/hostname": node}
            self._load.add("0", tolerations=[{"operator": "Exists"}], nodeSelector=there)
        return node and "pod that tolerates the fence"

    def _name_node(self) -> str | None:
        if node := self._node_in("Stopping"):
            try:
                self._load.add("0", nodeName=node)
            except ApiError as error:
                if REFUSAL not in str(error):
                    raise
        return node and "pod that names a stopping node"

    def _hold_late_shutdown(self) -> str | None:
        """Have the running machines put off a shutdown, and hold the first that is asked."""
        lab = self._lab
        running = [name for name, each in lab.machines().items() if each.state == "Running"]
        for name in running:
            lab.set_faults(name, shutdown_delay_seconds=self._rng.uniform(5, 25))

        def asked() -> str | None:
            for device in lab.api("GET", DEVICES)["items"]:
                name = device["metadata"]["name"]
                if name in running and device.get("status", {}).get("pendingShutdown"):
                    return str(name)
            return None

        node = self._repairs.keep_trying(asked, 20)
        for name in running:
            self._repairs.add(25 * (name == node), functools.partial(lab.set_faults, name))
        if node:
            self._repairs.add(self._rng.uniform(15, 30), lambda: self._hold(node, None))
            self._hold(node, "chaos")
        return node and "shutdown acted on late, and the node held"

    def _hold(self, node: str, reason: str | None) -> None:
        self._lab.api("PATCH", f"{NODES}/{node}", {"metadata": {"annotations": {HOLD: reason}}})

    def _delete_sleeper(self) -> str | None:
        if node := self._node_in("Asleep"):
            self._lab.set_faults(node, bmc_down=True)
            self._repairs.add(self._rng.uniform(5, 35), lambda: self._lab.set_faults(node))
            self._reapply(f"{DEVICES}/{node}")
        return node and "sleeper's device deleted while its BMC is down"

    def _delete_pool(self) -> str:
        self._reapply(POOL)
        return "pool deleted and applied"

    def _reapply(self, path: str) -> None:
        """Delete an object, and create it again once it is gone, as a GitOps tool would."""
        stored = self._lab.api("GET", path)
        manifest = {key: stored[key] for key in ("apiVersion", "kind", "spec")}
        manifest["metadata"] = {key: stored["metadata"].get(key) for key in ("name", "labels")}

        def apply() -> None:
            with contextlib.suppress(ApiError):
                if "deletionTimestamp" not in self._lab.api("GET", path)["metadata"]:
                    return
            self._lab.api("POST", path.rpartition("/")[0], manifest)

        self._repairs.add(self._rng.uniform(1, 8), apply)
        self._lab.api("DELETE", path)
