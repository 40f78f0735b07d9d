"""The depths of sleep: their figures in a PowerProfile, and which drivers each needs."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from wattnap.api.base.fields import Duration, Watts, is_positive, seconds
from wattnap.api.base.model import Check, Model
from wattnap.api.v1alpha1.driver_roles import SHUTDOWN_DRIVERS
from wattnap.core.model.depths import Depth, Rest

DepthName = Literal["PowerOff", "Hibernate", "Suspend", "Throttle"]


class RestSpec(Model):
    """The watts of one depth of sleep, and the times to enter and to leave it."""

    watts: Watts = Field(description="The draw in that state.")
    enter_time: Duration = Field(description="From the request until it is in that state.")
    resume_time: Duration = Field(description="From the wake until the node is Ready.")

    checks = (is_positive("resumeTime"),)

    def to_rest(self, depth: Depth) -> Rest:
        """Convert these figures to the core's, for the given depth."""
        return Rest(depth, self.watts, seconds(self.enter_time), seconds(self.resume_time))


def _saves(field: str) -> Check:
    return Check(
        field,
        "must draw less than idleWatts",
        f"!has(self.{field}) || self.{field}.watts < self.idleWatts",
        lambda self: not self[field] or self[field]["watts"] < self["idleWatts"],
    )


REST_CHECKS = tuple(map(_saves, ("hibernate", "suspend", "throttle")))


def _needs(depth: str, what: str, cel: str, holds: Callable[[dict[str, Any]], object]) -> Check:
    return Check(
        "sleepDepths",
        f"may have {depth} only with {what}",
        f"!('{depth}' in self.sleepDepths) || ({cel})",
        lambda self: depth not in self["sleepDepths"] or bool(holds(self)),
    )


def _by_ssh(self: dict[str, Any]) -> bool:
    return bool(self["ssh"]) and self["use"]["shutdown"] in (None, "ssh")


_BY_SSH = "has(self.ssh) && (!has(self.use.shutdown) || self.use.shutdown == 'ssh')"
_BESIDE_REDFISH = [name for name in SHUTDOWN_DRIVERS if name != "redfish"]

DEPTH_CHECKS = (
    Check(
        "sleepDepths",
        "must be PowerOff alone for a device without a nodeName",
        "has(self.nodeName) || self.sleepDepths == ['PowerOff']",
        lambda self: bool(self["nodeName"]) or self["sleepDepths"] == ["PowerOff"],
    ),
    _needs("Hibernate", "shutdown by ssh", _BY_SSH, _by_ssh),
    # BMCs do not agree on whether a suspended machine is on, and an outlet would lose its memory.
    _needs(
        "Suspend",
        "shutdown by ssh and wake by wakeOnLAN",
        f"{_BY_SSH} && has(self.wakeOnLAN) && "
        "(!has(self.use.wake) || self.use.wake == 'wakeOnLAN')",
        lambda self: (
            _by_ssh(self) and self["wakeOnLAN"] and self["use"]["wake"] in (None, "wakeOnLAN")
        ),
    ),
    _needs(
        "Throttle",
        "shutdown by ssh, or by redfish with powerCapWatts",
        f"({_BY_SSH}) || (has(self.redfish) && has(self.redfish.powerCapWatts) && "
        + " && ".join(f"!has(self.{name})" for name in _BESIDE_REDFISH)
        + ")",
        lambda self: (
            _by_ssh(self)
            or (
                (self["redfish"] or {}).get("powerCapWatts")
                and not any(self[name] for name in _BESIDE_REDFISH)
            )
        ),
    ),
)
