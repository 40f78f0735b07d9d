"""Finds a table in a text, and splits it into rows of cells."""

import contextlib
import csv
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from wattnap.tables.text import TableError, lines

Row = tuple[int, list[str]]
"""The number of its first line, and its cells."""
Finder = Callable[[list[Row]], int | None]
"""Gets the first rows, and returns the index of the first row of values, or None."""

ALIGNED = " "
"""The separator of columns that are padded with spaces, whose widths a row of dashes may give."""
SEPARATORS = "\t;,|"
_HEAD_ROWS = 200
_RULE = re.compile(r"-+( -+)+\s*")


@dataclass(frozen=True)
class Sheet:
    """A table that was found in a text."""

    text: str
    separator: str
    quoted: bool
    above: list[Row]
    """The rows before the values. The last is the header, if there is one."""

    def rows(self) -> Iterator[Row]:
        """Yield the rows of values, or raise TableError."""
        return islice(split(self.text, self.separator, self.quoted), len(self.above), None)


def find_sheet(
    text: str, *finders: Finder, separators: str = SEPARATORS, unquoted: str = ""
) -> Sheet | None:
    """Return the table with the first finder and separator that find one.

    With a separator that is in `unquoted`, a quotation mark protects nothing.
    """
    heads = {each: head(text, each, each not in unquoted) for each in separators}
    for finder in finders:
        for separator, rows in heads.items():
            if (first := finder(rows)) is not None:
                return Sheet(text, separator, separator not in unquoted, rows[:first])
    # A spreadsheet that expects another separator puts each whole line into one quoted cell.
    for separator, rows in heads.items():
        if text.lstrip()[:1] == '"' and rows and not any(any(cells[1:]) for _, cells in rows):
            with contextlib.suppress(TableError):
                inner = "\n".join(separator.join(trimmed(c)) for _, c in split(text, separator))
                if inner[:1] != '"':
                    return find_sheet(inner, *finders, separators=separators, unquoted=unquoted)
    return None


def below(is_header: Callable[[list[str]], object]) -> Finder:
    """Return a finder for the values below the first row that is a header."""
    return lambda rows: next((n + 1 for n, (_, cells) in enumerate(rows) if is_header(cells)), None)


def head(text: str, separator: str, quoted: bool = True) -> list[Row]:
    """Return the first rows, as far as they can be split with a separator that may be wrong."""
    rows: list[Row] = []
    with contextlib.suppress(TableError):
        rows.extend(islice(split(text, separator, quoted), _HEAD_ROWS))
    return rows


def split(text: str, separator: str, quoted: bool = True) -> Iterator[Row]:
    """Yield the rows that hold anything, with clean cells."""
    if separator == ALIGNED:
        raw = _aligned(text)
    elif quoted:
        raw = _quoted(text, separator)
    else:
        pieces = (line.split(separator) for line in lines(text))
        raw = enumerate(([cell.strip('"\r\n') for cell in cells] for cells in pieces), 1)
    clean = str.strip if text.isascii() else _clean
    for line, cells in raw:
        cells = list(map(clean, cells))
        if any(cells) and not cells[0].startswith(("sep=", "```")):
            yield line, cells


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells without the empty ones at the end."""
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def plain(title: str) -> str:
    """Return a title with nothing but its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", title.casefold())


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\u200b", "").replace("\ufeff", "").strip()


def _quoted(text: str, separator: str) -> Iterator[Row]:
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for each in lines(text):
            taken.append(each)
            yield each

    line = 1
    try:
        for cells in csv.reader(taking(), delimiter=separator, skipinitialspace=True):
            # A quote that is never closed swallows the lines below it, which only strict notices.
            if len(taken) > 1 or (cells and cells[-1].endswith("\n")):
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            yield line, cells
            line += len(taken)
            taken.clear()
    except csv.Error:
        raise TableError(line, "a quote is not closed, or a cell is over 128 KiB") from None


def _aligned(text: str) -> Iterator[Row]:
    spans: list[slice] = []
    for number, line in enumerate(lines(text), 1):
        if _RULE.fullmatch(line):
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
        else:
            yield number, [line[span] for span in spans] or line.split()
