"""Recognises and reads the times of a schedule's file."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from wattnap.signals.contents import FileError, Request, shown
from wattnap.tables.dates import day_comes_first, moment
from wattnap.tables.numbers import TwoMeaningsError, number

# A date has three parts. With dashes, only a year of four digits tells their order.
_DATE = re.compile(
    r"\d{8}|\d{4}-\d+-\d|\d-\d+-\d{4}|\d([/.]) ?\d+\1 ?\d|\d.*[^\W\d]{3}.*\d\d|[^\W\d]{3}.*\d{4}"
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[-+(a-z][-+():.\w]*)?", re.IGNORECASE)
_SERIAL = re.compile(r"[3-7]\d{4}([.,]\d+)?", re.ASCII)
_SERIAL_ORIGIN = datetime.fromisoformat("1899-12-30")


def is_stamp(text: str, *, serials: bool = False) -> bool:
    """Return whether the text is a date or a time stamp.

    `serials` admits a spreadsheet's day numbers, which look like any other number.
    """
    if len(text) <= 80 and _DATE.search(text) and not re.fullmatch(r"\d{8}|\d{0,8}[.,]\d+", text):
        with contextlib.suppress(ValueError):
            return bool(moment(text, bool(day_comes_first([text]))))
    return serials and _SERIAL.fullmatch(text) is not None


def is_clock(text: str) -> bool:
    """Return whether the text is a time of day without a date."""
    return _CLOCK.fullmatch(text) is not None


def read_stamps(cells: Sequence[tuple[str, str]], request: Request) -> list[datetime]:
    """Parse the time in each (place, text). A result is naive unless its text has a zone."""
    order = request.date_order
    day_first = order == "DayFirst" if order else day_comes_first(text for _, text in cells)
    stamps: dict[str, datetime] = {}
    for place, text in cells:
        try:
            stamps[text] = stamps.get(text) or _stamp(text, day_first)
        except TwoMeaningsError as error:
            fix = f"set {request.option('date-order')} to DayFirst or MonthFirst"
            raise FileError(f"{place}: {shown(text)} {error}; {fix}") from None
        except ValueError as error:
            raise FileError(f"{place}: {shown(text)} {error}") from None
    return [stamps[text] for _, text in cells]


def _stamp(text: str, day_first: bool | None) -> datetime:
    if _SERIAL.fullmatch(text):
        return _SERIAL_ORIGIN + timedelta(minutes=round(number(text) * 1440))
    if not _DATE.search(text[:80]):
        raise ValueError("is not a time such as 2026-01-31 14:00")
    return moment(text, day_first).replace(microsecond=0)
