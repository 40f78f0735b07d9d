"""Helpers for the commands that reach a cluster."""

import asyncio
import difflib
import signal
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable
from pathlib import Path
from typing import TypeVar

from wattnap.admin.installation import operator_leads
from wattnap.api.base.model import Kind
from wattnap.cli.output import stderr
from wattnap.errors import BadInputError, InterruptError, WattnapError
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import ApiError, Client, connect
from wattnap.kube.client.watch import list_all
from wattnap.kube.types.objects import Custom, Node

T = TypeVar("T")


def on_cluster(
    kubeconfig: Path | None, context: str | None, work: Callable[[Client], Awaitable[T]]
) -> T:
    """Connect to the cluster, run the coroutine `work` with the client, and return its result."""

    async def connected() -> T:
        async with connect(kubeconfig, context) as client:
            return await work(client)

    return interruptibly(connected)


def interruptibly(work: Callable[[], Awaitable[T]]) -> T:
    """Run the coroutine `work`. Ctrl-C, SIGTERM and a closed terminal cancel it, and say so."""

    async def listening() -> T:
        task = asyncio.ensure_future(work())
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # A signal that the caller ignores, as under nohup, stays ignored.
                if signal.getsignal(number) is not signal.SIG_IGN:
                    asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            raise InterruptError("interrupted. It is safe to run the command again.") from None

    return asyncio.run(listening())


async def resources(client: Client, kind: Kind) -> list[Custom]:
    """List all resources of one of Wattnap's kinds, or raise if Wattnap is not installed."""
    try:
        return (await list_all(client, kind.path(), Custom))[0]
    except ApiError as error:
        if error.status == 404:
            raise WattnapError(f"Wattnap is not installed on {client.server}") from error
        raise


async def warn_if_unattended(client: Client) -> None:
    """Warn on standard error if no operator holds the Lease, since statuses may be stale."""
    if await operator_leads(client) is False:
        stderr.print("warning: no operator is running, so this may be out of date.", soft_wrap=True)


async def nodes_by_name(client: Client) -> dict[str, Node]:
    """List the cluster's Nodes, keyed by name."""
    return {node.metadata.name: node for node in (await list_all(client, NODES, Node))[0]}


def require_nodes(names: Iterable[str], known: Collection[str]) -> None:
    """Raise BadInputError, with a suggestion, for the first name that is not a known node."""
    for name in names:
        if name not in known:
            hints = (
                f"; did you mean {near}?" for near in difflib.get_close_matches(name, known, 1)
            )
            raise BadInputError(f"there is no node {name!r}{''.join(hints)}")


def chosen(names: list[str] | None, everything: bool) -> list[str]:
    """Return the named nodes without repeats. Either names or `--all` must be given, not both."""
    if bool(names) == everything:
        raise BadInputError("name some nodes, or pass --all")
    return list(dict.fromkeys(names or ()))
