"""Writes the status of a resource when it changes."""

import asyncio
import math
from collections.abc import Callable, Container

from wattnap.api.base.model import Kind
from wattnap.api.base.status import readiness
from wattnap.core.reasons import Why
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.client.status_writer import StatusWriter
from wattnap.kube.types.objects import Custom

_PAUSE_SECONDS = 0.5


def differs(status: Json, stored: Json) -> bool:
    """Return whether writing the status would change the stored one."""
    return any(stored.get(key) != value for key, value in status.items())


class Statuses:
    """Takes a status for a resource in every pass, and writes only those that have changed."""

    def __init__(self, client: Client, totals_seconds: float, on_done: Callable[[], None]) -> None:
        self._totals_seconds = totals_seconds
        self._writer = StatusWriter(client, _PAUSE_SECONDS, on_done)
        self._written_at: dict[str, float] = {}

    def offer(
        self,
        tasks: asyncio.TaskGroup,
        kind: Kind,
        resource: Custom,
        status: Json,
        problem: Why | None,
        now: float,
        totals: Container[str] = (),
    ) -> None:
        """Add the Ready condition to the status, and write it if it differs from the stored one.

        `totals` names the running totals, which alone cause a write only once in a period.
        """
        path = kind.path(resource.metadata.name, resource.metadata.namespace)
        status |= readiness(resource.status, resource.metadata.generation, problem, now)
        totals_due = now - self._written_at.get(path, -math.inf) >= self._totals_seconds
        compared = {k: v for k, v in status.items() if totals_due or k not in totals}
        if differs(compared, resource.status) and self._writer.write(tasks, path, status):
            self._written_at[path] = now
