"""Writes statuses in the background: one write at a time for each resource, and then a pause."""

import asyncio
import logging
from collections.abc import Callable

from wattnap.kube.client.rest import ApiError, Client, Json

log = logging.getLogger(__name__)


class StatusWriter:
    """Limits the rate at which each resource's status is written."""

    def __init__(self, client: Client, pause_seconds: float, on_done: Callable[[], None]) -> None:
        self._client = client
        self._pause_seconds = pause_seconds
        self._on_done = on_done
        self._writing: set[str] = set()
        self._owed: set[str] = set()
        """Those for which a write was put off, or failed. Only they are worth an `on_done`."""

    def write(self, tasks: asyncio.TaskGroup, path: str, status: Json) -> bool:
        """Start writing a status, or return False if it is too soon after the last write.

        The caller then offers the status again after `on_done`.
        """
        if path in self._writing:
            self._owed.add(path)
            return False
        self._writing.add(path)
        tasks.create_task(self._send(path, status))
        return True

    async def _send(self, path: str, status: Json) -> None:
        try:
            await self._client.patch(f"{path}/status", {"status": status})
        except ApiError as error:
            self._owed.add(path)
            if error.status != 404:
                log.warning("writing the status of %s: %s", path, error)
        await asyncio.sleep(self._pause_seconds)
        self._writing.discard(path)
        if path in self._owed:
            self._owed.remove(path)
            self._on_done()
