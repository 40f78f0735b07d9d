"""Reads a provider's file, whichever of the known formats it has."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from wattnap.core.energy.signal import Piece
from wattnap.core.energy.units import convert
from wattnap.errors import BadInputError
from wattnap.signals import formats
from wattnap.signals.assemble import assemble, gaps
from wattnap.signals.choose import choose
from wattnap.signals.contents import Contents, FileError, Request, shown
from wattnap.signals.documents import read_json, read_xml
from wattnap.signals.table import read_table

MAX_FILE_BYTES = 32 << 20
_BINARY = {
    b"PK\x03\x04": "is a workbook or a ZIP archive; save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is a workbook; save the sheet as CSV",
    b"\x1f\x8b": "is compressed; unpack it",
    b"%PDF": "is a PDF; download the CSV instead",
}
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


def read_values(name: str, data: bytes, request: Request) -> Values:
    """Read the requested series from a file in any known format.

    Raises BadInputError, which begins with `name`, if the file is wrong or ambiguous.
    """
    try:
        contents = _contents(_text(data), request)
        versions = choose(contents.series, request)
        pieces = assemble(versions, request)
        if not pieces:
            raise FileError(f"has no values in {shown(versions[0].title)}")
        pieces = _converted(pieces, versions[0].unit, request.unit)
    except FileError as error:
        raise BadInputError(f"{name}: {error}") from None
    return Values(
        contents.format,
        versions[0].subject or versions[0].title,
        request.unit or versions[0].unit,
        contents.day_zone,
        pieces,
        list(dict.fromkeys([*request.notes, *gaps(pieces)])),
    )


def _text(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise FileError(f"is larger than {MAX_FILE_BYTES >> 20} MiB; export a shorter period")
    for magic, cause in _BINARY.items():
        if data.startswith(magic):
            raise FileError(cause)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # What Excel's plain "CSV" is in western Europe and America.
        text = data.decode("cp1252", errors="replace")
    # The fence of text that was copied from a README or a chat. Its lines stay, to be counted.
    text = re.sub(r"(?m)^```\w*", "", text)
    if not text.strip():
        raise FileError("is empty")
    return text


def _contents(text: str, request: Request) -> Contents:
    match text.lstrip()[0]:
        case "{" | "[" | "/":
            document = read_json(text)
            said = [document[key].text() for key in ("reason", "message", "detail", "error")]
            said = [shown(words) for words in (document["error"]["message"].text(), *said) if words]
            cause = f"holds an error: {said[0]}" if said else f"is JSON, {formats.UNKNOWN}"
            return _first(formats.JSON, document, request, cause)
        case "<":
            return _first(formats.XML, read_xml(text), request, f"is XML, {formats.UNKNOWN}")
        case _:
            return _first(formats.CSV, read_table(text), request, f"is CSV, {formats.UNKNOWN}")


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


def _converted(pieces: list[Piece], unit: str, wanted: str | None) -> list[Piece]:
    if not unit or not wanted:
        return pieces
    try:
        table = {value: convert(value, unit, wanted) for value in {piece[2] for piece in pieces}}
    except ValueError as error:
        raise FileError(str(error)) from None
    return [(start, end, table[value]) for start, end, value in pieces]
