"""Reads a provider's file, whichever of the known formats it has."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from wattnap.core.energy.signal import Piece, SignalKind
from wattnap.core.energy.units import convert, kind_of
from wattnap.errors import BadInputError
from wattnap.signals import formats
from wattnap.signals.assemble import assemble, gaps, when
from wattnap.signals.choose import choose
from wattnap.signals.contents import Contents, FileError, Request, shown
from wattnap.signals.documents import read_json, read_xml
from wattnap.signals.table import MAX_ROWS, read_table
from wattnap.tables.text import count_lines, decode

MAX_FILE_BYTES = 32 << 20
_BINARY = {
    b"PK\x03\x04": "is a workbook or a ZIP archive; save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is a workbook; save the sheet as CSV",
    b"\x1f\x8b": "is compressed; unpack it",
    b"%PDF": "is a PDF; download the CSV instead",
}
_DOLLARS = re.compile("AUD|CAD|NZD|SGD|HKD|TWD|MXN|CLP|COP|ARS")
# Loggers and weather services write a missing reading as -999, 9999 or the like.
_POSSIBLE = {SignalKind.TEMPERATURE: (-95, 150), SignalKind.CARBON: (-90, 5000)}
_USUAL_UNITS = {SignalKind.TEMPERATURE: "Celsius", SignalKind.CARBON: "gCO2/kWh"}
D = TypeVar("D")


@dataclass(frozen=True)
class Values:
    """The series that was read from a file, with its unit and the notes for the user."""

    format: str
    title: str
    unit: str
    """Empty if neither the file nor the request names one."""
    day_zone: str | None
    pieces: Sequence[Piece]
    """One for each of the file's values, in order."""
    notes: Sequence[str]
    zones: Sequence[str]
    """Those in which its times were read. Empty if each has its own offset."""
    left_out: Sequence[str]
    """The titles of the file's other series."""


def read_values(name: str, data: bytes, request: Request) -> Values:
    """Read the requested series from a file in any known format.

    Raises BadInputError, which begins with `name`, if the file is wrong or ambiguous.
    """
    try:
        contents = _contents(_text(data), request)
        versions = choose(contents.series, request)
        unit = _with_currency(versions[0].unit, request.unit)
        pieces = _possible(assemble(versions, request), unit or request.unit or "", request)
        if not pieces:
            raise FileError(
                f"has no values in {shown(versions[0].title)}{'; '.join(['', *request.notes[-1:]])}"
            )
        pieces = _converted(pieces, unit, request.unit)
    except FileError as error:
        raise BadInputError(f"{name}: {error}") from None
    return Values(
        contents.format,
        versions[0].subject or versions[0].title,
        request.unit or unit,
        contents.day_zone,
        pieces,
        list(dict.fromkeys([*request.notes, *gaps(pieces)])),
        sorted(request.zones),
        [one.title for one in contents.series if one not in versions],
    )


def _text(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise FileError(f"is larger than {MAX_FILE_BYTES >> 20} MiB; export a shorter period")
    for magic, cause in _BINARY.items():
        if data.startswith(magic):
            raise FileError(cause)
    text = decode(data)
    # The fence of text that was copied from a README or a chat. Its lines stay, to be counted.
    text = re.sub(r"(?m)^```\w*", "", text)
    if not text.strip():
        raise FileError("is empty")
    if text.lstrip()[0] not in "{[<" and count_lines(data) > MAX_ROWS:
        raise FileError(f"has more than {MAX_ROWS:,} rows; export a shorter period")
    return text


def _contents(text: str, request: Request) -> Contents:
    named = request.records or request.start_column or request.end_column
    match text.lstrip()[0]:
        case "{" | "[" | "/":
            document = read_json(text)
            said = [document[key].text() for key in ("reason", "message", "detail", "error")]
            said = [shown(words) for words in (document["error"]["message"].text(), *said) if words]
            options = f"{request.option('records')} and {request.option('start-column')}"
            cause = f"is JSON without a list of times and values; name them with {options}"
            cause = f"holds an error: {said[0]}" if said else cause
            return _first(formats.JSON[-1:] if named else formats.JSON, document, request, cause)
        case "<":
            return _first(
                formats.XML,
                read_xml(text),
                request,
                "is XML, but neither ENTSO-E's nor a status file",
            )
        case _:
            return _first(formats.CSV, read_table(text), request, "has no values")


def _first(
    readers: Sequence[Callable[[D, Request], Contents | None]],
    document: D,
    request: Request,
    otherwise: str,
) -> Contents:
    for reader in readers:
        if contents := reader(document, request):
            return contents
    raise FileError(otherwise)


def _with_currency(unit: str, wanted: str | None) -> str:
    """Take a bare $ for the dollar or the peso that the user names, or else for USD."""
    named = _DOLLARS.search((wanted or "").upper())
    return unit.replace("$", named[0] if named else "USD") if unit.startswith("$/") else unit


def _possible(pieces: list[Piece], unit: str, request: Request) -> list[Piece]:
    """Leave out the values that cannot be real. A price can be anything."""
    if (kind := request.kind) not in _POSSIBLE:
        return pieces
    low, high = -95.0, math.inf
    if kind_of(unit) is kind:
        low, high = (convert(bound, _USUAL_UNITS[kind], unit) for bound in _POSSIBLE[kind])
    if wrong := [piece for piece in pieces if not low <= piece[2] <= high]:
        request.notes.append(
            f"{len(wrong):,} of the values cannot be real, and are left out, "
            f"first {wrong[0][2]:g} at {when(wrong[0][0])}"
        )
    return [piece for piece in pieces if low <= piece[2] <= high]


def _converted(pieces: list[Piece], unit: str, wanted: str | None) -> list[Piece]:
    if not unit or not wanted:
        return pieces
    try:
        table = {value: convert(value, unit, wanted) for value in {piece[2] for piece in pieces}}
    except ValueError as error:
        raise FileError(str(error)) from None
    return [(start, end, table[value]) for start, end, value in pieces]
