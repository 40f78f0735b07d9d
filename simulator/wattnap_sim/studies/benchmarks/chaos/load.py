"""The work that `bench chaos` keeps running, whatever the faults do."""

import contextlib
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from wattnap.kube.client.rest import ApiError, Json
from wattnap_sim.lab.lab import Lab
from wattnap_sim.studies.harness import PODS

LOOK_SECONDS = 0.25
_BURST_SECONDS, _SCATTER_SECONDS = 5, 15
_COUNT_SECONDS = 30
_REPLICAS, _AT_LEAST = 4, 3


class Load:
    """Bursts of pods that must not be moved, and a guarded service that drains may move."""

    def __init__(self, lab: Lab, rng: random.Random) -> None:
        self._lab, self._rng = lab, rng
        self.names: list[str] = []
        self.breaches = 0
        self._succeeded: set[str] = set()
        """Kubernetes deletes a finished pod once its node has been off for five minutes."""
        self._counted_at = time.monotonic()
        own = {"matchLabels": {"app": "service"}}
        template = {"metadata": {"labels": own["matchLabels"]}, "spec": pod_spec("2")}
        deployment = {"replicas": _REPLICAS, "selector": own, "template": template}
        for collection, spec in (
            ("apps/v1/namespaces/default/deployments", deployment),
            (
                "policy/v1/namespaces/default/poddisruptionbudgets",
                {"selector": own, "minAvailable": _AT_LEAST},
            ),
        ):
            lab.api("POST", f"/apis/{collection}", {"metadata": {"name": "service"}, "spec": spec})

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Keep the load running in a thread during a `with` block."""
        stop = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            task = thread.submit(self._run, stop)
            try:
                yield
            finally:
                stop.set()
            task.result()

    def add(self, cpu: str, **spec: object) -> None:
        """Create a pod that runs for a few seconds."""
        lasts = {"lab.wattnap.io/run-for": f"{self._rng.randint(1, 5)}s"}
        pod = {"metadata": {"generateName": "work-", "annotations": lasts}}
        made = self._lab.api("POST", PODS, pod | {"spec": pod_spec(cpu) | spec})
        self.names.append(made["metadata"]["name"])

    def unfinished(self) -> int:
        """Return how many pods have not succeeded, plus the service's missing replicas."""
        pods = self._pods()
        self._counted_at = time.monotonic()
        self._succeeded |= {
            p["metadata"]["name"] for p in pods if p["status"]["phase"] == "Succeeded"
        }
        return len(set(self.names) - self._succeeded) + _REPLICAS - len(_serving(pods))

    def _run(self, stop: threading.Event) -> None:
        while not stop.wait(LOOK_SECONDS):
            with contextlib.suppress(ApiError):
                self._step()

    def _step(self) -> None:
        if time.monotonic() > self._counted_at + _COUNT_SECONDS:
            self.unfinished()
        pods = self._pods("?fieldSelector=status.phase!=Succeeded")
        serving = _serving(pods)
        self.breaches += len(serving) < _AT_LEAST
        # A backlog would keep every node awake, and leave the faults nothing to hit.
        if any(pod["status"]["phase"] == "Pending" for pod in pods):
            return
        if self._rng.random() < LOOK_SECONDS / _BURST_SECONDS:
            for _ in range(self._rng.choice((1, 2, 5))):
                self.add("7")
        # Its replacement lands on another node, which gives the operator something to drain.
        if serving and self._rng.random() < LOOK_SECONDS / _SCATTER_SECONDS:
            name = self._rng.choice(serving)
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            self._lab.api("POST", f"{PODS}/{name}/eviction", eviction)

    def _pods(self, query: str = "") -> list[Json]:
        return list(self._lab.api("GET", PODS + query)["items"])


def pod_spec(cpu: str) -> Json:
    """Return the spec of a pod that requests this much CPU."""
    return {"containers": [{"name": "c", "image": "none", "resources": {"requests": {"cpu": cpu}}}]}


def _serving(pods: list[Json]) -> list[str]:
    return [
        meta["name"]
        for meta, phase in ((pod["metadata"], pod["status"]["phase"]) for pod in pods)
        if "labels" in meta and "deletionTimestamp" not in meta and phase == "Running"
    ]
