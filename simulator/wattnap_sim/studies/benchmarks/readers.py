"""`bench readers`: how each reader's time and memory grow from a usual file to ten times that."""

import gc
import io
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl

from wattnap.core.energy.signal import SignalKind
from wattnap.errors import BadInputError, WattnapError
from wattnap.importers.inventory.devices import Choices, make_devices
from wattnap.importers.inventory.read import read_inventory
from wattnap.importers.specpower import read_results
from wattnap.signals.contents import Request
from wattnap.signals.read import read_values
from wattnap.tables import dates
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.replay.traces.source import MAX_LINES
from wattnap_sim.studies.result import Result, Target

Reader = Callable[[Path], object]
Writer = Callable[[int], bytes]

_REPEATS = 3
_MOST_GROWTH = 12
"""Ten times, and some for the noise in a measurement."""
_WATTS = ",".join(f"{load}_AvgPower" for load in range(10, 101, 10))


def _at(n: int) -> datetime:
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=15 * n)


def _rows(head: str, row: Callable[[int], str], tail: str = "") -> Writer:
    return lambda count: "\n".join([head, *map(row, range(count)), tail]).encode()


def _workbook(count: int) -> bytes:
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in (("Name", "BMC IP"), *((f"n{n}", f"n{n}.bmc") for n in range(count))):
        sheet.append(row)
    book.save(out)
    return out.getvalue()


def _json(count: int) -> bytes:
    return json.dumps(
        [{"start": _at(n).isoformat(), "price": n / 8} for n in range(count)]
    ).encode()


def _prices(path: Path) -> object:
    return read_values("", path.read_bytes(), Request(SignalKind.PRICE))


def _devices(path: Path) -> object:
    return make_devices(read_inventory("", path.read_bytes()), Choices("bmc"))


def _host(n: int) -> str:
    head = f"apiVersion: metal3.io/v1alpha1\nkind: BareMetalHost\nmetadata: {{name: n{n}}}\n"
    return f"---\n{head}spec: {{bmc: {{address: n{n}.bmc}}}}"


def _result(n: int) -> str:
    return f"box {n},8,1000,50,{','.join(map(str, range(100, 200, 10)))}"


# The usual number of rows, the reader, and a writer of that many rows.
_FILES: dict[str, tuple[int, Reader, Writer]] = {
    "priceCsv": (
        3000,
        _prices,
        _rows("Time (UTC);Price", lambda n: f"{_at(n):%d.%m.%Y %H:%M};{n},5"),
    ),
    "priceJson": (3000, _prices, _json),
    "jobCsv": (
        5000,
        read_trace,
        _rows("submit,duration,cpus", lambda n: f"{_at(n):%FT%T}Z,{n + 1},4"),
    ),
    "sacct": (
        5000,
        read_trace,
        _rows("JobID|Start|Elapsed|NCPUS", lambda n: f"{n}|{_at(n):%FT%T}|05:00|4"),
    ),
    "swf": (5000, read_trace, _rows("; MaxProcs: 8", lambda n: f"{n} {n} 0 60 4" + " -1" * 13)),
    "inventoryCsv": (300, _devices, _rows("Name,OOB IP", lambda n: f"n{n},n{n}.bmc")),
    "inventoryXlsx": (300, _devices, _workbook),
    "ansible": (300, _devices, _rows("[all]", lambda n: f"n{n} bmc_address=n{n}.bmc")),
    "bareMetalHosts": (300, _devices, _rows("", _host)),
    "specpower": (
        600,
        read_results,
        _rows(f"HW_Model,HW_HardwareThreads,100_ssj_ops,ActiveIdle,{_WATTS}", _result),
    ),
}


def _cost(read: Reader, path: Path) -> tuple[float, float]:
    """Return the least CPU seconds of some runs, and the peak MiB of one more."""
    seconds = []
    for _ in range(_REPEATS):
        gc.collect()
        dates.parse_day.cache_clear()
        began = time.process_time()
        read(path)
        seconds.append(time.process_time() - began)
    tracemalloc.start()
    try:
        read(path)
        return min(seconds), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def _refuse(path: Path) -> None:
    try:
        read_trace(path)
    except BadInputError:
        return
    raise WattnapError("a log past the limit was read")


def run_readers(seed: int, say: Callable[[str], object]) -> Result:
    """Time each reader on a generated file of a usual size, and on one ten times as large."""
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [("Reader", "Rows", "s", "MiB", "Ten times: s", "MiB")]
    with tempfile.TemporaryDirectory(prefix="wattnap-") as folder:
        path = Path(folder, "file")
        for name, (rows, read, write) in _FILES.items():
            say(name)
            costs = []
            for count in (rows, 10 * rows):
                path.write_bytes(write(count))
                costs.append(_cost(read, path))
            figures[f"{name}TimeRatio"] = round(costs[1][0] / costs[0][0], 1)
            figures[f"{name}MemoryRatio"] = round(costs[1][1] / costs[0][1], 1)
            table.append(
                (name, f"{rows:,}", *(text for s, m in costs for text in (f"{s:.2f}", f"{m:.1f}")))
            )
        targets = tuple(Target(name, _MOST_GROWTH) for name in figures)
        path.write_bytes(b"1 0 0 60 4" + b" -1" * 13 + b"\n")
        path.write_bytes(path.read_bytes() * (MAX_LINES + 1))
        seconds, mebibytes = _cost(_refuse, path)
    figures |= {"refusalSeconds": round(seconds, 2), "refusalMib": round(mebibytes, 1)}
    table.append(
        ("A log too long", f"{MAX_LINES + 1:,}", f"{seconds:.2f}", f"{mebibytes:.1f}", "-", "-")
    )
    note = f"Times are CPU seconds, the least of {_REPEATS}. Memory is what Python allocates."
    return Result(
        "readers", "The cost of reading files", {"seed": seed}, figures, table, targets, (note,)
    )
