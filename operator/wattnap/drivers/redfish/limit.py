"""A power cap, by the chassis's Power resource. A limit that someone else set is left alone."""

from typing import NamedTuple

from wattnap.drivers.base import DeclinedError, DriverError
from wattnap.drivers.redfish.documents import at, list_at, text_at
from wattnap.drivers.redfish.session import RefusedError, Session

_NO_CAP = 32767
"""What iDRAC9 shows where others show null."""
_HARMLESS = (None, "NoAction", "LogEventOnly")


class Limit(NamedTuple):
    """A chassis's power limit."""

    watts: object
    """None if there is no limit."""
    may_cut: bool
    """Whether the BMC may switch the machine off when it cannot keep to the limit."""
    etag: str | None


async def read_limit(session: Session, link: str) -> Limit:
    """Return the power limit in force."""
    power = await session.get(link)
    controls = list_at(power, "PowerControl")
    if not controls or (limit := at(controls[0], "PowerLimit")) is None:
        raise DriverError("the BMC offers no PowerLimit")
    watts = at(limit, "LimitInWatts")
    return Limit(
        None if watts in (0, _NO_CAP) else watts,
        at(limit, "LimitException") not in _HARMLESS,
        text_at(power, "@odata.etag"),
    )


async def set_limit(session: Session, link: str, watts: int, *, wanted: bool) -> None:
    """Set the limit to `watts` or lift it, and refuse to replace someone else's limit."""
    limit = await read_limit(session, link)
    if (limit.watts == watts) == wanted:
        return
    if not wanted:
        await _lift(session, link, limit)
        return
    if limit.watts is not None:
        raise DeclinedError("the BMC has a power limit that is not Wattnap's")
    if limit.may_cut:
        limit = await _disarm(session, link, limit)
    await _write(session, link, limit, LimitInWatts=watts)


async def _disarm(session: Session, link: str, limit: Limit) -> Limit:
    """Change the exception first and read it back: a BMC may apply just a part of a PATCH."""
    why = ""
    try:
        await _write(session, link, limit, LimitException="LogEventOnly")
    except RefusedError as error:
        why = f" ({error})"
    limit = await read_limit(session, link)
    if limit.may_cut:
        raise DeclinedError(f"the BMC keeps a LimitException that lets a cap cut the power{why}")
    return limit


async def _lift(session: Session, link: str, limit: Limit) -> None:
    try:
        # The schema gives null as the way to end capping.
        await _write(session, link, limit, LimitInWatts=None)
    except RefusedError as error:
        if error.status != 400:
            raise
        await _write(session, link, limit, LimitInWatts=_NO_CAP)


async def _write(session: Session, link: str, limit: Limit, **fields: object) -> None:
    await session.patch(link, {"PowerControl": [{"PowerLimit": fields}]}, limit.etag)
