"""Reads credentials from Secrets in the operator's namespace, by name and on demand."""

import asyncio
import base64
import math
import time
from collections import defaultdict
from collections.abc import Iterable

from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.rest import ApiError, Client

NO_RIGHT = Why(Reason.OBSERVE_ONLY, "an observeOnly install may read no Secret")


class Credentials(dict[str, str]):
    """The decoded keys and values of a Secret."""

    def __repr__(self) -> str:
        return f"Credentials(keys={sorted(self)})"


class Secrets:
    """A cache of the Secrets that drivers and sources name."""

    def __init__(self, client: Client, namespace: str, *, readable: bool = True) -> None:
        self._readable = readable
        self._client = client
        self._namespace = namespace
        self._known: dict[str, tuple[float, Credentials | Why]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(
        self, name: str, keys: Iterable[str], max_age_seconds: float
    ) -> Credentials | Why:
        """Return a Secret that has these keys, or why it cannot be used.

        It is read again if the cached copy is older than `max_age_seconds`.
        """
        if not self._readable:
            return NO_RIGHT
        # Many devices share a Secret. The lock makes that one request.
        async with self._locks[name]:
            read_at, known = self._known.get(name, (-math.inf, None))
            if known is None or time.monotonic() - read_at > max_age_seconds:
                known = await self._read(name, known)
                self._known[name] = (time.monotonic(), known)
        if isinstance(known, Credentials) and (lacking := sorted(set(keys) - known.keys())):
            message = f"the Secret {self._namespace}/{name} has no key {lacking[0]}"
            return Why(Reason.SECRET_NOT_FOUND, message)
        return known

    async def _read(self, name: str, before: Credentials | Why | None) -> Credentials | Why:
        where = f"the Secret {self._namespace}/{name}"
        try:
            secret = await self._client.get(f"/api/v1/namespaces/{self._namespace}/secrets/{name}")
        except ApiError as error:
            if before and error.status not in (403, 404):
                return before
            return Why(Reason.SECRET_NOT_FOUND, f"cannot read {where}: {error}")
        # `echo` and most editors leave a line end on a value.
        data = {
            key: base64.b64decode(value).decode(errors="replace").rstrip("\r\n")
            for key, value in secret.get("data", {}).items()
        }
        return Credentials(data)
