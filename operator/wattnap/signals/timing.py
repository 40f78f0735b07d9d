"""Finds the columns that say when a row holds, and reads each row's period from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

from wattnap.signals.contents import FileError, Request, shown
from wattnap.signals.labels import folded, kind_in, unit_in, words
from wattnap.signals.stamps import is_clock, is_stamp, read_stamps
from wattnap.signals.table import TIME_TITLE, Table, cell, halves
from wattnap.tables import dates
from wattnap.tables.rows import Row

Period = tuple[datetime, datetime | None]

_START_TITLE = re.compile(r"\b(start|begin|from|von|anfang)")
_END_TITLE = re.compile(r"\b(end|ende|ending|he|to|bis|until|till|stop)(\b|time|date)")
# These are AEMO's, whose times end their intervals.
_ENDS_ALONE = re.compile("settlement ?date|interval ?date ?time")
_HOUR_TITLE = re.compile(r"\b(hours?|hr|he|stunde|hora|heure|ora|uur|time)\b")
_NOT_THE_TIME = re.compile("intraday|updated|created|modified")
_HOUR_SECONDS = 3600


@dataclass(frozen=True)
class Timing:
    """The columns of a row's times. A file may keep the date and the time of day apart."""

    table: Table
    start: int
    end: int | None
    start_clock: int | None
    end_clock: int | None
    all: frozenset[int]

    @property
    def zone(self) -> tzinfo | None:
        """The zone that the titles name."""
        return _zone_in(self._title)

    @property
    def _title(self) -> str:
        return " ".join(cell(self.table.titles, n) for n in (self.start, self.start_clock))

    def texts(self, cells: list[str]) -> tuple[str, str]:
        """Return a row's time and its end, which may be empty or only a time of day."""
        day, end = halves(cell(cells, self.start))
        end = end or cell(cells, self.end)
        if self.start_clock is None:
            return day, end or cell(cells, self.end_clock)
        since, until = halves(cell(cells, self.start_clock))
        until = until or cell(cells, self.end_clock)
        return f"{day} {since}{':00' * since.isdecimal()}", f"{end} {until}".strip()

    def periods(self, rows: Sequence[Row], request: Request) -> list[Period]:
        """Return each row's start and, if the file has it, its end, by the wall clock."""
        texts = [(self.table.place(line), *self.texts(cells)) for line, cells in rows]
        # An end without a date is on the day of its start, or the next.
        ends = [
            (at, f"2000-01-01 {end}" if is_clock(end) else end or start) for at, start, end in texts
        ]
        stamps = read_stamps([(at, start) for at, start, _ in texts] + ends, request)
        starts = stamps[: len(rows)]
        if self._are_ends(texts, request):
            step = request.resolution_seconds or (_HOUR_SECONDS if self._counts_hours else None)
            return [(start, None) for start in _starts_of(starts, step, request)]
        periods: list[Period] = []
        for start, end, (*_, written) in zip(starts, stamps[len(rows) :], texts, strict=True):
            if is_clock(written):
                end = start.replace(hour=end.hour, minute=end.minute, second=end.second)
                end += timedelta(days=end.hour == 0 and end <= start)
            periods.append((start, end if written else None))
        return periods

    @property
    def _counts_hours(self) -> bool:
        return cell(self.table.rows[0][1], self.start_clock).isdecimal()

    def _are_ends(self, texts: Sequence[tuple[str, str, str]], request: Request) -> bool:
        """Return whether the rows' times end their periods, by the file or else the request."""
        title, option = words(self._title), request.option("times-are")
        clocks = {found[1] for _, time, _ in texts if (found := re.search(r"[ T](\d\d?):00", time))}
        shows = None
        if any(end for *_, end in texts) or _START_TITLE.search(title):
            shows = "Start"
        elif _END_TITLE.search(title) or "24" in clocks:
            shows = "End"
        elif self._counts_hours and clocks & {"0", "00"}:
            shows = "Start"
        elif clocks and _ENDS_ALONE.search(title):
            shows = "End"
        if shows and request.times_are not in (None, shows):
            raise FileError(f"shows that its times {shows.lower()} their periods; drop {option}")
        if self._counts_hours and not (shows or request.times_are):
            raise FileError(
                f"the hours in {shown(self._title)} may count from 0 or from 1; "
                f"set {option} to Start if hour 1 begins at 01:00, or to End if it ends then"
            )
        if shows == "End":
            request.notes.append(f"the times in {shown(self._title.strip())} end their periods")
        return (shows or request.times_are) == "End"


