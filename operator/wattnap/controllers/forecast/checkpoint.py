"""Keeps what a strategy has learned of one pool in a ConfigMap, which goes when the pool does."""

import asyncio
import contextlib
import hashlib
import json
import logging
import time
from collections.abc import Callable

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.pool import POOL
from wattnap.core.forecast.strategies import Learned, dump, load
from wattnap.core.model.policy import Strategy
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.types.objects import Meta

log = logging.getLogger(__name__)

_PAUSE_SECONDS = (5, 300)
_FAREWELL_SECONDS = 2
_LONGEST_NAME = 200


class Checkpoint:
    """Restores one pool's learned state from its ConfigMap, and saves it there now and then."""

    def __init__(self, client: Client, lease: Lease, pool: Meta, strategy: Strategy) -> None:
        self.pool, self.strategy = pool, strategy
        self.learned = Learned(strategy)
        self.seeded_at: str | None = None
        """The stamp of the last seed that was taken."""
        self.tried = self.restored = False
        """Nothing is written until what was stored has been read, or found missing."""
        self._client, self._lease = client, lease
        self._maps = f"/api/v1/namespaces/{lease.namespace}/configmaps"
        self._name = map_name(pool.name)
        self._due = asyncio.Event()
        self._offered = ""

    def offer_seed(self, seeded_at: str, text: str) -> None:
        """Replace the learned state by a seed from `wattnap model seed`, once for each seed."""
        if not self.restored or seeded_at in (self.seeded_at, self._offered):
            return
        self._offered = seeded_at
        if self._adopt(text, "its seed"):
            log.info("pool %s: took the seed of %s", self.pool.name, seeded_at)
            self.seeded_at = seeded_at
            self._due.set()

    async def run(self, on_change: Callable[[], None]) -> None:
        """Restore the state, then save it at growing intervals, and once more when cancelled."""
        least, most = _PAUSE_SECONDS
        while not self.restored:
            if self.tried:
                await asyncio.sleep(least)
            try:
                await self._restore()
            finally:
                # Every pool waits for this attempt.
                self.tried = True
                on_change()
        began = time.monotonic()
        try:
            while True:
                # A young learner changes fastest, and an operator that keeps failing still saves.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(
                        max(least, min((time.monotonic() - began) / 2, most))
                    ):
                        await self._due.wait()
                self._due.clear()
                await self._save()
        except asyncio.CancelledError:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await self._save()
            raise

    async def _restore(self) -> None:
        try:
            data = (await self._client.get(f"{self._maps}/{self._name}")).get("data") or {}
        except ApiError as error:
            if error.status != 404:
                log.warning("pool %s: reading what was learned: %s", self.pool.name, error)
                return
            data = {}
        text = data.get(f"{self.strategy}.json")
        if text and self._adopt(text, f"the ConfigMap {self._name}"):
            self.seeded_at = data.get(f"{self.strategy}.seededAt")
        self.restored = True

    def _adopt(self, text: str, source: str) -> bool:
        learned = None
        with contextlib.suppress(ValueError, RecursionError):
            learned = load(json.loads(text))
        if learned is None or learned.strategy is not self.strategy:
            log.warning("pool %s: %s is damaged, or from a later release", self.pool.name, source)
            return False
        self.learned = learned
        return True

    async def _save(self) -> None:
        if not self._lease.held:
            return
        # Each strategy has its own keys, so trying another does not cost the history.
        data: Json = {f"{self.strategy}.json": json.dumps(dump(self.learned))}
        if self.seeded_at:
            data[f"{self.strategy}.seededAt"] = self.seeded_at
        pool = {"apiVersion": API_VERSION, "kind": POOL.name}
        pool |= {"name": self.pool.name, "uid": self.pool.uid}
        body = {"metadata": {"name": self._name, "ownerReferences": [pool]}, "data": data}
        try:
            try:
                await self._client.patch(f"{self._maps}/{self._name}", body)
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._client.create(self._maps, body)
        except ApiError as error:
            log.warning("pool %s: storing what was learned: %s", self.pool.name, error)


def map_name(pool: str) -> str:
    """Return the name of a pool's ConfigMap, with the pool's name hashed if it is too long."""
    if len(pool) > _LONGEST_NAME:
        pool = hashlib.sha256(pool.encode()).hexdigest()
    return f"wattnap-learned-{pool}"
