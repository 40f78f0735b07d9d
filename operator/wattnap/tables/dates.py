"""Reads dates and times with dateutil, and the zone that a column's title names.

dateutil decides day or month first for each value alone. Here the whole column decides, and where
it cannot, the user does.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from wattnap.tables.numbers import TwoMeaningsError

# Each abbreviation, with the zone whose clocks it describes and its hours ahead of UTC.
_EUROPE = {
    **dict.fromkeys(("CET", "MEZ"), ("Europe/Brussels", 1)),
    **dict.fromkeys(("CEST", "MESZ"), ("Europe/Brussels", 2)),
    "EET": ("Europe/Helsinki", 2),
    "EEST": ("Europe/Helsinki", 3),
    "WET": ("Europe/Lisbon", 0),
    "WEST": ("Europe/Lisbon", 1),
    "BST": ("Europe/London", 1),
}
_AMERICA = {"E": "New_York", "C": "Chicago", "M": "Denver", "P": "Los_Angeles"}
_FOLLOW_THE_CLOCKS = {name: zone for name, (zone, _) in _EUROPE.items()} | {
    f"{letter}{kind}T": f"America/{city}" for letter, city in _AMERICA.items() for kind in "DP"
}
_STANDARD_HOURS = {"EST": -5, "CST": -6, "MST": -7, "PST": -8, "JST": 9, "AEST": 10}
_GERMAN = "Januar Februar Mär,Mrz,März April Mai Juni Juli August Sept Okt,Oktober Nov Dez,Dezember"
_COMPACT = re.compile(
    r"(19[7-9]\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)[T:]?([0-2]\d)(?:([0-5]\d)([0-5]\d)?)?(?!\d)"
)
_EPOCH = re.compile(r"(\d{9,10})(\d{3})?(\.\d*)?", re.ASCII)
_CLOCK = re.compile(r"(\D*\d.*?[ T])(\d\d?)[:.]([0-5]\d)(?:[:.]([0-5]\d(?:[.,]\d+)?))?(\D.*)?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)(?![\d/.-])")
_DEFAULTS = datetime.fromisoformat("2001-01-01"), datetime.fromisoformat("2004-03-03")
_YEARS = range(1970, 2200)
_EXAMPLE = "is not a time such as 2026-01-31 14:00 or 2026-01-31T14:00:00+01:00"


class _Names(parser.parserinfo):
    MONTHS = [
        (*english, *german.split(","))  # type: ignore[misc]
        for english, german in zip(parser.parserinfo.MONTHS, _GERMAN.split(), strict=True)
    ]


_PARSER = parser.parser(_Names())


def is_compact(text: str) -> bool:
    """Return whether the text begins with a date and an hour in digits alone, as 2026013114."""
    return _COMPACT.match(text) is not None


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Return the order of day and month in the first date like 31/01/2026 that shows it."""
    for found in (each for text in texts for each in _YEAR_LAST.finditer(text)):
        if found[2] != "." and max(int(found[1]), int(found[3])) > 12:
            return int(found[1]) > 12
    return None


def moment(text: str, day_first: bool | None = None) -> datetime:
    """Parse a date, with or without a time, or a count of seconds or milliseconds since 1970.

    The result is naive unless the text has a zone. A ValueError's cause reads on from the text.
    Without `day_first`, a date such as 01/02/2026 raises TwoMeaningsError.
    """
    text = text[:80].upper()
    if found := _COMPACT.match(text):
        text = "{}-{}-{} {}:{}:{}".format(*found.groups("00")) + text[found.end() :]
    elif found := _EPOCH.fullmatch(text):
        return _checked(datetime.fromtimestamp(int(found[1]), UTC))
    if not (found := _CLOCK.fullmatch(text)):
        return _checked(parse_day(text, day_first))
    # The parser is slow, so it gets each day only once, at midnight or noon. It knows no 24:00.
    day, hours, minutes, seconds, rest = found.groups("")
    twelve = bool(re.match(r" ?[AP]\.?M?\b", rest))
    start = parse_day(f"{day}{'12' if twelve else '00'}:00{rest}", day_first)
    clock = int(hours) % 12 if twelve else int(hours), int(minutes), seconds.replace(",", ".") or 0
    since = timedelta(hours=clock[0], minutes=clock[1], seconds=float(clock[2]))
    if start.hour % 12 or start.minute or since > timedelta(days=1) or int(hours) > 24:
        raise ValueError(_EXAMPLE)
    return _checked(_checked(start, in_force=False) + since)


