"""Plain JSON requests to the API server, in one namespace, through the `kubernetes` package."""

import asyncio
import contextlib
import json
import os
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from wattnap_sdk.errors import ApiError, BadInputError

Json = dict[str, Any]

_REQUEST_SECONDS = 10
_RETRY_SECONDS = 0.5
# The Date header has whole seconds, and takes time to arrive.
_TOLERATED_SKEW_SECONDS = 3


@dataclass(frozen=True)
class Access:
    """The kubeconfig, context and namespace to use.

    By default KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config.
    """

    kubeconfig: str | Path | None = None
    context: str | None = None
    namespace: str | None = None
    """By default that of the context or of the pod."""


class Api:
    """A small asynchronous client for the API server, which retries passing errors."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._client: Any = None
        self._skew_seconds = 0.0
        self.namespace = ""
        self.host = ""

    async def connect(self) -> None:
        """Load the credentials and create the client, unless that is done already."""
        if self._client:
            return
        settings, namespace = await self._load()
        from kubernetes.aio.client import ApiClient

        self.namespace = self._access.namespace or namespace
        self.host = urlsplit(settings.host).hostname or ""
        # As kubectl does: it accepts older clusters' CAs, and uses no proxy for this machine.
        settings.disable_strict_ssl_verification = True
        settings.client_session_kwargs = {"trust_env": self.host not in ("127.0.0.1", "localhost")}
        try:
            self._client = ApiClient(settings)
        except OSError as error:
            raise BadInputError(f"cannot load the cluster's certificates: {error}") from error

    async def close(self) -> None:
        """Close the client's connections."""
        if self._client:
            await self._client.close()

    def now(self) -> float:
        """Return the time by the cluster's clock.

        A lease stamped by a slow local clock would be over at once.
        """
        return time.time() + self._skew_seconds

    def path(self, group: str, plural: str, name: str = "") -> str:
        """Return the path of an object, or of its collection, in the namespace."""
        return f"{group}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    async def request(
        self, method: str, path: str, body: Json | None = None, *, patience_seconds: float = 0
    ) -> Json:
        """Send a request, and retry for `patience_seconds` while the error may pass."""
        deadline = time.monotonic() + patience_seconds
        while True:
            try:
                return await self._send(method, path, body)
            except ApiError as error:
                if error.status == 401:
                    await self._log_in_again()
                if not error.passing or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def create(self, collection: str, manifest: Json, patience_seconds: float) -> Json:
        """Create an object whose name nobody else uses.

        A conflict is then our own earlier attempt, and counts as success.
        """
        try:
            return await self.request(
                "POST", collection, manifest, patience_seconds=patience_seconds
            )
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        return {}

    async def delete(self, path: str, patience_seconds: float) -> None:
        """Delete an object and its dependents. An object that is already gone is no error."""
        options = {"propagationPolicy": "Background"}
        try:
            await self.request("DELETE", path, options, patience_seconds=patience_seconds)
        except ApiError as error:
            if error.status != 404:
                raise

    async def _send(self, method: str, path: str, body: Json | None) -> Json:
        settings = self._client.configuration
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}", "User-Agent": "wattnap-sdk"}
        for credential in (await settings.auth_settings()).values():
            headers[credential["key"]] = credential["value"].strip()
        try:
            response = await self._client.call_api(
                method, settings.host.rstrip("/") + path, headers, body, None, _REQUEST_SECONDS
            )
            text = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise ApiError(0, f"cannot reach the API server {settings.host}: {cause}") from error
        with contextlib.suppress(ValueError):
            date = parsedate_to_datetime(response.headers.get("Date", ""))
            skew = date.timestamp() - time.time()
            self._skew_seconds = skew if abs(skew) > _TOLERATED_SKEW_SECONDS else 0
        try:
            reply = dict(json.loads(text))
        except (ValueError, TypeError):
            what = f"{method} {path}: HTTP {response.status}: {text[:200]!r}"
            raise ApiError(response.status, what) from None
        if response.status >= 400:
            raise ApiError(response.status, reply.get("message", ""), reply.get("reason", ""))
        return reply

    async def _log_in_again(self) -> None:
        """Load the credentials again.

        An exec plugin's token expires while the application runs.
        """
        with contextlib.suppress(BadInputError):
            fresh, settings = (await self._load())[0], self._client.configuration
            if fresh.host == settings.host:
                settings.api_key = fresh.api_key

    async def _load(self) -> tuple[Any, str]:
        from kubernetes.aio import client, config

        settings, context = client.Configuration(), self._access.context
        source = str(self._access.kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not (source or context)
        source = "the pod's ServiceAccount" if in_pod else source or "~/.kube/config"
        try:
            if in_pod:
                config.load_incluster_config(settings)
                token = Path(config.incluster_config.SERVICE_TOKEN_FILENAME)
                return settings, token.with_name("namespace").read_text().strip()
            loader = await config.load_kube_config(source, context, settings, persist_config=False)
            return settings, loader.current_context["context"].get("namespace") or "default"
        # The loader has no one exception for a malformed file.
        except Exception as error:
            raise BadInputError(f"cannot load {source}: {error}") from error
