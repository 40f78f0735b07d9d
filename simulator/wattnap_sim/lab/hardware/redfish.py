"""The Redfish documents of a simulated BMC, with the false readings that faults ask for."""

from collections.abc import Collection, Iterable
from typing import Any

from wattnap_sim.lab.hardware.machine import Machine

SYSTEM = "/Systems/1"
CHASSIS = "/Chassis/1"
SESSIONS = "/SessionService/Sessions"
RESET = f"{SYSTEM}/Actions/ComputerSystem.Reset"
SESSION_TIMEOUT_SECONDS = 300

_Document = dict[str, Any]
_HEALTHY = {"State": "Enabled", "Health": "OK"}


def reset_types(machine: Machine) -> list[str]:
    """Return the ResetType values that the machine's BMC allows."""
    graceful = [] if machine.faults.no_graceful_shutdown else ["GracefulShutdown"]
    return ["On", *graceful, "ForceOff"]


def document(machine: Machine, root: str, path: str, sessions: Collection[str]) -> _Document | None:
    """Return the resource at `root + path`, or None.

    `sessions` are the paths of the open sessions.
    """

    def link(target: str) -> _Document:
        return {"@odata.id": root + target}

    def resource(schema: str, version: str, **fields: Any) -> _Document:
        identity = {"Id": path.rpartition("/")[2] or "RootService", "Name": schema}
        kind = {"@odata.type": f"#{schema}.{version}.{schema}"}
        return link(path or "/") | kind | identity | fields

    def collection(schema: str, members: Iterable[str]) -> _Document:
        links = [link(member) for member in members]
        return link(path) | {
            "@odata.type": f"#{schema}Collection.{schema}Collection",
            "Name": f"{schema} collection",
            "Members": links,
            "Members@odata.count": len(links),
        }

    faults = machine.faults
    power_state = faults.reported_power or ("On" if machine.powered else "Off")
    match path:
        case "":
            return resource(
                "ServiceRoot",
                "v1_5_0",
                RedfishVersion="1.6.0",
                Systems=link("/Systems"),
                Chassis=link("/Chassis"),
                SessionService=link("/SessionService"),
                Links={"Sessions": link(SESSIONS)},
            )
        case "/SessionService":
            return resource(
                "SessionService",
                "v1_1_0",
                SessionTimeout=SESSION_TIMEOUT_SECONDS,
                Sessions=link(SESSIONS),
            )
        case "/SessionService/Sessions":
            return collection("Session", sessions)
        case "/Systems":
            return collection("ComputerSystem", [SYSTEM])
        case "/Chassis":
            return collection("Chassis", [CHASSIS])
        case "/Systems/1":
            reset = {
                "target": root + RESET,
                "ResetType@Redfish.AllowableValues": reset_types(machine),
            }
            return resource(
                "ComputerSystem",
                "v1_5_0",
                Manufacturer="Wattnap",
                Model="Simulated server",
                PowerState=power_state,
                UUID=None if faults.no_uuid else faults.reported_uuid or machine.spec.uuid,
                Status=_HEALTHY,
                Actions={"#ComputerSystem.Reset": reset},
                Links={"Chassis": [link(CHASSIS)]},
            )
        case "/Chassis/1":
            return resource(
                "Chassis",
                "v1_7_0",
                ChassisType="RackMount",
                PowerState=power_state,
                Power=link(f"{CHASSIS}/Power"),
                Thermal=link(f"{CHASSIS}/Thermal"),
                Links={"ComputerSystems": [link(SYSTEM)]},
            )
        case "/Chassis/1/Power":
            meter: _Document = {"MemberId": "0", "PowerConsumedWatts": machine.read_meter()}
            meter["PowerLimit"] = {"LimitInWatts": machine.power_limit_watts}
            return resource(
                "Power", "v1_5_0", PowerControl=[link(f"{path}#/PowerControl/0") | meter]
            )
        case "/Chassis/1/Thermal":
            sensor = {
                "MemberId": "0",
                "Name": "Inlet Temp",
                "PhysicalContext": "Intake",
                "ReadingCelsius": machine.spec.inlet_celsius,
                "Status": _HEALTHY,
            }
            return resource(
                "Thermal", "v1_4_0", Temperatures=[link(f"{path}#/Temperatures/0") | sensor]
            )
    return resource("Session", "v1_1_0") if path in sessions else None