@lru_cache(maxsize=4096)
def parse_day(text: str, day_first: bool | None) -> datetime:
    """Parse a text in capitals with dateutil, and remember the result."""
    # To dateutil, as to POSIX, UTC+1 is behind UTC.
    text = re.sub(r"[()]|(UTC|GMT) ?(?=[-+])", " ", re.sub(r"(?<=\d\.) (?=\d)", "", text))
    if found := _YEAR_LAST.search(text):
        own = found[2] == "." or day_comes_first([found[0]])
        if own is None and day_first is None and int(found[1]) != int(found[3]):
            raise TwoMeaningsError("may have the day or the month first")
        day_first = own if found[2] == "." or day_first is None else day_first
        if int(found[3 if day_first else 1]) > 12:
            first = "month" if day_first else "day"
            raise ValueError(f"has the {first} first, unlike the other dates or the option")
    try:
        one, other = (
            _PARSER.parse(text, default, tzinfos=_zone, dayfirst=bool(found and day_first))
            for default in _DEFAULTS
        )
    except KeyError:
        raise ValueError("has a zone's abbreviation; write its offset, as in +01:00") from None
    except (ValueError, ArithmeticError):
        raise ValueError(_EXAMPLE) from None
    if one != other:
        raise ValueError("lacks the year, the month or the day")
    return one


def _zone(name: str | None, seconds: int | None) -> tzinfo | None:
    if seconds is not None:
        return timezone(timedelta(seconds=seconds))
    return timezone(timedelta(hours=_EUROPE[name][1]), name) if name else None


def _checked(time: datetime, *, in_force: bool = True) -> datetime:
    if time.year not in _YEARS:
        raise ValueError(f"is not from {_YEARS[0]} to {_YEARS[-1]}")
    # People write CET all year round, and some mean the summer time by it.
    if in_force and (name := time.tzname()) in _EUROPE:
        walls = (time.replace(tzinfo=ZoneInfo(_EUROPE[name][0]), fold=fold) for fold in (0, 1))
        if all(wall.utcoffset() != time.utcoffset() for wall in walls):
            raise ValueError(f"is in doubt: {name} is not in force on that day; write the offset")
    return time


@lru_cache(maxsize=256)
def zone_in(title: str) -> tzinfo | None:
    """Return the zone that a column's title names, or None, or raise ValueError.

    CET there stands for CET and CEST. MST and its like are standard time all year.
    """
    if named := re.search(
        r"\b(Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[-\w/]+", title
    ):
        if named[0] not in available_timezones():
            raise ValueError(f"{named[0][:80]!r} is not an IANA time zone")
        return ZoneInfo(named[0])
    text = re.sub("(?<=[a-z])(?=[A-Z])", " ", title).upper()
    if found := re.search(r"(?<![A-Z])(?:UTC|GMT)(?: ?([-+])([01]?\d):?([0-5]\d)?(?!\d))?", text):
        shift = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-shift if found[1] == "-" else shift)
    words = re.findall("[A-Z]+", text)
    if zone := next(filter(None, map(_FOLLOW_THE_CLOCKS.get, words)), None):
        return ZoneInfo(zone)
    hours = next(filter(None, map(_STANDARD_HOURS.get, words)), None)
    return timezone(timedelta(hours=hours)) if hours else None
