"""Leader election on a Lease.

As in client-go, a Lease has expired when this process has seen it unchanged for its duration, so
no two clocks are compared. The leader stops trusting it well before anyone else may take it.
"""

import asyncio
import contextlib
import logging
import math
import time

from wattnap.api.base.status import timestamp
from wattnap.errors import WattnapError
from wattnap.kube.client.rest import ApiError, Client, Json

log = logging.getLogger(__name__)

_NAME = "wattnap"
_DURATION_SECONDS = 15
_TRUST_SECONDS = 10
_RETRY_SECONDS = 2


class Lease:
    """One replica's part in the leader election."""

    def __init__(self, client: Client, namespace: str, identity: str) -> None:
        self.standing_by = False
        self._client = client
        self._identity = identity
        self.namespace = namespace
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._collection}/{_NAME}"
        self._renewed_at = -math.inf
        self._seen: tuple[str, float] = ("", 0.0)

    @property
    def held(self) -> bool:
        """Whether this replica renewed the Lease recently enough to act as the leader."""
        return time.monotonic() - self._renewed_at < _TRUST_SECONDS

    async def acquire(self) -> None:
        """Wait until this replica holds the Lease."""
        while not await self._attempt():
            await asyncio.sleep(_RETRY_SECONDS)

    async def keep(self) -> None:
        """Renew the Lease until another replica has taken it, and then raise.

        While the API server is away, `held` is false and this goes on trying, so an outage costs no
        restart.
        """
        while not self.standing_by:
            await asyncio.sleep(_RETRY_SECONDS)
            await self._attempt()
        raise WattnapError("another replica has taken the Lease")

    async def release(self) -> None:
        """Give up the Lease, so that a standby can take over at once."""
        self._renewed_at = -math.inf
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RETRY_SECONDS):
                lease = await self._client.get(self._path)
                if lease["spec"].get("holderIdentity") == self._identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._client.request("PUT", self._path, lease)

    async def _attempt(self) -> bool:
        began = time.monotonic()
        try:
            async with asyncio.timeout(_TRUST_SECONDS / 2):
                taken = await self._take()
        except (ApiError, TimeoutError) as error:
            log.warning("the Lease: %s", str(error) or "timed out")
            return False
        self.standing_by = not taken
        self._renewed_at = began if taken else -math.inf
        return taken

    async def _take(self) -> bool:
        ours: Json = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": _DURATION_SECONDS,
            "renewTime": timestamp(time.time()),
        }
        try:
            lease = await self._client.get(self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            await self._client.create(self._collection, {"metadata": {"name": _NAME}, "spec": ours})
            return True
        version = lease["metadata"]["resourceVersion"]
        if version != self._seen[0]:
            self._seen = (version, time.monotonic())
        expired = time.monotonic() - self._seen[1] > _DURATION_SECONDS
        if lease["spec"].get("holderIdentity", "") not in ("", self._identity) and not expired:
            return False
        # The resourceVersion that was read makes this a compare-and-swap.
        await self._client.request("PUT", self._path, lease | {"spec": ours})
        return True
