"""Reads SPECpower_ssj2008 results: SPEC's own text report, or a table with one result in a row.

The table has the column titles of Green Coding Solutions' spec_data.csv. SPEC measures a tuned,
sparsely equipped machine, and neither its boot nor its draw when off.
"""

import csv
import html
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from wattnap.errors import BadInputError

MAX_FILE_BYTES = 16 << 20

_LOADS = range(10, 101, 10)
_WATTS = ("ActiveIdle", *(f"{load}_AvgPower" for load in _LOADS))
_NEEDED = (*_WATTS, "100_ssj_ops", "HW_HardwareThreads", "HW_Model")
_REPORT_FIELDS = {
    "HW_Vendor": "Hardware Vendor",
    "HW_Model": "Model",
    "HW_CPUName": "CPU Name",
    "HW_HardwareThreads": "Hardware Threads",
    "Hardware_Availability": "Hardware Availability",
    "Nodes": "# of Identical Nodes",
}
_GROUPED = re.compile(r"\d{1,3}([, ']\d{3})+(\.\d+)?|\d{1,3}(\.\d{3}){2,}")
_TOLERATED_DIP = 0.05


@dataclass(frozen=True)
class SpecResult:
    """One machine. The totals of a result with several nodes are divided among them."""

    row: int
    """Its place among the file's results, from 1."""
    vendor: str
    model: str
    cpu: str
    available: str
    threads: int
    ssj_ops: float
    curve: tuple[float, ...]
    """The watts at 0%, 10%, ... 100% load."""

    @property
    def speed(self) -> float:
        """The ssj_ops of one hardware thread at full load."""
        return round(self.ssj_ops / self.threads, 1)

    def profile_spec(self) -> dict[str, Any]:
        """Return the fields of a PowerProfile that SPEC measures."""
        return {
            "idleWatts": self.curve[0],
            "busyWatts": self.curve[-1],
            "loadCurve": list(self.curve),
            "speed": self.speed,
        }


@dataclass(frozen=True)
class Record:
    """A result as written, so that a flaw in one does not keep the others from being used."""

    file: str
    row: int
    cells: dict[str, tuple[int, str]]
    """The line and the text of each value, by the table's title for it."""

    def text(self, key: str) -> str:
        """Return a cell's text with HTML entities decoded, or "" if it is missing."""
        return " ".join(html.unescape(self.cells.get(key, (0, ""))[1]).split())

    @property
    def title(self) -> str:
        """The vendor, model, CPU and date, by which a user picks the result."""
        keys = ("HW_Vendor", "HW_Model", "HW_CPUName", "Hardware_Availability")
        return ", ".join(filter(None, map(self.text, keys)))

    def result(self) -> SpecResult:
        """Parse the figures, or raise BadInputError for a flaw in them."""
        nodes = self._number("Nodes") if "Nodes" in self.cells else 1
        if "Nodes" not in self.cells and "multi" in self.text("Test_Method").lower():
            raise self._bad("Test_Method", "sums an unknown number of nodes; use its text report")
        watts = [self._number(key) for key in _WATTS]
        # Two neighbouring loads can swap places within the meter's error.
        curve = list(accumulate(watts, max))
        for key, measured, highest in zip(_WATTS, watts, curve, strict=True):
            if measured < highest * (1 - _TOLERATED_DIP):
                raise self._bad(key, f"is less than the {highest:g} W of a lower load")
        return SpecResult(
            self.row,
            vendor=self.text("HW_Vendor"),
            model=self.text("HW_Model"),
            cpu=self.text("HW_CPUName"),
            available=self.text("Hardware_Availability"),
            threads=max(1, int(self._number("HW_HardwareThreads"))),
            ssj_ops=self._number("100_ssj_ops") / nodes,
            curve=tuple(round(each / nodes, 1) for each in curve),
        )

    def _number(self, key: str) -> float:
        text = self.text(key).partition("(")[0].strip()
        if _GROUPED.fullmatch(text):
            text = re.sub(r"[, ']" if text.count(".") < 2 else r"\.", "", text)
        elif re.fullmatch(r"\d{1,3}\.\d{3}", text):
            raise self._bad(key, "may be thousands or a fraction; write it without grouping")
        if not re.fullmatch(r"\d{1,12}([.,]\d+)?([eE]\+?\d{1,2})?", text):
            raise self._bad(key, "is not a number")
        if not (number := float(text.replace(",", "."))):
            raise self._bad(key, "must be more than zero")
        return number

    def _bad(self, key: str, cause: str) -> BadInputError:
        line, text = self.cells[key]
        return BadInputError(f"{self.file}:{line}: {key}: {text.strip()[:40]!r} {cause}")


