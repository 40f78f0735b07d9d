"""The limit on power cycles. A shutdown counts against its node for 24 hours."""

import math

DAY_SECONDS = 86400
MOST_CYCLES_PER_DAY = 100
"""The highest limit that can be set, and so the most shutdowns that a device has to remember."""


def with_shutdown(shutdowns: tuple[float, ...], now: float) -> tuple[float, ...]:
    """Return the times of the last day's shutdowns, with one more at `now`."""
    recent = [time for time in shutdowns if now < time + DAY_SECONDS]
    return (*recent, now)[-MOST_CYCLES_PER_DAY:]


def rested_at(shutdowns: tuple[float, ...], cycles_per_day: int | None) -> float:
    """Return the time from which one more shutdown is within the daily limit."""
    if cycles_per_day is None or len(shutdowns) < cycles_per_day:
        return -math.inf
    return shutdowns[-cycles_per_day] + DAY_SECONDS
