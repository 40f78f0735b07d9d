"""Reads a column of numbers, with a decimal point or a decimal comma, never both."""

import math
import re
from collections.abc import Iterable, Sequence

from wattnap.signals.contents import FileError, Request, shown

_MISSING = {"", "-", "--", "\u2013", "\u2014", "n/a", "n/e", "na", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[-+]?([0-9][0-9.,' ]*|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?")
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WELL_FORMED = {
    mark: re.compile(rf"[-+]?([0-9]*|[0-9]{{1,3}}([{group}' ][0-9]{{3}})+)([{mark}][0-9]*)?(e.*)?")
    for mark, group in (".,", ",.")
}
_MARKS = {"Point": ".", "Comma": ","}
_LARGEST = 1e12


def is_missing(cell: str) -> bool:
    """Return whether the cell is one of the ways to write that there is no value."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Return whether the cell looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(_signed(cell)) is not None


def checked(place: str, value: float) -> float:
    """Return the value, or raise FileError if it is NaN or too large."""
    if not abs(value) < _LARGEST or math.isnan(value):
        raise FileError(f"{place}: {shown(value)} is out of range")
    return float(value)


def read_numbers(
    cells: Sequence[tuple[str, str]], request: Request, others: Iterable[str], usual_mark: str
) -> list[float | None]:
    """Parse each (place, text) into a number, or None where there is no value.

    If these cells leave the decimal mark open, the `others` of the file tell, or `usual_mark`.
    """
    texts = ["" if is_missing(text) else _signed(text) for _, text in cells]
    for (place, cell), text in zip(cells, texts, strict=True):
        if text and not _NUMBER.fullmatch(text):
            raise FileError(f"{place}: {shown(cell)} is not a number; correct it or empty the cell")
    mark = _MARKS.get(request.decimal_mark or "") or _commonest_mark(texts)
    if not mark and (unsure := next((c for c in cells if _EITHER.fullmatch(_signed(c[1]))), None)):
        mark = _commonest_mark(filter(is_number, others)) or usual_mark
        if not mark:
            raise FileError(
                f"{unsure[0]}: {shown(unsure[1])} may have decimals or thousands; "
                f"set {request.option('decimal-mark')} to Point or Comma"
            )
    return [
        _value(place, text, mark or ".") if text else None
        for (place, _), text in zip(cells, texts, strict=True)
    ]


def _signed(cell: str) -> str:
    text = cell.replace("\u2212", "-").replace("\u2013", "-").replace("\u2019", "'").lower()
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return "-" + text[:-1] if text.endswith("-") else text


def _commonest_mark(texts: Iterable[str]) -> str:
    votes = {".": 0, ",": 0}
    for text in texts:
        last = max(text.rfind("."), text.rfind(","))
        if last >= 0 and text.count(text[last]) == 1 and not _EITHER.fullmatch(text):
            votes[text[last]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else ""


def _value(place: str, text: str, mark: str) -> float:
    if not _WELL_FORMED[mark].fullmatch(text):
        name = "point" if mark == "." else "comma"
        raise FileError(f"{place}: {shown(text)} is not a number with the column's decimal {name}")
    return checked(place, float(re.sub(f"[^-+0-9e{mark}]", "", text).replace(",", ".")))
