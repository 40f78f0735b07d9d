"""Turns a file's bytes into text, and text into lines."""

import logging
import re
from collections.abc import Iterator

from bs4.dammit import UnicodeDammit

MAX_LINE_CHARS = 1_000_000
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
# Windows-1252 is Excel's plain "CSV" in western Europe and America. Latin-1 takes any byte.
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")

# It takes an empty text for one that it could not decode, and warns.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class TableError(Exception):
    """A line cannot be split into cells."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def decode(data: bytes) -> str:
    """Return the text by its byte order mark, or else in the first encoding that it is valid in."""
    return (UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or "").replace("\0", "")


def lines(text: str) -> Iterator[str]:
    """Yield the lines with their ends, of any system's kind, without copying the whole text."""
    for number, line in enumerate(_LINE.finditer(text), 1):
        if line.end() - line.start() > MAX_LINE_CHARS:
            raise TableError(number, f"is longer than {MAX_LINE_CHARS:,} characters")
        yield line[0]


def count_lines(data: bytes) -> int:
    """Return how many lines end in these bytes, so that a limit can be checked before parsing."""
    return max(data.count(b"\n"), data.count(b"\r"))
