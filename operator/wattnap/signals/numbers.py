"""Reads a schedule's column of numbers, which has one decimal mark throughout."""

from collections.abc import Iterable, Sequence

from wattnap.signals.contents import FileError, Request, shown
from wattnap.tables.numbers import MARKS, TwoMeaningsError, decimal_mark, is_missing, number

_LARGEST = 1e12


def checked(place: str, value: float) -> float:
    """Return the value, or raise FileError if it is NaN or too large."""
    if not abs(value) < _LARGEST:
        raise FileError(f"{place}: {shown(value)} is out of range")
    return float(value)


def read_numbers(
    cells: Sequence[tuple[str, str]], request: Request, others: Iterable[str], usual_mark: str
) -> list[float | None]:
    """Parse each (place, text) into a number, or None where there is no value.

    If these cells leave the decimal mark open, the `others` of the file tell, or `usual_mark`.
    """
    mark = MARKS.get(request.decimal_mark or "") or decimal_mark(text for _, text in cells)
    if not mark and any("." in text or "," in text for _, text in cells):
        mark = decimal_mark(others) or usual_mark
    values: list[float | None] = []
    for place, text in cells:
        try:
            values.append(None if is_missing(text) else checked(place, number(text, mark)))
        except TwoMeaningsError as error:
            fix = f"set {request.option('decimal-mark')} to Point or Comma"
            raise FileError(f"{place}: {shown(text)} {error}; {fix}") from None
        except ValueError as error:
            raise FileError(f"{place}: {shown(text)} {error}; correct or empty the cell") from None
    return values
