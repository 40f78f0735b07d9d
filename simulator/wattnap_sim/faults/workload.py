"""A model of the scheduler, the kubelets' pods, and a service under a PodDisruptionBudget."""

import asyncio
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import Context

from wattnap.api.base.status import timestamp
from wattnap.kube.client.rest import ApiError, Json
from wattnap.kube.types.pods import REFUSAL
from wattnap_sim.faults.api_server import ApiServer
from wattnap_sim.faults.machines import Machine
from wattnap_sim.lab.hardware.machine import State

REPLICAS, AT_LEAST = 3, 2
_CPUS = 8
_SERVICE = {"app": "service"}
_TOLERATES_ALL = [{"operator": "Exists"}]
_STORING_SECONDS = 0.3
"""The most that passes between a pod's admission and its being stored."""


class Workload:
    """Places, starts and ends pods, once a second."""

    def __init__(self, api: ApiServer, machines: Mapping[str, Machine], rng: random.Random) -> None:
        self.counts: Counter[str] = Counter()
        self.binding_seconds = 0.05
        """How long the scheduler takes to bind a pod to the node that it has chosen."""
        self._api, self._machines, self._rng = api, machines, rng
        self._pods = api.objects["pods"]
        self._names = (f"pod-{number}" for number in itertools.count())
        self._binding: dict[str, tuple[str, int]] = {}
        self._named: list[str] = []
        self._served = False
        selector = {"matchLabels": _SERVICE}
        meta = {"name": "service", "namespace": "default"}
        template = {"metadata": {"labels": _SERVICE}, "spec": _spec(2)}
        spec = {"replicas": REPLICAS, "selector": selector, "template": template}
        uid = api.create("replicasets", {"metadata": meta, "spec": spec})["metadata"]["uid"]
        self._owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "service", "uid": uid}
        api.create("poddisruptionbudgets", {"metadata": meta, "spec": {"selector": selector}})

    @property
    def waiting(self) -> int:
        """How many pods do not run yet."""
        pending = sum(pod["status"]["phase"] == "Pending" for pod in self._pods.values())
        return pending + len(self._named)

    def on(self, node: str) -> list[str]:
        """Return the pods that are bound to the node."""
        return [name for name, pod in self._pods.items() if pod["spec"].get("nodeName") == node]

    def add(self, cpus: int = 7, *, tolerant: bool = False) -> None:
        """Create a pod that must not be moved, and runs for a while."""
        self._create({}, _spec(cpus) | ({"tolerations": _TOLERATES_ALL} if tolerant else {}))

    def add_named(self, node: str) -> None:
        """Have a controller create a pod with `spec.nodeName`, and try again while refused."""
        self._named.append(node)

    def scatter(self) -> None:
        """Evict a pod of the service as a user would. Its replacement may land anywhere."""
        if len(serving := self._serving()) > AT_LEAST:
            self._terminate(self._rng.choice(serving))

    def evict(self, name: str, options: Json) -> None:
        """Answer an Eviction."""
        if self._api.get("pods", name)["metadata"]["uid"] != options["preconditions"]["uid"]:
            raise ApiError(409, "the UID differs")
        if name in (serving := self._serving()) and len(serving) <= AT_LEAST:
            raise ApiError(429, "it would violate the pod's disruption budget")
        if not options["dryRun"]:
            self.counts["evictions"] += 1
            self._terminate(name)

    def tick(self) -> None:
        """Do what the controllers, the scheduler and the kubelets do in a second."""
        own = [p for p in self._pods.values() if _of_service(p) and not _terminating(p)]
        for _ in range(REPLICAS - len(own)):
            owners = [self._owner | {"controller": True}]
            self._create({"labels": _SERVICE, "ownerReferences": owners}, _spec(2))
        named, self._named = self._named, []
        for node in named:
            if self._admitted(node):
                self._later(_STORING_SECONDS, self._create, {}, _spec(0) | {"nodeName": node})
            else:
                self._named.append(node)
        for name, pod in list(self._pods.items()):
            if pod["status"]["phase"] == "Pending" and name not in self._binding:
                self._advance(name, pod)
        healthy = len(self._serving())
        self._served |= healthy == REPLICAS
        self.counts["budgetBreaches"] += self._served and healthy < AT_LEAST
        status = {"expectedPods": REPLICAS, "desiredHealthy": AT_LEAST}
        status["disruptionsAllowed"] = max(healthy - AT_LEAST, 0)
        self._api.patch("poddisruptionbudgets", "service", {"status": status})

    def _advance(self, name: str, pod: Json) -> None:
        if node := pod["spec"].get("nodeName"):
            if self._machines[node].state is State.RUNNING:
                self._set(name, "Running", "Ready", "True")
                if not _of_service(pod):
                    self._later(60, self._remove, name)
        elif nodes := self._feasible(pod):
            self._binding[name] = self._rng.choice(nodes), _cpus(pod)
            self._later(self.binding_seconds, self._ask_to_bind, name)
        else:
            self._set(name, "Pending", "PodScheduled", "False", "Unschedulable")

    def _feasible(self, pod: Json) -> list[str]:
        used: Counter[str] = Counter()
        for each in self._pods.values():
            used[each["spec"].get("nodeName", "")] += _cpus(each)
        for name, cpus in self._binding.values():
            used[name] += cpus
        nodes = {
            name: {taint["effect"] for taint in node["spec"].get("taints", ())}
            | ({"NoSchedule"} if node["spec"].get("unschedulable") else set())
            for name, node in self._api.objects["nodes"].items()
            if used[name] + _cpus(pod) <= _CPUS
        }
        if "tolerations" in pod["spec"]:
            return list(nodes)
        allowed = [name for name, effects in nodes.items() if "NoSchedule" not in effects]
        return [name for name in allowed if not nodes[name]] or allowed

    def _ask_to_bind(self, name: str) -> None:
        if self._admitted(self._binding[name][0]):
            self._later(_STORING_SECONDS, self._bind, name)
        elif self._binding.pop(name) and name in self._pods:
            self._set(name, "Pending", "PodScheduled", "False", "SchedulerError", REFUSAL)

    def _bind(self, name: str) -> None:
        node, _ = self._binding.pop(name)
        if name in self._pods:
            self._api.patch("pods", name, {"spec": {"nodeName": node}})

    def _admitted(self, node: str) -> bool:
        self.counts["refusals"] += (refused := self._api.refuses(node))
        return not refused

    def _serving(self) -> list[str]:
        return [
            name
            for name, pod in self._pods.items()
            if _of_service(pod)
            and pod["status"]["phase"] == "Running"
            and not _terminating(pod)
            and self._machines[pod["spec"]["nodeName"]].state is State.RUNNING
        ]

    def _create(self, metadata: Json, spec: Json) -> None:
        self.counts["pods"] += 1
        metadata = metadata | {"name": next(self._names), "namespace": "default"}
        status = {"phase": "Pending"}
        self._api.create("pods", {"metadata": metadata, "spec": spec, "status": status})

    def _set(
        self, name: str, phase: str, kind: str, verdict: str, reason: str = "", message: str = ""
    ) -> None:
        conditions = [{"type": kind, "status": verdict, "reason": reason, "message": message}]
        self._api.patch("pods", name, {"status": {"phase": phase, "conditions": conditions}})

    def _terminate(self, name: str) -> None:
        self._api.patch("pods", name, {"metadata": {"deletionTimestamp": timestamp(time.time())}})
        self._later(8, self._remove, name)

    def _remove(self, name: str) -> None:
        if name in self._pods:
            self._api.delete("pods", name)

    def _later(self, at_most_seconds: float, action: Callable[..., None], *args: object) -> None:
        seconds = self._rng.uniform(0, at_most_seconds)
        asyncio.get_running_loop().call_later(seconds, action, *args, context=Context())


def _spec(cpus: int) -> Json:
    return {"containers": [{"name": "c", "resources": {"requests": {"cpu": str(cpus)}}}]}


def _cpus(pod: Json) -> int:
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def _of_service(pod: Json) -> bool:
    return "labels" in pod["metadata"]


def _terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]
