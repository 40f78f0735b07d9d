"""Turns a table into series: one for each column of numbers, timed by the columns of times."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

from wattnap.signals.clocks import Row, to_points, zone_in
from wattnap.signals.contents import FileError, Request, Series, SeriesPoint, shown
from wattnap.signals.labels import folded, kind_in, unit_in
from wattnap.signals.numbers import is_missing, is_number, read_numbers
from wattnap.signals.stamps import is_clock, is_stamp, read_stamps
from wattnap.signals.table import TIME_TITLE, Line, Table, cell, halves

_END_TITLE = re.compile(r"(\b|_)(end|ende|to|bis|until|till|stop)(\b|_|time|date)")
_NOT_THE_TIME = re.compile("intraday|updated|created|modified")
_SUMMARY = re.compile(r"(totals?|sum|summe|gesamt|mean|average|mittelwert|min|max)\W*")
_WITH_UNIT = re.compile(r"([€$£]?) ?(.*?[0-9]) ?([^-0-9.,) ]\D*(?:2\D*)?)?")
_SAMPLE = 50


@dataclass(frozen=True)
class _Timing:
    """The columns that say when a row holds. A file may keep the date and the time of day apart."""

    start: int
    end: int | None
    start_clock: int | None
    end_clock: int | None
    all: frozenset[int]

    def texts(self, cells: list[str]) -> tuple[str, str]:
        day, end = halves(cell(cells, self.start))
        end = end or cell(cells, self.end)
        if self.start_clock is None:
            return day, end or cell(cells, self.end_clock)
        since, until = halves(cell(cells, self.start_clock))
        until = until or cell(cells, self.end_clock)
        return f"{day} {since}", f"{end} {until}".strip()


class Columns:
    """A table whose time columns have been found, so that the others can be read as series.

    `zone` is the provider's, for a file whose titles name none.
    """

    def __init__(self, table: Table, request: Request, zone: tzinfo | None = None) -> None:
        self._table = table
        self._request = request
        self._timing = _timing(table)
        timers = (self._timing.start, self._timing.start_clock)
        self._zone = zone_in(" ".join(cell(table.titles, n) for n in timers)) or zone
        self.rows = list(self._data_rows())

    @property
    def day_zone(self) -> str | None:
        """The name of the file's zone, if it is a named zone and not a fixed offset."""
        return self._zone.key if isinstance(self._zone, ZoneInfo) else None

    def by(self, *columns: int | None) -> dict[str, list[Line]]:
        """Group the rows by their cells in these columns, such as the column of areas."""
        groups: defaultdict[str, list[Line]] = defaultdict(list)
        for row in self.rows:
            groups[" ".join(filter(None, (cell(row[1], n) for n in columns)))].append(row)
        return groups

    def series(self, rows: Sequence[Line] | None = None, label: str = "") -> Iterator[Series]:
        """Yield a series for each column of numbers, from these rows or from all."""
        rows = self.rows if rows is None else rows
        for column, title in enumerate(self._table.titles):
            if column in self._timing.all:
                continue
            texts = (cell(cells, column) for _, cells in rows)
            sample = [text for text in texts if not is_missing(text)][:_SAMPLE]
            unit = unit_in(title)
            beside = _unit_beside(sample[0]) if sample else ""
            if sample and (unit or any(is_number(_bare(text, beside)) for text in sample)):
                unit = unit or unit_in(beside) or unit_in(title.lower().replace("currency", beside))
                points = partial(self._points, rows, column, beside)
                name = f"{title or f'column {column + 1}'} {label}".strip()
                yield Series(name, unit, points, kind=None if unit else kind_in(title))

    def _data_rows(self) -> Iterator[Line]:
        titles = self._table.titles
        header = [title.partition(" ")[0] for title in titles]
        for line, cells in self._table.rows:
            if not re.search("[0-9]", cell(cells, self._timing.start)):
                if [text.partition(" ")[0] for text in cells] == header:
                    continue  # Where two files were joined.
                if any(_SUMMARY.fullmatch(folded(text)) for text in cells):
                    self._request.notes.append(f"line {line} is a summary, and is left out")
                    continue
            if len(cells) > len(titles):
                raise FileError(
                    f"line {line}: has {len(cells)} cells under {len(titles)} titles"
                    + ("; quote numbers with a decimal comma" * (self._table.separator == ","))
                )
            yield line, cells

    def _points(self, rows: Sequence[Line], column: int, beside: str) -> list[SeriesPoint]:
        places = [f"line {line}" for line, _ in rows]
        numbers = [_bare(cell(cells, column), beside) for _, cells in rows]
        timers = self._timing.all
        values = read_numbers(
            list(zip(places, numbers, strict=True)),
            self._request,
            (text for _, cells in rows for n, text in enumerate(cells) if n not in timers),
            "." if self._table.separator == "," and "," not in "".join(numbers) else "",
        )
        texts = [self._timing.texts(cells) for _, cells in rows]
        starts = [(place, start) for place, (start, _) in zip(places, texts, strict=True)]
        # An end without a date is on the day of its start, or the next.
        ends = [
            (place, f"2000-01-01 {end}" if is_clock(end) else end or start)
            for place, (start, end) in zip(places, texts, strict=True)
        ]
        stamps = read_stamps(starts + ends, self._request)
        timed = []
        for n, (start, end) in enumerate(zip(stamps, stamps[len(rows) :], strict=False)):
            if is_clock(texts[n][1]):
                end = start.replace(hour=end.hour, minute=end.minute, second=end.second)
                end += timedelta(days=end.hour == 0 and end <= start)
            timed.append(Row(places[n], start, end if texts[n][1] else None, values[n]))
        return to_points(timed, self._zone, self._request)


