"""One IPMI session. Its calls block. Section numbers are those of IPMI 2.0 and DCMI 1.5."""

import contextlib
import uuid
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from pyghmi.exceptions import IpmiException
from pyghmi.ipmi import command, sdr
from pyghmi.ipmi.private import constants
from pyghmi.ipmi.private import session as wire

from wattnap.drivers.base import DeclinedError, DriverError
from wattnap.drivers.ipmi.repository import GET_RECORD, PausedError, Walk
from wattnap.drivers.sensors import is_inlet, is_total_power

POWER_DOWN, POWER_UP, SOFT_SHUTDOWN = 0, 1, 5
_CHASSIS_STATUS = (0x00, 0x01)  # 28.2
_CHASSIS_CONTROL = (0x00, 0x02)  # 28.3
_SENSOR_READING = (0x04, 0x2D)  # 35.14
_SYSTEM_GUID = (0x06, 0x37)  # 22.14
_POWER_READING = (0x2C, 0x02)  # DCMI 6.6.1
_DCMI = 0xDC
_MEASURING = 0x40
_OPERATOR = 3
_NOT_ALLOWED = (0xC1, 0xCC, 0xD4)
_NO_ANSWER = 0xFFFF
_RECHECK_SECONDS = 0.05
_LOGIN_SECONDS = 12


def _briefly(wait: Callable[..., None]) -> Callable[..., None]:
    return lambda seconds, *rest, **named: wait(min(seconds, _RECHECK_SECONDS), *rest, **named)


# pyghmi sleeps through a reply that arrives before it has begun to wait, for up to a second. On a
# busy machine that is every other reply. All its waits are in loops, so they may end early.
if hasattr(wire, "_io_wait"):
    wire._io_wait = _briefly(wire._io_wait)


class RefusedError(DriverError):
    """The BMC answered, with a completion code other than 0."""


class _NotAllowedError(RefusedError, DeclinedError):
    """The code says that the BMC does not know the command, or that the user may not give it."""


class _Standard(command.Command):  # type: ignore[misc]
    walk: Walk

    def raw_command(self, netfn: int, command: int, *rest: Any, **named: Any) -> Any:
        send = partial(super().raw_command, netfn, command, *rest, **named)
        return self.walk.record(named["data"], send) if (netfn, command) == GET_RECORD else send()

    def get_event_constants(self) -> Any:
        # pyghmi would load a vendor's extensions, some of which log in to the BMC's web server.
        return constants


class Session:
    """A logged-in connection to one BMC, through pyghmi."""

    def __init__(self, host: str, port: int, username: str, password: str, walk: Walk) -> None:
        # pyghmi's own blocking login waits for ever after some lost or late replies.
        # It also files a session under the credentials as given and removes it under their bytes,
        # so with text, every later login would be handed the first, dead session.
        self._bmc = _Standard(
            host,
            username.encode(),
            password.encode(),
            port=port,
            privlevel=_OPERATOR,
            onlogon=lambda *_: None,
        )
        self._bmc.walk = walk
        line, deadline = self._bmc.ipmi_session, monotonic() + _LOGIN_SECONDS
        while line.logging and monotonic() < deadline:
            wire.Session.wait_for_rsp(_RECHECK_SECONDS)
        if line.logging or not line.logged:
            cause = getattr(line, "errormsg", None) or "the BMC does not answer"
            line._mark_broken()  # Or the next login would be handed this one.
            raise IpmiException(cause)
        self._sensors: list[Any] | None = None

    def is_on(self) -> bool:
        """Return whether the chassis has power."""
        return bool(self._ask(_CHASSIS_STATUS)[0] & 1)

    def control(self, action: int) -> None:
        """Send a Chassis Control command, such as POWER_UP."""
        self._ask(_CHASSIS_CONTROL, action)

    def guid(self) -> str | None:
        """Return the system's GUID, or None if the BMC gives none.

        It is read in SMBIOS's byte order, which most BMCs use in place of IPMI's own.
        """
        with contextlib.suppress(RefusedError, ValueError):
            return str(uuid.UUID(bytes_le=self._ask(_SYSTEM_GUID)))
        return None

    def watts(self) -> float | None:
        """Return the draw by DCMI, else by a sensor of the total power, else None."""
        with contextlib.suppress(RefusedError):
            reply = self._ask(_POWER_READING, _DCMI, 1, 0, 0)
            if len(reply) >= 18 and reply[17] & _MEASURING:
                return int.from_bytes(reply[1:3], "little")
        return self._sensor("W", is_total_power)

    def inlet_celsius(self) -> float | None:
        """Return the reading of the inlet's temperature sensor, or None."""
        return self._sensor("°C", is_inlet)

    def close(self) -> None:
        """Log out of the BMC."""
        self._bmc.ipmi_session.logout()

    def discard(self) -> None:
        """Keep pyghmi from handing this session to the next login."""
        self._bmc.ipmi_session._mark_broken()

    def _sensor(self, unit: str, fits: Callable[[str], bool]) -> float | None:
        if self._sensors is None:
            self._sensors = self._read_repository()
        for sensor in self._sensors:
            if sensor.unit_suffix == unit and fits(sensor.name):
                reply = self._ask(_SENSOR_READING, sensor.sensor_number, lun=sensor.sensor_lun)
                value: float | None = sensor.decode_sensor_reading(self._bmc, reply).value
                return value
        return None

    def _read_repository(self) -> list[Any]:
        try:
            repository = sdr.SDR(self._bmc)
        except PausedError:
            raise
        except Exception:
            self._sensors = []  # A repository that cannot be read gets one try a session.
            self._bmc.walk.forget()  # It may have changed between two parts of the walk.
            raise
        self._bmc.walk.forget()
        return [repository.sensors[number] for number in repository.get_sensor_numbers()]

    def _ask(self, request: tuple[int, int], *data: int, lun: int = 0) -> bytes:
        reply = self._bmc.raw_command(*request, data=data, rslun=lun)
        if "error" not in reply:
            return bytes(reply["data"])
        if reply.get("code", _NO_ANSWER) == _NO_ANSWER:
            raise DriverError("the BMC does not answer")
        kind = _NotAllowedError if reply["code"] in _NOT_ALLOWED else RefusedError
        raise kind(f"the BMC refused: {reply['error']}")
