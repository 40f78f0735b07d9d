"""`wattnap status`: lists the pools and their devices."""

import asyncio
import contextlib
import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.text import Text

from wattnap.api.base.status import ready_condition
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.pool import POOL
from wattnap.cli.cluster import on_cluster, resources, warn_if_unattended
from wattnap.cli.output import (
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    emit,
    stderr,
    stdout,
    table,
)
from wattnap.cli.show.bills import bills
from wattnap.errors import InterruptError
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.client.watch import Watch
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
_REDRAW_SECONDS = 0.5
_DEVICE_FIELDS = ("pool", "phase", "reason", "message", "watts", "wattsSource")


def command(
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show each change, until Ctrl-C.")
    ] = False,
) -> None:
    """Show the pools and their devices."""
    if watch:
        with contextlib.suppress(InterruptError):
            on_cluster(kubeconfig, context, lambda client: _watch(client, output))
        return
    result = on_cluster(kubeconfig, context, _read)
    emit(output, result, lambda: _render(result))


async def _read(client: Client) -> Json:
    result = _result(await resources(client, POOL), await resources(client, DEVICE))
    await warn_if_unattended(client)
    return result


async def _watch(client: Client, output: Output) -> None:
    """Redraw a terminal at each change. Anything else gets one result after the other."""
    await _read(client)
    logging.getLogger("wattnap").setLevel(logging.ERROR)
    pools, devices = (Watch(client, k.path(), Custom, lambda *_: None) for k in (POOL, DEVICE))
    shown = None
    async with asyncio.TaskGroup() as tasks:
        for each in (pools, devices):
            tasks.create_task(each.run())
        while True:
            result = _result(*([w.items[key] for key in sorted(w.items)] for w in (pools, devices)))
            latest = result, pools.fresh and devices.fresh
            if pools.synced and devices.synced and latest != shown:
                shown = latest
                if output is Output.TEXT:
                    stdout.clear() if stdout.is_terminal else stdout.line()
                emit(output, result, partial(_render, result))
                sys.stdout.flush()
                if not latest[1]:
                    stderr.print("warning: the API server does not answer, so this is out of date.")
            await asyncio.sleep(_REDRAW_SECONDS)


def _result(pools: Iterable[Custom], devices: Iterable[Custom]) -> Json:
    return {
        "pools": [
            _summary(pool)
            | {"mode": pool.spec["mode"], "policy": pool.spec["policy"]}
            | {key: value for key, value in pool.status.items() if key != "conditions"}
            for pool in pools
        ],
        "devices": [
            _summary(device)
            | {"node": device.spec.get("nodeName")}
            | {key: device.status.get(key) for key in _DEVICE_FIELDS}
            for device in devices
        ],
    }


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
    parts += [
        Text(
            f"{pool['name']} has no PowerDevice for {pool['withoutDevice']} of its nodes. "
            "Observe guesses their watts, and under Enforce they stay awake."
        )
        for pool in pools
        if pool.get("withoutDevice")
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
