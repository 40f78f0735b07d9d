"""`wattnap devices`: bring machines in from an inventory, and prove each one."""

import sys
from pathlib import Path
from typing import Annotated

import typer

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

app = typer.Typer(help="Import, export and test PowerDevices.")


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A CSV inventory; - is the standard input.")],
    secret: Annotated[
        str | None, typer.Option(help="The secretName of BMCs and SSH hosts that have none.")
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Print a PowerDevice for each row of an inventory."""
    from wattnap.importers.inventory_csv import MAX_FILE_BYTES, read_sheet

    name = "<stdin>" if file == Path("-") else str(file)
    try:
        with sys.stdin.buffer if file == Path("-") else file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{name}: cannot be read: {error.strerror}") from error
    sheet = read_sheet(name, data, secret=secret)
    if ignored := [ascii(title[:40]) for title in sheet.ignored]:
        stderr.print(f"note: ignored the columns {', '.join(ignored)}", soft_wrap=True)
    if bare := [m["metadata"]["name"] for m in sheet.manifests if "nodeName" not in m["spec"]]:
        stderr.print(f"note: without a node, so equipment: {', '.join(bare[:20])}", soft_wrap=True)
    if output is Output.JSON:
        emit(output, {"apiVersion": "v1", "kind": "List", "items": sheet.manifests}, str)
    else:
        print(sheet.as_yaml(), end="")


@app.command("export")
def export(
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="Read these manifests in place of the cluster."),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Print the PowerDevices as a CSV inventory."""
    import csv
    import io
    import json

    from wattnap.api.v1alpha1.device import DEVICE, DeviceSpec
    from wattnap.importers.inventory_csv import write_sheet
    from wattnap.manifests.load import read_manifests

    manifests = read_manifests(files or ())
    if not files:
        from wattnap.cli.cluster import on_cluster, resources

        for each in on_cluster(kubeconfig, context, lambda client: resources(client, DEVICE)):
            metadata = {"name": each.metadata.name, "labels": each.metadata.labels}
            head = {"apiVersion": "wattnap.io/v1alpha1", "kind": DEVICE.name, "metadata": metadata}
            manifests.add_bytes("the cluster", json.dumps(head | {"spec": each.spec}).encode())
    manifests.raise_problems()
    text = write_sheet(
        (each.name, each.node.plain()["metadata"].get("labels") or {}, each.spec)
        for each in manifests.resources
        if isinstance(each.spec, DeviceSpec)
    )
    if output is Output.JSON:
        emit(output, {"devices": list(csv.DictReader(io.StringIO(text, newline="")))}, str)
    else:
        print(text, end="")


@app.command("test")
def test(
    node: Annotated[str, typer.Argument(help="The node to drain, switch off and wake.")],
    confirm: Annotated[
        bool,
        typer.Option(
            "--confirm-address",
            help="Vouch that the device's address is this node's, where nothing else shows it. "
            "If it is not, another machine loses its power.",
        ),
    ] = False,
    wait: Annotated[str, typer.Option(help="Give up waiting for the result after this.")] = "45m",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Have the operator drain a node, cycle its machine and time it."""
    from wattnap.cli.cluster import on_cluster
    from wattnap.cli.resources.devices_wake_test import run_test

    wait_seconds = duration("--wait", wait, at_least=1)
    result = on_cluster(kubeconfig, context, lambda c: run_test(c, node, confirm, wait_seconds))
    keys = ("node", "result", "shutdownSeconds", "bootSeconds", "message")
    titles = ("NODE", "RESULT", "SHUTDOWN (S)", "BOOT (S)", "MESSAGE")
    emit(output, result, lambda: table(titles, [[result[key] for key in keys]]))
    if result["result"] != "Passed":
        hint = f"see `wattnap explain {node}`"
        if "confirmed wake test" in result["message"]:
            hint = f"if you have checked `{result['switches']}`, pass --confirm-address"
        raise WattnapError(f"{node} has not passed; {hint}")
