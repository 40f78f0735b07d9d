"""PowerDevice: one machine, and how to switch it. Its status is the operator's durable state."""

from typing import Literal, get_args

from pydantic import Field

from wattnap.api.base.fields import Duration, Name
from wattnap.api.base.model import Check, Column, Kind, Model, Status
from wattnap.api.v1alpha1.depths import DEPTH_CHECKS, DepthName
from wattnap.api.v1alpha1.driver_roles import (
    INSIDE_DRIVERS,
    METER_DRIVERS,
    OUTLET_DRIVERS,
    ROLE_CHECKS,
    SHUTDOWN_DRIVERS,
    WAKE_DRIVERS,
    Use,
)
from wattnap.api.v1alpha1.drivers import (
    DRIVER_SPECS,
    AmtSpec,
    DriverSpec,
    HomeAssistantSpec,
    HttpSpec,
    IpmiSpec,
    JobSpec,
    MaasSpec,
    Metal3Spec,
    MqttSpec,
    OutletSpec,
    ProxmoxSpec,
    RedfishSpec,
    SnmpSpec,
    SshSpec,
    TalosSpec,
    WakeOnLanSpec,
)
from wattnap.api.v1alpha1.measured import StoredFit
from wattnap.api.v1alpha1.meter import PrometheusMeter
from wattnap.api.v1alpha1.wake_test import WakeTestStatus

_FOR_EQUIPMENT = ("alwaysOn", "offDelay", "pool")


