"""Numbers, sizes and durations as they are written in tables. Each raises ValueError with a cause
that reads on from the value, and refuses a spelling that has two meanings."""

import re

from wattnap.api.base.fields import seconds

_LARGEST = 1e15
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,.'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_TWO_MEANINGS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(?:(\d{1,7}):)?(\d\d?):(\d\d(?:[.,]\d+)?)")
_SIZE = re.compile(r"(.*?)\s*([KMGTP])(i?)B?", re.IGNORECASE)


def whole(text: str) -> int:
    """Parse a count, in which 1,234 and 1.234 can only be thousands."""
    value = number(re.sub("[.,]", "", text) if _TWO_MEANINGS.fullmatch(text) else text)
    if value % 1:
        raise ValueError("is not a whole number")
    return int(value)


def number(text: str, decimal_point: bool = True) -> float:
    """Parse a number that is not negative.

    Without `decimal_point`, 1.234 is refused, since its point may separate thousands.
    """
    if not text.isdecimal():
        if _TWO_MEANINGS.fullmatch(text):
            if "," in text or not decimal_point:
                raise ValueError("may be a fraction or thousands; write 1234, or 1.2340")
        elif found := _GROUPED.fullmatch(text):
            text = text.replace(found[1], "")
        text = text.replace(",", ".")
    try:
        value = float(text)
    except ValueError:
        raise ValueError("is not a number") from None
    if not 0 <= value < _LARGEST:
        raise ValueError("is negative" if value < 0 else "is too large")
    return value


def clock_seconds(text: str) -> float:
    """Parse Slurm's [days-][hours:]minutes:seconds."""
    if not (found := _CLOCK.fullmatch(text)):
        raise ValueError("is not a duration such as 1-02:30:00")
    days, hours, minutes, rest = (float(part.replace(",", ".")) for part in found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def duration_seconds(text: str, decimal_point: bool = True) -> float:
    """Parse a duration such as 90, 1h30m or 01:30:00."""
    if text.count(":") == 1:
        raise ValueError("may be hours or minutes; write hours:minutes:seconds")
    if ":" in text:
        return clock_seconds(text)
    if not text[-1].isalpha():
        return number(text, decimal_point)
    try:
        return min(seconds(text.replace(" ", "")), _LARGEST)
    except ValueError:
        raise ValueError("is not a duration such as 90, 1h30m or 01:30:00") from None


def size_bytes(text: str, *, binary: bool = False) -> int:
    """Parse a size. As in Kubernetes, 1Gi is 2^30 and 1G is 10^9.

    With `binary`, as in Slurm, both are 2^30.
    """
    if not (found := _SIZE.fullmatch(text)):
        if text.strip("0.,"):
            raise ValueError("needs a unit, as in 512Mi or 4Gi")
        return 0
    base = 1024 if binary or found[3] else 1000
    return int(number(found[1]) * base ** ("KMGTP".index(found[2].upper()) + 1))
