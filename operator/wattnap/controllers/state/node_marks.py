"""Keeps the marks on each Node in step with its device's stored state."""

import asyncio
import logging
from collections.abc import Callable, Mapping

from wattnap.core.model.device import DeviceState
from wattnap.kube.client.node_marks import NODES, booking_patch, marks_patch
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.types.objects import Node, Taint

log = logging.getLogger(__name__)

_AT_ONCE = 4
_WATCH_LAG_SECONDS = 0.2


class NodeMarks:
    """Sends the patches for Wattnap's cordons, taints and labels in the background."""

    def __init__(self, client: Client, on_error: Callable[[], None]) -> None:
        self._client = client.lane(_AT_ONCE)
        self._on_error = on_error
        self._patched: dict[str, str] = {}
        self._in_step: dict[str, tuple[object, ...]] = {}

    def keep(
        self,
        tasks: asyncio.TaskGroup,
        node: Node,
        state: DeviceState | None,
        steering: Taint | None,
        grade: int,
        bookings: Mapping[str, bool] | None,
    ) -> None:
        """Patch the node if its marks are not the wanted ones.

        With None for `bookings`, their marks stay as they are.
        """
        name, wanted = (
            node.metadata.name,
            (node.metadata.resource_version, state, steering, grade, bookings),
        )
        if self._in_step.get(name) == wanted:
            return
        # A booking's taint goes on before the fence comes off.
        patch = None if bookings is None else booking_patch(node, bookings)
        if patch := patch or marks_patch(node, state, steering, grade):
            self.apply(tasks, name, patch)
        else:
            self._in_step[name] = wanted

    def apply(self, tasks: asyncio.TaskGroup, node: str, patch: Json) -> None:
        """Send a patch, unless one was already sent for this version of the node."""
        # One patch for each version. Whether it wins or loses a race, a newer one will be seen.
        version = patch["metadata"]["resourceVersion"]
        if self._patched.get(node) != version:
            self._patched[node] = version
            tasks.create_task(self._send(node, patch))

    async def _send(self, node: str, patch: Json) -> None:
        try:
            await self._client.patch(f"{NODES}/{node}", patch)
        except ApiError as error:
            if error.status == 409:
                # The race may have been lost to a heartbeat, which starts no pass.
                await asyncio.sleep(_WATCH_LAG_SECONDS)
                self._on_error()
            elif error.status != 404:
                log.warning("marking %s: %s", node, error)
                await asyncio.sleep(1)
                self._patched.pop(node, None)
                self._on_error()
