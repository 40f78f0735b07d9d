"""Reads dates and times as providers and spreadsheets write them.

Libraries for loose dates decide day or month first for each value alone. Here the whole column
decides, and where it cannot, the user does.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from wattnap.signals.contents import FileError, Request, shown

_MONTH_NAMES = "jan feb mar,mär,mrz apr may,mai jun jul aug sep oct,okt nov dec,dez"
_MONTHS = {
    name: number
    for number, names in enumerate(_MONTH_NAMES.split(), 1)
    for name in names.split(",")
}
# Each abbreviation, with the zone whose clocks it describes and its hours ahead of UTC.
ABBREVIATIONS = {
    **dict.fromkeys(("cet", "mez"), ("Europe/Brussels", 1)),
    **dict.fromkeys(("cest", "mesz"), ("Europe/Brussels", 2)),
    "eet": ("Europe/Helsinki", 2),
    "eest": ("Europe/Helsinki", 3),
    "wet": ("Europe/Lisbon", 0),
    "west": ("Europe/Lisbon", 1),
    "bst": ("Europe/London", 1),
}
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)([:.](?P<second>\d\d)([.,]\d+)?)? ?(?P<half>[ap])?\.?m?\.?"
)
_OFFSET = r"(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
_ZONE = rf" ?\(?(?P<zone>z|(utc|gmt)?({_OFFSET})?|{'|'.join(ABBREVIATIONS)})\)?"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|\d\d)",
    r"(?P<first>\d\d?)(/|-(?=\d+-\d{4}))(?P<then>\d\d?)[/-](?P<year>\d{4}|\d\d)",
    r"(?P<name>[a-zä]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    r"(?P<day>\d\d?)\.?[- ](?P<name>[a-zä]{3,9})\.?[- ](?P<year>\d{4}|\d\d)",
)
_STAMPS = [
    *(re.compile(rf"{date}((t|,? +){_CLOCK}{_ZONE})?", re.ASCII) for date in _DATES),
    re.compile(
        r"(?P<year>(19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)t?(?P<hour>\d\d)(?P<minute>\d\d)"
        rf"(?P<second>\d\d)?{_ZONE}",
        re.ASCII,
    ),
]
_EPOCH = re.compile(r"(\d{9,10})(\d{3})?(\.\d+)?", re.ASCII)
_SERIAL = re.compile(r"[3-7]\d{4}([.,]\d+)?", re.ASCII)
_SERIAL_ORIGIN = datetime.fromisoformat("1899-12-30")
_YEARS = range(1970, 2200)


def _match(text: str) -> re.Match[str] | None:
    return next(filter(None, (stamp.fullmatch(text.lower()) for stamp in _STAMPS)), None)


def is_stamp(text: str, *, serials: bool = False) -> bool:
    """Return whether the text looks like a date or a time stamp.

    `serials` admits a spreadsheet's day numbers, which look like any other number.
    """
    return bool(_match(text) or _EPOCH.fullmatch(text) or (serials and _SERIAL.fullmatch(text)))


def is_clock(text: str) -> bool:
    """Return whether the text is a time of day without a date."""
    return ":" in text and re.fullmatch(_CLOCK + _ZONE, text.lower()) is not None


def fixed_zone(text: str) -> timezone | None:
    """Parse a fixed offset such as `UTC`, `GMT+1`, `Z` or `-03:30`, or return None."""
    found = re.fullmatch(f"z|(utc|gmt)|(utc|gmt)?{_OFFSET}", text.lower())
    if not found or int(found["hours"] or 0) > 23:
        return None
    shift = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0) % 60)
    return timezone(-shift if found["sign"] == "-" else shift)


def read_stamps(cells: Sequence[tuple[str, str]], request: Request) -> list[datetime]:
    """Parse the time in each (place, text). A result is naive unless its text has a zone."""
    places = {text: place for place, text in reversed(cells)}
    matches = {text: _match(text) for _, text in cells}
    slashed = [
        (f"{places[text]}: {shown(text)}", int(found["first"]), int(found["then"]))
        for text, found in matches.items()
        if found and "first" in found.re.groupindex
    ]
    day_first = _day_first(slashed, request)
    stamps = {}
    for text, found in matches.items():
        try:
            stamp = _written(found.groupdict(), day_first) if found else _counted(text)
            if stamp.year not in _YEARS:
                raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")
        except (ValueError, OverflowError) as error:
            raise FileError(f"{places[text]}: {shown(text)} is not a time: {error}") from None
        stamps[text] = stamp
    return [stamps[text] for _, text in cells]


def _day_first(dates: list[tuple[str, int, int]], request: Request) -> bool:
    if request.date_order:
        return request.date_order == "DayFirst"
    days = next((where for where, first, _ in dates if first > 12), None)
    months = next((where for where, _, then in dates if then > 12), None)
    if days and months:
        raise FileError(f"{days} has the day first, but {months} has the month first")
    unsure = next((where for where, first, then in dates if first != then), None)
    if unsure and not (days or months):
        raise FileError(
            f"{unsure} may have the day or the month first; "
            f"set {request.option('date-order')} to DayFirst or MonthFirst"
        )
    return not months


def _counted(text: str) -> datetime:
    if found := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(int(found[1]), UTC)
    if _SERIAL.fullmatch(text):
        return _SERIAL_ORIGIN + timedelta(minutes=round(float(text.replace(",", ".")) * 1440))
    raise ValueError("write it like 2026-01-31 14:00 or 2026-01-31T14:00:00+01:00")


def _written(parts: dict[str, str], day_first: bool) -> datetime:
    if "first" in parts:
        day, month = (parts["first"], parts["then"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], parts.get("month") or str(_MONTHS.get(parts["name"][:3], 0))
    year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts.get("half") and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    days = int((hour, minute, second) == (24, 0, 0))
    wall = datetime(year, int(month), int(day), hour - 24 * days, minute, second)  # noqa: DTZ001
    wall += timedelta(days=days)
    return _in_zone(wall, parts["zone"]) if parts["zone"] else wall


def _in_zone(wall: datetime, name: str) -> datetime:
    if name not in ABBREVIATIONS:
        if (fixed := fixed_zone(name)) is None:
            raise ValueError("its offset is out of range")
        return wall.replace(tzinfo=fixed)
    zone, hours = ABBREVIATIONS[name]
    shift = timedelta(hours=hours)
    # People write CET all year round, and some mean the summer time by it.
    if all(wall.replace(tzinfo=ZoneInfo(zone), fold=f).utcoffset() != shift for f in (0, 1)):
        raise ValueError(f"{name.upper()} is not in force on that day; write the offset")
    return wall.replace(tzinfo=timezone(shift))