class DeviceSpec(Model):
    """A machine's node, its drivers, its depths of sleep and its dependencies."""

    node_name: Name | None = Field(
        None,
        description="The Node that runs on it, unless it is other equipment. It cannot be changed.",
        # The stored state is about that node, which would be left asleep.
        json_schema_extra={
            "x-kubernetes-validations": [
                {"rule": "self == oldSelf", "message": "cannot be changed; make a new PowerDevice"}
            ]
        },
    )
    profile: Name | None = Field(
        None, description="Its PowerProfile. Without one, a two-socket server is assumed."
    )
    redfish: RedfishSpec | None = Field(None, description="Its BMC, by Redfish.")
    ipmi: IpmiSpec | None = Field(None, description="Its BMC, by IPMI over LAN.")
    wake_on_lan: WakeOnLanSpec | None = Field(
        None, alias="wakeOnLAN", description="Wakes it with a magic packet."
    )
    ssh: SshSpec | None = Field(None, description="Shuts it down from inside.")
    http: HttpSpec | None = Field(None, description="Its outlet on a PDU or smart plug.")
    metal3: Metal3Spec | None = Field(None, description="Its BareMetalHost.")
    amt: AmtSpec | None = Field(None, description="Its Intel AMT.")
    talos: TalosSpec | None = Field(None, description="Shuts it down through Talos' API.")
    home_assistant: HomeAssistantSpec | None = Field(
        None, description="Its outlet, through Home Assistant."
    )
    mqtt: MqttSpec | None = Field(None, description="Its plug, through an MQTT broker.")
    snmp: SnmpSpec | None = Field(None, description="Its outlet on a PDU, by SNMP.")
    proxmox: ProxmoxSpec | None = Field(None, description="What it is in Proxmox VE.")
    maas: MaasSpec | None = Field(None, description="Its machine in MAAS.")
    job: JobSpec | None = Field(None, description="A Job of your own that switches it.")
    use: Use = Field(Use(), description="Which of several drivers does what.")
    sleep_depths: list[DepthName] = Field(
        ["PowerOff"],
        min_length=1,
        max_length=4,
        description="Any of PowerOff, Hibernate, Suspend and Throttle, to choose among.",
    )
    depends_on: list[Name] = Field(
        [], max_length=32, description="PowerDevices that must be on and ready before it is."
    )
    always_on: bool = Field(
        False, description="Never switch this equipment off: a BMC or an unmanaged node needs it."
    )
    off_delay: Duration | None = Field(
        None,
        description="How long this equipment stays on once nothing needs it. "
        "By default the idle timeout of its pool's policy.",
    )
    pool: Name | None = Field(
        None,
        description="The PowerPool whose mode governs this equipment. "
        "By default those of the nodes that depend on it.",
    )

    checks = (
        Check(
            "nodeName",
            "cannot be added or removed later",
            "has(self.nodeName) == has(oldSelf.nodeName)",
            lambda self: True,  # A file has no earlier version.
        ),
        Check(
            "alwaysOn",
            "alwaysOn, offDelay and pool are for equipment, which has no nodeName",
            "!has(self.nodeName) || !(self.alwaysOn || has(self.offDelay) || has(self.pool))",
            lambda self: not (self["nodeName"] and any(map(self.get, _FOR_EQUIPMENT))),
        ),
        *ROLE_CHECKS,
        *DEPTH_CHECKS,
    )

    @property
    def drivers(self) -> dict[str, DriverSpec]:
        """The drivers that the device has, by their names."""
        return {name: spec for name, field in _DRIVER_FIELDS if (spec := getattr(self, field))}

    @property
    def wake_driver(self) -> str | None:
        """The name of the driver that powers the machine on."""
        return self.use.wake or self._first(*WAKE_DRIVERS)

    @property
    def shutdown_driver(self) -> str:
        """The name of the driver that shuts the machine down. An outlet is the last resort."""
        graceful = [name for name in SHUTDOWN_DRIVERS if name not in OUTLET_DRIVERS]
        own = self.wake_driver if self.wake_driver in graceful else None
        return (
            self.use.shutdown
            or self._first(*INSIDE_DRIVERS, own, *graceful, self.wake_driver)
            or "http"
        )

    @property
    def meter(self) -> str | None:
        """The name of the driver that reads the watts. Not every outlet can."""
        blind = {name for name, outlet in self.outlets.items() if not outlet.metered}
        return self.use.meter or self._first(*(n for n in METER_DRIVERS if n not in blind))

    @property
    def holds_desired_state(self) -> bool:
        """Whether a request to power off stands until it is withdrawn."""
        return self.metal3 is not None

    @property
    def outlets(self) -> dict[str, OutletSpec]:
        """Those of its drivers that switch an outlet."""
        return {name: spec for name, spec in self.drivers.items() if isinstance(spec, OutletSpec)}

    @property
    def reported_uuids(self) -> list[str]:
        """The UUIDs that its BMCs are declared to report in place of the machine's own."""
        bmcs = (self.redfish, self.ipmi, self.amt)
        return [bmc.reported_uuid for bmc in bmcs if bmc and bmc.reported_uuid]

    @property
    def switches(self) -> str:
        """A description of what the drivers switch. A wake test holds only as long as this does."""
        drivers = self.drivers
        deepest = next(depth for depth in get_args(DepthName) if depth in self.sleep_depths)
        down = f"{deepest} by {drivers[self.shutdown_driver].target}"
        return f"{down}, wake by {drivers[self.wake_driver].target}" if self.wake_driver else down

    def _first(self, *names: str | None) -> str | None:
        drivers = self.drivers
        return next((name for name in names if name in drivers), None)

    prometheus: PrometheusMeter | None = Field(
        None, description="Meters it, in place of its BMC and of its profile's query."
    )
    prometheus_series: str | None = Field(
        None,
        min_length=1,
        max_length=512,
        description="The value of the query's label that means this machine. By default nodeName.",
    )


_FIELD_NAMES = {field.alias: name for name, field in DeviceSpec.model_fields.items()}
_DRIVER_FIELDS = [(driver, _FIELD_NAMES[driver]) for driver in DRIVER_SPECS]


class Eviction(Model):
    """A record of how many pods were evicted from the node, and when."""

    time: str = Field(description="When the drain began.")
    pods: int = Field(description="How many pods it was to move.")


