"""`wattnap retire`, which the chart runs before an uninstall."""

from dataclasses import replace
from typing import Annotated

import typer

from wattnap.cli.cluster import on_cluster
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, duration, emit
from wattnap.kube.client.rest import Client, Json


def command(
    wait: Annotated[str, typer.Option(help="How long the machines get to come back.")] = "15m",
    release_pods: Annotated[bool, typer.Option(help="Lift the gates of flexible pods.")] = True,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The operator's. By default, found.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="In place of the operator's allowedHosts.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Stop the operator, wake all that it put to sleep, and remove its marks and finalizers."""
    from wattnap.admin.installation import find_installation
    from wattnap.admin.uninstall import retire
    from wattnap.drivers.hosts import AllowedHosts

    seconds = duration("--wait", wait, at_least=1)
    AllowedHosts(allow_host or ())  # A typing error is refused before the operator is stopped.

    async def work(client: Client) -> Json:
        found = await find_installation(client, namespace)
        found = replace(found, allowed_hosts=tuple(allow_host or found.allowed_hosts))
        return await retire(client, found, seconds, gates=release_pods)

    result = on_cluster(kubeconfig, context, work)
    lines = [
        f"Woken: {', '.join(result['woken']) or 'nothing was asleep'}.",
        f"Flexible pods released: {len(result['releasedPods'])}.",
        "The operator is stopped, and its marks and finalizers are gone.",
    ]
    if result["leftOff"]:
        names = ", ".join(result["leftOff"])
        lines.append(f"Left off, being switched off by hand or without a device: {names}.")
    emit(output, result, lambda: "\n".join(lines))
