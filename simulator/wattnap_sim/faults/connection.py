"""One operator's way to the modelled API server, on which requests are slow, lost or late."""

import asyncio
import bisect
import contextlib
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import Context
from dataclasses import dataclass, field
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import msgspec

from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap_sim.faults.api_server import ApiServer, Route

_TIMEOUT_SECONDS = 20


@dataclass
class Link:
    """The faults on a connection. Times are by time.monotonic."""

    down_until: float = 0
    slow_until: float = 0
    stale_until: dict[str, float] = field(default_factory=dict)
    """Until when each collection's watch stays open, and tells of no change."""
    next_writes: list[Callable[[], str] | None] = field(default_factory=list)
    """One for each coming write. It is called then, and returns that write's fate."""


class Connection(Client):
    """A Client whose requests go to the model."""

    def __init__(self, api: ApiServer, rng: random.Random, kill: Callable[[], None]) -> None:
        self.server, self.link = "model", Link()
        self.closed = False
        self._api, self._rng, self._kill = api, rng, kill

    def lane(self, at_once: int) -> Client:
        """Return this client. A model of a few nodes never fills a lane."""
        return self

    async def write(self, effect: Callable[[], Any]) -> Any:
        """Make a change outside the operator, unless the fate of this write says otherwise."""
        if self.closed:
            raise asyncio.CancelledError
        trap = self.link.next_writes.pop(0) if self.link.next_writes else None
        fate = trap() if trap else ""
        if not fate:
            return effect()
        if fate != "killed before":
            delay = self._rng.uniform(1, _TIMEOUT_SECONDS) if fate == "late" else 0
            loop = asyncio.get_running_loop()
            loop.call_later(delay, _unanswered, effect, context=Context())
        if fate.startswith("killed"):
            self._kill()
        await asyncio.sleep(0.5)
        raise ApiError(0, "the connection was reset")

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, path: str, body: object = None, **options: Any
    ) -> AsyncIterator[Any]:
        """Yield what the operator uses of a response."""
        route, params = Route.of(path), options.get("params") or {}
        body = msgspec.to_builtins(body)
        await self._travel()
        if "watch" in params:
            chunks = self._changes(route.plural, params)
            async with contextlib.aclosing(chunks):
                yield SimpleNamespace(content=SimpleNamespace(iter_any=lambda: chunks))
            return

        def serve() -> Json:
            return self._api.serve(method, route, body, params)

        routine = method == "GET" or route.plural in ("leases", "events")
        answer = msgspec.json.encode(serve() if routine else await self.write(serve))
        await self._travel()

        async def read() -> bytes:
            return answer

        yield SimpleNamespace(read=read)

    async def _travel(self) -> None:
        slow = time.monotonic() < self.link.slow_until
        await asyncio.sleep(self._rng.uniform(0, 2) if slow else 0.002)
        if self.closed or time.monotonic() < self.link.down_until:
            raise ApiError(0, "cannot reach the API server")

    async def _changes(self, plural: str, params: Mapping[str, str]) -> Any:
        history, ends = self._api.history[plural], time.monotonic() + int(params["timeoutSeconds"])
        sent = bisect.bisect(history, int(params["resourceVersion"]), key=itemgetter(0))
        while (now := time.monotonic()) < ends:
            stale_until = self.link.stale_until.get(plural, -math.inf)
            if now < self.link.down_until:
                raise ApiError(0, "the watch was cut")
            if now < stale_until:
                await asyncio.sleep(min(stale_until, ends) - now + 0.001)
            elif sent < len(history):
                lines, sent = history[sent:], len(history)
                yield b"".join(line for _, line in lines)
            else:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(ends):
                        await self._api.next_change(plural).wait()


def _unanswered(effect: Callable[[], object]) -> None:
    with contextlib.suppress(ApiError):
        effect()