class DraDeviceStatus(Model):
    """A device of one of the node's ResourceSlices."""

    driver: str = Field(description="The name of its DRA driver.")
    attributes: dict[str, str] = Field(description="Each value follows its type, as in int:8.")
    capacity: dict[str, str] = Field(description="Each value is a quantity.")


class PendingShutdownStatus(Model):
    """The requests to shut down that may still take effect."""

    requests: int = Field(description="How many were sent.")
    sent_at: str = Field(description="When the last of them was sent.")
    late_seconds: float = Field(description="The pool's lateShutdownTimeout at that time.")
    timeout_seconds: float = Field(description="The pool's shutdownTimeout at that time.")


class DeviceStatus(Status):
    """A device's phase and watts, and the state from which the operator resumes after a restart."""

    phase: Literal["Awake", "Draining", "Stopping", "Asleep", "Waking", "Failed"] | None = Field(
        None, description="Where the machine is in its cycle."
    )
    reason: str | None = Field(None, description="A code for why it is there.")
    message: str | None = Field(None, description="The reason in words.")
    pool: str | None = Field(None, description="The PowerPool that selects its node.")
    power: str | None = Field(None, description="Powered, Unpowered or Unknown, by its BMC.")
    watts: float | None = Field(None, description="What it draws.")
    watts_source: str | None = Field(None, description="Measured or Modelled.")
    since: str | None = Field(None, description="When it entered the phase.")
    woke_at: str | None = Field(None, description="When it last finished waking.")
    attempts: int | None = Field(None, description="Power commands sent in this phase.")
    commanded_at: str | None = Field(None, description="When the last of them was sent.")
    failures: int | None = Field(None, description="Sleeps and wakes that failed in a row.")
    retry_at: str | None = Field(None, description="When the back-off after a failure ends.")
    boot_id: str | None = Field(None, description="The node's boot ID before it slept.")
    pending_shutdown: PendingShutdownStatus | None = Field(
        None, description="While this is set, the node does not return to service."
    )
    resources: dict[str, int] | None = Field(
        None, description="The node's extended resources, as last reported above zero."
    )
    from_drivers: dict[str, int] | None = Field(
        None, description="The node's attach limits, storage capacity and devices before it slept."
    )
    dra_devices: list[DraDeviceStatus] | None = Field(
        None, description="The node's DRA devices before it slept, unless it had more than 256."
    )
    taints: list[str] | None = Field(None, description="Keys of its taints before its last boot.")
    new_taints: list[str] | None = Field(None, description="Keys of those gained since, at boot.")
    startup_taints: list[str] | None = Field(
        None, description="Keys of the taints that it was seen to lose soon after a boot."
    )
    draining: list[str] | None = Field(None, description="UIDs of the pods that a drain moves.")
    depth: str | None = Field(None, description="How deep this sleep is, unless it is PowerOff.")
    slept_seconds: list[float] | None = Field(None, description="Its last sleeps, to pick a depth.")
    test: WakeTestStatus | None = Field(None, description="The last wake test.")
    proven_address: str | None = Field(None, description="The address of the last passed test.")
    evictions: list[Eviction] | None = Field(None, description="The last hour's drains.")
    shutdowns: list[str] | None = Field(None, description="Recent ones, for maxCyclesPerDay.")
    meter_problem: str | None = Field(None, description="Why its watts are not measured.")
    learned: StoredFit | None = Field(None, description="What its readings have shown.")


DEVICE = Kind(
    "PowerDevice",
    "powerdevices",
    "One machine, and how to switch its power.",
    DeviceSpec,
    DeviceStatus,
    (
        Column("Node", "string", ".spec.nodeName"),
        Column("Pool", "string", ".status.pool"),
        Column("Phase", "string", ".status.phase"),
        Column("Reason", "string", ".status.reason"),
        Column("Watts", "number", ".status.watts"),
        Column("Depth", "string", ".status.depth", wide=True),
        Column("Test", "string", ".status.test.result", wide=True),
        Column("Message", "string", ".status.message", wide=True),
    ),
)
