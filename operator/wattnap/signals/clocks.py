"""Turns the wall-clock times of a file into instants, across the changes of the clocks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wattnap.signals.contents import FileError, Request, SeriesPoint


class Row(NamedTuple):
    """One value of a file with its wall-clock times, before the zone is applied."""

    place: str
    start: datetime
    end: datetime | None
    value: float | None


def to_points(rows: Sequence[Row], zone: tzinfo | None, request: Request) -> list[SeriesPoint]:
    """Convert the rows' wall-clock times to instants.

    Times without an offset are in `zone`, the file's own, and only if it has none in the user's.
    """
    naive = next((row for row in rows if not row.start.tzinfo), None)
    if naive and not zone:
        if not request.time_zone:
            raise FileError(
                f"{naive.place}: {naive.start} has no time zone; "
                f"set {request.option('time-zone')} to one such as Europe/Berlin or UTC"
            )
        zone = ZoneInfo(request.time_zone)
    elif naive and request.time_zone:
        asked = ZoneInfo(request.time_zone)
        walls = (row.start for row in rows if not row.start.tzinfo)
        if zone and any(zone.utcoffset(t) != asked.utcoffset(t) for t in walls):
            request.notes.append(f"the file's times are in {zone}; {asked} only bounds the days")
    if naive:
        request.zones.add(str(zone))
    if rows and rows[0].start.replace(tzinfo=None) > rows[-1].start.replace(tzinfo=None):
        rows = rows[::-1]
    return list(_placed(rows, zone, request))


def _instants(stamp: datetime, zone: tzinfo | None) -> tuple[float, float]:
    """Equal but near a change: in order for a repeated time, and reversed for a skipped one."""
    stamp = stamp if stamp.tzinfo else stamp.replace(tzinfo=zone)
    return stamp.timestamp(), stamp.replace(fold=1).timestamp()


def _placed(rows: Sequence[Row], zone: tzinfo | None, request: Request) -> Iterator[SeriesPoint]:
    uses = Counter(row.start for row in rows if not row.start.tzinfo)
    seen: set[datetime] = set()
    for row in rows:
        start, second = _instants(row.start, zone)
        if start > second:
            if row.value is not None:
                raise FileError(
                    f"{row.place}: the clocks skip {row.start} in {zone}; is that the file's zone?"
                )
            continue
        if start < second and uses[row.start] == 1:
            if row.value is not None:
                request.notes.append(
                    f"{row.place} is left out: {row.start} comes twice in {zone}, "
                    "and the file has it once without saying which"
                )
            continue
        if start < second:
            start = second if row.start in seen else start
            seen.add(row.start)
        yield SeriesPoint(row.place, start, _end(row, start, zone, request), row.value)


def _end(row: Row, start: float, zone: tzinfo | None, request: Request) -> float | None:
    if (written := row.end) is None:
        return None
    # 00:59 and 00:59:59 name the last minute or second that belongs to the period.
    if row.start.minute % 15 == 0 and written.minute % 15 == 14 and written.second in (0, 59):
        written = written.replace(second=0) + timedelta(minutes=1)
    zone = zone or row.start.tzinfo
    end, other = _instants(written, zone)
    # Around a change of the clocks, each provider writes the end in a way of its own.
    if end != other or len(set(_instants(row.start, zone))) > 1:
        return None
    if end <= start:
        request.notes.append(f"{row.place} does not end after it starts, so its end is ignored")
        return None
    return end
