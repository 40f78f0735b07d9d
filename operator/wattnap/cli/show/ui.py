"""`wattnap ui`: serves a live page of the fleet."""

import contextlib
import logging
from typing import Annotated

import typer

from wattnap.cli.cluster import on_cluster
from wattnap.cli.output import ContextOption, KubeconfigOption
from wattnap.errors import InterruptError


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free one.")] = 8765,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Serve a live page of the fleet on 127.0.0.1, until Ctrl-C. It only reads."""
    from wattnap.ui.server import serve

    # The page says when the cluster cannot be read. Each watch would say it again and again.
    logging.getLogger("wattnap").setLevel(logging.ERROR)
    with contextlib.suppress(InterruptError):
        on_cluster(kubeconfig, context, lambda client: serve(client, port, _announce))


def _announce(address: str) -> None:
    print(f"The page is at {address}", flush=True)
