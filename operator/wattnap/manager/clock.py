"""Ends the operator when the wall clock is set back.

Its timers and its drivers' readings would otherwise wait until the clock had caught up, and no
wake would finish meanwhile. A new process starts them afresh.
"""

import asyncio
import time

from wattnap.core.model.device import CLOCK_SLACK_SECONDS
from wattnap.errors import WattnapError

_LOOK_SECONDS = 2


class ClockSetBackError(WattnapError):
    """The wall clock has jumped back."""


async def watch_clock() -> None:
    """Run until the wall clock jumps back, and then raise."""
    offset = time.time() - time.monotonic()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        before, offset = offset, time.time() - time.monotonic()
        if before - offset > CLOCK_SLACK_SECONDS:
            raise ClockSetBackError(f"the clock was set back by {before - offset:.0f} s")
