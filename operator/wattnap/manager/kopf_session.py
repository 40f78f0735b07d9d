"""Keeps kopf from seeing that a CRD is missing, which it takes for a reason to end the process."""

import asyncio
from typing import Any

import aiohttp

from wattnap.api.base.model import API_VERSION

_RETRY_SECONDS = 5
_NOT_FOUND = 404


class PatientSession:
    """Stands in for kopf's session. A list or a watch of Wattnap's kinds waits for its CRD."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def request(self, method: str, url: str, **options: Any) -> aiohttp.ClientResponse:
        """Send a request, again and again if it reads a kind that the server does not know."""
        patient = method.upper() == "GET" and f"/apis/{API_VERSION}/" in url
        while True:
            response = await self._session.request(method, url, **options)
            if not (patient and response.status == _NOT_FOUND):
                return response
            response.release()
            await asyncio.sleep(_RETRY_SECONDS)
