"""The input and the result of a step of the state machine."""

import math
from collections.abc import Collection, Sequence
from enum import Enum, auto

from msgspec import Struct

from wattnap.core.model.constraints import Requests
from wattnap.core.model.depths import Rest
from wattnap.core.model.device import (
    DeviceState,
    PendingShutdown,
)
from wattnap.core.model.dra import DraDevice
from wattnap.core.model.profile import Power, Profile
from wattnap.core.reasons import Why


class Command(Enum):
    """An action that a step asks the executor to carry out."""

    EVICT = auto()
    SHUT_DOWN = auto()
    CUT_POWER = auto()
    POWER_ON = auto()


POWER_OFFS = (Command.SHUT_DOWN, Command.CUT_POWER)


class Cordon(Enum):
    """Whether a Node is cordoned and by whom. LIFTED means that someone undid our cordon."""

    NONE = auto()
    OURS = auto()
    LIFTED = auto()
    """Ours, but someone has since uncordoned the node."""
    THEIRS = auto()
    SHUTDOWN = auto()
    """Its operating system cordoned it when Wattnap shut it down, and lifts that at boot."""


class Observation(Struct, frozen=True):
    """The state of a device and its Node as seen now, which is the input of a step."""

    profile: Profile
    power: Power
    """UNKNOWN unless it was read after the last change of phase and the last command."""
    ready: bool
    boot_id: str = ""
    resources: Requests = ()
    starting: bool = False
    """It still has a taint that nodes carry while they start."""
    cordon: Cordon = Cordon.NONE
    workload: Collection[str] = ()
    """The UIDs of its pods, daemons aside."""
    can_shut_down: bool = True
    obstacle: Why | None = None
    """What the last command ran into."""
    rests: tuple[Rest, ...] = ()
    """Its depths of sleep, the deepest first. Empty if it can only be powered off."""
    needed_at: float = math.inf
    """When the next pods that are known to come arrive."""
    answers: bool = False
    """`power` is ON, and comes from a driver that is known to reach this very node."""
    from_drivers: Requests = ()
    """What its CSI and DRA drivers offer."""
    taints: frozenset[str] | None = None
    """The keys of the taints that keep pods away from it, Wattnap's own aside."""
    startup_taints: frozenset[str] = frozenset()
    """Those of them that are known, or have been learned in its pool, to be startup taints."""
    volumes: Sequence[str] = ()
    """The volumes that are attached to it or in use, those of daemons aside."""
    quiet_seconds: float = 0
    """For how long no request to shut down is known to have been sent, by a monotonic clock."""
    zeroed: Collection[str] = ()
    """The extended resources that its Node lists with a count of zero."""
    lacks_daemons: bool = False
    """A DaemonSet has yet to give it a pod."""
    told_off: bool = False
    """Its driver holds a desired state, which is not known to be on."""
    dra_devices: tuple[DraDevice, ...] = ()
    """The devices of its ResourceSlices. Set only while it drains."""


class Step(Struct, frozen=True):
    """The result of a step: the state to store, a command to send, and when to step again."""

    state: DeviceState
    command: Command | None = None
    requeue_time: float = math.inf
    pending: PendingShutdown | None = None
    """For a power-off, what to add to the state between the preflight check and the request."""
