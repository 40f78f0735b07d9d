"""`wattnap model`: gives a WorkloadModel a history to start from."""

import json
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from zoneinfo import available_timezones

import typer

from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit, stderr
from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Json

if TYPE_CHECKING:
    from wattnap.api.base.model import Kind
    from wattnap.api.v1alpha1.pool import PoolSpec
    from wattnap.kube.client.rest import Client
    from wattnap.kube.types.objects import Custom
    from wattnap_sim.replay.traces.trace import Machine

app = typer.Typer(help="Work with WorkloadModels.")


@app.command()
def seed(
    name: Annotated[str, typer.Argument(help="The WorkloadModel.")],
    trace: Annotated[Path, typer.Argument(help="SWF, sacct output, a CSV or a recording.")],
    pool: Annotated[str, typer.Option(help="The PowerPool whose history it is.")],
    whole_nodes: Annotated[
        bool, typer.Option("--whole-nodes", help="Round each job up to whole nodes.")
    ] = False,
    time_zone: Annotated[
        str | None, typer.Option(help="For times that name none. By default the pool's.")
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2026.")
    ] = None,
    decimal_mark: Annotated[
        Literal["Point", "Comma"] | None,
        typer.Option(case_sensitive=False, help="How to read 1,234."),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Replace what a pool's WDPM or Adaptive has learned by the demand in a trace."""
    from wattnap.api.base.status import timestamp
    from wattnap.api.convert import to_pool_policy
    from wattnap.api.v1alpha1.policy import POLICY, PolicySpec, SleepSpec
    from wattnap.api.v1alpha1.pool import POOL, PoolSpec
    from wattnap.api.v1alpha1.workload import WORKLOAD, WorkloadSpec
    from wattnap.cli.cluster import on_cluster, resources
    from wattnap_sim.replay.seed import learn_from
    from wattnap_sim.replay.traces.readers import read_trace
    from wattnap_sim.replay.traces.source import TraceFile

    if time_zone and time_zone not in available_timezones():
        raise BadInputError(f"--time-zone: {time_zone!r} is not a zone such as Europe/Paris")

    async def look(client: "Client") -> tuple[WorkloadSpec, PoolSpec, list["Machine"], Json]:
        model = WorkloadSpec.model_validate((await _named(client, WORKLOAD, name)).spec)
        spec = PoolSpec.model_validate((await _named(client, POOL, pool)).spec)
        policies = (p for p in await resources(client, POLICY) if p.metadata.name == spec.policy)
        sleep: Json = next((policy.spec.get("sleep", {}) for policy in policies), {})
        return model, spec, await _machines(client, pool, spec), sleep

    model, spec, machines, sleep = on_cluster(kubeconfig, context, look)
    log = read_trace(TraceFile(trace, time_zone or spec.time_zone, day_first, None, decimal_mark))
    used = sleep.get("model") == name
    # Until the policy names the model, its strategy may be about to change.
    strategy = SleepSpec.model_validate(sleep) if used else SleepSpec(strategy="WDPM")
    policy = to_pool_policy(spec, PolicySpec(sleep=strategy), len(machines), model)
    now = time.time()
    learned = learn_from(log, machines, policy, whole_nodes, now)
    left = {"time": timestamp(now), "trace": log.name, "state": json.dumps(learned.state)}
    path, patch = WORKLOAD.path(name) + "/status", {"status": {"seeds": {pool: left}}}
    on_cluster(kubeconfig, context, lambda client: client.patch(path, patch))

    if not used:
        log.notes.append(
            f"The seed waits until the policy {spec.policy} has sleep.model: {name}. "
            "It is for WDPM; for Adaptive, set that first and seed again."
        )
    for note in log.notes:
        stderr.print(note, soft_wrap=True)
    result: dict[str, Any] = {"model": name, "pool": pool, "time": left["time"], "notes": log.notes}
    result |= {"jobs": learned.jobs, "skipped": learned.skipped, "fit": learned.fit}
    emit(output, result, lambda: _summary(result))


def _summary(result: dict[str, Any]) -> str:
    fit = result["fit"]
    lines = [
        f"Seeded {result['model']} for the pool {result['pool']} from {result['jobs']:,} jobs.",
        f"The curve fits {fit['historyDays']} days with an error of {fit['errorPercent']}%."
        if "peaks" in fit
        else fit["message"],
    ]
    lines += [f"Skipped for {reason}: {count:,}" for reason, count in result["skipped"].items()]
    return "\n".join(lines)


async def _named(client: "Client", kind: "Kind", name: str) -> "Custom":
    from wattnap.cli.cluster import resources

    known = {each.metadata.name: each for each in await resources(client, kind)}
    if name not in known:
        others = ", ".join(known) or "none"
        raise BadInputError(f"there is no {kind.name} {name!r}; the cluster has {others}")
    return known[name]


async def _machines(client: "Client", pool: str, spec: "PoolSpec") -> list["Machine"]:
    from wattnap.api.convert import to_selector
    from wattnap.api.v1alpha1.device import DEVICE
    from wattnap.cli.cluster import nodes_by_name, resources
    from wattnap.core.model.constraints import selects
    from wattnap.kube.convert.requests import amounts
    from wattnap_sim.replay.traces.trace import GPU, Machine

    # A node that sleeps reports no GPUs, but its device remembers them.
    devices = await resources(client, DEVICE)
    kept = {each.spec.get("nodeName"): each.status.get("resources", {}) for each in devices}
    machines, selector = [], to_selector(spec.node_selector)
    for name, node in (await nodes_by_name(client)).items():
        if selects(selector, node.metadata.labels):
            has = amounts(node.status.allocatable) | Counter(kept.get(name, {}))
            gpus = sum(count for resource, count in has.items() if resource.endswith("/gpu"))
            sizes = +Counter({"cpu": has["cpu"], "memory": has["memory"], GPU: 1000 * gpus})
            machines.append(Machine(name, dict(sizes), labels=node.metadata.labels, pool=pool))
    if not machines:
        raise BadInputError(f"the pool {pool} selects no node, so a job's size in nodes is unknown")
    return machines
