"""The BlockerRules for devices, which judge by the drivers' last reading."""

from msgspec import Struct

from wattnap.controllers.state.device import Device
from wattnap.controllers.state.driver_poller import DriverPoller
from wattnap.core.lifecycle.extended_resources import lacking
from wattnap.core.lifecycle.identity import identity_blocker
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.blocker import Blocker, BlockerRule, first_reason
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason, Why
from wattnap.kube.convert.nodes import extended_resources, zeroed_resources
from wattnap.kube.types.objects import Node

_UNKNOWN = Why(Reason.BMC_UNREACHABLE, "its BMC has not told its power state")
_SILENT = Why(Reason.BMC_UNREACHABLE, "its SSH server does not answer")
_OFF = Why(Reason.POWERED_OFF_EXTERNALLY, "its driver says that it is off")
_ONLY_HARD = Why(
    Reason.NO_GRACEFUL_SHUTDOWN,
    "its drivers offer no graceful shutdown now, and allowHardPowerOff is not set",
)
_MAY_BE_HARD = Why(
    Reason.NO_GRACEFUL_SHUTDOWN,
    "its shutdown can end in a cut of the power, and allowHardPowerOff is not set",
)


class DeviceSubject(Struct, frozen=True):
    """One device, with everything that a rule may read about it."""

    device: Device
    poller: DriverPoller
    node: Node
    limits: Limits
    command: Command | None
    """The command that is about to be sent. None while planning."""

    @property
    def cutting(self) -> bool:
        """Whether the command about to be sent cuts the power."""
        return self.command is Command.CUT_POWER

    @property
    def may_go_down(self) -> bool:
        """Whether the machine runs, or is about to get a command."""
        return bool(self.command) or self.device.state.phase in (Phase.AWAKE, Phase.DRAINING)

    @property
    def hard_cut(self) -> Why | None:
        """The reason why sending the machine to sleep could cut its power, or None."""
        rests, reading = self.device.entry.rests, self.poller.reading
        if rests and rests[0].depth is Depth.THROTTLE:
            return None
        if not reading.can_shut_down:
            return _ONLY_HARD
        return _MAY_BE_HARD if reading.may_end_in_cut else None


def unreachable(subject: DeviceSubject) -> Blocker | None:
    """Block a device whose power state cannot be read."""
    return Blocker(_UNKNOWN) if subject.poller.reading.power is Power.UNKNOWN else None


def wrong_machine(subject: DeviceSubject) -> Blocker | None:
    """Block a device whose drivers report the ID of another machine."""
    mismatch = subject.device.proof(subject.node).mismatch
    return Blocker(mismatch) if mismatch else None


def silent_host(subject: DeviceSubject) -> Blocker | None:
    """Block a device whose host does not answer, unless the command is a power cut."""
    silent = subject.may_go_down and subject.poller.reading.silent and not subject.cutting
    return Blocker(_SILENT) if silent else None


def unproven_identity(subject: DeviceSubject) -> Blocker | None:
    """Block a device whose drivers have not been shown to switch this very node."""
    if not subject.may_go_down:
        return None
    device, node, cutting = subject.device, subject.node, subject.cutting
    # A cut goes through the driver that wakes, unless that is only a packet.
    by_waker = subject.poller.spec.wake_driver != "wakeOnLAN"
    why = identity_blocker(
        device.proof(node),
        device.state,
        device.address(node),
        require_test=subject.limits.require_test,
        cuts_by_waker=by_waker and (cutting or subject.hard_cut is not None),
        shuts_down=not (by_waker and cutting),
    )
    return Blocker(why) if why else None


def powered_off(subject: DeviceSubject) -> Blocker | None:
    """Block a device that counts as Awake while its machine is off."""
    device = subject.device
    off = device.state.phase is Phase.AWAKE and device.power() is Power.OFF
    return Blocker(_OFF) if off else None


def no_graceful_shutdown(subject: DeviceSubject) -> Blocker | None:
    """Block a device whose sleep could cut its power, unless the pool allows that."""
    running = subject.may_go_down and subject.poller.reading.power is Power.ON
    why = subject.hard_cut if running and not subject.limits.allow_hard_power_off else None
    return Blocker(why) if why else None


def lacks_resources(subject: DeviceSubject) -> Blocker | None:
    """Block a running node whose device plugin has not brought its devices back."""
    state, node = subject.device.state, subject.node
    if state.phase is not Phase.AWAKE:
        return None
    missing = lacking(state.resources, extended_resources(node), zeroed_resources(node))
    had = ", ".join(f"{count} {name}" for name, count in missing)
    return (
        Blocker(Why(Reason.RESOURCES_MISSING, f"it had {had}, and reports none")) if had else None
    )


DEVICE_RULES: tuple[BlockerRule[DeviceSubject], ...] = (
    unreachable,
    wrong_machine,
    silent_host,
    unproven_identity,
    powered_off,
    no_graceful_shutdown,
    lacks_resources,
)


def device_blocker(
    device: Device, node: Node, limits: Limits, command: Command | None = None
) -> Why | None:
    """Return the device's first blocker. `command` is the one about to be sent, if any."""
    if device.problem or device.poller is None:
        return device.problem
    return first_reason(DEVICE_RULES, DeviceSubject(device, device.poller, node, limits, command))
