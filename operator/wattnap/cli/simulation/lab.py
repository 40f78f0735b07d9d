"""`wattnap lab`: a real control plane with simulated machines, on this host."""

import asyncio
import logging
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit, stderr
from wattnap.errors import BadInputError

app = typer.Typer(help="Run a real control plane with simulated machines, on this host.")

DirOption = Annotated[Path, typer.Option("--dir", help="The lab's own directory.")]
NodesOption = Annotated[int, typer.Option(help="How many machines, up to 1000.")]


class Machines(StrEnum):
    """What a lab's nodes are."""

    SIMULATED = "simulated"
    VM = "vm"


class Attached(StrEnum):
    """What the machines of `lab attach` are."""

    SIMULATED = "simulated"
    KIND = "kind"


@app.command()
def up(
    directory: DirOption,
    nodes: Annotated[
        int | None,
        typer.Option(help="How many machines: 6 and up to 1000, or if virtual, 2 and up to 16."),
    ] = None,
    machines: Annotated[
        Machines, typer.Option(help="With vm, each node is a QEMU guest with a real kubelet.")
    ] = Machines.SIMULATED,
    image: Annotated[
        Path | None,
        typer.Option(help="Wattnap's image from `docker save`, to run in one more guest."),
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Start a lab with the chart installed, and return once it is ready."""
    from wattnap_sim.lab.lab import Lab

    virtual = machines is Machines.VM
    if nodes is None:
        nodes = 2 if virtual else 6
    lab = Lab.up(directory, nodes, progress=stderr.print, detach=True, virtual=virtual, image=image)
    # A pod in a guest has no address on this host.
    url = None if image else lab.operator_url
    metrics = f"The operator's metrics are at {url}/metrics. " if url else ""
    result = {
        "dir": str(lab.dir),
        "kubeconfig": str(lab.kubeconfig),
        "kubectl": str(lab.dir / "bin" / "kubectl"),
        "helm": str(lab.dir / "bin" / "helm"),
        "nodes": nodes,
        "operatorUrl": url,
    }
    lines = (
        "The lab is ready, and has no pool yet. To use it:",
        f"  export KUBECONFIG={shlex.quote(str(lab.kubeconfig))}",
        f'  export PATH={shlex.quote(str(lab.dir / "bin"))}:"$PATH"',
        f"{metrics}To end it:",
        f"  wattnap lab down --dir {shlex.quote(str(lab.dir))}",
    )
    emit(output, result, lambda: "\n".join(lines))


@app.command()
def down(directory: DirOption, output: OutputOption = Output.TEXT) -> None:
    """End a lab's processes and discard its cluster. Its logs stay."""
    from wattnap_sim.lab.directory import LabDirectory

    lab = LabDirectory(directory)
    if not lab.is_lab:
        raise BadInputError(f"{lab.path}: not a lab's directory")
    stopped = lab.stop()
    text = "The lab is down." if stopped else "The lab was down already."
    emit(output, {"dir": str(lab.path), "stopped": stopped}, lambda: text)


@app.command()
def attach(
    nodes: NodesOption = 6,
    prefix: Annotated[str, typer.Option(help="The nodes are PREFIX-01 and so on.")] = "node",
    namespace: Annotated[
        str, typer.Option(help="The operator's namespace, for the BMCs' Secret.")
    ] = "wattnap-system",
    host: Annotated[
        str, typer.Option(envvar="WATTNAP_HOST", help="The address that the BMCs listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(envvar="WATTNAP_PORT", min=0, max=65535, help="Their port; 0 is a free one."),
    ] = 0,
    advertise_url: Annotated[
        str | None,
        typer.Option(
            envvar="WATTNAP_ADVERTISE_URL",
            help="Where the operator reaches them. By default http://HOST:PORT.",
        ),
    ] = None,
    machines: Annotated[
        Attached,
        typer.Option(help="With kind, no node is added: the BMCs stop and start kind's workers."),
    ] = Attached.SIMULATED,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Add simulated machines to a test cluster, such as kind, and run them until interrupted."""
    from wattnap.kube.client.rest import connect
    from wattnap_sim.lab import attach as attaching
    from wattnap_sim.lab.hardware.spec import numbered
    from wattnap_sim.lab.kind.workers import switch_workers

    wanted = attaching.AttachOptions(numbered(nodes, prefix), namespace, host, port, advertise_url)

    def announce(url: str, count: int = nodes) -> None:
        text = f"{count} machines are attached, with their BMCs under {url}. Ctrl-C ends them."
        emit(output, {"nodes": count, "bmcUrl": url}, lambda: text)
        # Whoever reads a pipe is waiting for this, and the command runs on.
        sys.stdout.flush()

    async def run() -> None:
        async with connect(kubeconfig, context) as client:
            if machines is Attached.KIND:
                await attaching.until_signalled(switch_workers(client, wanted, announce))
            else:
                await attaching.attach(client, wanted, announce)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(run())
