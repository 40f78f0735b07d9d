"""A plain CSV with one job a row, which any scheduler's history can be exported to."""

import sys
from collections.abc import Collection, Sequence
from functools import partial

from wattnap_sim.replay.traces.cells import duration_seconds, number, size_bytes, whole
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.table import TraceTable, has_header
from wattnap_sim.replay.traces.times import Times
from wattnap_sim.replay.traces.trace import Job, Trace

_SUBMIT = ("submit", "submittime", "submitted")
_START = ("start", "starttime", "started")
_END = ("end", "endtime", "ended")
_DURATION = ("duration", "durationseconds", "durations", "runtime")
_CPUS = ("cpus", "cpu", "cores")


def _is_header(names: Collection[str]) -> bool:
    needed = (_SUBMIT + _START, _DURATION + _END, _CPUS)
    return sum(any(name in names for name in choices) for choices in needed) >= 2


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first lines hold the header of a CSV of jobs."""
    return has_header(head, _is_header)


def read(source: TraceFile) -> Trace:
    """Read one job from each row of the CSV."""
    trace, table = Trace(source.path.name, "CSV"), TraceTable(source, _is_header)
    for choices in (_SUBMIT + _START, _DURATION + _END, _CPUS):
        if table.column(*choices) is None:
            raise source.error(table.line, f"the header has no column named {choices[0]}")
    submit, start, end, duration, cpus = (
        table.column(*choices) for choices in (_SUBMIT, _START, _END, _DURATION, _CPUS)
    )
    memory, gpus = table.column("memory", "mem"), table.column("gpus", "gpu")
    pods, user = table.column("pods", "nodes"), table.column("user", "namespace")
    limit, blocks = table.column("timelimit", "requested"), table.column("blocks")

    # Spreadsheets separate with semicolons where the point groups thousands.
    decimal_point = table.separator != ";"
    times = Times(source, decimal_point)
    length = partial(duration_seconds, decimal_point=decimal_point)

    def milli(text: str) -> int:
        return whole(text[:-1]) if text[-1] == "m" else round(1000 * number(text, decimal_point))

    for _ in table:
        submitted = table.get(submit, times)
        started = submitted if start is None else table.get(start, times)
        if started is None:
            trace.skipped["no submit time" if start is None else "never started"] += 1
            continue
        if (cpu_milli := table.get(cpus, milli)) is None:
            trace.skipped["no size"] += 1
            continue
        run_seconds = table.get(duration, length)
        if run_seconds is None:
            run_seconds = (table.get(end, times) or started) - started
        job = Job(
            started if submitted is None else min(submitted, started),
            started,
            run_seconds,
            cpu_milli,
            sys.intern(table.text(user)),
            table.get(limit, length) or None,
            memory_bytes=table.get(memory, size_bytes) or 0,
            gpu_milli=table.get(gpus, milli) or 0,
            pods=table.get(pods, whole) or None,
            blocks=table.text(blocks).replace(";", ","),
        )
        trace.add(job)
    trace.skipped.update(["not a row"] * table.remarks)
    times.describe(trace)
    return trace
