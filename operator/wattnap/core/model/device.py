"""The remembered state of each device. The operator stores it in the PowerDevice's status."""

import math
from enum import StrEnum

from msgspec import Struct

from wattnap.core.model.constraints import Requests
from wattnap.core.model.depths import Depth
from wattnap.core.model.dra import DraDevice
from wattnap.core.model.wake_test import Result, WakeTest
from wattnap.core.reasons import Reason, Why

LONG_AGO = -math.inf
EVICTION_WINDOW_SECONDS = 3600
CLOCK_SLACK_SECONDS = 10
"""Clocks may differ, or jump, by this much without anything being done about it."""
_UNFENCED = (Reason.STARTING_DAEMONS, Reason.WARMING_UP, Reason.POWERED_OFF_EXTERNALLY)
SHEDDING = (Reason.OVER_CAP, Reason.RULE_EVICTION)


class Phase(StrEnum):
    """A device's place in its cycle of sleeping and waking."""

    AWAKE = "Awake"
    DRAINING = "Draining"
    STOPPING = "Stopping"
    ASLEEP = "Asleep"
    WAKING = "Waking"
    FAILED = "Failed"


RUNNING = Why(Reason.RUNNING, "it is running")


class PendingShutdown(Struct, frozen=True):
    """The requests to shut down that were sent to a machine, and may still take effect."""

    requests: int
    sent_at: float
    """When the last of them was sent."""
    late_seconds: float
    timeout_seconds: float
    """These two are the pool's lateShutdownTimeout and shutdownTimeout, which outlast the pool."""


class DeviceState(Struct, frozen=True):
    """A device's phase, and all else that the state machine needs to go on after a restart."""

    phase: Phase = Phase.AWAKE
    why: Why = RUNNING
    since: float = LONG_AGO
    woke_at: float = LONG_AGO
    attempts: int = 0
    commanded_at: float = LONG_AGO
    failures: int = 0
    retry_at: float = LONG_AGO
    boot_id: str | None = None
    """The boot that was shut down. A node stays Ready for most of a minute after it loses
    power, so while this is set, only another boot ID proves that it is back."""
    resources: Requests = ()
    """Its extended resources, as last reported above zero. They appear some time after a boot."""
    draining: frozenset[str] = frozenset()
    """The UIDs of the pods that the drain set out to move."""
    evictions: tuple[tuple[float, int], ...] = ()
    """When each recent drain began, and how many pods it was to move."""
    shutdowns: tuple[float, ...] = ()
    """When it was shut down in the day up to the last time."""
    depth: Depth = Depth.POWER_OFF
    """How deep this sleep is. It is PowerOff while awake."""
    slept_seconds: tuple[float, ...] = ()
    """The lengths of its last sleeps, if it has depths to choose from."""
    test: WakeTest | None = None
    proven: str | None = None
    """The digest of the address at which it passed a wake test."""
    from_drivers: Requests = ()
    """What its CSI and DRA drivers offered before it slept, which they may withdraw meanwhile."""
    taints: frozenset[str] | None = None
    """The keys of the taints that it is known to have had before its last boot, and to keep."""
    new_taints: frozenset[str] = frozenset()
    """The keys of the other taints that it has while it starts."""
    startup_taints: frozenset[str] = frozenset()
    """The keys of the taints that it was seen to lose soon after a boot."""
    pending: PendingShutdown | None = None
    """While this is set, the node does not return to service."""
    dra_devices: tuple[DraDevice, ...] = ()
    """The devices of its ResourceSlices before it slept."""

    @property
    def in_test(self) -> bool:
        """Whether a wake test is pending or running."""
        return self.test is not None and self.test.active

    @property
    def cycling(self) -> bool:
        """Whether a wake test has the machine on its way down or up."""
        return self.test is not None and self.test.result is Result.RUNNING

    @property
    def finishing(self) -> bool:
        """Whether the node is cordoned to let its pods end by themselves, however long that is."""
        return self.phase is Phase.DRAINING and self.why.reason is Reason.OVER_CAP

    @property
    def fenced(self) -> bool:
        """Whether the node must be kept clear of new pods because it may have no power."""
        if self.phase in (Phase.AWAKE, Phase.DRAINING):
            return False
        return self.why.reason not in _UNFENCED

    @property
    def cordoned(self) -> bool:
        """Whether the node is to be cordoned. DaemonSets' pods tolerate that, and no fence."""
        starting = self.phase is Phase.WAKING and self.why.reason is Reason.STARTING_DAEMONS
        return starting or self.phase is Phase.DRAINING

    @property
    def may_lose_power(self) -> bool:
        """Whether a pod that started on the node now could lose its power."""
        stopping = self.phase is Phase.STOPPING and self.depth is not Depth.THROTTLE
        return stopping or self.pending is not None
