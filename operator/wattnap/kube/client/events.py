"""Posts Events in the background. They are dropped, not awaited, when the server is slow."""

import asyncio
import contextlib
import logging
import time

from wattnap.api.base.status import timestamp
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.types.objects import Meta

log = logging.getLogger(__name__)


class Events:
    """A bounded queue of Kubernetes Events, and the task that posts them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: asyncio.Queue[Json] = asyncio.Queue(maxsize=5000)

    def post(
        self, api_version: str, kind: str, about: Meta, reason: str, message: str, *, warning: bool
    ) -> None:
        """Queue an Event about an object, or drop it if the queue is full."""
        now = timestamp(time.time(), "seconds")
        subject = {"apiVersion": api_version, "kind": kind, "name": about.name, "uid": about.uid}
        event = {
            "metadata": {
                "name": f"{about.name[:200].rstrip('-.')}.{time.time_ns():x}",
                "namespace": about.namespace or "default",
            },
            "involvedObject": subject | {"namespace": about.namespace},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1024],
            "source": {"component": "wattnap"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with contextlib.suppress(asyncio.QueueFull):
            self._queue.put_nowait(event)

    async def run(self) -> None:
        """Post the queued Events until cancelled, and log those that fail."""
        while True:
            event = await self._queue.get()
            namespace = event["metadata"]["namespace"]
            try:
                await self._client.create(f"/api/v1/namespaces/{namespace}/events", event)
            except ApiError as error:
                log.warning("posting an Event: %s", error)
