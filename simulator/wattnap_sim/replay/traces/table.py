"""Reads a table with a header row, as programs and spreadsheets save one."""

import csv
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from wattnap_sim.replay.traces.source import TraceFile

T = TypeVar("T")
IsHeader = Callable[[Collection[str]], bool]
"""Gets the column names in lower case, with nothing but their letters and digits."""

_SEPARATORS = "|,;\t "
_RULE = re.compile(r"-+( -+)+\s*")
_EMPTY = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"))


def _split(line: str, separator: str) -> list[str]:
    try:
        return (
            line.split() if separator == " " else next(csv.reader([line], delimiter=separator), [])
        )
    except csv.Error:
        return []


def _names(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def separator_of(line: str, is_header: IsHeader) -> str | None:
    """Return the separator with which the line is the header, or None if it is not."""
    return next((s for s in _SEPARATORS if is_header(_names(_split(line, s)))), None)


def has_header(head: Sequence[str], is_header: IsHeader) -> bool:
    """Return whether any of the first lines is the header."""
    return any(separator_of(line, is_header) for line in head)


class TraceTable:
    """A cursor over a table's rows, which skips titles above the header and empty rows."""

    def __init__(self, source: TraceFile, is_header: IsHeader) -> None:
        self.source = source
        self.line = 0
        self._texts = self._counted()
        for text in self._texts:
            if separator := separator_of(text, is_header):
                break
        else:
            raise source.error(None, "has no header row with the columns that are needed")
        self.separator = separator
        self._titles = [title.strip() for title in _split(text, separator)]
        # Where nothing is quoted, one field too many is a separator inside a value.
        self._most_cells = len(self._titles) if separator == "|" else math.inf
        while not self._titles[-1]:
            self._titles.pop()
        self._names = _names(self._titles)
        self._cells: list[str] = []
        self.remarks = 0
        """How many lines below the header were text, and no row."""

    def column(self, *names: str) -> int | None:
        """Return the index of the first of these columns that the table has, or None."""
        for name in names:
            if self._names.count(name) > 1:
                raise self.source.error(self.line, f"there are two columns named {name}")
            if name in self._names:
                return self._names.index(name)
        return None

    def __iter__(self) -> Iterator[None]:
        width = len(self._names)
        for cells in self._rows():
            self._cells = cells = [cell.strip() for cell in cells]
            if not any(cells) or (cells[0] == self._titles[0] and cells[:width] == self._titles):
                continue
            is_text = not any(cells[1:]) and not cells[0][0].isdigit()
            if is_text or cells[0].lower() in ("total", "sum"):
                self.remarks += 1
            elif len(cells) < width or any(cells[width:]) or len(cells) > self._most_cells:
                cause = f"has {len(cells)} fields, but the header has {width}"
                hint = f"; does a value contain {self.separator!r}?" if len(cells) > width else ""
                raise self.source.error(self.line, cause + hint)
            else:
                yield

    def text(self, column: int | None) -> str:
        """Return the current row's cell, or "" for a missing column."""
        return "" if column is None else self._cells[column]

    def get(self, column: int | None, parse: Callable[[str], T]) -> T | None:
        """Parse the current row's cell, or return None for a missing column or an empty cell.

        `parse` raises ValueError with the cause.
        """
        if column is None or (text := self._cells[column]).lower() in _EMPTY:
            return None
        try:
            return parse(text)
        except ValueError as error:
            cause = f"{self._titles[column][:40]}: {text[:60]!r} {error}"
            raise self.source.error(self.line, cause) from error

    def _counted(self) -> Iterator[str]:
        for number, text in self.source.lines():
            self.line = number
            yield text

    def _rows(self) -> Iterator[list[str]]:
        texts = self._texts
        if self.separator == " ":
            # Aligned columns, whose widths a row of dashes gives.
            rule = next(texts, "")
            if not _RULE.fullmatch(rule):
                yield from map(str.split, itertools.chain([rule], texts))
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", rule)]
            yield from ([text[span] for span in spans] for text in texts)
        elif self.separator == "|":
            # sacct quotes nothing, and a job's name may hold a lone quotation mark.
            yield from ([cell.strip('"\n') for cell in text.split("|")] for text in texts)
        else:
            reader = csv.reader(texts, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                yield from reader
            except csv.Error as error:
                raise self.source.error(self.line, f"is not CSV: {error}") from error
