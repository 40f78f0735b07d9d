"""`wattnap explain`: says why a node is in its state."""

import re
from typing import Annotated

import typer

from wattnap.api.base.status import ready_condition
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.cli.cluster import (
    nodes_by_name,
    on_cluster,
    require_nodes,
    resources,
    warn_if_unattended,
)
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit, stderr
from wattnap.cli.show.doctor import examine, hazard_lines, node_lines
from wattnap.cli.show.explain_queued import KINDS, explain_queued, render_queued
from wattnap.core.lifecycle.steps import Cordon
from wattnap.core.reasons import Reason, remedy_for
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.client.rest import ApiError, Client, Json

_FIELDS = ("pool", "phase", "since", "reason", "message", "retryAt", "watts", "wattsSource")
_CORDONS = {
    Cordon.THEIRS: "someone else cordoned it, so it neither sleeps nor wakes for pods",
    Cordon.SHUTDOWN: "Talos cordoned it as it shut down, and lifts that at boot",
}


def command(
    node: Annotated[
        str, typer.Argument(help="A node's name, or KIND/NAME for a pod, job, podgroup or provreq.")
    ],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The object's.")] = "default",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Say why a node is in its state, what a pod would wake, or what a job or gang waits for."""
    kind, slash, name = node.partition("/")
    if slash and kind.lower() in ("pod", "pods", "po"):
        from wattnap.cli.show.explain_pod import explain_pod, render_pod

        answer = on_cluster(kubeconfig, context, lambda c: explain_pod(c, namespace, name))
        emit(output, answer, lambda: render_pod(answer))
        return
    if slash and (queued := KINDS.get(kind.lower())):
        said = on_cluster(kubeconfig, context, lambda c: explain_queued(c, queued, namespace, name))
        emit(output, said, lambda: render_queued(said))
        return
    node = name if slash and kind.lower() in ("node", "nodes", "no") else node
    result = on_cluster(kubeconfig, context, lambda client: _explain(client, node))
    emit(output, result, lambda: _render(result))


async def _explain(client: Client, node: str) -> Json:
    devices = {each.spec.get("nodeName", ""): each for each in await resources(client, DEVICE)}
    nodes = await nodes_by_name(client)
    require_nodes([node], devices.keys() | nodes)
    await warn_if_unattended(client)
    device = devices.get(node)
    status: Json = {
        "phase": "Awake",
        "reason": Reason.NO_DEVICE,
        "message": "no PowerDevice names it",
    }
    if device:
        status = device.status or {"message": "the operator has not seen its PowerDevice yet"}
    ready = ready_condition(status)
    return {
        "node": node,
        "device": device.metadata.name if device else None,
        **{key: status.get(key) for key in _FIELDS},
        "problem": ready["message"] if ready.get("status") == "False" else None,
        "advice": remedy_for(ready.get("reason")) or remedy_for(status.get("reason")),
        "cordon": _CORDONS.get(cordon_of(nodes[node])) if node in nodes else None,
        **await _findings(client, node),
    }


async def _findings(client: Client, node: str) -> Json:
    """Return what `doctor` says of the node, which needs more rights than the rest does."""
    try:
        found = await examine(client)
    except ApiError as error:
        if error.status != 403:
            raise
        stderr.print(f"note: its blockers are not listed: {error}", soft_wrap=True)
        found = {"nodes": [], "disturbed": []}
    own: Json = next((each for each in found["nodes"] if each["node"] == node), {})
    return {
        "blockers": own.get("blockers", []),
        "neededAnyway": own.get("neededAnyway"),
        "disturbed": [d | {"nodes": [node]} for d in found["disturbed"] if node in d["nodes"]],
    }


def _to_the_second(time: str | None) -> str | None:
    return time and re.sub(r"\.\d+", "", time)


def _render(result: Json) -> str:
    lines = [f"{result['node']} is {result['phase'] or 'unknown'}: {result['message']}."]
    details = {
        "Reason": result["reason"],
        "Pool": result["pool"],
        "Since": _to_the_second(result["since"]),
        "Next try": _to_the_second(result["retryAt"]),
        "Draw": result["watts"] and f"{result['watts']:g} W, {result['wattsSource'].lower()}",
        "Problem": result["problem"] != result["message"] and result["problem"],
        "Cordon": result["cordon"],
        "To change": result["advice"],
    }
    lines += [f"  {name:<10} {text}" for name, text in details.items() if text]
    if result["blockers"]:
        lines += ["It is kept awake by", *node_lines(result)]
    if result["disturbed"]:
        lines += ["Its sleep would disturb", *hazard_lines(result["disturbed"])]
    return "\n".join(lines)
