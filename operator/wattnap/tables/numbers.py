"""Reads numbers with a decimal point or a decimal comma, and with or without grouped thousands."""

import re
from collections import Counter
from collections.abc import Iterable

MARKS = {"Point": ".", "Comma": ","}
_MISSING = {"", "-", "--", "\u2013", "\u2014", "n/a", "n/e", "na", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[-+]?([0-9][0-9.,' ]*|[.,][0-9]+)(e[-+]?[0-9]{1,3})?")
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WELL_FORMED = {
    mark: re.compile(rf"[-+]?([0-9]*|[0-9]{{1,3}}([{group}' ][0-9]{{3}})+)([{mark}][0-9]*)?(e.*)?")
    for mark, group in (".,", ",.")
}


class TwoMeaningsError(ValueError):
    """The value can be read in two ways, so the rest of its column or the user has to choose."""


def is_missing(cell: str) -> bool:
    """Return whether the cell is one of the ways to write that there is no value."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Return whether the cell looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(_signed(cell)) is not None


def decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark that most of the numbers among the cells show, or "" if none does."""
    votes: Counter[str] = Counter()
    for text in map(_signed, cells):
        last = max(text.rfind("."), text.rfind(","))
        if last >= 0 and _NUMBER.fullmatch(text) and not _EITHER.fullmatch(text):
            mark = text[last]
            votes[mark if text.count(mark) == 1 else ".,".replace(mark, "")] += 1
    return max(".,", key=votes.__getitem__) if votes else ""


def number(cell: str, mark: str = "") -> float:
    """Parse a number, or raise a ValueError whose cause reads on from the cell.

    Without a decimal `mark`, a number such as 1,234 raises TwoMeaningsError.
    """
    if cell.isascii() and cell.isdigit():
        return float(cell)
    if not _NUMBER.fullmatch(text := _signed(cell)):
        raise ValueError("is not a number")
    if not mark and _EITHER.fullmatch(text):
        raise TwoMeaningsError("may be thousands or a fraction")
    mark = mark or decimal_mark([text]) or "."
    if not _WELL_FORMED[mark].fullmatch(text):
        raise ValueError(f"is not a number with a decimal {'point' if mark == '.' else 'comma'}")
    return float(re.sub(f"[^-+0-9e{mark}]", "", text).replace(",", "."))


def _signed(cell: str) -> str:
    text = cell.replace("\u2212", "-").replace("\u2013", "-").replace("\u2019", "'").lower()
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return "-" + text[:-1] if text.endswith("-") else text
