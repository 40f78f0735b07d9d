"""`wattnap release`: removes the holds that keep nodes awake."""

import asyncio
from typing import Annotated

import typer

from wattnap.cli.cluster import chosen, nodes_by_name, on_cluster, require_nodes
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit
from wattnap.kube.client.node_marks import HOLD, NODES
from wattnap.kube.client.rest import Client


def command(
    nodes: Annotated[list[str] | None, typer.Argument(help="The nodes' names.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every node that is held.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """End the holds that `wattnap wake` set. With no node named, end them all."""
    names = chosen(nodes, everything or not nodes)
    released = on_cluster(kubeconfig, context, lambda client: _release(client, names))
    text = f"Released {', '.join(released)}." if released else "No hold was found."
    emit(output, {"released": released}, lambda: text)


async def _release(client: Client, names: list[str]) -> list[str]:
    nodes = await nodes_by_name(client)
    require_nodes(names, nodes)
    held = [name for name in names or nodes if HOLD in nodes[name].metadata.annotations]
    patch = {"metadata": {"annotations": {HOLD: None}}}
    await asyncio.gather(*(client.patch(f"{NODES}/{name}", patch) for name in held))
    return held
