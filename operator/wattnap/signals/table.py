"""Finds the table in a CSV file: its header, and its rows with their lines."""

import re
from dataclasses import dataclass

from wattnap.signals.contents import FileError, shown
from wattnap.signals.labels import folded
from wattnap.signals.stamps import is_stamp
from wattnap.tables.numbers import is_number
from wattnap.tables.rows import SEPARATORS, Row, Sheet, find_sheet, head, trimmed
from wattnap.tables.text import TableError

MAX_ROWS = 500_000
MAX_COLUMNS = 500
TIME_TITLE = re.compile(
    r"time(?!.?zone)|date|datum|zeit|hour(?!ly)|\b(mtu|start|from|von|begin|period|day|ts)(\b|_)"
)
_HOURS_ACROSS = re.compile(r"(^|\n)(h|he|hr|hour|)( ?)0?1(:00|)\n\2\3(0?)2\4\n\2\3\5[3]\4(\n|$)")
_TYPICAL_YEAR = re.compile(r"(?im)\ALOCATION,.*\s+DESIGN CONDITIONS|^month,year\s*$")
_RANGE = re.compile(" - | ?[\u2013\u2014] ?|(?<=:[0-9]{2})-(?=[0-9]{2}:[0-9]{2}$)(?<!.{9})")


@dataclass(frozen=True)
class Table:
    """A CSV file's titles and rows, with the lines above its header."""

    titles: list[str]
    rows: list[Row]
    above: list[list[str]]
    separator: str
    row_name: str = "line"

    @property
    def listed(self) -> str:
        """The first titles, for a message."""
        return ", ".join(map(shown, self.titles[:25]))

    def place(self, line: int) -> str:
        """Return where a row is, for a message."""
        return f"{self.row_name} {line}"

    def find(self, pattern: str) -> int | None:
        """Return the first column whose title, in lower case and without accents, matches."""
        hits = (n for n, title in enumerate(self.titles) if re.search(pattern, folded(title)))
        return next(hits, None)

    def has(self, pattern: str) -> bool:
        """Return whether any column's title matches the pattern."""
        return self.find(pattern) is not None


def cell(cells: list[str], column: int | None) -> str:
    """Return a row's cell, or "" if the column is missing."""
    return cells[column] if column is not None and column < len(cells) else ""


def halves(text: str) -> tuple[str, str]:
    """Split "A - B" into its start and end. Other text is a start with an empty end."""
    start, end, *_ = *_RANGE.split(text, maxsplit=1), ""
    return start, end


def read_table(text: str) -> Table:
    """Find the table of times and values in a CSV file, or raise FileError."""
    if _TYPICAL_YEAR.search(text[:5000]):
        raise FileError(
            "is a typical year (EPW or TMY), whose months come from different years; "
            "export the hourly values of a real period"
        )
    for line, cells in (row for each in SEPARATORS for row in head(text, each)[:20]):
        if _HOURS_ACROSS.search("\n".join(cells).lower()) and not _stamped(cells, serials=True):
            raise FileError(f"line {line}: hours across the columns are not read; give each a row")
    try:
        if sheet := find_sheet(text, _titled_header, _untitled_header, _bare_header):
            return _table(sheet)
    except TableError as error:
        raise FileError(f"line {error.line}: {error}") from None
    raise FileError("has no table with a column of times and a column of values")


def _stamped(cells: list[str], serials: bool = False) -> bool:
    return any(is_stamp(halves(text)[0], serials=serials) for text in cells[:MAX_COLUMNS])


def _time_titles(cells: list[str]) -> list[int]:
    if len(cells := trimmed(cells)) < 2 or any(map(is_number, cells)) or _stamped(cells):
        return []
    return [n for n, title in enumerate(cells) if TIME_TITLE.search(folded(title))]


def _titled_header(rows: list[Row]) -> int | None:
    """Return the index after a row with a title like "time" that has times below it."""
    for index, (_, cells) in enumerate(rows):
        for column in _time_titles(cells):
            for _, below in rows[index + 1 : index + 4]:
                if is_stamp(halves(cell(below, column))[0], serials=True):
                    return index + 1
                if _time_titles(below) and len(trimmed(below)) >= len(trimmed(cells)):
                    break
    return None


def _untitled_header(rows: list[Row]) -> int | None:
    for index, (_, cells) in enumerate(rows):
        if len(cells) > 1 and _stamped(cells) and any(map(is_number, cells)):
            while index and _stamped(rows[index - 1][1]):
                index -= 1
            return index
    return None


def _bare_header(rows: list[Row]) -> int | None:
    """Find a header without readable times below, so that the message can name the first."""
    hits = (index + 1 for index, (_, cells) in enumerate(rows[:5]) if _time_titles(cells))
    return next(hits, None)


def _table(sheet: Sheet) -> Table:
    rows = []
    for line, cells in sheet.rows():
        rows.append((line, cells if cells[-1] else trimmed(cells)))
        if len(rows[-1][1]) > MAX_COLUMNS:
            raise FileError(f"line {line}: a table may have {MAX_COLUMNS} columns")
    *above, titles = [trimmed(cells)[:MAX_COLUMNS] for _, cells in sheet.above] or [[]]
    if len(titles) < 2:
        titles = [f"column {n + 1}" for n in range(max(len(cells) for _, cells in rows[:3]))]
    if rows and not any(map(is_number, rows[0][1])) and not _stamped(rows[0][1]):
        units = rows.pop(0)[1]
        titles = [f"{title} {cell(units, n)}".strip() for n, title in enumerate(titles)]
    if not rows:
        raise FileError("has a header, but no rows")
    return Table(titles, rows, above, sheet.separator)
