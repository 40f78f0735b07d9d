"""One bounded GET from an allowed host.

No message holds a token or a query, where providers want their tokens. So aiohttp's own
messages, which quote the address, are never passed on.
"""

import asyncio
import contextlib
import os
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import quote, quote_plus
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from yarl import URL

MAX_BODY_BYTES = 4 << 20
_MAX_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
# Prometheus and Mimir answer 422 past a limit on samples, and 503 or 504 past one on time.
_TOO_MUCH = (413, 422, 503, 504)
_LEAST_SECRET_LENGTH = 8
_LONGEST_PAUSE_SECONDS = 86400


class FetchError(Exception):
    """A request failed. `body` is the beginning of a refusal, for a caller who can read it."""

    def __init__(self, message: str, body: bytes = b"", retry_seconds: float | None = None) -> None:
        super().__init__(message)
        self.body = body
        self.retry_seconds = retry_seconds
        """Set if the server asked for a pause: its length, or 0 if it named none."""


class TooMuchError(FetchError):
    """The answer took too long or was too large, so that asking for less may succeed."""


class HostNotAllowedError(FetchError):
    """The address names a host that is not among the allowed hosts."""


@dataclass(frozen=True)
class Credential:
    """A token, sent in a header or a query parameter, and otherwise as a bearer token."""

    token: str = field(repr=False)
    header: str | None = None
    query_parameter: str | None = None

    def hidden_in(self, body: bytes) -> bytes:
        """Return the body with the token masked.

        Some servers quote the request in their answer, and our messages quote answers.
        """
        if len(self.token) >= _LEAST_SECRET_LENGTH:
            for spelling in (self.token, quote(self.token, ""), quote_plus(self.token)):
                body = body.replace(spelling.encode(), b"***")
        return body


@dataclass(frozen=True)
class Transport:
    """What a request needs beyond the usual: headers, a private CA, or room for a large answer."""

    headers: Mapping[str, str] = field(default_factory=dict)
    ca_file: str | None = None
    most_bytes: int = MAX_BODY_BYTES


async def fetch(
    url: str,
    allows: Callable[[str], bool],
    *,
    credential: Credential | None = None,
    params: Mapping[str, str] | None = None,
    timeout_seconds: float = 30,
    transport: Transport | None = None,
) -> bytes:
    """GET the address, and return the body of a successful answer. Raises only FetchError."""
    try:
        address = URL(url).update_query(params) if params else URL(url)
    except ValueError:
        raise FetchError("the address is not a valid URL") from None
    host, transport = address.host_port_subcomponent, transport or Transport()
    if not allows(str(address)):
        raise HostNotAllowedError(f"{address.host} is not in the chart's allowedHosts")
    try:
        connector = aiohttp.TCPConnector(ssl=trust(transport.ca_file))
        async with (
            asyncio.timeout(timeout_seconds),
            aiohttp.ClientSession(connector=connector, headers=transport.headers) as session,
        ):
            return await _follow(session, address, credential, transport.most_bytes)
    except TimeoutError:
        raise TooMuchError(f"{host} did not answer within {timeout_seconds:g}s") from None
    except aiohttp.ClientProxyConnectionError:
        raise FetchError(f"cannot connect to the proxy for {host}") from None
    except aiohttp.ClientHttpProxyError as error:
        raise FetchError(f"the proxy answered HTTP {error.status} for {host}") from None
    except aiohttp.ClientConnectorCertificateError as error:
        cause = getattr(error.certificate_error, "verify_message", "it cannot be verified")
        raise FetchError(f"the certificate of {host} is not trusted: {cause}") from None
    except aiohttp.ClientConnectorError as error:
        plain = type(error) is aiohttp.ClientConnectorError and error.errno
        cause = os.strerror(plain) if plain else error.strerror
        raise FetchError(f"cannot connect to {host}: {cause}") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(f"the answer of {host} is broken: {type(error).__name__}") from None


async def _follow(
    session: aiohttp.ClientSession, address: URL, credential: Credential | None, most_bytes: int
) -> bytes:
    headers, query = {"User-Agent": "wattnap"}, {}
    if credential and credential.query_parameter:
        query[credential.query_parameter] = credential.token
    elif credential and credential.header:
        headers[credential.header] = credential.token
    elif credential:
        headers["Authorization"] = f"Bearer {credential.token}"
    host = address.host_port_subcomponent
    for _ in range(_MAX_REDIRECTS + 1):
        target = address.update_query(query) if query else address
        async with session.get(
            target, headers=headers, allow_redirects=False, proxy=_proxy(address)
        ) as response:
            if response.status not in _REDIRECTS:
                body = await _bounded(response, host, most_bytes)
                body = credential.hidden_in(body) if credential else body
                if response.status >= 300:
                    raise (TooMuchError if response.status in _TOO_MUCH else FetchError)(
                        f"{host} answered HTTP {response.status}", body[:10_000], _pause(response)
                    )
                return body
            onward = address.join(URL(response.headers.get("Location", "")))
        secured = address.is_default_port() and address.with_port(None).with_scheme("https")
        if _origin(onward) not in (_origin(address), secured and _origin(secured)):
            raise FetchError(f"{host} redirects to another host or port, which is not followed")
        address = onward.with_user(None)
    raise FetchError(f"{host} redirects more than {_MAX_REDIRECTS} times")


@cache
def trust(ca_file: str | None) -> ssl.SSLContext:
    """Return the file's CAs, or the system's, among which OpenSSL counts those in SSL_CERT_FILE."""
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 sets it, and would refuse a CA from a plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _proxy(address: URL) -> str | None:
    """Return the environment's proxy. aiohttp's `trust_env` would also send logins from .netrc."""
    proxy = getproxies_environment().get(address.scheme)
    if not proxy or proxy_bypass(address.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _pause(response: aiohttp.ClientResponse) -> float | None:
    text, seconds = response.headers.get("Retry-After", "").strip(), None
    with contextlib.suppress(ValueError, OverflowError):
        seconds = (
            int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
        )
    if seconds is None:
        return 0 if response.status == 429 else None
    return min(max(seconds, 0), _LONGEST_PAUSE_SECONDS)


def _origin(address: URL) -> tuple[str, str | None, int | None]:
    return address.scheme, address.raw_host, address.port


async def _bounded(response: aiohttp.ClientResponse, host: str | None, most_bytes: int) -> bytes:
    """Read the body, up to a limit on its bytes after decompression."""
    body = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        body += chunk
        if len(body) > most_bytes:
            raise TooMuchError(f"the answer of {host} is larger than {most_bytes >> 20} MiB")
    return bytes(body)
