"""Generates pods for `wattnap bench fit`. Each has a few constraints, and is aimed at one node."""

import random

from wattnap.kube.client.rest import Json
from wattnap_sim.studies.benchmarks.fit.clusters import (
    GPU,
    HOSTNAME,
    NODES,
    ZONE,
    ZONES,
    GeneratedCluster,
    claim_spec,
    seat,
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_APPS = ("red", "green", "blue", "grey")
_TOLERATIONS = (
    {"operator": "Exists"},
    {"key": "team", "operator": "Exists"},
    {"key": "team", "value": "x"},
    {"key": "team", "value": "y"},
    {"key": "team", "value": "x", "effect": "NoExecute"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
)


def random_pod(rng: random.Random, site: GeneratedCluster, name: str, node: str) -> Json:
    """Generate a pod with random constraints, which only the given node can take."""
    labels = {"app": rng.choice(_APPS), "revision": rng.choice("12")}
    spec = _containers(rng, site, node) | {"tolerations": rng.sample(_TOLERATIONS, 2)}
    optional = {
        "runtimeClassName": (0.1, site.name),
        "nodeSelector": (0.05, {ZONE: rng.choice(ZONES)}),
        "topologySpreadConstraints": (0.25, _spreads(rng, labels["app"])),
    }
    spec |= {key: value for key, (chance, value) in optional.items() if rng.random() < chance}
    affinity = {
        "nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [_node_term(rng) for _ in "12"]}},
        "podAffinity": {_REQUIRED: [_pod_term(rng, site) for _ in range(rng.choice((1, 1, 2)))]},
        "podAntiAffinity": {_REQUIRED: [_pod_term(rng, site, (HOSTNAME, HOSTNAME, "rack"))]},
    }
    spec["affinity"] = {key: value for key, value in affinity.items() if rng.random() < 0.1}
    namespace = site.namespaces[rng.random() < 0.2]
    if namespace == site.namespaces[0]:
        if rng.random() < 0.4:
            spec["volumes"] = [_volume(rng, site, n) for n in range(rng.choice((1, 1, 2)))]
        if site.resource_claims and rng.random() < 0.2:
            spec["resourceClaims"] = [
                _resource_claim(rng, site, n) for n in range(rng.randint(1, 2))
            ]
    return {"metadata": {"name": name, "namespace": namespace, "labels": labels}, "spec": spec}


def resident_pod(rng: random.Random, site: GeneratedCluster, name: str) -> Json:
    """Generate a pod that names its node, and so takes room without passing the scheduler."""
    node = rng.choice(NODES)
    spec = _containers(rng, site, node) | {"nodeName": node, "tolerations": _TOLERATIONS[:1]}
    metadata = {"name": name, "namespace": rng.choice(site.namespaces)}
    return {"metadata": metadata | {"labels": {"app": rng.choice(_APPS)}}, "spec": spec}


def _containers(rng: random.Random, site: GeneratedCluster, node: str) -> Json:
    main = _container(rng, "main")
    inits = [_container(rng, f"init-{n}") for n in range(rng.choice((0, 0, 0, 1, 2, 3)))]
    for container in inits:
        container["restartPolicy"] = rng.choice((None, "Always"))
    # An older scheduler overlooks the host ports of sidecars. Wattnap is stricter than that one.
    if rng.random() < 0.25:
        port = {"containerPort": 80, "hostPort": 80, "hostIP": rng.choice(("", "127.0.0.2"))}
        holder = rng.choice((main, *inits)) if site.minor >= 34 else main
        holder["ports"] = [port | {"protocol": rng.choice(("TCP", "TCP", "UDP"))}]
    limits = main["resources"].setdefault("limits", {})
    limits[seat(node)] = "1"
    if rng.random() < 0.06:
        limits[GPU] = "1"
    spec: Json = {"containers": [main], "initContainers": inits}
    if len(inits) < 2 and rng.random() < 0.1:
        spec["resources"] = {"requests": {"cpu": rng.choice(("2", "3"))}}
    return spec


def _container(rng: random.Random, name: str) -> Json:
    asked = {
        "cpu": rng.choice(("100m", "0.25", "500m", "1")),
        "memory": rng.choice(("64Mi", "1G", "1Gi")),
    }
    return {"name": name, "image": "none", "resources": {rng.choice(("requests", "limits")): asked}}


def _node_term(rng: random.Random) -> Json:
    operator = rng.choice(("In", "NotIn", "Gt", "Lt", "Exists", "DoesNotExist", "field"))
    if operator == "field":
        by_name = {"key": "metadata.name", "values": [rng.choice(NODES)]}
        return {"matchFields": [by_name | {"operator": rng.choice(("In", "NotIn"))}]}
    if operator in ("Exists", "DoesNotExist"):
        return {"matchExpressions": [{"key": ZONE, "operator": operator}]}
    return {"matchExpressions": [{"key": "rack", "operator": operator, "values": ["2"]}]}


def _pod_term(
    rng: random.Random, site: GeneratedCluster, keys: tuple[str, ...] = (HOSTNAME, ZONE, "rack")
) -> Json:
    others = {"key": "app", "operator": "NotIn", "values": rng.sample(_APPS, 3)}
    selector = rng.choice(
        ({"matchLabels": {"app": rng.choice(_APPS)}}, {"matchExpressions": [others]})
    )
    optional = {
        "namespaces": [rng.choice(site.namespaces)],
        "namespaceSelector": rng.choice(({}, {"matchLabels": {"tier": "gold"}})),
        rng.choice(("matchLabelKeys", "mismatchLabelKeys")): ["revision"],
    }
    term = {key: value for key, value in optional.items() if rng.random() < 0.3}
    return term | {"topologyKey": rng.choice(keys), "labelSelector": selector}


def _spreads(rng: random.Random, app: str) -> list[Json]:
    spreads = []
    for key in rng.sample((HOSTNAME, ZONE, "rack"), rng.choice((1, 1, 2))):
        hard = rng.random() < 0.85
        spreads.append(
            {
                "topologyKey": key,
                "labelSelector": {"matchLabels": {"app": rng.choice((app, app, app, "red"))}},
                "matchLabelKeys": rng.choice((None, None, ["revision"])),
                "maxSkew": rng.choice((1, 1, 2)),
                "minDomains": rng.choice((None, None, 4)) if hard else None,
                "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
                "nodeAffinityPolicy": rng.choice(("Honor", "Ignore")),
                "nodeTaintsPolicy": rng.choice(("Honor", "Ignore")),
            }
        )
    return spreads


def _volume(rng: random.Random, site: GeneratedCluster, number: int) -> Json:
    volume, draw = {"name": f"volume-{number}"}, rng.random()
    if draw < 0.1:
        spec = claim_spec(site.named(rng.choice(("static", "san", "lvm"))), rng.choice((1, 3)))
        return volume | {"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
    if draw < 0.12:
        target = {"targetPortal": "127.0.0.1:3260", "iqn": "iqn.2001-04.com.example:disk"}
        return volume | {"iscsi": target | {"lun": 0}}
    claims = (
        ["absent"] if draw < 0.13 else site.unbound_claims if draw < 0.35 else site.bound_claims
    )
    return volume | {"persistentVolumeClaim": {"claimName": rng.choice(claims)}}


def _resource_claim(rng: random.Random, site: GeneratedCluster, number: int) -> Json:
    claim = {"name": f"claim-{number}"}
    if rng.random() < 0.5:
        return claim | {"resourceClaimTemplateName": rng.choice(site.claim_templates)}
    return claim | {"resourceClaimName": rng.choice(site.resource_claims)}
