"""PowerProfile: a hardware model's watts and times."""

from pydantic import Field

from wattnap.api.base.fields import Duration, Watts, is_positive
from wattnap.api.base.model import Check, Column, Kind, Model, Status
from wattnap.api.v1alpha1.depths import REST_CHECKS, RestSpec
from wattnap.api.v1alpha1.measured import Measured
from wattnap.api.v1alpha1.meter import PrometheusMeter
from wattnap.core.model.profile import CURVE_POINTS


class ProfileSpec(Model):
    """A hardware model's watts in each state, and its boot and shutdown times."""

    off_watts: Watts = Field(0, description="The draw when off, which is mostly the BMC's.")
    idle_watts: Watts = Field(description="The draw when running no workload.")
    busy_watts: Watts = Field(description="The draw at full load.")
    boot_watts: Watts | None = Field(None, description="While booting. By default busyWatts.")
    shutdown_watts: Watts | None = Field(
        None, description="While shutting down. By default idleWatts."
    )
    boot_time: Duration = Field("3m", description="From power-on until the node is Ready.")
    shutdown_time: Duration = Field("30s", description="From the request until the power is off.")
    load_curve: list[Watts] | None = Field(
        None,
        min_length=CURVE_POINTS,
        max_length=CURVE_POINTS,
        description="The draw at 0%, 10%, ... 100% CPU load. By default a straight line.",
    )
    speed: float | None = Field(
        None,
        gt=0,
        le=1e12,
        description="The work that one logical CPU does in a second, on any scale that all "
        "profiles share, such as SPECpower's ssj_ops.",
    )
    prometheus: PrometheusMeter | None = Field(
        None, description="Meters the devices of this profile, in place of their BMCs."
    )
    hibernate: RestSpec | None = Field(None, description="For the depth Hibernate (ACPI S4).")
    suspend: RestSpec | None = Field(None, description="For the depth Suspend (ACPI S3).")
    throttle: RestSpec | None = Field(None, description="For the depth Throttle.")

    checks = (
        *REST_CHECKS,
        Check(
            "idleWatts",
            "must be more than offWatts",
            "self.idleWatts > self.offWatts",
            lambda self: self["idleWatts"] > self["offWatts"],
        ),
        Check(
            "busyWatts",
            "must be at least idleWatts",
            "self.busyWatts >= self.idleWatts",
            lambda self: self["busyWatts"] >= self["idleWatts"],
        ),
        is_positive("bootTime"),
        Check(
            "loadCurve",
            "must never fall",
            "!has(self.loadCurve) || self.loadCurve.isSorted()",
            lambda self: not self["loadCurve"] or self["loadCurve"] == sorted(self["loadCurve"]),
        ),
        Check(
            "loadCurve",
            "must start at idleWatts and end at busyWatts",
            "!has(self.loadCurve) || size(self.loadCurve) != 11 || "
            "(self.loadCurve[0] == self.idleWatts && self.loadCurve[10] == self.busyWatts)",
            lambda self: (
                not (curve := self["loadCurve"])
                or (curve[0], curve[-1]) == (self["idleWatts"], self["busyWatts"])
            ),
        ),
    )


class ProfileStatus(Status):
    """A profile's break-even time, and what was measured of its devices."""

    break_even_time: str | None = Field(
        None, description="The shortest idle gap in which powering off saves energy."
    )
    measured: Measured | None = Field(None, description="The medians of what its devices learned.")


PROFILE = Kind(
    "PowerProfile",
    "powerprofiles",
    "The watts and times of one hardware model.",
    ProfileSpec,
    ProfileStatus,
    (
        Column("Idle-Watts", "number", ".spec.idleWatts"),
        Column("Busy-Watts", "number", ".spec.busyWatts"),
        Column("Boot", "string", ".spec.bootTime"),
        Column("Break-Even", "string", ".status.breakEvenTime"),
        Column("Measured", "integer", ".status.measured.devices"),
        Column("Measured-Idle", "number", ".status.measured.loadCurve[0]", wide=True),
        Column("Measured-Busy", "number", ".status.measured.loadCurve[10]", wide=True),
    ),
)