def _starts_of(ends: Sequence[datetime], step: float | None, request: Request) -> list[datetime]:
    """Go back by the wall clock, as markets do: hour ending 2 begins at 01:00 on any day."""
    seconds = [end.replace(tzinfo=end.tzinfo or UTC).timestamp() for end in ends]
    order = {time: n for n, time in enumerate(sorted(set(seconds)))}
    gaps = [later - time for time, later in pairwise(order)]
    if not (gaps or step):
        raise FileError(
            f"one value alone does not tell how long it lasts; set {request.option('resolution')}"
        )
    # The shortest of the gaps nearby, since the others may be where rows are missing.
    nearby = (gaps[max(order[time] - 2, 0) : order[time] + 2] for time in seconds)
    return [
        end - timedelta(seconds=min([*near, *filter(None, [step])]))
        for end, near in zip(ends, nearby, strict=True)
    ]


def _zone_in(title: str) -> tzinfo | None:
    try:
        return dates.zone_in(title)
    except ValueError as error:
        raise FileError(f"column {shown(title)}: {error}") from None


def _named(table: Table, title: str | None, option: str) -> list[int]:
    found = [n for n, each in enumerate(table.titles) if title and folded(each) == folded(title)]
    if title and not found:
        raise FileError(f"{option}: there is no {shown(title)} among {table.listed}")
    return found[:1]


def find_timing(table: Table, request: Request) -> Timing:
    """Return the table's columns of times, by the request or else by their titles and values."""
    titles = [words(title) for title in table.titles]
    named = [n for n, title in enumerate(titles) if TIME_TITLE.search(title)]
    ending = {n for n, title in enumerate(titles) if _END_TITLE.search(title)}
    head = [[halves(text)[0] for text in cells] for _, cells in table.rows[:3]]
    stamps, clocks, hours = [], [], []
    for n, title in enumerate(titles):
        texts, measures = [cell(cells, n) for cells in head], unit_in(title) or kind_in(title)
        if any(
            is_stamp(text, serials=n in ending or (n in named and not measures)) for text in texts
        ):
            stamps.append(n)
        elif any(map(is_clock, texts)):
            clocks.append(n)
        elif _HOUR_TITLE.search(title) and not measures and re.fullmatch(r"\d\d?", texts[0]):
            hours.append(n)
    usable = [n for n in stamps if not _NOT_THE_TIME.search(titles[n])]
    given = _named(table, request.start_column, request.option("start-column"))
    given_end = _named(table, request.end_column, request.option("end-column"))
    ending = ending - set(given) | set(given_end)
    starts = (
        given
        or [n for n in usable if n not in ending]
        or usable
        or [n for n in named if n not in ending]
    )
    if not starts:
        option = request.option("start-column")
        raise FileError(f"has no column of times among {table.listed}; name it with {option}")
    # Of one time in several zones, the one that says its zone.
    zones = {n: _zone_in(table.titles[n]) for n in (*starts, *usable)}
    start = min(starts, key=lambda n: (n not in named, zones[n] is None))
    ends = given_end or [
        n for n in usable if n in ending - {start} and zones[n] in (zones[start], None)
    ]
    start_clocks = [n for n in clocks if n not in ending]
    end_clocks = [n for n in clocks if n in ending]
    if any(re.search(r":|^\d{9}", cell(cells, start)) for cells in head):
        start_clocks = []
    elif not (start_clocks or ends):
        start_clocks, end_clocks = end_clocks or hours, []
    end, start_clock, end_clock = (
        next(iter(each), None) for each in (ends, start_clocks, end_clocks)
    )
    timers = frozenset((start, *ends, *stamps, *clocks, *start_clocks[:1]))
    return Timing(table, start, end, start_clock, end_clock, timers)
