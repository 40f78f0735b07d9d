"""Starts the operator: the probes at once, and everything else once it holds the Lease."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import kopf
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.placement import extender
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.secrets import Secrets
from wattnap.drivers.hosts import AllowedHosts
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.rest import Client, connect
from wattnap.manager import kopf_handlers
from wattnap.manager.clock import watch_clock
from wattnap.manager.garbage import collect_garbage, shrink_tls_buffers
from wattnap.manager.loop import Loop
from wattnap.manager.tls import TlsFiles, for_known_clients, server_context

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """The operator's settings, from its flags and its environment."""

    kubeconfig: Path | None
    context: str | None
    namespace: str
    identity: str
    own_node: str
    hosts: AllowedHosts
    poll_seconds: float
    host: str
    port: int
    extender: bool = False
    observe_only: bool = False
    admission_fence: bool = False
    tls: TlsFiles | None = None


async def run(options: Options) -> None:
    """Serve the probes, wait for the Lease, and lead until SIGTERM or SIGINT."""
    shrink_tls_buffers()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # kopf closes the session that it is given, so it gets its own.
    async with (
        connect(options.kubeconfig, options.context) as client,
        connect(options.kubeconfig, options.context) as kopf_client,
    ):
        lease = Lease(client, options.namespace, options.identity)
        metrics = Metrics()
        metrics.leader.set_function(lambda: lease.held)
        events = asyncio.get_running_loop()
        metrics.tasks.set_function(lambda: len(asyncio.all_tasks(events)))
        secrets = Secrets(client, options.namespace, readable=not options.observe_only)
        access = Access(
            secrets,
            options.hosts,
            options.poll_seconds,
            client,
            options.observe_only,
            options.admission_fence,
        )
        loop = Loop(client, lease, access, metrics, options.own_node)
        async with _serving(options, lease, loop, metrics):
            await _first_of(asyncio.create_task(lease.acquire()), asyncio.create_task(stop.wait()))
            try:
                if not stop.is_set():
                    log.info("leading as %s", options.identity)
                    await _lead(kopf_client, lease, loop, stop)
            finally:
                await lease.release()


async def _lead(client: Client, lease: Lease, loop: Loop, stop: asyncio.Event) -> None:
    # kopf takes over the signals and returns on one. It then cancels every task younger than it.
    await _first_of(
        asyncio.create_task(lease.keep()),
        asyncio.create_task(collect_garbage()),
        asyncio.create_task(watch_clock()),
        asyncio.create_task(loop.run()),
        asyncio.create_task(_run_kopf(client, loop, stop)),
    )


async def _run_kopf(client: Client, loop: Loop, stop: asyncio.Event) -> None:
    try:
        await kopf.operator(
            registry=kopf_handlers.registry(client, loop),
            settings=kopf_handlers.settings(),
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
        )
    except Exception as error:
        raise WattnapError(f"watching pools, policies and profiles failed: {error!r}") from error


async def _first_of(*tasks: asyncio.Task[object]) -> None:
    done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)
    for task in done:
        if not task.cancelled():
            task.result()


@contextlib.asynccontextmanager
async def _serving(
    options: Options, lease: Lease, loop: Loop, metrics: Metrics
) -> AsyncIterator[None]:
    async def healthy(_: web.Request) -> web.Response:
        return web.Response(status=503 if loop.stuck else 200)

    async def ready(_: web.Request) -> web.Response:
        return web.Response(status=200 if lease.standing_by or loop.cache.synced else 503)

    def guarded(handler: Handler) -> Handler:
        return for_known_clients(handler) if options.tls and options.tls.client_ca else handler

    tls = server_context(options.tls) if options.tls else None
    app = web.Application()
    app.router.add_get("/healthz", healthy)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", guarded(make_aiohttp_handler(metrics.registry)))
    if options.extender:
        app.router.add_post(extender.PATH, guarded(loop.extender.prioritize))
        app.router.add_post(extender.FILTER_PATH, guarded(loop.extender.filter))
        app.router.add_post(extender.CHOOSE_PATH, guarded(loop.extender.choose))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, options.host, options.port, ssl_context=tls).start()
        except OSError as error:
            raise BadInputError(
                f"cannot listen on {options.host}:{options.port}: {error}"
            ) from error
        yield
    finally:
        await runner.cleanup()
