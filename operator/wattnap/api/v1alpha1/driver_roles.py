"""The rules for combining drivers, so that a machine can both sleep and come back."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from wattnap.api.base.model import Check, Model
from wattnap.api.v1alpha1.drivers import DRIVER_SPECS, OutletSpec, Role


def _with_role(role: Role) -> tuple[str, ...]:
    return tuple(name for name, spec in DRIVER_SPECS.items() if role in spec.roles)


WAKE_DRIVERS = _with_role(Role.WAKE)
SHUTDOWN_DRIVERS = tuple(sorted(_with_role(Role.SHUTDOWN), key=lambda name: name in WAKE_DRIVERS))
"""Those that work from inside the machine, and so cannot wake it, come first."""
METER_DRIVERS = _with_role(Role.METER)
INSIDE_DRIVERS = tuple(name for name in SHUTDOWN_DRIVERS if name not in WAKE_DRIVERS)
OUTLET_DRIVERS = tuple(name for name, spec in DRIVER_SPECS.items() if issubclass(spec, OutletSpec))
_BESIDE_A_PACKET = (*INSIDE_DRIVERS, "redfish", "ipmi", "amt")

if TYPE_CHECKING:
    WakeDriver = str
    ShutdownDriver = str
    MeterDriver = str
else:
    WakeDriver = Literal[WAKE_DRIVERS]
    ShutdownDriver = Literal[SHUTDOWN_DRIVERS]
    MeterDriver = Literal[METER_DRIVERS]


class Use(Model):
    """The driver to use for each role, where a device has several that could fill it."""

    wake: WakeDriver | None = Field(
        None, description="The driver that powers it on. Needed if several could."
    )
    shutdown: ShutdownDriver | None = Field(
        None,
        description="The driver that shuts it down. "
        "By default ssh or talos, else a BMC or the like, else the outlet.",
    )
    meter: MeterDriver | None = Field(
        None, description="The driver that reads its watts. By default the first of these it has."
    )


def _any(*names: str) -> str:
    return "(" + " || ".join(f"has(self.{name})" for name in names) + ")"


def _count(*names: str) -> str:
    return " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in names)


def _uses(role: str, name: str) -> str:
    return f"(has(self.use.{role}) && self.use.{role} == '{name}')"


def _wakes(name: str) -> str:
    return f"(has(self.use.wake) ? self.use.wake == '{name}' : has(self.{name}))"


def _wakes_by(self: dict[str, Any], name: str) -> bool:
    return bool(self["use"]["wake"] == name if self["use"]["wake"] else self[name])


def _named(role: str, names: tuple[str, ...]) -> Check:
    return Check(
        "use",
        f"must name as `{role}` a driver that the device has",
        " && ".join(f"(!{_uses(role, name)} || has(self.{name}))" for name in names),
        lambda self: self["use"][role] is None or self[self["use"][role]] is not None,
    )


def _cuts_and_wakes(outlet: str) -> Check:
    return Check(
        "use",
        f"must wake by {outlet} if it shuts down by {outlet}: "
        "nothing else works without mains power",
        f"!{_uses('shutdown', outlet)} || {_wakes(outlet)}",
        lambda self: self["use"]["shutdown"] != outlet or _wakes_by(self, outlet),
    )


def _does_both(name: str, why: str) -> Check:
    return Check(
        name,
        f"must both wake and shut down, since {why}",
        f"!has(self.{name}) || ({_wakes(name)} && !{_any(*INSIDE_DRIVERS)} && "
        f"(!has(self.use.shutdown) || {_uses('shutdown', name)}))",
        lambda self: (
            not self[name]
            or (
                _wakes_by(self, name)
                and not any(self[inside] for inside in INSIDE_DRIVERS)
                and self["use"]["shutdown"] in (None, name)
            )
        ),
    )


ROLE_CHECKS = (
    Check(
        "redfish",
        "is needed, or else another driver that can wake; ssh alone can only Throttle",
        f"{_any(*WAKE_DRIVERS)} || (has(self.ssh) && self.sleepDepths == ['Throttle'])",
        lambda self: (
            any(self[name] for name in WAKE_DRIVERS)
            or (bool(self["ssh"]) and self["sleepDepths"] == ["Throttle"])
        ),
    ),
    Check(
        "use",
        "must say in `wake` which driver powers it on, if several could",
        f"has(self.use.wake) || {_count(*WAKE_DRIVERS)} < 2",
        lambda self: (
            bool(self["use"]["wake"]) or sum(bool(self[name]) for name in WAKE_DRIVERS) < 2
        ),
    ),
    _named("wake", WAKE_DRIVERS),
    _named("shutdown", SHUTDOWN_DRIVERS),
    _named("meter", METER_DRIVERS),
    Check(
        "wakeOnLAN",
        "needs ssh, talos, redfish, ipmi or amt to shut the machine down",
        f"!{_wakes('wakeOnLAN')} || {_any(*_BESIDE_A_PACKET)}",
        lambda self: (
            not _wakes_by(self, "wakeOnLAN") or any(self[name] for name in _BESIDE_A_PACKET)
        ),
    ),
    *map(_cuts_and_wakes, OUTLET_DRIVERS),
    _does_both("metal3", "Metal3 undoes what another driver does"),
    _does_both("job", "only its own Jobs tell the power state"),
    Check(
        "job",
        "needs a nodeName",
        "!has(self.job) || has(self.nodeName)",
        lambda self: not self["job"] or bool(self["nodeName"]),
    ),
)
