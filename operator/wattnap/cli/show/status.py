"""`wattnap status`: lists the pools and their devices."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from wattnap.api.base.status import ready_condition
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.pool import POOL
from wattnap.cli.cluster import on_cluster, resources, warn_if_unattended
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit, table
from wattnap.cli.show.bills import bills
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.types.objects import Custom

_POOL_COLUMNS = {
    "POOL": "name",
    "MODE": "mode",
    "POLICY": "policy",
    "AWAKE": "awake",
    "ASLEEP": "asleep",
    "CHANGING": "changing",
    "FAILED": "failed",
    "WATTS": "watts",
    "SAVED kWh": "savedKwh",
}
_DEVICE_FIELDS = ("pool", "phase", "reason", "message", "watts", "wattsSource")


def command(
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Show the pools and their devices."""
    result = on_cluster(kubeconfig, context, _read)
    emit(output, result, lambda: _render(result))


async def _read(client: Client) -> Json:
    result = {
        "pools": [
            _summary(pool)
            | {"mode": pool.spec["mode"], "policy": pool.spec["policy"]}
            | {key: value for key, value in pool.status.items() if key != "conditions"}
            for pool in await resources(client, POOL)
        ],
        "devices": [
            _summary(device)
            | {"node": device.spec.get("nodeName")}
            | {key: device.status.get(key) for key in _DEVICE_FIELDS}
            for device in await resources(client, DEVICE)
        ],
    }
    await warn_if_unattended(client)
    return result


def _summary(resource: Custom) -> Json:
    ready = ready_condition(resource.status)
    problem = f"{ready.get('reason')}: {ready.get('message')}"
    if ready.get("observedGeneration") != resource.metadata.generation:
        problem = "the operator has not seen this version yet"
    elif ready["status"] == "True":
        problem = ""
    return {"name": resource.metadata.name, "ready": not problem, "problem": problem or None}


def _render(result: Json) -> RenderableType:
    pools, devices = result["pools"], result["devices"]
    parts: list[RenderableType] = [Text("There is no PowerPool, so no node is managed.")]
    if pools:
        rows = ([pool.get(key) for key in _POOL_COLUMNS.values()] for pool in pools)
        parts = [table(list(_POOL_COLUMNS), rows)]
    parts += [
        Text(
            f"{pool['name']} only observes: under Enforce {pool['wouldSleep']} nodes would sleep, "
            f"saving {pool['wouldSaveWatts']:g} W ({pool.get('wouldSaveKwh', 0):.3f} kWh so far)."
        )
        for pool in pools
        if "wouldSleep" in pool and pool["nodes"]
    ]
    parts += [
        Text(f"{pool['name']} has no nodes: none has the labels of its nodeSelector.", "yellow")
        for pool in pools
        if pool.get("nodes") == 0
    ]
    parts += bills(pools)
    if devices:
        keys = ("node", "pool", "phase", "reason", "watts", "wattsSource")
        titles = ("NODE", "POOL", "PHASE", "REASON", "WATTS", "SOURCE")
        parts += [Text(), table(titles, ([device[key] for key in keys] for device in devices))]
    return Group(*parts, *_problems("pool", pools), *_problems("device", devices))


def _problems(kind: str, resources: list[Json]) -> Iterator[Text]:
    """One line for all that share a reason. `explain` and the JSON have each message."""
    alike: defaultdict[str, list[Json]] = defaultdict(list)
    for each in resources:
        if each["problem"]:
            alike[each["problem"].partition(":")[0]].append(each)
    for reason, (first, *others) in alike.items():
        line = f"{kind} {first['name']} is not Ready: {first['problem']}"
        if others:
            line += f"\n  {reason} too: {', '.join(each['name'] for each in others)}"
        yield Text(line, "yellow")
