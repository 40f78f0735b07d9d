"""The manifests that an estimate proposes, and the cluster as it would be with them."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.policy import POLICY
from wattnap.api.v1alpha1.pool import POOL
from wattnap.kube.blockers.node_rules import CONTROL_PLANE_LABELS
from wattnap.kube.client.dump import Dump
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.types.pods import PODS

NAME = "workers"


def proposal(preset: str) -> tuple[Json, Json]:
    """Return an EnergyPolicy with this preset, and a pool of all workers that only observes."""
    head = {"apiVersion": API_VERSION, "kind": "", "metadata": {"name": NAME}}
    policy = {"sleep": {"strategy": "Timeout"}, "drain": {"preset": preset}}
    workers = [{"key": key, "operator": "DoesNotExist"} for key in CONTROL_PLANE_LABELS]
    pool = {"nodeSelector": {"matchExpressions": workers}, "policy": NAME, "mode": "Observe"}
    return head | {"kind": POLICY.name, "spec": policy}, head | {"kind": POOL.name, "spec": pool}


class WithProposal(Client):
    """Reads a cluster or a dump, with the proposal in place of its own pools and policies."""

    def __init__(self, source: Client, preset: str) -> None:
        self.server, self._source, self._proposed = source.server, source, Dump("")
        self.forbidden: list[str] = []
        """The plurals of the kinds that the cluster has, and the user may not list."""
        self.absent: list[str] = []
        """Those that the cluster does not serve, or of which the dump has no object."""
        self._proposed.add(msgspec.Raw(msgspec.json.encode({"items": proposal(preset)})))

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, path: str, body: object = None, **options: Any
    ) -> AsyncIterator[Any]:
        """Yield a list. One that is forbidden is noted, and then counts as not found."""
        client = self._proposed if path in (POOL.path(), POLICY.path()) else self._source
        try:
            async with client.open("GET", path, **options) as response:
                yield response
        except ApiError as error:
            if error.status not in (403, 404) or (error.status == 403 and path in (NODES, PODS)):
                raise
            group, _, plural = path.rpartition("/")
            forbidden = error.status == 403 and await self._serves(group)
            (self.forbidden if forbidden else self.absent).append(plural)
            raise ApiError(404, str(error)) from error

    async def _serves(self, group: str) -> bool:
        """Ask for the group, since a list is refused even if its kind does not exist."""
        try:
            await self._source.get(group)
        except ApiError as error:
            return error.status != 404
        return True
