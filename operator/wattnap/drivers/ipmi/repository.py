"""Lets pyghmi's walk through the sensor repository stop for a command, and go on later.

The walk can take minutes, and pyghmi keeps only a finished one. So its requests pass through here,
and a new walk is given the earlier replies until it reaches the first request that has none.
"""

from collections.abc import Callable, Sequence
from typing import Any

from wattnap.drivers.base import DriverError

GET_RECORD = (0x0A, 0x23)  # IPMI 2.0, 33.12
_LASTING_CODES = (0x00, 0xCA)  # A part of a record, or "ask for fewer bytes".

Reply = dict[str, Any]


class PausedError(DriverError):
    """The walk gave way. The session is as good as before."""


class Walk:
    """What has been read of one BMC's repository. It outlasts a session."""

    def __init__(self, must_pause: Callable[[], bool]) -> None:
        self._must_pause = must_pause
        self._replies: dict[tuple[int, ...], Reply] = {}

    def record(self, request: Sequence[int], send: Callable[[], Reply]) -> Reply:
        """Return the reply to a Get SDR request, or raise PausedError in place of sending it."""
        key = tuple(request[2:])  # Without the reservation, which differs each time.
        if key in self._replies:
            return self._replies[key]
        if self._must_pause():
            raise PausedError("the sensors are still being read")
        reply = send()
        if reply.get("code") in _LASTING_CODES:
            self._replies[key] = reply
        return reply

    def forget(self) -> None:
        """Drop the replies, once the walk has ended."""
        self._replies.clear()
