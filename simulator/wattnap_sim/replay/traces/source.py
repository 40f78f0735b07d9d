"""A trace file as numbered lines of text, gzipped or not, within the size limits."""

import gzip
import io
import json
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from wattnap.errors import BadInputError

MAX_LINES = 5_000_000
MAX_LINE_CHARS = 1_000_000
MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class TraceFile:
    """A trace file, with the user's hints for reading it, such as its time zone."""

    path: Path
    time_zone: str | None = None
    day_first: bool | None = None
    """How to read 01/02/2024. With None the file has to settle it."""
    node_list: Path | None = None

    def error(self, line: int | None, cause: str) -> BadInputError:
        """Return an error that names the file and, if given, the line."""
        return BadInputError(f"{self.path}:{line}: {cause}" if line else f"{self.path}: {cause}")

    def lines(self) -> Generator[tuple[int, str], None, None]:
        """Yield the numbered lines.

        Each keeps its line end, so that a reader can tell a last line that was cut short.
        """
        number = size = 0
        try:
            if self.path.exists() and not self.path.is_file():
                raise self.error(None, "is not a regular file; save the log to one first")
            too_large = f"is larger than {MAX_BYTES >> 30} GiB; keep a shorter span of it"
            if self.path.stat().st_size > MAX_BYTES:
                raise self.error(None, too_large)
            with self.path.open("rb") as raw, _as_text(raw) as text:
                while line := text.readline(MAX_LINE_CHARS):
                    number += 1
                    size += len(line)
                    if len(line) == MAX_LINE_CHARS:
                        raise self.error(number, f"is longer than {MAX_LINE_CHARS:,} characters")
                    if size > MAX_BYTES:
                        raise self.error(None, too_large)
                    if number > MAX_LINES:
                        raise self.error(None, f"has more than {MAX_LINES:,} lines; split it")
                    yield number, line
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(number + 1, f"the gzip data is cut or damaged: {error}") from error
        except OSError as error:
            raise self.error(None, f"cannot be read: {error.strerror}") from error


def _as_text(raw: io.BufferedReader) -> io.TextIOWrapper:
    stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    # Names in a legacy encoding stay distinct when escaped, which is all that a replay needs.
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "backslashreplace")
