"""A proxy in front of a lab's API server, which can let the watches of one collection go silent."""

import asyncio
import contextlib
import threading

import aiohttp
from aiohttp import web

from wattnap.kube.client.rest import connect

_ENDLESS = aiohttp.ClientTimeout()


class ApiProxy:
    """Watches of `muted` connect and then hear nothing. Lists of `refused` fail."""

    def __init__(self, lab):
        self.muted = self.refused = self.url = None
        self._lab, self._started = lab, threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        assert self._started.wait(90)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        async with connect(self._lab.kubeconfig) as self._client:
            server = web.Server(self._forward, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            self._started.set()
            await self._stop.wait()
            await runner.cleanup()

    async def _forward(self, request):
        watching = "watch" in request.query
        # The check before a power-off lists one node's pods, and is let through.
        if request.path == self.refused and not watching and "nodeName" not in request.path_qs:
            return web.Response(status=503)
        async with self._client.session.request(
            request.method,
            self._client.server + request.path,
            params=request.query,
            data=await request.read(),
            headers={"Content-Type": request.headers.get("Content-Type", "application/json")},
            timeout=_ENDLESS,
        ) as reply:
            response = web.StreamResponse(status=reply.status)
            response.content_type = reply.content_type
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await self._hang_if(watching and request.path == self.muted)
                    await response.write(chunk)
                await self._hang_if(watching and request.path == self.muted)
            return response

    async def _hang_if(self, muted):
        if muted:
            await self._stop.wait()
