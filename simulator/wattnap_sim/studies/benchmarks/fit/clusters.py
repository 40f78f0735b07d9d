"""Generates clusters for `wattnap bench fit`: labels, taints, volumes and devices on fixed nodes.

Every object's name starts with its cluster's, so that one cluster's remains disturb no later one.
"""

import random
from dataclasses import dataclass, field

from wattnap.kube.client.rest import Json
from wattnap.kube.convert.csi import ATTACHMENTS, STORAGE_API
from wattnap.kube.types.dra import RESOURCE_API
from wattnap_sim.lab.hardware.spec import MachineSpec

GPU = "example.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
ZONES = ("a", "b", "c")
NODES = tuple(f"node-{number}" for number in range(12))
VOLUMES = "/api/v1/persistentvolumes"
ONCE, MANY, ONE_POD = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"


def seat(node: str) -> str:
    """Return the name of an extended resource that only this node has.

    A pod that asks for it leaves the scheduler one node to judge, while every node still counts for
    its spread and its affinity.
    """
    return f"example.com/{node}"


def machines() -> list[MachineSpec]:
    """Return the benchmark's fixed machines, which differ in CPUs, GPUs and pod limits."""
    return [
        MachineSpec(
            name,
            cpus=4 + 2 * (number % 3),
            memory="8Gi",
            max_pods=110 if number % 6 else 2,
            extended_resources={GPU: number % 2, seat(name): 1000},
        )
        for number, name in enumerate(NODES)
    ]


def in_values(key: str, *values: str) -> Json:
    """Return a selector that requires the key to have one of the values."""
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def claim_spec(storage_class: str | None, gib: int = 1, mode: str = ONCE, **more: object) -> Json:
    """Return the spec of a PersistentVolumeClaim."""
    resources = {"requests": {"storage": f"{gib}Gi"}}
    return {"storageClassName": storage_class, "accessModes": [mode], "resources": resources} | more


@dataclass
class GeneratedCluster:
    """One generated cluster."""

    name: str
    minor: int
    """Of the Kubernetes version, which decides what can be generated."""
    node_patches: dict[str, Json] = field(default_factory=dict)
    objects: list[tuple[str, Json]] = field(default_factory=list)
    """Each with the path of its collection, in the order of creation."""
    bound_claims: list[str] = field(default_factory=list)
    unbound_claims: list[str] = field(default_factory=list)
    resource_claims: list[str] = field(default_factory=list)
    claim_templates: list[str] = field(default_factory=list)

    @property
    def namespaces(self) -> tuple[str, str]:
        """The cluster's two namespaces. The claims are in the first."""
        return self.named("main"), self.named("other")

    def named(self, suffix: str) -> str:
        """Return an object name that is unique to this cluster."""
        return f"{self.name}-{suffix}"

    def add(self, path: str, name: str, labels: Json | None = None, **body: object) -> None:
        """Add an object that is to be created in the collection at `path`."""
        self.objects.append((path, {"metadata": {"name": name, "labels": labels}} | body))

    def add_inside(self, api: str, plural: str, name: str, **body: object) -> None:
        """Add an object in the cluster's first namespace."""
        self.add(f"{api}/namespaces/{self.namespaces[0]}/{plural}", name, None, **body)


def random_site(rng: random.Random, name: str, minor: int) -> GeneratedCluster:
    """Generate a cluster's labels, taints, volumes and, from Kubernetes 1.34, devices."""
    site = GeneratedCluster(name, minor, {node: _node_patch(rng) for node in NODES})
    for namespace in site.namespaces:
        site.add("/api/v1/namespaces", namespace, {"tier": rng.choice(("gold", "iron"))})
    overhead = {"podFixed": {"cpu": "700m", "memory": "1Gi"}}
    site.add("/apis/node.k8s.io/v1/runtimeclasses", name, handler="vm", overhead=overhead)
    _add_drivers(rng, site)
    _add_bound_claims(rng, site)
    _add_unbound_claims(rng, site)
    if minor >= 34:
        _add_devices(rng, site)
    return site


def _node_patch(rng: random.Random) -> Json:
    labels = {"rack": str(rng.randrange(4)), ZONE: rng.choice((*ZONES * 3, None))}
    labels[OLD_ZONE] = rng.choice(ZONES) if rng.random() < 0.15 else None
    taints = []
    if rng.random() < 0.25:
        effect = rng.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))
        taints.append({"key": "team", "value": "x", "effect": effect})
    spec = {"taints": taints, "unschedulable": rng.random() < 0.08}
    return {"metadata": {"labels": labels}, "spec": spec}


def _add_drivers(rng: random.Random, site: GeneratedCluster) -> None:
    """Add two CSI drivers: `san` has attach limits, and `lvm` reports its capacity."""
    san, lvm = site.named("san"), site.named("lvm")
    site.add(f"{STORAGE_API}/csidrivers", san, spec={})
    site.add(f"{STORAGE_API}/csidrivers", lvm, spec={"storageCapacity": True})
    for node in NODES:
        limit = rng.choice((1, 1, 2, 3, None))
        driver = {"name": san, "nodeID": node, "allocatable": limit and {"count": limit}}
        if rng.random() < 0.9:
            site.add(f"{STORAGE_API}/csinodes", node, spec={"drivers": [driver]})
    classes, late = f"{STORAGE_API}/storageclasses", "WaitForFirstConsumer"
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": rng.sample(ZONES, 2)}]}]
    site.add(classes, san, provisioner=san, volumeBindingMode=late, allowedTopologies=zones)
    site.add(classes, lvm, provisioner=lvm, volumeBindingMode=late)
    static = "kubernetes.io/no-provisioner"
    site.add(classes, site.named("static"), provisioner=static, volumeBindingMode=late)
    site.add(classes, site.named("immediate"), provisioner=san)
    places = [{"matchLabels": {HOSTNAME: node}} for node in rng.sample(NODES, 7)]
    for number, place in enumerate([*places, in_values("rack", "1"), None]):
        site.add_inside(
            STORAGE_API,
            "csistoragecapacities",
            f"capacity-{number}",
            storageClassName=lvm,
            nodeTopology=place,
            capacity=f"{rng.choice((1, 2, 9))}Gi",
            maximumVolumeSize=rng.choice((None, None, "2Gi")),
        )


