"""HTTP to one BMC: verified TLS, replies of bounded size, and no request to anywhere else."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import aiohttp
from yarl import URL

from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish.documents import Document
from wattnap.drivers.tls import Trust, describe

MAX_REPLY_BYTES = 2 * 1024 * 1024
_MAX_REDIRECTS = 3
_REFUSAL_SECONDS = 1
_ROOT = "/redfish/v1"
# Longer than the default pollInterval, as connecting anew costs both ends more than a request.
_KEEP_ALIVE_SECONDS = 40
_HEADERS = {"Accept": "application/json", "OData-Version": "4.0"}


@dataclass(frozen=True)
class Address:
    """A BMC's URL, split into its origin, a path prefix and the system that it names."""

    origin: URL
    prefix: str
    """What stands before /redfish/v1, where one host serves several BMCs."""
    system: str | None = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parse a BMC's URL, or raise a DriverError that says what is wrong with it."""
        # The messages leave the URL out: a bad one may hold a password.
        try:
            url = URL(text)
            origin = url.origin()
        except ValueError:
            raise DriverError("the BMC's URL is not of the form https://HOST[:PORT]") from None
        if url.scheme not in ("http", "https"):
            raise DriverError("the BMC's URL must begin with https:// or http://")
        if url.user or url.password:
            raise DriverError("the BMC's URL must not hold a user name or password")
        prefix, _, rest = url.path.partition(_ROOT)
        match rest.strip("/").split("/"):
            case [""] | ["Systems"]:
                return cls(origin, prefix.rstrip("/"), None)
            case ["Systems", system]:
                return cls(origin, prefix.rstrip("/"), system)
        raise DriverError(f"the BMC's URL may end in {_ROOT} or {_ROOT}/Systems/ID, nothing else")

    @property
    def root(self) -> str:
        """The path of the Redfish service root."""
        return f"{self.prefix}{_ROOT}/"

    def resolve(self, link: str) -> URL:
        """Return a link's URL, which must stay on this BMC since credentials travel with it."""
        if link.startswith(_ROOT):
            link = self.prefix + link  # A BMC behind a proxy does not know its prefix.
        try:
            url = self.origin.join(URL(link))
            place = (url.scheme, url.raw_host, url.port, url.user, url.password)
        except ValueError:
            raise DriverError("the BMC gave a link that is not a URL") from None
        home = (self.origin.scheme, self.origin.raw_host, self.origin.port, None, None)
        if place != home or not url.path.startswith(f"{self.prefix}/"):
            raise DriverError(f"refused a link that leads away from {self.origin}{self.prefix}")
        return url.with_fragment(None)


@dataclass(frozen=True)
class Reply:
    """A BMC's answer: its status, its headers and its JSON."""

    status: int
    headers: Mapping[str, str] = field(repr=False)
    document: Document | None = field(repr=False)
    """None unless the body is a JSON object."""

    @property
    def ok(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300


class Transport:
    """The HTTP connection to one BMC."""

    def __init__(self, address: Address, trust: Trust) -> None:
        if trust.certificate_sha256 and address.origin.scheme != "https":
            raise DriverError("a pinned certificate needs an https:// URL")
        self._resolve = lru_cache(maxsize=8)(address.resolve)
        self._address = address
        self._trust = trust.context()
        self._client: aiohttp.ClientSession | None = None

    async def send(
        self, method: str, link: str, headers: Mapping[str, str], body: Document | None = None
    ) -> Reply:
        """Send one request, following redirects within the BMC. The caller bounds its time."""
        for _ in range(_MAX_REDIRECTS + 1):
            reply = await self._exchange(method, self._resolve(link), headers, body)
            # Only 307 and 308 promise that a command has not been carried out already.
            moved = (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
            if reply.status not in moved or "Location" not in reply.headers:
                return reply
            link = reply.headers["Location"]
        raise DriverError("the BMC redirects in a circle")

    async def _exchange(
        self, method: str, url: URL, headers: Mapping[str, str], body: Document | None
    ) -> Reply:
        if self._client is None:
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    ssl=self._trust, keepalive_timeout=_KEEP_ALIVE_SECONDS
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=_HEADERS,
                timeout=aiohttp.ClientTimeout(),
            )
        try:
            async with self._client.request(
                method, url, headers=headers, json=body, allow_redirects=False
            ) as response:
                return Reply(response.status, response.headers, await _reply_body(response))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            problem = describe(error)
        # Raised out here, without a cause: aiohttp's errors carry the request's headers.
        raise DriverError(f"{self._address.origin}: {problem}")

    async def close(self) -> None:
        """Close the connection. The next request opens a new one."""
        client, self._client = self._client, None
        if client is not None:
            await client.close()


async def _reply_body(response: aiohttp.ClientResponse) -> Document | None:
    """Return the JSON. A refusal stands by its status: iDRAC8 cuts the body of a 401 short."""
    if response.status < 400:
        return await _document(response)
    with contextlib.suppress(aiohttp.ClientError, OSError, DriverError):
        async with asyncio.timeout(_REFUSAL_SECONDS):
            return await _document(response)
    return None


async def _document(response: aiohttp.ClientResponse) -> Document | None:
    body = bytearray()
    while not response.content.at_eof():
        body += await response.content.readany()
        if len(body) > MAX_REPLY_BYTES:
            raise DriverError(f"the BMC's reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
    try:
        parsed = json.loads(body.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
