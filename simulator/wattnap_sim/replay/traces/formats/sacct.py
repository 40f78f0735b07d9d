"""Slurm's accounting, as `sacct` prints it with a header. A job that still runs counts as far as
it has come. Its steps are left out, since they run inside its allocation."""

import re
import sys
from collections.abc import Collection, Sequence

from wattnap_sim.replay.traces.cells import clock_seconds, number, size_bytes, whole
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.table import TraceTable, has_header
from wattnap_sim.replay.traces.times import Times
from wattnap_sim.replay.traces.trace import Job, Trace

_IDS = ("jobid", "jobidraw")
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_TRES = ("alloctres", "reqtres")
_COMMAND = (
    "sacct --allusers --allocations --parsable2 --starttime now-90days "
    "--format JobID,User,Submit,Start,Elapsed,Timelimit,AllocTRES"
)


def _is_header(names: Collection[str]) -> bool:
    own = ("alloccpus", "ncpus", "reqcpus", "nnodes", "elapsed", "elapsedraw", *_TRES)
    return sum(name in names for name in own) + any(name in names for name in _IDS) >= 2


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first lines hold the header of sacct's output."""
    return has_header(head, _is_header)


def read(source: TraceFile) -> Trace:
    """Read one job from each allocation that sacct lists."""
    trace, table, times = (
        Trace(source.path.name, "sacct"),
        TraceTable(source, _is_header),
        Times(source),
    )
    needed = {
        "Start": ("start",),
        "Elapsed": ("elapsed", "elapsedraw", "end"),
        "AllocCPUS": _CPUS + _TRES,
    }
    for title, choices in needed.items():
        if table.column(*choices) is None:
            raise source.error(table.line, f"there is no column {title}; save {_COMMAND}")
    job_id, user, tres = (
        table.column(*_IDS),
        table.column("user", "uid", "account"),
        table.column(*_TRES),
    )
    submit, start, end, elapsed, elapsed_raw, limit, limit_minutes, memory = map(
        table.column,
        ("submit", "start", "end", "elapsed", "elapsedraw", "timelimit", "timelimitraw", "reqmem"),
    )
    cpus, nodes = table.column(*_CPUS), table.column("allocnodes", "nnodes")

    for _ in table:
        if "." in table.text(job_id):
            trace.skipped["job step"] += 1
            continue
        started = table.get(start, times)
        if started is None:
            trace.skipped["never started"] += 1
            continue
        # Elapsed is right across a change of the clocks, which End less Start is not.
        run_seconds = table.get(elapsed_raw, whole) or table.get(elapsed, clock_seconds)
        if run_seconds is None:
            run_seconds = (table.get(end, times) or started) - started
        has = table.get(tres, _tres) or {}
        cpu_count = table.get(cpus, _count) or has.get("cpu", 0)
        node_count = table.get(nodes, _count) or has.get("node")
        amount, per = table.get(memory, _memory) or (0, "")
        job = Job(
            min(table.get(submit, times) or started, started),
            started,
            run_seconds,
            1000 * cpu_count,
            sys.intern(table.text(user)),
            table.get(limit, _limit) or table.get(limit_minutes, _limit),
            memory_bytes=has.get("mem")
            or amount * {"c": cpu_count, "n": node_count or 1, "": 1}[per],
            gpu_milli=1000 * has.get("gres/gpu", 0),
            pods=node_count or None,
        )
        trace.add(job)
    trace.skipped.update(["not a row"] * table.remarks)
    times.describe(trace)
    return trace


def _count(text: str) -> int:
    return round(1024 * number(text[:-1])) if text.endswith("K") else whole(text)


def _limit(text: str) -> float | None:
    if text[0].isalpha():  # UNLIMITED, Partition_Limit or INVALID
        return None
    return clock_seconds(text) if ":" in text else 60 * whole(text)


def _memory(text: str) -> tuple[int, str]:
    """Before Slurm 21.08, a last c or n says whether it is for each CPU or each node."""
    size = text.rstrip("cn?")
    return size_bytes(size, binary=True), text[len(size) :][:1].strip("?")


def _tres(text: str) -> dict[str, int]:
    if text.endswith("+"):
        raise ValueError("was cut to fit its column; pass --parsable2 to sacct")
    stated = dict(re.findall(r"([^=,]+)=([^,]*)", text))
    found = {key: _count(stated[key]) for key in ("cpu", "node", "gres/gpu") if key in stated}
    return found | {"mem": size_bytes(stated.get("mem", "0"), binary=True)}
