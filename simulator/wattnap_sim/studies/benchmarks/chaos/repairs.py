"""Ends the faults of `bench chaos`, each at its time, even while the injector waits."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import TypeVar

from wattnap.kube.client.rest import ApiError

T = TypeVar("T")

_PATIENCE_SECONDS = 45


class Repairs:
    """The repairs that are still to be made. One that the API server refuses is tried again."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, Callable[[], object]]] = []

    def add(self, seconds: float, repair: Callable[[], object]) -> None:
        """Have a repair made after some seconds."""
        self._waiting.append((time.monotonic() + seconds, repair))

    def make(self, until: float) -> None:
        """Make the repairs that are due by this time of time.monotonic."""
        due = [repair for at, repair in self._waiting if at <= until]
        self._waiting = [each for each in self._waiting if each[0] > until]
        for repair in due:
            try:
                repair()
            except ApiError:
                self.add(1, repair)

    def finish(self) -> None:
        """Make every repair now, and give up on those that stay refused."""
        self.make(math.inf)
        self.keep_trying(lambda: not self._waiting, 4 * _PATIENCE_SECONDS)

    def keep_trying(
        self, attempt: Callable[[], T | None], seconds: float = _PATIENCE_SECONDS
    ) -> T | None:
        """Return the first true result of `attempt`, or None when the time is up."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.make(time.monotonic())
            with contextlib.suppress(ApiError):
                if result := attempt():
                    return result
            time.sleep(0.2)
        return None
