"""The counts, sizes and durations in a table of jobs or nodes.

Each raises ValueError with a cause that reads on from the value.
"""

import re
from typing import NamedTuple

from wattnap.api.base.fields import seconds
from wattnap.tables import numbers

_SECONDS = {
    **dict.fromkeys(("ms", "millis", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
UNIT = "|".join(filter(None, _SECONDS)) + "|[kmgt]i?b|[kmgt]i|bytes|millicores"
"""Matches the units that a title, or a row below the titles, may give."""

_LARGEST = 1e15
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(?:(\d{1,7}):)?(\d\d?):(\d\d(?:[.,]\d+)?)")
_SIZE = re.compile(r"(.*?)\s*([KMGTP])(i?)B?", re.IGNORECASE)


class Style(NamedTuple):
    """What the file says about all the values of one column."""

    mark: str = ""
    """The decimal mark, once a value has needed it."""
    unit: str = ""


_UNSTATED = Style()


def number(text: str, style: Style = _UNSTATED) -> float:
    """Parse a number that is not negative."""
    if not 0 <= (value := numbers.number(text, style.mark)) < _LARGEST:
        raise ValueError("is negative" if value < 0 else "is too large")
    return value


def whole(text: str, style: Style = _UNSTATED) -> int:
    """Parse a count, in which 1,234 and 1.234 can only be thousands."""
    try:
        value = number(text, style)
    except numbers.TwoMeaningsError:
        value = number(re.sub("[.,]", "", text))
    if value % 1:
        raise ValueError("is not a whole number")
    return int(value)


def thousandths(text: str, style: Style = _UNSTATED) -> int:
    """Parse an amount of CPUs or GPUs, such as 2.5 or 2500m."""
    if text[-1] == "m" or style.unit.lower() in ("m", "milli", "millicores"):
        return whole(text.removesuffix("m"))
    return round(1000 * number(text, style))


def clock_seconds(text: str, _: Style = _UNSTATED) -> float:
    """Parse Slurm's [days-][hours:]minutes:seconds."""
    if not (found := _CLOCK.fullmatch(text)):
        raise ValueError("is not a duration such as 1-02:30:00")
    days, hours, minutes, rest = (float(part.replace(",", ".")) for part in found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def unit_seconds(style: Style) -> float | None:
    """Return the length of the column's unit of time, or None if it names something else."""
    return _SECONDS.get(style.unit.lower())


def duration_seconds(text: str, style: Style = _UNSTATED) -> float:
    """Parse a duration such as 90, 1h30m or 01:30:00."""
    if text.count(":") == 1:
        raise ValueError("may be hours or minutes; write hours:minutes:seconds")
    if ":" in text:
        return clock_seconds(text)
    if not text[-1].isalpha():
        if (unit := unit_seconds(style)) is None:
            raise ValueError(f"is in {style.unit[:20]!r}, which is none of ms, s, min, h and d")
        return number(text, style) * unit
    try:
        return min(seconds(text[:80].replace(" ", "")), _LARGEST)
    except ValueError:
        raise ValueError("is not a duration such as 90, 1h30m or 01:30:00") from None


def size_bytes(text: str, style: Style = _UNSTATED, *, binary: bool = False) -> int:
    """Parse a size. As in Kubernetes, 1Gi is 2^30 and 1G is 10^9.

    With `binary`, as in Slurm, both are 2^30.
    """
    if not (found := _SIZE.fullmatch(text[:80]) or _SIZE.fullmatch(f"{text[:80]} {style.unit}")):
        if style.unit.lower() in ("b", "bytes"):
            return whole(text)
        if text.strip("0.,"):
            raise ValueError("needs a unit, as in 512Mi or 4Gi")
        return 0
    base = 1024 if binary or found[3] else 1000
    # A size with its own unit was written by a program.
    mark = style.mark or ("." if text[-1].isalpha() and "," not in text else "")
    return int(number(found[1], Style(mark)) * base ** ("KMGTP".index(found[2].upper()) + 1))
