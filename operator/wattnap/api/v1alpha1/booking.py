"""Booking: an application's claim on nodes or devices, with an expiry."""

from typing import Literal

from pydantic import Field

from wattnap.api.base.fields import Count, Duration, Name, is_positive
from wattnap.api.base.model import Check, Column, Kind, Model, Status
from wattnap.api.v1alpha1.series import Instant


class BookingSpec(Model):
    """The nodes or devices that a Booking asks for, and for how long."""

    pool: Name = Field(description="The PowerPool that serves and bounds it.")
    nodes: int | None = Field(None, ge=0, le=100_000, description="How many of its nodes.")
    devices: list[Name] | None = Field(
        None, min_length=1, max_length=500, description="Or these PowerDevices, by name."
    )
    start: Instant | None = Field(
        None, description="When they are to be ready. By default at once."
    )
    duration: Duration = Field("1h", description="How long, from start or else from creation.")
    lease_duration: Duration | None = Field(
        None, description="It also ends when renewTime grows this old."
    )
    renew_time: Instant | None = Field(None, description="Its owner's last sign of life.")
    exclusive: bool = Field(False, description="Taints its nodes, to keep other pods off them.")

    checks = (
        Check(
            "nodes",
            "give exactly one of nodes and devices",
            "has(self.nodes) != has(self.devices)",
            lambda self: (self["nodes"] is None) != (self["devices"] is None),
        ),
        is_positive("duration"),
        is_positive("leaseDuration"),
    )


class BookingLimits(Model):
    """The most nodes and the longest time that a pool allows a Booking, or a namespace."""

    max_nodes: Count = Field("100%", description="The most nodes in one booking. 0 refuses all.")
    max_duration: Duration = Field("24h", description="The longest booking.")
    max_nodes_per_namespace: Count | None = Field(
        None,
        description="The most nodes that the bookings of one namespace hold at a time. "
        "A percentage rounds down. By default there is no limit.",
    )


class BookingStatus(Status):
    """The nodes that a Booking was given, and which of them are ready."""

    phase: Literal["Scheduled", "Pending", "Ready", "Expired", "Refused"] | None = Field(
        None, description="Pending while some of what it asks for is not ready."
    )
    nodes: list[str] | None = Field(None, description="The nodes given to it, ready or not.")
    ready_nodes: list[str] | None = Field(None, description="Those that take pods now.")
    ready_devices: list[str] | None = Field(None, description="The PowerDevices that are ready.")
    ready: int | None = Field(None, description="How many devices are ready.")
    label: str | None = Field(
        None, description="The key of the label, and if exclusive of the taint, on its nodes."
    )
    ends_at: str | None = Field(None, description="When it ends, unless renewed or extended.")
    break_even_time: str | None = Field(
        None, description="The shortest pause for which releasing any of its nodes saves energy."
    )


BOOKING = Kind(
    "Booking",
    "bookings",
    "Has nodes or devices powered and ready for a time.",
    BookingSpec,
    BookingStatus,
    (
        Column("Pool", "string", ".spec.pool"),
        Column("Nodes", "integer", ".spec.nodes"),
        Column("Up", "integer", ".status.ready"),
        Column("Phase", "string", ".status.phase"),
        Column("Ends", "string", ".status.endsAt"),
    ),
    namespaced=True,
)
