"""`wattnap operator`: sets up logging and runs the operator."""

import asyncio
import logging
import os
import socket
import uuid
from pathlib import Path
from typing import Annotated, Literal

import typer

from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, duration
from wattnap.errors import BadInputError


def command(
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="A BMC that may be contacted: a name, *.suffix, address or network."),
    ] = None,
    poll_interval: Annotated[str, typer.Option(help="How often each BMC is read.")] = "30s",
    namespace: Annotated[
        str, typer.Option(envvar="POD_NAMESPACE", help="Where its Lease and Secrets are.")
    ] = "wattnap-system",
    host: Annotated[
        str, typer.Option(envvar="WATTNAP_HOST", help="The address for metrics and probes.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="WATTNAP_PORT", min=0, max=65535, help="Their port.")
    ] = 8080,
    extender: Annotated[
        bool, typer.Option(help="Also serve the kube-scheduler extender there.")
    ] = False,
    tls_cert_file: Annotated[
        Path | None,
        typer.Option(help="Serve TLS with this certificate. A renewed one is picked up."),
    ] = None,
    tls_key_file: Annotated[Path | None, typer.Option(help="The certificate's key.")] = None,
    client_ca_file: Annotated[
        Path | None,
        typer.Option(
            help="Serve metrics and the extender only to clients that this CA has signed."
        ),
    ] = None,
    observe_only: Annotated[
        bool, typer.Option(help="Observe every pool. Contact no BMC, and write no node or pod.")
    ] = False,
    admission_fence: Annotated[
        bool,
        typer.Option(help="Power a node off only once the API server refuses pods for it."),
    ] = False,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(help="The least severe messages to log."),
    ] = "info",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Run the operator. It logs to standard error, with -o json as one object a line."""
    from pythonjsonlogger.json import JsonFormatter

    from wattnap.drivers.hosts import AllowedHosts
    from wattnap.manager.main import Options, run
    from wattnap.manager.tls import TlsFiles

    tls = None
    if tls_cert_file and tls_key_file:
        tls = TlsFiles(tls_cert_file, tls_key_file, client_ca_file)
    elif tls_cert_file or tls_key_file or client_ca_file:
        raise BadInputError("TLS needs both --tls-cert-file and --tls-key-file")
    handler = logging.StreamHandler()
    formatter = JsonFormatter if output is Output.JSON else logging.Formatter
    handler.setFormatter(formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=log_level.upper(), handlers=[handler])
    options = Options(
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        # A pod that restarts keeps its name, and so gets its Lease back without waiting.
        identity=os.environ.get("POD_NAME") or f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}",
        own_node=os.environ.get("NODE_NAME", ""),
        hosts=AllowedHosts(allow_host or ()),
        poll_seconds=duration("--poll-interval", poll_interval, at_least=1),
        host=host,
        port=port,
        extender=extender,
        observe_only=observe_only,
        admission_fence=admission_fence,
        tls=tls,
    )
    asyncio.run(run(options))
