"""Reads PowerDevices from a CSV inventory, and writes one. It never holds a credential."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import yaml

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.device import DEVICE, DeviceSpec
from wattnap.errors import BadInputError
from wattnap.importers.inventory_columns import (
    check_ignorable,
    columns,
    known_column,
    to_cell,
    to_value,
)
from wattnap.manifests import references
from wattnap.manifests.load import Manifests
from wattnap.manifests.problems import Problem

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_DEVICES = 10_000
_MAX_COLUMNS = 200
_HEAD_ROWS = 30

Row = tuple[int, list[str]]


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # kubectl reads more words than PyYAML as something other than text, such as y and 1e3.
        doubtful = len(text) < 2 or not text[0].isalpha()
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if doubtful else None)


_Dumper.add_representer(str, _Dumper.represent_text)


@dataclass
class Sheet:
    """The PowerDevices of an inventory, and the columns that were ignored."""

    manifests: list[dict[str, Any]] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """The titles of the columns that say nothing to Wattnap."""

    def as_yaml(self) -> str:
        """Write the PowerDevices as YAML documents."""
        return yaml.dump_all(self.manifests, Dumper=_Dumper, sort_keys=False, width=4096)


def read_sheet(file: str, data: bytes, *, secret: str | None = None) -> Sheet:
    """Read and validate a CSV inventory.

    `secret` is the secretName of each BMC or SSH driver that has none in its row.
    """
    if len(data) > MAX_FILE_BYTES:
        raise _bad(file, None, f"is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise _bad(file, None, "is a workbook; save the sheet as CSV")
    # Only notes can hold letters outside ASCII, so a wrong guess at their encoding does no harm.
    text = data.decode(json.detect_encoding(data), errors="replace")
    separator, (header_line, titles) = _find_header(file, text)
    sheet = Sheet()
    lines: list[int] = []
    names = _columns(file, header_line, titles, sheet)
    for line, cells in _rows(file, text, separator):
        if line <= header_line or cells == titles:
            continue
        if len(cells) > len(titles):
            raise _bad(file, line, f"has {len(cells)} cells, but the header has {len(titles)}")
        if len(lines) >= MAX_DEVICES:
            raise _bad(file, line, f"has more than {MAX_DEVICES:,} devices; split it")
        row = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
        if "nodeName" not in names and "name" in row:
            row["nodeName"] = row["name"]
        sheet.manifests.append(_manifest(row, secret))
        lines.append(line)
    if not lines:
        raise _bad(file, header_line, "has a header, but no devices")
    _check(file, sheet.manifests, lines)
    return sheet


def write_sheet(devices: Iterable[tuple[str, Mapping[str, Any], DeviceSpec]]) -> str:
    """Write a CSV inventory from each device's name, labels and spec.

    Defaults and unused columns are left out.
    """
    rows = []
    for name, labels, spec in devices:
        fields = spec.model_dump(by_alias=True, exclude_defaults=True)
        rows.append(
            dict(_flatten(fields)) | {"name": name} | ({"labels": labels} if labels else {})
        )
    used = {"name", "nodeName"}.union(*rows)
    out = io.StringIO()
    writer = csv.DictWriter(out, [name for name in columns() if name in used], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: to_cell(value) for name, value in row.items()} for row in rows)
    return out.getvalue()


def _flatten(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _bad(file: str, line: int | None, cause: str) -> BadInputError:
    return BadInputError(str(Problem(file, line, cause)))


def _rows(file: str, text: str, separator: str) -> Iterator[Row]:
    """Those that hold anything, without the empty cells at their ends."""
    stream, line = io.StringIO(text, newline=""), 1
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [unicodedata.normalize("NFKC", c).replace("\u200b", "").strip() for c in raw]
            while cells and not cells[-1]:
                cells.pop()
            # A quote that is never closed swallows the rows below it.
            if reader.line_num > line and any(c.count(separator) >= 2 and "\n" in c for c in raw):
                raise csv.Error("a quote is not closed")
            if cells and not cells[0].startswith(("#", "```")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _bad(file, line, str(error)) from None


def _find_header(file: str, text: str) -> tuple[str, Row]:
    for separator in ",;\t|":
        for line, cells in islice(_rows(file, text, separator), _HEAD_ROWS):
            known = set(map(known_column, cells[:_MAX_COLUMNS])) - {None}
            if len(known) > 1 and known & {"name", "nodeName"}:
                return separator, (line, cells)
    cause = "has no header with `name` or `nodeName` and a driver's column, such as redfish.url"
    raise _bad(file, None, cause)


def _columns(file: str, line: int, titles: list[str], sheet: Sheet) -> list[str | None]:
    if len(titles) > _MAX_COLUMNS:
        raise _bad(file, line, f"has more than {_MAX_COLUMNS} columns")
    names: list[str | None] = []
    for title in titles:
        name = known_column(title)
        try:
            if name is None:
                check_ignorable(title)
                sheet.ignored.append(title)
            elif name in names:
                raise ValueError(f"is a second one for {name}")
        except ValueError as error:
            raise _bad(file, line, f"the column {title[:80]!r} {error}") from None
        names.append(name)
    return names


def _manifest(row: dict[str, str], secret: str | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {"name": row.get("name") or row.get("nodeName", "")}
    spec: dict[str, Any] = {}
    for column in (column for column in columns() if column in row and column != "name"):
        *path, last = column.split(".")
        place = metadata if column == "labels" else spec
        for step in path:
            place = place.setdefault(step, {})
        place[last] = to_value(column, row[column])
    for driver in ("redfish", "ipmi", "ssh"):
        if secret and driver in spec:
            spec[driver].setdefault("secretName", secret)
    return {"apiVersion": API_VERSION, "kind": DEVICE.name, "metadata": metadata, "spec": spec}


def _check(file: str, manifests: list[dict[str, Any]], lines: list[int]) -> None:
    """As `wattnap validate` would. Each goes on the line of its row, for the messages to name."""
    documents = [""] * lines[-1]
    for line, manifest in zip(lines, manifests, strict=True):
        documents[line - 1] = json.dumps(manifest)
    checked = Manifests()
    checked.add_bytes(file, "\n".join(documents).encode())
    checked.problems += references.conflicts(checked.resources)
    checked.raise_problems()