def read_results(path: Path) -> list[SpecResult]:
    """Read and parse every result in a file."""
    return [record.result() for record in read_records(path)]


def read_records(path: Path) -> list[Record]:
    """Read the results of a text report or a table, without parsing their figures yet."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise BadInputError(f"{path}: is larger than {MAX_FILE_BYTES >> 20} MiB")
    # Only names can hold other than ASCII, and SPEC's older reports are not UTF-8.
    text = data.decode(json.detect_encoding(data), errors="replace")
    text = re.sub(r"\x1b\[[0-9;]*m|\x00", "", text)
    lines = io.StringIO(text, newline=None).readlines()
    for index, line in enumerate(lines):
        if "avgpower" in line.lower():
            if records := list(_table(str(path), lines, index)):
                return records
            raise BadInputError(f"{path}: has no row of values")
        if "<html" in line.lower():
            raise BadInputError(f"{path}: is a web page; save the result's Text version")
        if "Benchmark Results Summary" in " ".join(line.split()):
            return [_report(str(path), lines)]
    raise BadInputError(f"{path}: is neither a SPECpower text report nor a table with 100_AvgPower")


def _table(file: str, lines: Sequence[str], header: int) -> Iterator[Record]:
    reader = csv.reader(lines[header:], delimiter=max("|\t;,", key=lines[header].count))
    known = {_plain(key): key for key in (*_NEEDED, *_REPORT_FIELDS, "Test_Method")}
    try:
        titles = [known.get(_plain(title), "") for title in next(reader)]
        for key in _NEEDED:
            if titles.count(key) != 1:
                raise BadInputError(f"{file}:{header + 1}: needs exactly one column {key}")
        # Empty rows, notes and rows of units are not counted.
        rows = (cells for cells in reader if sum(cell.strip()[:1].isdigit() for cell in cells) > 1)
        for row, cells in enumerate(rows, 1):
            line = header + reader.line_num
            cells += [""] * (len(titles) - len(cells))
            named = {key: (line, cell) for key, cell in zip(titles, cells, strict=False) if key}
            yield Record(file, row, named)
    except csv.Error as error:
        raise BadInputError(f"{file}:{header + reader.line_num}: {error}") from error


def _plain(title: str) -> str:
    return re.sub("[^a-z0-9]", "", title.lower())


def _report(file: str, lines: Sequence[str]) -> Record:
    cells: dict[str, tuple[int, str]] = {}
    labels = {label: key for key, label in _REPORT_FIELDS.items()}
    sets = 0
    for number, line in enumerate(lines, 1):
        label, _, value = " ".join(line.split()).partition(":")
        columns = [column.strip() for column in line.split("|")]
        if label == "Controller System":  # It has a vendor and a model too.
            break
        sets += label == "Set Identifier"
        if label in labels:
            cells.setdefault(labels[label], (number, value + _continuation(lines, number)))
        elif len(columns) == 5 and re.fullmatch(r"\d+0%", columns[0]):
            cells.setdefault(f"{columns[0][:-1]}_AvgPower", (number, columns[3]))
            cells.setdefault(f"{columns[0][:-1]}_ssj_ops", (number, columns[2]))
        elif len(columns) == 4 and columns[0].split() == ["Active", "Idle"]:
            cells.setdefault("ActiveIdle", (number, columns[2]))
    if sets > 1:
        raise BadInputError(f"{file}: measures {sets} sets of machines together")
    for key in _NEEDED:
        if key not in cells:
            what = _REPORT_FIELDS.get(key, key).replace("_AvgPower", "% load")
            raise BadInputError(f"{file}: has no line for {what}; is it cut short?")
    return Record(file, 1, cells)


def _continuation(lines: Sequence[str], after: int) -> str:
    """Return the rest of a value that was wrapped, which is indented past the colon."""
    rest, indent = "", " " * (lines[after - 1].find(":") + 2)
    for line in lines[after : after + 3]:
        if not line.startswith(indent) or not line.strip() or ":" in line:
            break
        rest += " " + line
    return rest
