"""Builds the large cluster of `bench scale`, and counts the operator's writes to it."""

import asyncio
import random
from collections.abc import Iterable, Sequence

from prometheus_client.parser import text_string_to_metric_families

from wattnap.core.scaleup.node_requests import ZONE
from wattnap.kube.client.rest import Client, Json
from wattnap_sim.lab.lab import NAMESPACE, MachineSpec
from wattnap_sim.lab.nodes.manifests import LAB_LABEL
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.scale.load import (
    BUSY_SHARE,
    NAMESPACES,
    NODE_CPUS,
    NODE_GIB,
    GeneratedApp,
    deal,
    zone_of,
)

_WRITERS = 16
_FLOW_SCHEMAS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"
_DISPATCHED = "apiserver_flowcontrol_dispatched_requests_total"
# In the order in which they are matched.
_KINDS_OF_WRITE = {
    "lease": ["leases"],
    # The ConfigMap keeps what the strategy has learned.
    "totals": ["powerpools/status", "configmaps"],
    "other": ["*"],
}


def machines(nodes: int) -> list[MachineSpec]:
    """Return equal machines, spread over the zones."""
    return [
        MachineSpec(f"node-{n:04}", NODE_CPUS, f"{NODE_GIB}Gi", labels={ZONE: zone_of(n)})
        for n in range(nodes)
    ]


def daemon_set() -> Json:
    """Return the DaemonSet that runs on every node."""
    labels = {"app": "agent"}
    container = {"name": "agent", "image": "agent", "resources": {"requests": {"cpu": "100m"}}}
    pod = {"containers": [container], "nodeSelector": {LAB_LABEL: "true"}}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {"metadata": {"name": "agent"}, "spec": spec}


async def fill(
    client: Client, nodes: Sequence[str], pods: int, seed: int, progress: harness.Progress
) -> None:
    """Create the pods: a DaemonSet's on every node, and all others on the first nodes."""
    for name in NAMESPACES:
        await client.create("/api/v1/namespaces", {"metadata": {"name": name}})
    await client.create("/apis/apps/v1/namespaces/default/daemonsets", daemon_set())
    dealt = deal(random.Random(seed), pods - len(nodes), int(len(nodes) * BUSY_SHARE))
    homes: dict[GeneratedApp, list[str]] = {}
    for node, members in zip(nodes, dealt, strict=False):
        for app in members:
            homes.setdefault(app, []).append(node)

    async def create(numbered: Iterable[tuple[int, GeneratedApp]]) -> None:
        for number, app in numbered:
            if number % 500 == 0:
                progress(f"Creating the pods of application {number + 1} of {len(homes)}")
            await _create(client, app, homes[app])

    shared = enumerate(homes)
    await asyncio.gather(*(create(shared) for _ in range(_WRITERS)))


async def _create(client: Client, app: GeneratedApp, homes: Sequence[str]) -> None:
    path = f"/api/v1/namespaces/{app.namespace}"
    owner = await client.create(f"{path}/configmaps", {"metadata": {"name": app.name}})
    pod = app.manifest(owner["metadata"]["uid"])
    for number, node in enumerate(homes):
        pod["metadata"]["name"], pod["spec"]["nodeName"] = f"{app.name}-{number}", node
        await client.create(f"{path}/pods", pod)
    # The kubelets must keep up, or their heartbeats would queue behind their reports.
    while (await client.get(f"{path}/pods/{pod['metadata']['name']}"))["status"][
        "phase"
    ] == "Pending":
        await asyncio.sleep(0.2)


async def sort_writes(client: Client) -> None:
    """Have the API server count the operator's writes by kind, refused ones included.

    Its request metrics do not name the client, but those of its flow control name the FlowSchema.
    These leave the operator at the priority level that a ServiceAccount has anyway.
    """
    operator = {"kind": "Group", "group": {"name": f"system:serviceaccounts:{NAMESPACE}"}}
    for precedence, (kind, resources) in enumerate(_KINDS_OF_WRITE.items(), 50):
        rule = {
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            "apiGroups": ["*"],
            "resources": resources,
            "clusterScope": True,
            "namespaces": ["*"],
        }
        spec = {
            "matchingPrecedence": precedence,
            "priorityLevelConfiguration": {"name": "workload-low"},
            "rules": [{"subjects": [operator], "resourceRules": [rule]}],
        }
        await client.create(_FLOW_SCHEMAS, {"metadata": {"name": f"writes-{kind}"}, "spec": spec})


async def writes(client: Client) -> dict[str, int]:
    """Return the operator's writes since `sort_writes`, by "lease", "totals" and "other"."""
    async with client.open("GET", "/metrics") as response:
        lines = [line for line in (await response.text()).split("\n") if _DISPATCHED in line]
    counts = {
        sample.labels["flow_schema"]: int(sample.value)
        for family in text_string_to_metric_families("\n".join(lines))
        for sample in family.samples
    }
    return {kind: counts.get(f"writes-{kind}", 0) for kind in _KINDS_OF_WRITE}
