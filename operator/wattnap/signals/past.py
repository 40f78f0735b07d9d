"""Asks Prometheus, Thanos or Mimir about a long span of the past, a window at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from yarl import URL

from wattnap.errors import WattnapError
from wattnap.signals.fetch import Credential, FetchError, TooMuchError, Transport
from wattnap.signals.prometheus import QuerySample, instant_query

T = TypeVar("T")

MOST_ANSWER_BYTES = 64 << 20
_WINDOW_SECONDS = 6 * 3600
_TIMEOUT_SECONDS = 150
_RETRIES = 3
_LONGEST_PAUSE_SECONDS = 60


@dataclass(frozen=True)
class Server:
    """A server with Prometheus' query API, and how to reach it."""

    url: str
    credential: Credential | None = None
    transport: Transport | None = None
    selector: str = ""
    """Label matchers that choose one cluster, as in `cluster="prod"`."""

    @property
    def name(self) -> str:
        """The host and the port, without any login."""
        return URL(self.url).host_port_subcomponent or "Prometheus"

    def series(self, metric: str, *matchers: str) -> str:
        """Return the PromQL that selects a metric's series in the chosen cluster."""
        return f"{metric}{{{','.join(filter(None, (*matchers, self.selector)))}}}"

    async def query(self, query: str, at: float) -> list[QuerySample]:
        """Run an instant query at a time, and wait if the server asks for a pause."""
        # Thanos would otherwise answer from those of its stores that are up.
        params = {"time": f"{at:.3f}", "partial_response": "false"}
        tries = 0
        while True:
            try:
                return await instant_query(
                    self.url,
                    query,
                    lambda _: True,
                    credential=self.credential,
                    timeout_seconds=_TIMEOUT_SECONDS,
                    params=params,
                    transport=self.transport,
                )
            except FetchError as error:
                tries += 1
                if error.retry_seconds is None or tries > _RETRIES:
                    raise
                await asyncio.sleep(min(error.retry_seconds or tries, _LONGEST_PAUSE_SECONDS))


async def in_windows(
    read: Callable[[float, int], Awaitable[T]], end: float, seconds: int, least_seconds: int
) -> AsyncIterator[tuple[int, T]]:
    """Read the span before `end` from the oldest window on, and yield the seconds left with each.

    `read` takes a window's end and its length. The window is halved whenever it is too much.
    """
    length = min(_WINDOW_SECONDS, seconds)
    while seconds > 0:
        length = min(length, seconds)
        try:
            found = await read(end - seconds + length, length)
        except FetchError as error:
            if not isinstance(error, TooMuchError) or length < 2 * least_seconds:
                raise WattnapError(f"--prometheus: {error}") from error
            length //= 2
        else:
            seconds -= length
            yield seconds, found
