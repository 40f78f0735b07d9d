"""The Standard Workload Format of the Parallel Workloads Archive.

Memory is not read: the format does not say how much a node has.
"""

import math
import re
import sys
from collections.abc import Sequence
from zoneinfo import available_timezones

from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import Job, Trace

_FIELDS = 18
_HEADER = re.compile(r";\s*(\w+)\s*:\s*(\S+)")
_ROW = re.compile(r"\s*(?:-?[\d.]+(?:\s+|$)){12,}")
_LARGEST = 1e11


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first lines hold an SWF header or row."""
    return any(_ROW.match(line) or re.match(r";\s*(Version|MaxProcs):", line) for line in head)


def read(source: TraceFile) -> Trace:
    """Read the jobs, and the machine's size and time zone from the header."""
    trace = Trace(source.path.name, "SWF")
    header: dict[str, str] = {}
    epoch = None
    for number, line in source.lines():
        fields = line.partition(";")[0].split()
        if not fields:
            if found := _HEADER.match(line.strip()):
                header.setdefault(found[1], found[2])
        elif epoch is None and not fields[0][0].isdigit():
            continue  # A title, or a row of column names.
        else:
            if epoch is None:
                epoch = _stated(header, "UnixStartTime") or 0
            _add(trace, _numbers(source, number, fields), fields[11], epoch)
    trace.dated = bool(epoch)
    trace.nodes, trace.cpus = _stated(header, "MaxNodes"), _stated(header, "MaxProcs")
    trace.time_zone = source.time_zone or _zone(header)
    return trace


def _numbers(source: TraceFile, line: int, fields: list[str]) -> list[float]:
    if len(fields) != _FIELDS:
        raise source.error(line, f"has {len(fields)} fields; a job in SWF has {_FIELDS}")
    numbers = []
    for index in (1, 2, 3, 4, 7, 8):
        try:
            value = float(fields[index])
        except ValueError:
            value = math.nan
        if not -_LARGEST < value < _LARGEST:
            raise source.error(line, f"field {index + 1} is {fields[index][:40]!r}, not a number")
        numbers.append(value)
    return numbers


def _add(trace: Trace, numbers: list[float], user: str, epoch: float) -> None:
    submit, wait, run, allocated, requested, limit = numbers
    if submit < 0:
        trace.skipped["no submit time"] += 1
        return
    submit += epoch
    cpu_milli = round(1000 * (allocated if allocated > 0 else requested))
    user = "" if user == "-1" else sys.intern(user)
    trace.add(
        Job(submit, submit + max(wait, 0), run, cpu_milli, user, limit if limit > 0 else None)
    )


def _stated(header: dict[str, str], key: str) -> int | None:
    found = re.match(r"\d{1,10}(?!\d)", header.get(key, "").replace(",", ""))
    return (int(found[0]) or None) if found else None


def _zone(header: dict[str, str]) -> str:
    """Return the log's time zone.

    The name wins over the offset, which is deprecated, and wrong in some logs.
    """
    if (name := header.get("TimeZoneString", "")) in available_timezones():
        return name
    if re.fullmatch(r"[-+]?\d{1,5}", offset := header.get("TimeZone", "")):
        hours = round(int(offset) / 3600)
        if hours and -12 <= hours <= 14:
            return f"Etc/GMT{-hours:+}"  # These names have POSIX's inverted sign.
    return "UTC"
