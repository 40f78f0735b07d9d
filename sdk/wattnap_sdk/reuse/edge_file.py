"""Reads an edge list: on each line two whole-number ids, and perhaps a weight.

Fields are parted by blanks, commas or semicolons. Comments start with # or %. The first line may
name the columns. The file may be gzipped, and has to fit in memory, at 16 to 24 bytes a link.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wattnap_sdk.errors import BadInputError

_BATCH_CHARACTERS = 2**20
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_COMMENT = re.compile("[#%].*")
_COLUMNS = [("source", "i8"), ("target", "i8"), ("weight", "f8")]


def read_edges(path: Path) -> NDArray[np.void]:
    """Read records of `source` and `target`, and of `weight` if the file has a third column."""
    try:
        parts = list(_batches(path))
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path}: is not UTF-8 text; save it as such") from error
    except (OSError, EOFError, zlib.error) as error:
        raise BadInputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if not parts:
        raise BadInputError(f"{path}: has no links")
    return np.concatenate(parts)


def _batches(path: Path) -> Iterator[NDArray[np.void]]:
    with path.open("rb") as raw:
        packed = raw.read(2) == b"\x1f\x8b"
    with (gzip.open if packed else open)(path, "rt", encoding="utf-8-sig") as file:
        number, first = _first_link(path, enumerate(file, 1))
        if not first:
            return
        width = len(_fields(first))
        if width not in (2, 3):
            raise BadInputError(
                f"{path}, line {number}: has {width} fields; a link has a source, a target and "
                "perhaps a weight"
            )
        delimiter = next((mark for mark in ",;" if mark in first), None)
        lines = [first]
        while lines := lines + file.readlines(_BATCH_CHARACTERS):
            yield _parse(path, lines, number, width, delimiter)
            number += len(lines)
            lines = []


def _first_link(path: Path, lines: Iterator[tuple[int, str]]) -> tuple[int, str]:
    headed = False
    for number, line in lines:
        if line.startswith("%%MatrixMarket"):
            raise BadInputError(f"{path}: is a Matrix Market file; read it with scipy.io.mmread")
        if not (fields := _fields(line)):
            continue
        if headed or not all(field[:1].isalpha() for field in fields):
            return number, line
        headed = True
        names = [field.lower() for field in fields]
        if names[0].startswith(("target", "to", "dst", "dest", "weight")):
            raise BadInputError(
                f"{path}, line {number}: the first column is {fields[0]!r}; put the source first, "
                "then the target"
            )
    return 0, ""


def _fields(line: str) -> list[str]:
    text = _COMMENT.sub("", line).replace('"', "").strip().rstrip(",; \t")
    return _SEPARATOR.split(text) if text else []


def _parse(
    path: Path, lines: list[str], first_number: int, width: int, delimiter: str | None
) -> NDArray[np.void]:
    dtype = np.dtype(_COLUMNS[:width])
    # NumPy's parser is many times faster, but it is stricter and its errors name no line.
    if _fields(lines[0]):
        with suppress(ValueError):
            return np.loadtxt(lines, dtype, delimiter=delimiter, ndmin=1)
    links = []
    for number, line in enumerate(lines, first_number):
        if fields := _fields(line):
            try:
                links.append(_link(fields, width))
            except ValueError as error:
                raise BadInputError(f"{path}, line {number}: {error}") from None
    return np.array(links, dtype)


def _link(fields: list[str], width: int) -> tuple[float, ...]:
    if len(fields) != width:
        raise ValueError(f"has {len(fields)} fields, where the first link has {width}")
    source, target = map(_id, fields[:2])
    try:
        return source, target, *map(float, fields[2:])
    except ValueError:
        raise ValueError(f"the weight {fields[2][:40]!r} is not a number") from None


def _id(field: str) -> int:
    """`numpy.savetxt` writes 3 as 3.000e+00, and pandas may write 3.0."""
    with suppress(ArithmeticError):
        value = Decimal(field)
        if abs(value) < 2**63 and value == int(value):
            return int(value)
    raise ValueError(f"the id {field[:40]!r} is not a whole number of up to 63 bits")