def _volume(site: GeneratedCluster, name: str, gib: int, mode: str, place: Json | None) -> Json:
    return {
        "capacity": {"storage": f"{gib}Gi"},
        "accessModes": [mode],
        "csi": {"driver": site.named("san"), "volumeHandle": name},
        "nodeAffinity": place and {"required": {"nodeSelectorTerms": [place]}},
    }


def _add_bound_claims(rng: random.Random, site: GeneratedCluster) -> None:
    for number in range(14):
        name, mode = site.named(f"bound-{number}"), (ONCE, MANY, ONE_POD)[number % 3]
        place = in_values(ZONE, *rng.sample(ZONES, 2)) if rng.random() < 0.25 else None
        zones = "__".join(rng.sample(ZONES, rng.choice((1, 2))))
        labels = {rng.choice((ZONE, OLD_ZONE)): zones} if rng.random() < 0.3 else None
        site.add(VOLUMES, name, labels, spec=_volume(site, name, 1, mode, place))
        spec = claim_spec("", mode=mode, volumeName=name)
        site.add_inside("/api/v1", "persistentvolumeclaims", name, spec=spec)
        site.bound_claims.append(name)
    # Since 1.32 an attachment counts towards the limit even if no pod on the node uses it.
    for node in rng.sample(NODES, 3) if site.minor >= 32 else ():
        name = site.named(f"left-on-{node}")
        volume = _volume(site, name, 1, ONCE, None) | {"storageClassName": site.named("unused")}
        site.add(VOLUMES, name, spec=volume)
        spec = {"attacher": site.named("san"), "nodeName": node}
        site.add(ATTACHMENTS, name, spec=spec | {"source": {"persistentVolumeName": name}})


def _add_unbound_claims(rng: random.Random, site: GeneratedCluster) -> None:
    # Sizes differ, since the scheduler takes any one of several equally small volumes.
    for gib in range(1, 11):
        name = site.named(f"free-{gib}")
        place = rng.choice((in_values("rack", str(rng.randrange(4))), in_values(ZONE, "a", "b")))
        spec = _volume(site, name, gib, rng.choice((ONCE, ONCE, ONCE, MANY)), place)
        spec["storageClassName"] = site.named(rng.choice(("static", "static", "static", "lvm")))
        spec["volumeMode"] = "Block" if rng.random() < 0.1 else "Filesystem"
        site.add(VOLUMES, name, {"speed": rng.choice(("fast", "slow"))}, spec=spec)
    for number in range(12):
        kind = rng.choice(("static", "static", "static", "san", "lvm", "lvm", "immediate"))
        selector = {"matchLabels": {"speed": "fast"}} if rng.random() < 0.25 else None
        gib, mode = rng.choice((1, 2, 3, 6)), MANY if rng.random() < 0.15 else ONCE
        spec = claim_spec(site.named(kind), gib, mode, selector=selector)
        site.add_inside("/api/v1", "persistentvolumeclaims", f"unbound-{number}", spec=spec)
        site.unbound_claims.append(f"unbound-{number}")


def _add_devices(rng: random.Random, site: GeneratedCluster) -> None:
    """Add DRA devices and claims for them.

    A node has the devices of one driver, so it does not matter which of them a claim gets.
    """
    drivers = [f"{site.named(kind)}.example.com" for kind in ("gpu", "nic")]
    for node in rng.sample(NODES, 9):
        driver = rng.choice(drivers)
        for generation in rng.choice(((1,), (1,), (1, 2))):
            spec = {
                "driver": driver,
                "nodeName": node,
                "pool": {"name": node, "generation": generation, "resourceSliceCount": 1},
                "devices": [{"name": f"device-{n}"} for n in range(rng.choice((1, 2, 4)))],
            }
            site.add(
                f"{RESOURCE_API}/resourceslices", site.named(f"{node}-{generation}"), spec=spec
            )
    expressions = {
        "any": None,
        "gpu": f'device.driver == "{drivers[0]}"',
        "nic": f"device.driver == '{drivers[1]}'",
        "choosy": 'device.driver.contains("gpu")',
    }
    for kind, expression in expressions.items():
        selectors = expression and [{"cel": {"expression": expression}}]
        site.add(f"{RESOURCE_API}/deviceclasses", site.named(kind), spec={"selectors": selectors})

    def wanted() -> Json:
        kinds = rng.choices((*expressions, "absent"), (8, 6, 4, 1, 1), k=rng.choice((1, 1, 1, 2)))
        requests = [
            {"deviceClassName": site.named(kind), "count": rng.choice((1, 1, 2))} for kind in kinds
        ]
        named = [{"name": f"request-{n}", "exactly": each} for n, each in enumerate(requests)]
        return {"devices": {"requests": named}}

    for number in range(6):
        claim, template = f"claim-{number}", f"template-{number}"
        site.add_inside(RESOURCE_API, "resourceclaims", claim, spec=wanted())
        site.add_inside(RESOURCE_API, "resourceclaimtemplates", template, spec={"spec": wanted()})
        site.resource_claims.append(claim)
        site.claim_templates.append(template)
