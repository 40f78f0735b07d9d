"""A trace file as text, gzipped or not, within the size limits."""

import gzip
import io
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wattnap.errors import BadInputError
from wattnap.tables.text import TableError, count_lines, decode, lines

MAX_LINES = 5_000_000
MAX_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class TraceFile:
    """A trace file, with the user's hints for reading it, such as its time zone."""

    path: Path
    time_zone: str | None = None
    day_first: bool | None = None
    """How to read 01/02/2024. With None the file has to settle it."""
    node_list: Path | None = None
    decimal_mark: str | None = None
    """Point or Comma: how to read 1,234. With None the column has to settle it."""

    def error(self, line: int | None, cause: str) -> BadInputError:
        """Return an error that names the file and, if given, the line."""
        return BadInputError(f"{self.path}:{line}: {cause}" if line else f"{self.path}: {cause}")

    @cached_property
    def text(self) -> str:
        """The whole file. Its size is checked first, without keeping any of it."""
        try:
            if self.path.exists() and not self.path.is_file():
                raise self.error(None, "is not a regular file; save the log to one first")
            with self.path.open("rb") as raw:
                stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                size = self._checked_size(stream)
                stream.seek(0)
                return decode(stream.read(size))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(None, f"the gzip data is cut or damaged: {error}") from error
        except OSError as error:
            raise self.error(None, f"cannot be read: {error.strerror}") from error

    def lines(self) -> Generator[tuple[int, str], None, None]:
        """Yield the numbered lines.

        Each keeps its line end, so that a reader can tell a last line that was cut short.
        """
        try:
            yield from enumerate(lines(self.text), 1)
        except TableError as error:
            raise self.error(error.line, str(error)) from None

    def _checked_size(self, stream: io.BufferedIOBase) -> int:
        size = count = 0
        while chunk := stream.read(_CHUNK_BYTES):
            size, count = size + len(chunk), count + count_lines(chunk)
            if max(size, self.path.stat().st_size) > MAX_BYTES:
                raise self.error(
                    None, f"is larger than {MAX_BYTES >> 30} GiB; keep a shorter span of it"
                )
            if count > MAX_LINES:
                raise self.error(None, f"has more than {MAX_LINES:,} lines; split it")
        return size
