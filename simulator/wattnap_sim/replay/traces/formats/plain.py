"""A plain CSV with one job a row, which any scheduler's history can be exported to."""

import sys
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from wattnap_sim.replay.traces.cells import duration_seconds, size_bytes, thousandths, whole
from wattnap_sim.replay.traces.node_list import CPUS, GPUS, MEMORY
from wattnap_sim.replay.traces.source import MAX_LINES, TraceFile
from wattnap_sim.replay.traces.table import TraceTable, has_header
from wattnap_sim.replay.traces.times import Times
from wattnap_sim.replay.traces.trace import Job, Service, Trace

_SUBMIT = ("submit", "submittime", "submitted")
_START = ("start", "starttime", "started")
_END = ("end", "endtime", "ended")
DURATION = ("duration", "durationseconds", "durations", "runtime")


def _is_header(names: Collection[str]) -> bool:
    needed = (_SUBMIT + _START, DURATION + _END, CPUS)
    return sum(any(name in names for name in choices) for choices in needed) >= 2


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first lines hold the header of a CSV of jobs."""
    return has_header(head, _is_header)


def read(source: TraceFile) -> Trace:
    """Read one job from each row of the CSV."""
    trace, table = Trace(source.path.name, "CSV"), TraceTable(source, _is_header)
    for choices in (_SUBMIT + _START, DURATION + _END, CPUS):
        if table.column(*choices) is None:
            raise source.error(table.line, f"the header has no column named {choices[0]}")
    submit, start, end, duration, cpus = (
        table.column(*choices) for choices in (_SUBMIT, _START, _END, DURATION, CPUS)
    )
    memory, gpus = table.column(*MEMORY), table.column(*GPUS)
    pods, user = table.column("pods", "nodes"), table.column("user", "namespace")
    limit, blocks = table.column("timelimit", "requested"), table.column("blocks")
    service, times = table.column("service"), Times(source)
    for _ in table:
        submitted = table.get(submit, times)
        started = submitted if start is None else table.get(start, times)
        if started is None:
            trace.skipped["no submit time" if start is None else "never started"] += 1
            continue
        if (cpu_milli := table.get(cpus, thousandths)) is None:
            trace.skipped["no size"] += 1
            continue
        run_seconds = table.get(duration, duration_seconds)
        if run_seconds is None:
            run_seconds = (table.get(end, times) or started) - started
        job = Job(
            started if submitted is None else min(submitted, started),
            started,
            run_seconds,
            cpu_milli,
            sys.intern(table.text(user)),
            table.get(limit, duration_seconds) or None,
            memory_bytes=table.get(memory, size_bytes) or 0,
            gpu_milli=table.get(gpus, thousandths) or 0,
            pods=table.get(pods, whole) or None,
            blocks=table.text(blocks).replace(";", ","),
        )
        if not (owner := table.text(service)):
            trace.add(job)
        elif len(trace.jobs) + (job.pods or 1) > MAX_LINES:
            raise source.error(table.line, f"there are more than {MAX_LINES:,} pods")
        else:
            _add_replicas(trace, job, owner)
    trace.notes += table.notes
    trace.skipped.update(["not a row"] * table.remarks)
    times.describe(trace)
    return trace


def _add_replicas(trace: Trace, job: Job, owner: str) -> None:
    count = job.pods or 1
    totals = ("cpu_milli", "memory_bytes", "gpu_milli")
    shares = {name: -(-getattr(job, name) // count) for name in totals}
    replica = replace(job, pods=1, service=Service(owner), **shares)
    for _ in range(count):
        trace.add(replica)
