"""A cursor over a table of jobs or nodes, whose columns are known by their titles."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from wattnap.tables.numbers import MARKS, TwoMeaningsError, decimal_mark, is_missing
from wattnap.tables.rows import ALIGNED, SEPARATORS, Row, Sheet, below, find_sheet, plain, trimmed
from wattnap.tables.text import TableError
from wattnap_sim.replay.traces.cells import UNIT, Style
from wattnap_sim.replay.traces.source import TraceFile

T = TypeVar("T")
IsHeader = Callable[[Collection[str]], bool]
"""Gets the column names in lower case, without units, spaces and punctuation."""

_UNIT_IN_TITLE = re.compile(rf"(.+?)(?: ?[(\[](.*)[)\]]|(?:[ _]in)?[ _]({UNIT}))", re.IGNORECASE)
_FREE_TEXT = ("jobname", "name", "comment", "submitline", "workdir", "constraints")


def _name_and_unit(title: str) -> tuple[str, str]:
    found = _UNIT_IN_TITLE.fullmatch(title[:200])
    return (plain(found[1]), found[2] or found[3] or "") if found else (plain(title), "")


def _find(text: str, is_header: IsHeader) -> Sheet | None:
    def is_it(cells: list[str]) -> bool:
        return is_header(
            {name for cell in cells[:500] for name in (plain(cell), _name_and_unit(cell)[0])}
        )

    # sacct quotes nothing, and a job's name may hold a lone quotation mark.
    return find_sheet(text, below(is_it), separators=SEPARATORS + ALIGNED, unquoted="|")


def has_header(head: Sequence[str], is_header: IsHeader) -> bool:
    """Return whether any of the first lines is the header."""
    return _find("".join(head), is_header) is not None


class TraceTable:
    """Steps through a table's rows, and skips titles, remarks and repeated headers."""

    def __init__(self, source: TraceFile, is_header: IsHeader) -> None:
        self.source = source
        if (sheet := _find(source.text, is_header)) is None:
            raise source.error(None, "has no header row with the columns that are needed")
        self._sheet, (self.line, self._header) = sheet, sheet.above[-1]
        self._titles = trimmed(self._header)
        self._names, units = zip(*map(_name_and_unit, self._titles), strict=True)
        self._styles = [Style(MARKS.get(source.decimal_mark or "", ""), unit) for unit in units]
        self._taken: set[int] = set()
        self._cells: list[str] = []
        self.remarks = 0
        """How many lines below the header were text, and no row."""

    @property
    def notes(self) -> list[str]:
        """A note that names the columns which were not asked for, if there are any."""
        titles = [repr(t[:40]) for n, t in enumerate(self._titles) if t and n not in self._taken]
        return [
            f"Ignored in {self.source.path.name}: the columns {', '.join(titles[:30])}."
        ] * bool(titles)

    def column(self, *names: str) -> int | None:
        """Return the index of the first of these columns that the table has, or None."""
        for name in names:
            exact = [n for n, title in enumerate(self._titles) if plain(title) == name]
            found = exact or [n for n, each in enumerate(self._names) if each == name]
            if len(found) > 1:
                raise self.source.error(self.line, f"there are two columns named {name}")
            if found:
                self._taken.update(found)
                return found[0]
        return None

    def cells(self, column: int) -> Iterator[str]:
        """Yield a whole column, without moving the cursor."""
        return (cells[column] for _, cells in self._rows() if column < len(cells))

    def __iter__(self) -> Iterator[None]:
        width, titles = len(self._titles), self._titles
        # Where nothing is quoted, one field too many is a separator inside a value.
        most = width if self._sheet.quoted else len(self._header)
        free = [n for n, name in enumerate(self._names) if name in _FREE_TEXT]
        for index, (self.line, cells) in enumerate(self._rows()):  # noqa: B020 (the cursor)
            self._cells, extra = cells, len(cells) - most
            if extra > 0 and len(free) == 1 and not self._sheet.quoted:
                cells[free[0] : free[0] + extra + 1] = [
                    "|".join(cells[free[0] : free[0] + extra + 1])
                ]
            if (cells[0] == titles[0] and cells[:width] == titles) or (
                not index and self._take_units(cells)
            ):
                continue
            if (not any(cells[1:]) and not cells[0][0].isdigit()) or cells[0].lower() in (
                "total",
                "sum",
            ):
                self.remarks += 1
            elif (
                len(cells) < width
                or any(cells[width:])
                or (len(cells) > most and not self._sheet.quoted)
            ):
                cause = f"has {len(cells)} fields, but the header has {width}"
                hint = f"; does a value contain {self._sheet.separator!r}?" * (len(cells) > width)
                raise self.source.error(self.line, cause + hint)
            else:
                yield

    def text(self, column: int | None) -> str:
        """Return the current row's cell, or "" for a missing column."""
        return "" if column is None else self._cells[column]

    def get(self, column: int | None, parse: Callable[[str, Style], T]) -> T | None:
        """Parse the current row's cell, or return None for a missing column or an empty cell.

        `parse` raises ValueError with the cause.
        """
        if column is None or is_missing(text := self._cells[column]) or text.lower() == "unknown":
            return None
        try:
            try:
                return parse(text, self._styles[column])
            except TwoMeaningsError:
                # Spreadsheets separate with semicolons where the point groups thousands.
                usual = "" if "," in text or self._sheet.separator == ";" else "."
                style = self._styles[column]._replace(
                    mark=decimal_mark(self.cells(column)) or usual
                )
                self._styles[column] = style
                return parse(text, style)
        except ValueError as error:
            fix = "; pass --decimal-mark Point or Comma" * isinstance(error, TwoMeaningsError)
            cause = f"{self._titles[column][:40]}: {text[:60]!r} {error}{fix}"
            raise self.source.error(self.line, cause) from error

    def _take_units(self, cells: list[str]) -> bool:
        """Return whether the row gives the columns' units, and if so use them."""
        units = [cell.strip("()[]-") for cell in cells]
        known = any(re.fullmatch(UNIT, unit, re.IGNORECASE) for unit in units)
        if not known or re.search(r"\d", "".join(units)):
            return False
        for n, unit in enumerate(units[: len(self._styles)]):
            self._styles[n] = self._styles[n]._replace(unit=unit or self._styles[n].unit)
        return True

    def _rows(self) -> Iterator[Row]:
        try:
            yield from self._sheet.rows()
        except TableError as error:
            raise self.source.error(error.line, f"is not CSV: {error}") from None
