"""A power cap, by the chassis's Power resource. A limit that someone else set is left alone."""

from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish.documents import at, list_at, text_at
from wattnap.drivers.redfish.session import Session


async def read_limit(session: Session, link: str) -> tuple[object, str | None]:
    """Return the power limit in force, and the resource's ETag."""
    power = await session.get(link)
    controls = list_at(power, "PowerControl")
    if not controls or at(controls[0], "PowerLimit") is None:
        raise DriverError("the BMC offers no PowerLimit")
    return at(controls[0], "PowerLimit", "LimitInWatts") or None, text_at(power, "@odata.etag")


async def set_limit(session: Session, link: str, watts: int, *, wanted: bool) -> None:
    """Set the limit to `watts` or lift it, and refuse to replace someone else's limit."""
    limit, etag = await read_limit(session, link)
    if (limit == watts) == wanted:
        return
    if wanted and limit is not None:
        raise DriverError("the BMC has a power limit that is not Wattnap's")
    # The schema gives null as the way to end capping.
    body = {"PowerControl": [{"PowerLimit": {"LimitInWatts": watts if wanted else None}}]}
    await session.patch(link, body, etag)
