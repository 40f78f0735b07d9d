"""A thin asynchronous client for the API server.

The `kubernetes` package finds the credentials, exec plugins included. Requests then go out as
plain JSON, because building that package's models costs more than everything else we do.
"""

import asyncio
import contextlib
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from wattnap.errors import BadInputError, WattnapError

Json = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
FIELD_MANAGER = "wattnap"
_TIMEOUT = aiohttp.ClientTimeout(total=20)
_CREDENTIALS_SECONDS = 60
# More than the operator's watches, lanes and last checks can take, so the Lease never queues.
_CONNECTIONS = 128


class ApiError(WattnapError):
    """The API server refused a request, or with status 0, could not be reached."""

    def __init__(self, status: int, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(" ".join((message, *causes)))
        self.status = status
        self.causes = causes


class Client:
    """A JSON client for one API server. Every failure is raised as ApiError."""

    def __init__(self, server: str, session: aiohttp.ClientSession) -> None:
        self.server = server.rstrip("/")
        self.session = session
        self._turn: contextlib.AbstractAsyncContextManager[None] = contextlib.nullcontext()

    def lane(self, at_once: int) -> "Client":
        """Return a client that sends at most `at_once` requests at a time, for bursts.

        They wait for a turn among themselves, which holds up no other request and does not count
        towards their time-outs.
        """
        lane = Client(self.server, self.session)
        lane._turn = asyncio.Semaphore(at_once)
        return lane

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = "*/*",
        timeout: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request and yield the unread response, for callers that stream or decode it."""
        try:
            async with (
                self._turn,
                self.session.request(
                    method,
                    self.server + path,
                    data=None if body is None else msgspec.json.encode(body),
                    params=params,
                    headers={"Content-Type": content_type, "Accept": accept},
                    timeout=timeout,
                ) as response,
            ):
                if response.status >= 400:
                    raise _refusal(response.status, await response.read())
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise ApiError(0, f"cannot reach the API server {self.server}: {cause}") from error

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        """Send a request, and return its decoded JSON answer."""
        async with self.open(method, path, body, **options) as response:
            return msgspec.json.decode(await response.read(), type=Json)

    async def get(self, path: str, **params: str) -> Json:
        """GET a path, with the keyword arguments as its query."""
        return await self.request("GET", path, params=params)

    async def create(self, path: str, body: Json) -> Json:
        """POST a new object to a collection, and return it as stored."""
        return await self.request("POST", path, body, params={"fieldManager": FIELD_MANAGER})

    async def patch(self, path: str, body: object, content_type: str = MERGE_PATCH) -> Json:
        """PATCH an object, by default with a merge patch, and return it as stored."""
        params = {"fieldManager": FIELD_MANAGER}
        return await self.request("PATCH", path, body, params=params, content_type=content_type)


def _refusal(status: int, body: bytes) -> ApiError:
    try:
        reply = msgspec.json.decode(body, type=Json)
    except msgspec.DecodeError:
        return ApiError(status, f"HTTP {status}: {body[:200].decode(errors='replace').strip()}")
    message = reply.get("message", f"HTTP {status}")
    causes = (cause.get("message", "") for cause in (reply.get("details") or {}).get("causes", ()))
    return ApiError(status, message, tuple(cause for cause in causes if cause not in message))


async def _load(kubeconfig: Path | None, context: str | None) -> Any:
    from kubernetes.aio import client, config

    settings = client.Configuration()
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    try:
        if not source and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(settings)
        else:
            source = source or "~/.kube/config"
            await config.load_kube_config(source, context, settings, persist_config=False)
    # The loader reports a malformed file by whatever exception it happens to run into.
    except Exception as error:
        raise BadInputError(f"{source or 'service account'}: cannot load it: {error}") from error
    return settings


def _tls(settings: Any) -> ssl.SSLContext | bool:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Older cluster CAs lack extensions that Python 3.13 demands and kubectl does not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return context


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: Path | None = None, context: str | None = None
) -> AsyncIterator[Client]:
    """Connect by the given kubeconfig, else KUBECONFIG, the pod's account or ~/.kube/config."""
    settings = await _load(kubeconfig, context)
    loaded_at = time.monotonic()

    async def authenticate(
        request: aiohttp.ClientRequest,
        send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]],
    ) -> aiohttp.ClientResponse:
        nonlocal settings, loaded_at
        # Projected and exec-plugin tokens expire while the operator runs.
        if time.monotonic() - loaded_at > _CREDENTIALS_SECONDS:
            loaded_at = time.monotonic()
            with contextlib.suppress(BadInputError):
                fresh = await _load(kubeconfig, context)
                if fresh.host == settings.host:
                    settings = fresh
        for credential in (await settings.auth_settings()).values():
            request.headers["Authorization"] = credential["value"].strip()
        request.server_hostname = settings.tls_server_name
        return await send(request)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=_tls(settings), limit=_CONNECTIONS),
        headers={"User-Agent": "wattnap"},
        middlewares=(authenticate,),
        proxy=settings.proxy,
    ) as session:
        yield Client(settings.host, session)
