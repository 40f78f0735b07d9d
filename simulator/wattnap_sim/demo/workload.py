"""The objects that the demo applies: resident software, a policy, a pool, and Jobs in waves."""

from dataclasses import dataclass

from wattnap.kube.client.rest import Json
from wattnap_sim.lab.software.apps import BLOCK_DRIVER, App

NODES = 8
LENGTH_SECONDS = 58
"""How long the meters are read, unless pods are still unfinished then."""


@dataclass(frozen=True)
class Wave:
    """A batch of pods that the demo submits at a set time."""

    name: str
    at_seconds: float
    pods: int
    run_seconds: int

    def job(self) -> Json:
        """Return the manifest of the Job that runs this wave."""
        # Two such pods fit on a lab node.
        resources = {"requests": {"cpu": "3500m", "memory": "8Gi"}}
        template = {
            "metadata": {"annotations": {"lab.wattnap.io/run-for": f"{self.run_seconds}s"}},
            "spec": {
                "restartPolicy": "Never",
                "containers": [{"name": "work", "image": "work", "resources": resources}],
            },
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name},
            "spec": {"completions": self.pods, "parallelism": self.pods, "template": template},
        }


RESIDENTS = (
    App("node-agent", 0, 100, 128, "DaemonSet"),
    App("dns", 2, 100, 70, spread="preferred", budget=True),
    App("ingress", 2, 250, 512, spread="required", budget=True),
    App("gitops", 2, 250, 512, scratch=True),
    App("prometheus", 1, 500, 4096, "StatefulSet", driver=BLOCK_DRIVER),
    App("storefront", 3, 250, 1024, scratch=True),
)
"""The scheduler scatters these over all the nodes before the pool exists."""
WAVES = (
    Wave("morning", at_seconds=14, pods=6, run_seconds=8),
    Wave("noon", at_seconds=31, pods=12, run_seconds=8),
    Wave("evening", at_seconds=49, pods=2, run_seconds=6),
)
# Standard moves pods that have an emptyDir, whose contents are lost. It leaves Jobs to finish.
POLICY = {
    "sleep": {"strategy": "Timeout", "idleTimeout": "3s", "minAwakeTime": "0s"},
    "drain": {"preset": "Standard"},
}
