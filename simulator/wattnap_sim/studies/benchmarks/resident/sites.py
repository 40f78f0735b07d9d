"""The clusters of `wattnap bench resident`: their machines, and the software that lives on them.

The watts and the requests are assumed. They are of the size that such machines and charts have.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Json
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.software.apps import BLOCK_DRIVER, GPU, MODEL_LABEL, App
from wattnap_sim.lab.software.longhorn import DRIVER as LONGHORN_DRIVER


@dataclass(frozen=True)
class MachineModel:
    """A kind of machine, whose draw rises in a line with the CPU that its pods request."""

    name: str
    cpus: int
    gibibytes: int
    idle_watts: float
    busy_watts: float
    off_watts: float = 6
    gpus: int = 0

    def machine(self, number: int) -> MachineSpec:
        """Return the lab's machine of this model with the given number."""
        return MachineSpec(
            f"{self.name}-{number}",
            self.cpus,
            f"{self.gibibytes}Gi",
            labels={MODEL_LABEL: self.name},
            extended_resources={GPU: self.gpus} if self.gpus else {},
            off_watts=self.off_watts,
            idle_watts=self.idle_watts,
            busy_watts=self.busy_watts,
            boot_watts=self.idle_watts,
            shutdown_watts=self.idle_watts,
        )

    def profile(self) -> Json:
        """Return the model's PowerProfile, with the lab's short boot and shutdown."""
        watts = {"offWatts": self.off_watts, "idleWatts": self.idle_watts}
        spec = watts | {"busyWatts": self.busy_watts, "bootTime": "3s", "shutdownTime": "1s"}
        head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "PowerProfile"}
        return head | {"metadata": {"name": self.name}, "spec": spec}


@dataclass(frozen=True)
class Site:
    """A cluster to measure: its machines and its resident software."""

    name: str
    fleet: tuple[tuple[MachineModel, int], ...]
    apps: tuple[App, ...]
    longhorn_holders: tuple[str, ...] = ()
    """The nodes with Longhorn's replicas. If there are any, every node has an instance manager."""

    @property
    def machines(self) -> dict[str, tuple[MachineSpec, MachineModel]]:
        """Each machine's spec and model, by name."""
        specs = [(m.machine(n + 1), m) for m, count in self.fleet for n in range(count)]
        return {spec.name: (spec, model) for spec, model in specs}


SMALL = MachineModel("small", 8, 32, idle_watts=45, busy_watts=120)
OLD = MachineModel("old", 16, 64, idle_watts=150, busy_watts=290)
NEW = MachineModel("new", 32, 128, idle_watts=115, busy_watts=330)
ACCELERATED = MachineModel("gpu", 64, 512, idle_watts=620, busy_watts=1050, off_watts=12, gpus=4)

_AGENTS = (
    App("cni", 0, 100, 128, "DaemonSet"),
    App("log-shipper", 0, 100, 200, "DaemonSet", scratch=True),
)
_BASICS = (
    *_AGENTS,
    App("dns", 2, 100, 70, spread="preferred", budget=True),
    App("metrics-server", 1, 100, 200, scratch=True),
    App("ingress", 2, 500, 512, spread="required", budget=True),
    App("cert-manager", 1, 100, 128),
)
_GITOPS = (
    App("repo-server", 2, 250, 512, scratch=True),
    App("gitops-api", 1, 100, 256, scratch=True),
    App("gitops-controller", 1, 500, 1024, "StatefulSet", scratch=True),
)


def _monitoring(driver: str) -> tuple[App, ...]:
    return (
        App("prometheus", 1, 1500, 8192, "StatefulSet", driver=driver),
        App("alertmanager", 2, 100, 200, "StatefulSet", scratch=True, spread="preferred"),
        App("grafana", 1, 250, 512, "StatefulSet", scratch=True, driver=driver),
    )


