"""The moments in a table: seconds, or dates in the common spellings."""

import re
from functools import cached_property
from zoneinfo import ZoneInfo

from wattnap.tables import dates
from wattnap.tables.numbers import TwoMeaningsError, is_number
from wattnap_sim.replay.traces.cells import Style, number, unit_seconds
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import Trace

_DOTTED = re.compile(r"\d\d?\. ?\d\d?\.|\d{4}\.\d\d?\.")
_YEAR_1990 = 631_152_000
_YEAR_2200 = 7_258_118_400


class Times:
    """Parses a table's times, and remembers which spellings it has met."""

    def __init__(self, source: TraceFile) -> None:
        self._source = source
        self._zone = ZoneInfo(source.time_zone or "UTC")
        self._dated: bool | None = None
        self._assumed_utc = False
        self._only_day_numbers, self._any_fraction = True, False

    def __call__(self, text: str, style: Style) -> float:
        """Parse a date or a number of seconds, and refuse a table that mixes the two."""
        if is_number(text) and not dates.is_compact(text) and not _DOTTED.match(text):
            moment = number(text, style) * (unit_seconds(style) or 1)
            if moment > _YEAR_1990 * 1000:
                moment /= 1000
        else:
            moment = self._date(text, style)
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

    def _date(self, text: str, style: Style) -> float:
        try:
            moment = dates.moment(text, None if text[:4].isdecimal() else self._day_first)
        except TwoMeaningsError as error:
            raise ValueError(f"{error}; pass --day-first or --month-first") from None
        if moment.tzinfo is None:
            titled = dates.zone_in(style.unit) if style.unit else None
            self._assumed_utc |= not (titled or self._source.time_zone)
            moment = moment.replace(tzinfo=titled or self._zone)
        return moment.timestamp()

    @cached_property
    def _day_first(self) -> bool | None:
        given = self._source.day_first
        return dates.day_comes_first([self._source.text]) if given is None else given
