"""The seeded workload of `bench scale`: many applications, of many sizes and shapes.

A manifest has what a Helm chart usually gives a pod, as most of the cost of watching pods is in
fields that Wattnap does not need. The mix of constraints is an assumption, not a measurement.
"""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

from wattnap.core.scaleup.node_requests import ZONE
from wattnap.kube.client.rest import Json

HOSTNAME = "kubernetes.io/hostname"
NODE_CPUS = 32
NODE_GIB = 256
BUSY_SHARE = 0.62
"""The share of the nodes that 30 pods for each node fill to about nine tenths."""
NAMESPACES = tuple(f"team-{number}" for number in range(20))

_ZONES = ("zone-a", "zone-b", "zone-c")
_MILLICPUS = (50, 100, 100, 200, 250, 250, 500, 500, 750, 1000, 1500, 2000)
_MEBIBYTES = (64, 128, 256, 384, 512, 768, 1024, 2048, 3072, 4096)
_REPLICAS = (1, 1, 2, 2, 3, 3, 3, 5, 5, 8, 10, 20, 40, 100)
_SIDECAR_MILLICPUS = 50
# Without it, a pod of an unknown kind of owner would be pinned, and cost a decision less.
_MOVABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
_CONSTRAINTS = {"none": 70, "apart": 10, "spread": 10, "zone": 10}


@dataclass(frozen=True)
class GeneratedApp:
    """A generated application: its replicas, their requests and their placement constraint."""

    name: str
    namespace: str
    replicas: int
    millicpus: int
    mebibytes: int
    sidecar: bool
    constraint: str
    zone: str
    """Where it has to run, if that is its constraint."""

    @property
    def pod_millicpus(self) -> int:
        """The CPU request of one pod, with its sidecar."""
        return self.millicpus + self.sidecar * _SIDECAR_MILLICPUS

    def manifest(self, owner_uid: str) -> Json:
        """Return a pod of this application, without a name or a node.

        A ConfigMap stands in for its controller, since a real one would make the pods itself, and
        leave it to the scheduler which nodes are busy.
        """
        selector = {"app.kubernetes.io/name": self.name}
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": self.name, "uid": owner_uid}
        metadata = {
            "namespace": self.namespace,
            "labels": selector
            | {"app.kubernetes.io/part-of": self.namespace, "pod-template-hash": "7d9f8c6b54"},
            "annotations": _MOVABLE | {"checksum/config": "5e" * 32},
            "ownerReferences": [owner | {"controller": True}],
        }
        containers = [self._container("main", self.millicpus, self.mebibytes)]
        if self.sidecar:
            containers.append(self._container("proxy", _SIDECAR_MILLICPUS, 64))
        volumes = [{"name": "config", "configMap": {"name": self.name}}]
        spec = {"containers": containers, "volumes": volumes} | self._placement(selector)
        return {"metadata": metadata, "spec": spec}

    def _container(self, name: str, millicpus: int, mebibytes: int) -> Json:
        memory = {"memory": f"{mebibytes}Mi"}
        return {
            "name": name,
            "image": f"registry.example.com/{self.namespace}/{self.name}-{name}:1.42.0",
            "args": ["--config=/etc/app/config.yaml", "--log-format=json"],
            "env": [{"name": f"SETTING_{n}", "value": f"{self.name}-{n}"} for n in range(4)],
            "ports": [{"name": name, "containerPort": 8000 + len(name)}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": name}},
            "resources": {"requests": {"cpu": f"{millicpus}m"} | memory, "limits": memory},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
        }

    def _placement(self, selector: dict[str, str]) -> Json:
        own = {"labelSelector": {"matchLabels": selector}}
        match self.constraint:
            case "apart":
                required = "requiredDuringSchedulingIgnoredDuringExecution"
                term = own | {"topologyKey": HOSTNAME}
                return {"affinity": {"podAntiAffinity": {required: [term]}}}
            case "spread":
                spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                return {"topologySpreadConstraints": [own | spread]}
            case "zone":
                return {"nodeSelector": {ZONE: self.zone}}
        return {}


def apps(chance: random.Random, prefix: str = "app", cpu_factor: int = 1) -> Iterator[GeneratedApp]:
    """Yield random applications without end."""
    for number in itertools.count():
        yield GeneratedApp(
            name=f"{prefix}-{number}",
            namespace=chance.choice(NAMESPACES),
            replicas=chance.choice(_REPLICAS),
            millicpus=chance.choice(_MILLICPUS) * cpu_factor,
            mebibytes=chance.choice(_MEBIBYTES),
            sidecar=chance.random() < 0.25,
            constraint=chance.choices(list(_CONSTRAINTS), list(_CONSTRAINTS.values()))[0],
            zone=chance.choice(_ZONES),
        )


def zone_of(node: int) -> str:
    """Return the zone of the node with this number."""
    return _ZONES[node % len(_ZONES)]


def deal(chance: random.Random, pods: int, nodes: int, light: int = 0) -> list[list[GeneratedApp]]:
    """Return the application of each pod on each node, as a spreading scheduler would place it.

    The last `light` nodes get only a few pods. A node is never given more CPU than it has.
    """
    dealt: list[list[GeneratedApp]] = [[] for _ in range(nodes)]
    free = [NODE_CPUS * 1000 - 500] * nodes
    turns = itertools.cycle(range(nodes))
    replicas = (app for app in apps(chance) for _ in range(app.replicas))
    # Another pod takes the place of one that fits nowhere.
    for app in itertools.islice(replicas, 2 * pods):
        if not pods:
            break
        for node in itertools.islice(turns, nodes):
            full = free[node] < app.pod_millicpus or (node >= nodes - light and dealt[node][2:])
            if not full and (app.constraint != "zone" or app.zone == zone_of(node)):
                free[node] -= app.pod_millicpus
                dealt[node].append(app)
                pods -= 1
                break
    return dealt
