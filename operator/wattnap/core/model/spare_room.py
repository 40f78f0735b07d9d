"""The room that a pool keeps free for pods that may come."""

from typing import Protocol

from msgspec import Struct

from wattnap.core.model.constraints import Requests


class Calendar(Protocol):
    """Says when something that repeats is in force."""

    def open_times(self, start: float, end: float) -> list[tuple[float, float]]:
        """Return the spans between two times, in order."""


class RoomFloor(Struct, frozen=True):
    """Resources that are to be free at certain times."""

    free: Requests
    times: Calendar


class SpareRoom(Struct, frozen=True):
    """A pool's settings for free room. Their amounts add up."""

    share: float = 0
    """Of what is in use."""
    floors: tuple[RoomFloor, ...] = ()
    serves_buffers: bool = False
