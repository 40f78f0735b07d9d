"""`wattnap wake`: puts holds on nodes, so that the operator wakes them."""

import asyncio
import time
from pathlib import Path
from typing import Annotated

import typer

from wattnap.admin.installation import operator_leads
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.cli.cluster import chosen, nodes_by_name, on_cluster, require_nodes, resources
from wattnap.cli.output import (
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    duration,
    emit,
    stderr,
    table,
)
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.node_marks import HOLD, NODES
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.client.scheduling_gates import lift_all

_WITHOUT_API = "Without the API server, `wattnap wake --all --inventory FILE` powers machines on."
_NO_OPERATOR = (
    "warning: no operator holds the Lease, so nothing acts on the hold. "
    f"Add --direct to power them on from this machine. {_WITHOUT_API}"
)


def command(
    nodes: Annotated[list[str] | None, typer.Argument(help="The nodes' names.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every node with a device.")] = False,
    reason: Annotated[str, typer.Option(help="Why, for whoever finds the hold.")] = "by hand",
    wait: Annotated[
        str | None,
        typer.Option(help="Wait this long for them. By default 0s, or without the operator 15m."),
    ] = None,
    direct: Annotated[
        bool, typer.Option("--direct", help="The operator is down: power on from this machine.")
    ] = False,
    inventory: Annotated[
        Path | None,
        typer.Option(
            help="The API server is down: power on the devices of these manifests or CSV."
        ),
    ] = None,
    credentials: Annotated[
        Path | None, typer.Option(help="With --inventory, a directory of files SECRET/KEY.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="With --direct, that of the Secrets.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Without the operator, contact only these hosts.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Wake nodes, and hold them awake until `wattnap release`. --all starts flexible pods too."""
    names, hosts = chosen(nodes, everything), allow_host or []
    if credentials and not inventory:
        raise BadInputError("--credentials needs --inventory")
    if direct or inventory:
        from wattnap.cli.operate.wake_direct import report, wake_directly, wake_from_file

        seconds = duration("--wait", wait or "15m", at_least=1)
        if inventory:
            result = wake_from_file(inventory, names, seconds, credentials, hosts)
        else:
            result = on_cluster(
                kubeconfig,
                context,
                lambda client: wake_directly(client, names, reason, seconds, namespace, hosts),
            )
        report(output, result)
        return
    wait_seconds = duration("--wait", wait or "0s")
    try:
        result = on_cluster(kubeconfig, context, lambda c: _wake(c, names, reason, wait_seconds))
    except ApiError as error:
        if error.status and error.status < 500:
            raise
        raise WattnapError(f"{error}\n{_WITHOUT_API}") from error
    rows = [(each["node"], each["phase"]) for each in result["held"]]
    emit(output, result, lambda: table(("HELD AWAKE", "PHASE NOW"), rows))
    if released := result.get("releasedPods"):
        stderr.print(f"Flexible pods released: {len(released)}")
    if wait_seconds and (late := [node for node, phase in rows if phase != "Awake"]):
        raise WattnapError(f"not Awake after {wait}: {', '.join(late)}; see `wattnap explain`")


async def _wake(client: Client, names: list[str], reason: str, wait_seconds: float) -> Json:
    nodes, phases = await nodes_by_name(client), await _phases(client)
    require_nodes(names, nodes)
    for name in names:
        if name not in phases:
            raise BadInputError(f"no PowerDevice names the node {name!r}")
    everything = not names
    names = names or sorted(phases.keys() & nodes.keys())
    # The hold is on the Node, where no GitOps tool will take it for drift.
    hold = {"metadata": {"annotations": {HOLD: reason}}}
    await asyncio.gather(*(client.patch(f"{NODES}/{name}", hold) for name in names))
    result: Json = {"releasedPods": await lift_all(client)} if everything else {}
    if await operator_leads(client) is False:
        stderr.print(_NO_OPERATOR, soft_wrap=True)
    deadline = time.monotonic() + wait_seconds
    while time.monotonic() < deadline and any(phases.get(name) != "Awake" for name in names):
        await asyncio.sleep(1)
        phases = await _phases(client)
    return {"held": [{"node": name, "phase": phases.get(name)} for name in names]} | result


async def _phases(client: Client) -> dict[str, str | None]:
    devices = await resources(client, DEVICE)
    return {each.spec.get("nodeName", ""): each.status.get("phase") for each in devices}
