"""`wattnap devices`: bring machines in from an inventory, and prove each one."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wattnap.cli.output import (
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    duration,
    emit,
    read_input,
    stderr,
    table,
)
from wattnap.errors import BadInputError, WattnapError

if TYPE_CHECKING:
    from wattnap.importers.inventory.entries import Inventory

app = typer.Typer(help="Import, export and test PowerDevices.")

_HOSTS = "/apis/metal3.io/v1alpha1/baremetalhosts"


@app.command("import")
def import_file(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="CSV, .xlsx, NetBox's export, an Ansible inventory or BareMetalHosts; "
            "- is the standard input."
        ),
    ] = None,
    secret: Annotated[
        str | None, typer.Option(help="The secretName of BMCs and SSH hosts that have none.")
    ] = None,
    output: OutputOption = Output.TEXT,
    bmc: Annotated[
        Literal["redfish", "ipmi"] | None,
        typer.Option(case_sensitive=False, help="For BMC addresses that name no protocol."),
    ] = None,
    match: Annotated[
        bool, typer.Option("--match", help="Find each machine's Node, and leave out the others.")
    ] = False,
    from_metal3: Annotated[
        bool, typer.Option("--from-metal3", help="Read and match the cluster's BareMetalHosts.")
    ] = False,
    secrets_file: Annotated[
        Path | None,
        typer.Option(help="Write the inventory's passwords as Secrets to this new file."),
    ] = None,
    namespace: Annotated[
        str, typer.Option(help="The operator's, for those Secrets.")
    ] = "wattnap-system",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Print a PowerDevice for each machine of an inventory. No BMC is contacted."""
    from wattnap.importers.inventory import devices, matching, read

    if bool(file) == from_metal3:
        raise BadInputError("name an inventory, or pass --from-metal3")
    if file:
        inventory = read.read_inventory(*read_input(file, read.MAX_FILE_BYTES + 1))
    else:
        inventory = _from_metal3(_listed(kubeconfig, context, _HOSTS))
    devices.keep_switchable(inventory)
    if match or from_metal3 or kubeconfig or context:
        matching.match_nodes(inventory, _listed(kubeconfig, context, "/api/v1/nodes"))
    made = devices.make_devices(
        inventory, devices.Choices(secret, bmc, namespace if secrets_file else None)
    )
    if secrets_file:
        _write_privately(secrets_file, devices.as_yaml(made.secrets))
    bare = [each["metadata"]["name"] for each in made.manifests if "nodeName" not in each["spec"]]
    inventory.note("without a node, so equipment:", bare)
    for note in inventory.notes:
        stderr.print(f"note: {note}", soft_wrap=True)
    stderr.print(_summary(inventory.format, made.manifests), soft_wrap=True)
    if output is Output.JSON:
        emit(output, {"apiVersion": "v1", "kind": "List", "items": made.manifests}, str)
    else:
        print(devices.as_yaml(made.manifests), end="")


def _summary(source: str, manifests: list[dict[str, Any]]) -> str:
    from wattnap.api.v1alpha1.device import DeviceSpec

    first = manifests[0]
    switches = DeviceSpec.model_validate(first["spec"]).switches
    name = first["metadata"]["name"]
    return f"PowerDevices from {source}: {len(manifests):,}. The first is {name}: {switches}"


def _listed(kubeconfig: Path | None, context: str | None, path: str) -> list[dict[str, Any]]:
    from wattnap.cli.cluster import on_cluster
    from wattnap.kube.client.rest import ApiError

    try:
        return list(on_cluster(kubeconfig, context, lambda client: client.get(path))["items"])
    except ApiError as error:
        if error.status == 404:
            raise BadInputError(f"the cluster has no {path.rpartition('/')[2]}") from error
        raise


def _from_metal3(hosts: list[dict[str, Any]]) -> "Inventory":
    from wattnap.importers.inventory.documents import add_host
    from wattnap.importers.inventory.entries import Inventory

    inventory = Inventory("the cluster", "BareMetalHosts")
    for number, host in enumerate(hosts, 1):
        add_host(inventory, number, host)
    return inventory


def _write_privately(path: Path, text: str) -> None:
    if not text:
        raise BadInputError("--secrets-file: the inventory has no BMC password that can be read")
    try:
        with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.write(text)
    except OSError as error:
        raise BadInputError(f"{path}: cannot be written: {error.strerror}") from error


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
    from wattnap.importers.inventory.export import write_sheet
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
    node: Annotated[
        str | None, typer.Argument(help="The node to drain, switch off and wake.")
    ] = None,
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
    everything: Annotated[
        bool, typer.Option("--all", help="Test every device's node in turn, until one fails.")
    ] = False,
) -> None:
    """Have the operator drain a node, cycle its machine and time it."""
    from wattnap.cli.cluster import on_cluster
    from wattnap.cli.resources.devices_wake_test import run_all_tests, run_test

    wait_seconds = duration("--wait", wait, at_least=1)
    if bool(node) == everything:
        raise BadInputError("name a node, or pass --all")
    if node:
        results = [
            on_cluster(kubeconfig, context, lambda c: run_test(c, node, confirm, wait_seconds))
        ]
    elif confirm:
        raise BadInputError("--confirm-address vouches for one machine; name its node")
    else:
        results = on_cluster(kubeconfig, context, lambda c: run_all_tests(c, wait_seconds))
    keys = ("node", "result", "shutdownSeconds", "bootSeconds", "message")
    titles = ("NODE", "RESULT", "SHUTDOWN (S)", "BOOT (S)", "MESSAGE")
    rows = [[result[key] for key in keys] for result in results]
    emit(output, results[0] if node else {"tests": results}, lambda: table(titles, rows))
    if unproven := [each for each in results if each["result"] != "Passed"]:
        result = unproven[-1]
        hint = f"see `wattnap explain {result['node']}`"
        if "confirmed wake test" in result["message"]:
            hint = f"if you have checked `{result['switches']}`, pass --confirm-address"
        raise WattnapError(f"{result['node']} has not passed; {hint}")
