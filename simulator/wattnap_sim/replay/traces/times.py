"""The moments in a table: seconds, or dates in the common spellings."""

import re
import warnings
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from wattnap_sim.replay.traces.cells import number
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import Trace

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)(?![\d/.-])")
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d{7}")
_NUMBER = re.compile(r"-?[\d,'\s]*[.,]?\d+([eE]\+?\d+)?|\d{1,3}(\.\d{3})+(,\d+)?")
_YEAR_1990 = 631_152_000
_YEAR_2200 = 7_258_118_400
_DEFAULTS = datetime.fromisoformat("2001-01-01"), datetime.fromisoformat("2004-03-03")


class Times:
    """Parses a table's times, and remembers which spellings it has met."""

    def __init__(self, source: TraceFile, decimal_point: bool = True) -> None:
        self._source, self._decimal_point = source, decimal_point
        self._zone = ZoneInfo(source.time_zone or "UTC")
        self._dated: bool | None = None
        self._assumed_utc = False
        self._only_day_numbers, self._any_fraction = True, False

    def __call__(self, text: str) -> float:
        """Parse a date or a number of seconds, and refuse a table that mixes the two."""
        if _NUMBER.fullmatch(text) and not _COMPACT.fullmatch(text):
            moment = number(text, self._decimal_point)
            if moment > _YEAR_1990 * 1000:
                moment /= 1000
        else:
            moment = self._date(text)
        if not 0 <= moment < _YEAR_2200:
            raise ValueError("is not between 1970 and 2200")
        dated = moment > _YEAR_1990
        if self._dated not in (None, dated):
            raise ValueError("mixes dates with seconds from the start; use one of the two")
        self._dated = dated
        self._only_day_numbers &= 32_874 <= moment < 73_051  # 1990 to 2099, in a spreadsheet
        self._any_fraction |= moment % 1 > 0
        return moment

    def describe(self, trace: Trace) -> None:
        """Set the trace's zone and whether it has dates, and refuse a spreadsheet's day numbers."""
        if self._only_day_numbers and self._any_fraction:
            cause = "its times may be a spreadsheet's day numbers; save them as dates"
            raise self._source.error(None, f"{cause}, or count seconds from 0")
        trace.dated, trace.time_zone = bool(self._dated), self._zone.key
        if self._assumed_utc:
            trace.notes.append("Times without a zone were read as UTC; --time-zone names another.")

    def _date(self, text: str) -> float:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._spelled(text)
        if moment.tzinfo is None:
            self._assumed_utc = self._source.time_zone is None
            moment = moment.replace(tzinfo=self._zone)
        return moment.timestamp()

    def _spelled(self, text: str) -> datetime:
        from dateutil import parser

        found = _YEAR_LAST.match(text)
        day_first = bool(found and (found[2] == "." or self._day_first))
        if found and not 0 < int(found[3 if day_first else 1]) <= 12:
            raise ValueError(
                f"has no such month, read with the {'day' if day_first else 'month'} first"
            )
        try:
            with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
                one, other = (
                    parser.parse(text[:80], default=d, dayfirst=day_first) for d in _DEFAULTS
                )
        except parser.UnknownTimezoneWarning:
            raise ValueError("has a zone's abbreviation; use an offset, as in +01:00") from None
        except (ValueError, OverflowError):
            raise ValueError("is not a time such as 2026-03-31T14:05:00") from None
        if one != other:
            raise ValueError("lacks the year, the month or the day")
        return one

    @cached_property
    def _day_first(self) -> bool:
        if self._source.day_first is not None:
            return self._source.day_first
        for _, line in self._source.lines():
            for found in _YEAR_LAST.finditer(line):
                if max(int(found[1]), int(found[3])) > 12:
                    return int(found[1]) > 12
        raise ValueError("may have the day or the month first; pass --day-first or --month-first")
