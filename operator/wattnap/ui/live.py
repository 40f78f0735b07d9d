"""Follows the cluster for the page, as the operator does, and contacts no BMC."""

import asyncio
import time

import msgspec

from wattnap.admin.cluster_scan import passive_scan
from wattnap.admin.diagnosis import Diagnosis
from wattnap.admin.installation import operator_leads
from wattnap.api.v1alpha1.pool import POOL
from wattnap.core.explain.blocker_cost import blocker_costs
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.ui.fleet import fleet_json

_PAUSE_SECONDS = 0.2
_STATUS_SECONDS = 1
"""The cache does not tell of a pool's new status, so the pools are looked at this often."""
_CHECK_SECONDS = 3
_RANKING_SECONDS = 3
_RANKING_SHARE = 0.1
"""Of the time. Pricing the blockers takes seconds on a large cluster."""
_MOST_OWNERS = 20


class Live:
    """The cluster as it is now, and the document that the page polls."""

    def __init__(self, client: Client) -> None:
        self._changed = asyncio.Event()
        self.scan = passive_scan(client, self._changed.set)
        self._fleet: Json | None = None
        self._owners: list[Json] | None = None
        self._problem: str | None = None
        self.document = b""
        self._publish()

    async def run(self) -> None:
        """Keep the document up to date until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for work in (self.scan.cache.run(), self._follow(), self._check(), self._rank()):
                tasks.create_task(work)

    def _publish(self) -> None:
        parts = {"fleet": self._fleet, "blockers": self._owners, "problem": self._problem}
        self.document = msgspec.json.encode({"cluster": self.scan.client.server} | parts)

    async def _follow(self) -> None:
        while True:
            if self.scan.cache.synced:
                await self.scan.refresh()
                self._fleet = fleet_json(self.scan, time.time())
                self._publish()
            await asyncio.sleep(_PAUSE_SECONDS)
            waited = time.monotonic() + _STATUS_SECONDS
            while not self._changed.is_set() and time.monotonic() < waited:
                await asyncio.sleep(_PAUSE_SECONDS / 4)
            self._changed.clear()

    async def _check(self) -> None:
        while True:
            self._problem = await self._find_problem()
            self._publish()
            await asyncio.sleep(_CHECK_SECONDS)

    async def _find_problem(self) -> str | None:
        cache, client = self.scan.cache, self.scan.client
        try:
            if late := next((each for each in cache.watches if not each.fresh), None):
                await client.get(late.path, limit="1")
            if cache.custom[POOL.name].items and await operator_leads(client) is False:
                return "No operator is running, so the phases and the watts may be out of date."
        except ApiError as error:
            if error.status != 404:
                return f"The cluster cannot be read: {error}"
        return None

    async def _rank(self) -> None:
        while self._fleet is None:
            await asyncio.sleep(_PAUSE_SECONDS)
        while True:
            began = time.monotonic()
            self._owners = await self._ranking()
            self._publish()
            await asyncio.sleep(max(_RANKING_SECONDS, (time.monotonic() - began) / _RANKING_SHARE))

    async def _ranking(self) -> list[Json]:
        scan = self.scan
        await scan.refresh()
        findings, scope = scan.all_findings(), [view.name for view in scan.in_scope]
        diagnosis = Diagnosis(scan, {name: findings[name] for name in scope if name in findings})
        if not any(diagnosis.blockers.values()):
            return []
        # Views and policies are never changed in place, so a thread may read these.
        inputs = list(scan.fleet.views.values()), diagnosis.blockers, scan.fleet.policy, scope
        owners = diagnosis.owners_json(await asyncio.to_thread(blocker_costs, *inputs))
        return [each | {"blockers": each["blockers"][:1]} for each in owners[:_MOST_OWNERS]]
