"""Calls the webhooks of rules: in order, to allowed hosts only, and never through a redirect."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

import aiohttp

from wattnap.api.v1alpha1.rules import WebhookSpec
from wattnap.controllers.state.driver_poller import Access
from wattnap.core.reasons import Why
from wattnap.kube.client.rest import Json

_PAUSES_SECONDS = (0, 2, 10)
_TIMEOUT = aiohttp.ClientTimeout(total=10)


class Webhooks:
    """Posts the start and the end of rules, one call at a time for each URL."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def call(self, spec: WebhookSpec, news: Json, failed: Callable[[str], None]) -> None:
        """Post the news, with retries, and call `failed` with the cause if none succeeds."""
        if not self._access.hosts.allows(spec.url):
            failed("its host is not in the chart's allowedHosts")
            return
        # A rule's end must not overtake its start.
        async with self._turns[spec.url]:
            for pause in _PAUSES_SECONDS:
                await asyncio.sleep(pause)
                if not (cause := await self._post(spec, news)):
                    return
        failed(cause)

    async def _post(self, spec: WebhookSpec, news: Json) -> str:
        """Post once, and return the cause of a failure.

        The cause leaves out the URL, whose path may be a secret.
        """
        headers = {}
        if spec.secret_name:
            secret = await self._access.secrets.get(spec.secret_name, ["token"], 0)
            if isinstance(secret, Why):
                return secret.message
            headers["Authorization"] = f"Bearer {secret['token']}"
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT) as session,
                session.post(spec.url, json=news, headers=headers, allow_redirects=False) as reply,
            ):
                return "" if reply.status < 300 else f"it answered HTTP {reply.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return f"it could not be reached ({type(error).__name__})"
