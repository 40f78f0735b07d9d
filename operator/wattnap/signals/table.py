"""Finds the table in a CSV file: its separator, its header, and its rows with their lines."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from wattnap.signals.contents import FileError
from wattnap.signals.labels import folded
from wattnap.signals.numbers import is_number
from wattnap.signals.stamps import is_stamp

Line = tuple[int, list[str]]

MAX_ROWS = 500_000
TIME_TITLE = re.compile(
    r"time(?!.?zone)|date|datum|zeit|\b(mtu|start|from|von|begin|period|day|ts)(\b|_)"
)
_MAX_COLUMNS = 500
_HEAD_ROWS = 100
_SEPARATORS = "\t;,|"
_RANGE = re.compile(" - | ?[\u2013\u2014] ?|(?<=:[0-9]{2})-(?=[0-9]{2}:[0-9]{2}$)(?<!.{9})")


@dataclass(frozen=True)
class Table:
    """A CSV file's titles and rows, with the lines above its header."""

    titles: list[str]
    rows: list[Line]
    above: list[list[str]]
    separator: str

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
    if table := _find(text):
        return table
    # A spreadsheet that expects another separator puts each whole line into one quoted cell.
    for separator in _SEPARATORS:
        head = list(islice(_lines(text, separator, strict=False), _HEAD_ROWS))
        if head and all(len(cells) == 1 for _, cells in head):
            inner = "\n".join(cells[0] for _, cells in _lines(text, separator, strict=False))
            if table := _find(inner):
                return table
    raise FileError("has no table with a column of times and a column of values")


def _find(text: str) -> Table | None:
    heads = {
        separator: list(islice(_lines(text, separator, strict=False), _HEAD_ROWS))
        for separator in _SEPARATORS
    }
    for finder in (_titled_header, _untitled_header, _bare_header):
        for separator, head in heads.items():
            if (first_row := finder(head)) is not None:
                return _table(list(_lines(text, separator)), first_row, separator)
    return None


def _lines(text: str, separator: str, *, strict: bool = True) -> Iterator[Line]:
    """Yield the rows that hold anything, without the empty cells at their ends."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            cells = [(c if c.isascii() else unicodedata.normalize("NFKC", c)).strip() for c in raw]
            while cells and not cells[-1]:
                cells.pop()
            if strict and (line > MAX_ROWS or len(cells) > _MAX_COLUMNS):
                raise FileError(
                    f"line {line}: a table may have {MAX_ROWS:,} rows and {_MAX_COLUMNS} columns"
                )
            if strict and reader.line_num > line + 2:
                raise FileError(f"line {line}: a quote is not closed")
            if cells and not cells[0].startswith("sep="):
                yield line, cells[: _MAX_COLUMNS + 1]
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise FileError(f"line {line}: {error}; is a quote not closed?") from None


def _stamped(cells: list[str]) -> bool:
    return any(is_stamp(halves(text)[0]) for text in cells)


def _time_titles(cells: list[str]) -> list[int]:
    if len(cells) < 2 or _stamped(cells) or any(map(is_number, cells)):
        return []
    return [n for n, title in enumerate(cells) if TIME_TITLE.search(folded(title))]


def _titled_header(head: list[Line]) -> int | None:
    """Return the index after a row with a title like "time" that has times below it."""
    for index, (_, cells) in enumerate(head):
        for column in _time_titles(cells):
            for _, below in head[index + 1 : index + 4]:
                if is_stamp(halves(cell(below, column))[0], serials=True):
                    return index + 1
                if _time_titles(below) and len(below) >= len(cells):
                    break
    return None


def _untitled_header(head: list[Line]) -> int | None:
    for index, (_, cells) in enumerate(head):
        if len(cells) > 1 and _stamped(cells) and any(map(is_number, cells)):
            while index and _stamped(head[index - 1][1]):
                index -= 1
            return index
    return None


def _bare_header(head: list[Line]) -> int | None:
    """Find a header without readable times below, so that the message can name the first."""
    hits = (index + 1 for index, (_, cells) in enumerate(head[:5]) if _time_titles(cells))
    return next(hits, None)


def _table(lines: list[Line], first_row: int, separator: str) -> Table:
    rows = lines[first_row:]
    if first_row and len(lines[first_row - 1][1]) > 1:
        titles = list(lines[first_row - 1][1])
    else:
        titles = [f"column {n + 1}" for n in range(max(len(cells) for _, cells in rows[:3]))]
    if rows and not any(map(is_number, rows[0][1])) and not _stamped(rows[0][1]):
        units = rows.pop(0)[1]
        titles = [f"{title} {cell(units, n)}".strip() for n, title in enumerate(titles)]
    if not rows:
        raise FileError("has a header, but no rows")
    return Table(titles, rows, [cells for _, cells in lines[: max(first_row - 1, 0)]], separator)
