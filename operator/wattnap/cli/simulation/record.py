"""`wattnap record`: writes down a cluster's workload, for `wattnap simulate`."""

import asyncio
import contextlib
import signal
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
)
from wattnap.errors import BadInputError, WattnapError


def command(
    file: Annotated[Path, typer.Argument(help="The recording to write. It must not exist yet.")],
    length: Annotated[
        str | None,
        typer.Option("--duration", help="How long to record, as in 7d. By default until Ctrl-C."),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Record a cluster's nodes and pods for a replay. It changes nothing in the cluster."""
    from wattnap.cli.cluster import on_cluster
    from wattnap.kube.client.rest import Client
    from wattnap_sim.replay.traces.recorder import Recorder

    seconds = None if length is None else duration("--duration", length, at_least=1)

    async def record(client: Client) -> None:
        started = f"Recording {client.server} to {file}. Ctrl-C ends it."
        task = asyncio.create_task(
            recorder.run(client, lambda: stderr.print(started, soft_wrap=True))
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with contextlib.suppress(asyncio.CancelledError, TimeoutError):
            await asyncio.wait_for(task, seconds)

    try:
        stream = file.open("xb")
    except OSError as error:
        raise BadInputError(f"{file}: cannot be created: {error.strerror}") from error
    try:
        with stream:
            recorder = Recorder(stream)
            on_cluster(kubeconfig, context, record)
    except* OSError as errors:
        raise WattnapError(f"{file}: cannot be written: {errors.exceptions[0]}") from None
    finally:
        if not file.stat().st_size:
            file.unlink()
    result = {"file": str(file), "nodes": recorder.nodes, "pods": recorder.pods}
    summary = f"Recorded {recorder.pods:,} pods on {recorder.nodes:,} nodes."
    emit(output, result, lambda: f"{summary} Replay them with: wattnap simulate {file}")
