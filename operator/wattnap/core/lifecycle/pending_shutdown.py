"""Says how long a request to shut down may still take effect.

No BMC can take such a request back. An operating system may act on it much later, so it stays
pending until that boot has ended. Of several requests only one ends the boot, and another may
still be on its way to the next. Time counts by a monotonic clock, so no jump of a clock cuts the
wait short.
"""

from wattnap.core.model.device import PendingShutdown


def seconds_left(pending: PendingShutdown, quiet_seconds: float, *, boot_ended: bool) -> float:
    """Return how much longer it may take effect, when the last request is `quiet_seconds` old."""
    if not boot_ended:
        return max(pending.late_seconds, pending.timeout_seconds) - quiet_seconds
    return pending.timeout_seconds - quiet_seconds if pending.requests > 1 else 0
