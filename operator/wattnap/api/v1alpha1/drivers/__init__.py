"""The fields by which each driver reaches its device. None holds a credential or a command."""

from collections.abc import Mapping

from wattnap.api.v1alpha1.drivers.bmcs import AmtSpec, IpmiSpec, RedfishSpec
from wattnap.api.v1alpha1.drivers.fields import DriverSpec, Role, Target
from wattnap.api.v1alpha1.drivers.machines import SshSpec, TalosSpec, WakeOnLanSpec
from wattnap.api.v1alpha1.drivers.outlets import (
    HomeAssistantSpec,
    HttpSpec,
    MqttSpec,
    OutletSpec,
    SnmpSpec,
)
from wattnap.api.v1alpha1.drivers.platforms import JobSpec, MaasSpec, Metal3Spec, ProxmoxSpec

__all__ = [
    "DRIVER_SPECS",
    "AmtSpec",
    "DriverSpec",
    "HomeAssistantSpec",
    "HttpSpec",
    "IpmiSpec",
    "JobSpec",
    "MaasSpec",
    "Metal3Spec",
    "MqttSpec",
    "OutletSpec",
    "ProxmoxSpec",
    "RedfishSpec",
    "Role",
    "SnmpSpec",
    "SshSpec",
    "TalosSpec",
    "Target",
    "WakeOnLanSpec",
]

DRIVER_SPECS: Mapping[str, type[DriverSpec]] = {
    "redfish": RedfishSpec,
    "ipmi": IpmiSpec,
    "amt": AmtSpec,
    "metal3": Metal3Spec,
    "proxmox": ProxmoxSpec,
    "maas": MaasSpec,
    "job": JobSpec,
    "http": HttpSpec,
    "homeAssistant": HomeAssistantSpec,
    "mqtt": MqttSpec,
    "snmp": SnmpSpec,
    "wakeOnLAN": WakeOnLanSpec,
    "ssh": SshSpec,
    "talos": TalosSpec,
}
"""Each driver's fields, by its name in a PowerDevice. Where several could serve, the first does."""
