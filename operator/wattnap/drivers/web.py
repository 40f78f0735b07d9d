"""HTTP to a device's or a platform's API: verified TLS, bounded replies, and no redirects.

No reply is quoted in an error: it may echo the request, password and all.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

import aiohttp
from yarl import URL

from wattnap.drivers.base import TIMEOUT_SECONDS, DeclinedError, DriverError
from wattnap.drivers.tls import Trust, describe

MAX_REPLY_BYTES = 256 * 1024
_DECLINED = (400, 401, 403, 404, 405)
FORM = {"Content-Type": "application/x-www-form-urlencoded"}

# A PDU's small web server is shared by the drivers of all its outlets.
_turns: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()


class Web:
    """The connections of one driver to one server."""

    def __init__(
        self,
        url: str,
        trust: Trust,
        *,
        headers: Mapping[str, str] | None = None,
        digest: tuple[str, str] | None = None,
        advice: str = "check the Secret and the rights of its account",
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        """`advice` is added to the message about a refused login."""
        self.host = url.split("/")[2].partition("?")[0]
        self._trust = trust
        self._headers = headers
        self._digest = digest
        self._advice = advice
        self._max_reply_bytes = max_reply_bytes
        self._client: aiohttp.ClientSession | None = None

    @contextlib.asynccontextmanager
    async def within(self, seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[None]:
        """Bound the time of the requests inside."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise DriverError(f"{self.host} did not answer within {seconds:g}s") from None

    @contextlib.asynccontextmanager
    async def turn(self, seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[None]:
        """Bound their time, and keep other drivers' requests to this host waiting meanwhile."""
        turn = _turns.setdefault((asyncio.get_running_loop(), self.host), asyncio.Lock())
        async with self.within(seconds), turn:
            yield

    async def text(
        self,
        method: str,
        url: str,
        body: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> str:
        """Send one request, and return the body of a successful reply."""
        if self._trust.certificate_sha256 and not url.startswith("https:"):
            raise DriverError("a pinned certificate needs https:// URLs")
        try:
            async with self._session().request(
                method, URL(url, encoded=True), data=body, headers=headers, allow_redirects=False
            ) as response:
                return await self._read(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            problem = describe(error)
        # Raised out here, without a cause: aiohttp's errors carry the request's URL and headers.
        raise DriverError(f"{self.host}: {problem}")

    async def document(self, url: str, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
        """GET a JSON object."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(await self.text("GET", url, None, headers)), dict):
                return found
        raise DriverError(f"the reply of {self.host} is not a JSON object")

    async def close(self) -> None:
        """Close the connections. The next request opens a new one."""
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _read(self, response: aiohttp.ClientResponse) -> str:
        if (status := response.status) >= 300:
            hint = "; redirects are not followed" if status < 400 else ""
            hint = f"; {self._advice}" if status in (401, 403) else hint
            kind = DeclinedError if status in _DECLINED else DriverError
            raise kind(f"{self.host} answered HTTP {status}{hint}")
        body = bytearray()
        async for chunk in response.content.iter_chunked(65536):
            body += chunk
            if len(body) > self._max_reply_bytes:
                raise DriverError(f"{self.host} sent more than {self._max_reply_bytes >> 10} KiB")
        return body.decode("utf-8-sig", errors="replace")

    def _session(self) -> aiohttp.ClientSession:
        if self._client is None:
            self._client = aiohttp.ClientSession(
                # A plug has room for only a few connections.
                connector=aiohttp.TCPConnector(ssl=self._trust.context(), force_close=True),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=self._headers,
                middlewares=[aiohttp.DigestAuthMiddleware(*self._digest)] if self._digest else [],
                timeout=aiohttp.ClientTimeout(),
            )
        return self._client
