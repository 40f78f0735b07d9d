"""Serves the page on 127.0.0.1, to a browser that has addressed it by that name."""

import contextlib
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from wattnap.admin.cluster_scan import ClusterScan
from wattnap.errors import BadInputError
from wattnap.html_page import render_page
from wattnap.kube.client.rest import Client, Json
from wattnap.ui.details import node_details, pod_details
from wattnap.ui.live import Live

# The port may be any, since `kubectl port-forward` changes it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SCRIPTS = ("page.js", "grid.js", "charts.js", "dom.js")


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse any other Host, or a web page could read the cluster through a name of its own."""
    if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text="Open this page as 127.0.0.1 or localhost.\n")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


def _fixed(text: str, content_type: str) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return answer


def _application(live: Live) -> web.Application:
    async def fleet(request: web.Request) -> web.Response:
        tag = {"ETag": f'"{hashlib.sha256(live.document).hexdigest()[:32]}"'}
        if request.headers.get("If-None-Match") == tag["ETag"]:
            return web.Response(status=304, headers=tag)
        return web.Response(body=live.document, content_type="application/json", headers=tag)

    def details(explain: Callable[[ClusterScan, str], Awaitable[Json | None]]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            name = request.query.get("name", "")
            found = await explain(live.scan, name) if live.scan.cache.synced else None
            return web.json_response(found, status=200 if found else 404)

        return answer

    app = web.Application(middlewares=[_guard])
    app.router.add_get("/", _fixed(render_page("wattnap", "ui.html", title="Wattnap"), "text/html"))
    for name in _SCRIPTS:
        script = (files("wattnap.ui") / name).read_text("utf-8")
        app.router.add_get(f"/{name}", _fixed(script, "text/javascript"))
    app.router.add_get("/api/fleet", fleet)
    app.router.add_get("/api/node", details(node_details))
    app.router.add_get("/api/pod", details(pod_details))
    return app


@contextlib.asynccontextmanager
async def _listening(live: Live, port: int) -> AsyncIterator[int]:
    runner = web.AppRunner(_application(live), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise BadInputError(f"--port: cannot listen on {port}: {error.strerror}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def serve(client: Client, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve the page until cancelled. `on_ready` is given its address."""
    live = Live(client)
    async with _listening(live, port) as bound:
        on_ready(f"http://127.0.0.1:{bound}")
        await live.run()