_PLATFORM = Site(
    "platform",
    ((SMALL, 3), (OLD, 3), (NEW, 2)),
    (
        *_BASICS,
        *_GITOPS,
        *_monitoring(BLOCK_DRIVER),
        App("storefront", 6, 500, 1024, scratch=True, budget=True),
        App("cache", 1, 500, 2048, "StatefulSet", driver=BLOCK_DRIVER),
        App("mailer", 2, 250, 256),
    ),
)
_GPU = Site(
    "gpu",
    ((SMALL, 3), (NEW, 3), (ACCELERATED, 6)),
    (
        *_BASICS,
        *_GITOPS,
        *_monitoring(BLOCK_DRIVER),
        App("device-plugin", 0, 100, 128, "DaemonSet", models=("gpu",)),
        App("queue-controller", 1, 500, 512),
        App("notebook-hub", 1, 500, 1024, "StatefulSet", driver=BLOCK_DRIVER),
        App("notebook", 8, 1000, 6144, "StatefulSet", driver=BLOCK_DRIVER),
        App("tracking-server", 2, 1000, 2048, scratch=True, spread="preferred"),
        App("object-store", 4, 1000, 4096, "StatefulSet", driver=BLOCK_DRIVER, budget=True),
        App("scheduler-ui", 3, 250, 512, scratch=True),
        App("registry", 2, 500, 1024, scratch=True),
    ),
)
_INFERENCE = Site(
    "inference",
    ((SMALL, 2), (NEW, 2), (ACCELERATED, 4)),
    (
        *_BASICS,
        *_monitoring(BLOCK_DRIVER),
        App("device-plugin", 0, 100, 128, "DaemonSet", models=("gpu",)),
        App("embedder", 2, 4000, 16384, gpus=1, scratch=True, budget=True),
        App("ranker", 1, 8000, 65536, gpus=2, scratch=True),
        App("gateway", 3, 1000, 1024, spread="preferred", budget=True),
        App("vector-store", 2, 2000, 16384, "StatefulSet", driver=BLOCK_DRIVER, spread="required"),
    ),
)
_LONGHORN = Site(
    "longhorn",
    ((SMALL, 5), (OLD, 2), (NEW, 2)),
    (
        *_BASICS,
        *_monitoring(LONGHORN_DRIVER),
        App("longhorn-manager", 0, 100, 256, "DaemonSet"),
        App("postgres", 2, 2000, 8192, "StatefulSet", driver=LONGHORN_DRIVER, spread="required"),
        App("file-share", 1, 2000, 4096, "StatefulSet", driver=LONGHORN_DRIVER, scratch=True),
        App("wiki", 2, 1000, 2048, "StatefulSet", driver=LONGHORN_DRIVER),
        App("forge", 1, 2000, 4096, "StatefulSet", driver=LONGHORN_DRIVER),
        App("chat", 3, 1500, 2048, scratch=True, budget=True),
        App("search", 2, 3000, 8192, scratch=True),
    ),
    longhorn_holders=("small-1", "small-2"),
)
# Each pod has a proxy beside it, which adds to its requests and needs an emptyDir.
_MESH = Site(
    "mesh",
    ((SMALL, 3), (OLD, 4), (NEW, 3)),
    (
        *_BASICS,
        App("mesh-control", 2, 500, 2048, scratch=True, spread="preferred", budget=True),
        App("mesh-gateway", 3, 1000, 1024, scratch=True, spread="required", budget=True),
        App("frontend", 6, 1100, 1152, scratch=True, spread="preferred", budget=True),
        App("catalog", 4, 1600, 2176, scratch=True, spread="preferred", budget=True),
        App("cart", 3, 600, 640, scratch=True, spread="preferred"),
        App("checkout", 3, 2100, 2176, scratch=True, spread="preferred", budget=True),
        App("payment", 2, 1100, 1152, scratch=True, spread="required", budget=True),
        App("recommender", 3, 4100, 8320, scratch=True),
        App("tracing", 2, 2100, 4224, scratch=True),
    ),
)
_CI = Site(
    "ci",
    ((SMALL, 3), (OLD, 3), (NEW, 4)),
    (
        *_BASICS,
        *_GITOPS,
        App("ci-server", 1, 2000, 8192, "StatefulSet", driver=BLOCK_DRIVER, scratch=True),
        App("runner-controller", 2, 250, 256, scratch=True, spread="preferred"),
        App("image-builder", 3, 4000, 8192, scratch=True),
        App("registry", 2, 500, 1024, scratch=True, budget=True),
        App("build-cache", 2, 1000, 8192, "StatefulSet", driver=BLOCK_DRIVER),
        App("code-scanner", 1, 2000, 6144, scratch=True),
        App("build", 2, 12000, 24576, "Job", scratch=True, models=("old", "new")),
    ),
)
SITES = {site.name: site for site in (_PLATFORM, _GPU, _INFERENCE, _LONGHORN, _MESH, _CI)}


def choose_sites(names: Sequence[str]) -> list[Site]:
    """Return the named sites, or all of them if none is named."""
    if unknown := [name for name in names if name not in SITES]:
        raise BadInputError(f"--site: {unknown[0]!r} is none of {', '.join(SITES)}")
    return [SITES[name] for name in dict.fromkeys(names or SITES)]
