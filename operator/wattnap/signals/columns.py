"""Turns a table into series: one for each column of numbers, timed by the columns of times."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from itertools import islice
from zoneinfo import ZoneInfo

from wattnap.signals import clocks
from wattnap.signals.contents import FileError, Request, Series, SeriesPoint, shown
from wattnap.signals.labels import folded, kind_in, unit_in, words
from wattnap.signals.numbers import read_numbers
from wattnap.signals.table import Table, cell
from wattnap.signals.timing import find_timing
from wattnap.tables.numbers import is_missing, is_number
from wattnap.tables.rows import Row

_IDENTIFIER = re.compile(r"(\b|node|zone)id\b")
_SUMMARY = re.compile(r"(totals?|sum|summe|gesamt|mean|average|mittelwert|min|max)\W*")
_WITH_UNIT = re.compile(r"([€$£]?) ?(.*?[0-9]) ?([^-0-9.,) ]\D*(?:2\D*)?)?")
_SAMPLE = 50


class Columns:
    """A table whose time columns have been found, so that the others can be read as series.

    `zone` is the provider's, for a file whose titles name none.
    """

    def __init__(self, table: Table, request: Request, zone: tzinfo | None = None) -> None:
        self._table = table
        self._request = request
        self._timing = find_timing(table, request)
        self._zone = self._timing.zone or zone
        self.rows = list(self._data_rows())

    @property
    def day_zone(self) -> str | None:
        """The name of the file's zone, if it is a named zone and not a fixed offset."""
        return self._zone.key if isinstance(self._zone, ZoneInfo) else None

    def by(self, *columns: int | None) -> dict[str, list[Row]]:
        """Group the rows by their cells in these columns, such as the column of areas."""
        groups: defaultdict[str, list[Row]] = defaultdict(list)
        for row in self.rows:
            groups[" ".join(filter(None, (cell(row[1], n) for n in columns)))].append(row)
        return groups

    def by_area(self) -> dict[str, list[Row]]:
        """Group the rows by the column, if any, that tells rows of the same time apart."""
        times = [self._timing.texts(cells)[0] for _, cells in self.rows]
        # A repeated hour or a repeated row makes no area.
        best, found = (1.25 * len(set(times)), 0), None
        for column, title in enumerate(self._table.titles if len(times) > best[0] else ()):
            texts = [cell(cells, column) for _, cells in self.rows]
            named = _IDENTIFIER.search(words(title)) or not any(map(is_number, texts[:_SAMPLE]))
            if named and column not in self._timing.all:
                score = len(set(zip(times, texts, strict=True))), -len(set(texts))
                best, found = (score, column) if score > best else (best, found)
        return self.by(found)

    def series(self, rows: Sequence[Row] | None = None, label: str = "") -> Iterator[Series]:
        """Yield a series for each column of numbers, from these rows or from all."""
        rows = self.rows if rows is None else rows
        stated = self._stated_unit(rows)
        for column, title in enumerate(self._table.titles):
            if column in self._timing.all:
                continue
            texts = (cell(cells, column) for _, cells in rows)
            sample = list(islice((text for text in texts if not is_missing(text)), _SAMPLE))
            unit = unit_in(title)
            beside = _unit_beside(sample[0]) if sample else ""
            if sample and (unit or any(is_number(_bare(text, beside)) for text in sample)):
                unit = unit or unit_in(beside) or unit_in(title.lower().replace("currency", beside))
                unit = unit or (stated if kind_in(title) or "value" in folded(title) else "")
                points = partial(self._points, rows, column, beside)
                name = f"{title or f'column {column + 1}'} {label}".strip()
                yield Series(name, unit, points, kind=None if unit else kind_in(title))

    def _stated_unit(self, rows: Sequence[Row]) -> str:
        """Return the unit that a column of units gives."""
        column = self._table.find("^(units?|einheit)$")
        units = sorted(
            {unit_in(text) for text in {cell(cells, column) for _, cells in rows}} - {""}
        )
        if len(units) > 1:
            raise FileError(f"has values in several units: {shown(', '.join(units))}")
        return "".join(units)

    def _data_rows(self) -> Iterator[Row]:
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

    def _points(self, rows: Sequence[Row], column: int, beside: str) -> list[SeriesPoint]:
        places = [self._table.place(line) for line, _ in rows]
        numbers = [_bare(cell(cells, column), beside) for _, cells in rows]
        timers = self._timing.all
        values = read_numbers(
            list(zip(places, numbers, strict=True)),
            self._request,
            (text for _, cells in rows for n, text in enumerate(cells) if n not in timers),
            "." if self._table.separator == "," and "," not in "".join(numbers) else "",
        )
        periods = self._timing.periods(rows, self._request)
        timed = [
            clocks.Row(at, *when, n) for at, when, n in zip(places, periods, values, strict=True)
        ]
        return clocks.to_points(timed, self._zone, self._request)


def _unit_beside(text: str) -> str:
    """Return the unit or currency that is typed beside a number."""
    found = None if is_number(text) else _WITH_UNIT.fullmatch(text[:80])
    unit = found and (found[1] or found[3])
    return unit if unit and (unit_in(unit) or re.fullmatch("[€$£]|[A-Z]{3}", unit)) else ""


def _bare(text: str, unit: str) -> str:
    return text.replace(unit, "", 1).strip() if unit else text
