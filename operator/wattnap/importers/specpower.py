"""Reads SPECpower_ssj2008 results: SPEC's own text report, or a table with one result in a row.

The table has the column titles of SPEC's own export, or of Green Coding Solutions' spec_data.csv.
SPEC measures a tuned, sparsely equipped machine, and neither its boot nor its draw when off.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from wattnap.errors import BadInputError
from wattnap.tables.numbers import TwoMeaningsError, number
from wattnap.tables.rows import Sheet, below, find_sheet, plain
from wattnap.tables.text import TableError, decode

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
_SPECS_TITLES = {
    "ActiveIdle": "Average watts @ active idle",
    **{f"{load}_AvgPower": f"Average watts @ {load}% of target load" for load in _LOADS},
    "100_ssj_ops": "ssj_ops @ 100% of target load",
    "HW_Vendor": "Hardware Vendor",
    "HW_Model": "System",
    "HW_CPUName": "Processor",
    "Cores": "# Cores",
    "ThreadsPerCore": "# Threads Per Core",
}
_KEYS = {plain(title): key for key, title in _SPECS_TITLES.items()} | {
    plain(key): key for key in (*_NEEDED, *_REPORT_FIELDS, "Test_Method")
}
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
            threads=max(1, int(self._threads())),
            ssj_ops=self._number("100_ssj_ops") / nodes,
            curve=tuple(round(each / nodes, 1) for each in curve),
        )

    def _number(self, key: str) -> float:
        text = self.text(key).partition("(")[0].strip()
        try:
            try:
                value = number(text)
            except TwoMeaningsError:
                # SPEC gives no figure three decimals, and groups with commas.
                value = number(text, "." if "," in text else "")
        except ValueError as error:
            raise self._bad(key, str(error)) from None
        if not 0 < value < 1e12:
            raise self._bad(key, "must be more than zero, and less than 1e12")
        return value

    def _threads(self) -> float:
        if "HW_HardwareThreads" in self.cells:
            return self._number("HW_HardwareThreads")
        each = self._number("ThreadsPerCore") if "ThreadsPerCore" in self.cells else 1
        return (
            each * self._number("Cores") / (self._number("Nodes") if "Nodes" in self.cells else 1)
        )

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
    text = re.sub(r"\x1b\[[0-9;]*m", "", decode(data))
    try:
        if sheet := find_sheet(text, below(lambda cells: "100_AvgPower" in _keys(cells))):
            if records := list(_table(str(path), sheet)):
                return records
            raise BadInputError(f"{path}: has no row of values")
    except TableError as error:
        raise BadInputError(f"{path}:{error.line}: {error}") from None
    lines = text.splitlines()
    for line in lines:
        if "<html" in line.lower():
            raise BadInputError(f"{path}: is a web page; save the result's Text version")
        if "Benchmark Results Summary" in " ".join(line.split()):
            return [_report(str(path), lines)]
    raise BadInputError(
        f"{path}: is neither a SPECpower text report nor a table with the watts at 100% load"
    )


def _keys(titles: Sequence[str]) -> list[str]:
    return [_KEYS.get(plain(title), "") for title in titles]


def _table(file: str, sheet: Sheet) -> Iterator[Record]:
    header, titles = sheet.above[-1]
    keys = _keys(titles)
    # Green Coding's own titles come first, where a table has both.
    for n, title in enumerate(titles):
        if plain(title) != plain(keys[n]) and plain(keys[n]) in map(plain, titles):
            keys[n] = ""
    for key in _NEEDED:
        if keys.count(key) != 1 and not (key == "HW_HardwareThreads" and "Cores" in keys):
            raise BadInputError(f"{file}:{header}: needs exactly one column {key}")
    # Notes, totals and rows of units are not counted.
    rows = (
        row
        for row in sheet.rows()
        if plain(row[1][0]) not in ("total", "sum")
        and sum(cell[:1].isdigit() for cell in row[1]) > 1
    )
    for row, (line, cells) in enumerate(rows, 1):
        cells += [""] * (len(keys) - len(cells))
        yield Record(
            file, row, {key: (line, cell) for key, cell in zip(keys, cells, strict=False) if key}
        )


def _report(file: str, lines: Sequence[str]) -> Record:
    cells: dict[str, tuple[int, str]] = {}
    labels = {label: key for key, label in _REPORT_FIELDS.items()}
    sets = 0
    for at, line in enumerate(lines, 1):
        label, _, value = " ".join(line.split()).partition(":")
        columns = [column.strip() for column in line.split("|")]
        if label == "Controller System":  # It has a vendor and a model too.
            break
        sets += label == "Set Identifier"
        if label in labels:
            cells.setdefault(labels[label], (at, value + _continuation(lines, at)))
        elif len(columns) == 5 and re.fullmatch(r"\d+0%", columns[0]):
            cells.setdefault(f"{columns[0][:-1]}_AvgPower", (at, columns[3]))
            cells.setdefault(f"{columns[0][:-1]}_ssj_ops", (at, columns[2]))
        elif len(columns) == 4 and columns[0].split() == ["Active", "Idle"]:
            cells.setdefault("ActiveIdle", (at, columns[2]))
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