def _unit_beside(text: str) -> str:
    """Return the unit or currency that is typed beside a number."""
    found = None if is_number(text) else _WITH_UNIT.fullmatch(text[:80])
    unit = found and (found[1] or found[3])
    return unit if unit and (unit_in(unit) or re.fullmatch("[€$£]|[A-Z]{3}", unit)) else ""


def _bare(text: str, unit: str) -> str:
    return text.replace(unit, "", 1).strip() if unit else text


def _timing(table: Table) -> _Timing:
    titles = [folded(title) for title in table.titles]
    named = [n for n, title in enumerate(titles) if TIME_TITLE.search(title)]
    ending = {n for n, title in enumerate(titles) if _END_TITLE.search(title)}
    head = [[halves(text)[0] for text in cells] for _, cells in table.rows[:3]]
    stamps, clocks = [], []
    for n in range(len(titles)):
        serials = n in ending or (n in named and not unit_in(titles[n]) and not kind_in(titles[n]))
        if any(is_stamp(cell(cells, n), serials=serials) for cells in head):
            stamps.append(n)
        elif any(is_clock(cell(cells, n)) for cells in head):
            clocks.append(n)
    usable = [n for n in stamps if not _NOT_THE_TIME.search(titles[n])]
    starts = [n for n in usable if n not in ending] or [n for n in named if n not in ending]
    if not starts:
        raise FileError(f"has no column of starting times among {shown(', '.join(table.titles))}")
    # Of one time in several zones, the one that says its zone.
    start = min(starts, key=lambda n: (n not in named, zone_in(table.titles[n]) is None))
    zone = zone_in(table.titles[start])
    ends = [n for n in usable if n in ending and zone_in(table.titles[n]) in (zone, None)]
    if any(":" in cell(cells, start) for cells in head):
        clocks = [n for n in clocks if n in ending]
    return _Timing(
        start,
        next(iter(ends), None),
        next((n for n in clocks if n not in ending), None),
        next((n for n in clocks if n in ending), None),
        frozenset((start, *stamps, *clocks)),
    )
