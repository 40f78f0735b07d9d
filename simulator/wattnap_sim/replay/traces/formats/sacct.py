"""Slurm's accounting, as `sacct` prints it with a header. A job that still runs counts as far as
it has come. Its steps are left out, since they run inside its allocation."""

import re
import sys
from collections.abc import Collection, Sequence

from wattnap_sim.replay.traces.cells import Style, clock_seconds, number, size_bytes, whole
from wattnap_sim.replay.traces.formats.plain import DURATION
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
    own = ("alloccpus", "reqcpus", "elapsedraw", *_TRES)
    shared = ("ncpus", "nnodes", "elapsed", "state", "timelimit", "submit", "start")
    if any(name in names for name in own):
        return sum(name in names for name in (*own, *shared, *_IDS)) >= 2
    # Other schedulers have these too, but sacct has no duration.
    count = sum(name in names for name in shared[:3]) + any(name in names for name in _IDS)
    return count >= 2 and not any(name in names for name in DURATION)


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first lines hold the header of sacct's output."""
    return has_header(head, _is_header)


def why_unreadable(head: Sequence[str]) -> str | None:
    """Return what to do if the lines are sacct's, in a form that has no header to read."""
    text = "".join(head)[:100_000]
    if text.lstrip().startswith("{") and re.search(
        '"(slurm|openapi/|job_id")', text, re.IGNORECASE
    ):
        return f"is sacct's JSON, which is not read; save {_COMMAND}"
    if re.search(r"\|\d{4}-\d\d-\d\dT[\d:]{8}\|", text):
        return f"has no header, so its columns are unknown; without --noheader, save {_COMMAND}"
    return None


class _Steps:
    """Tells the steps of a job, and rows that were saved twice, from its allocation."""

    def __init__(self, table: TraceTable) -> None:
        self._table = table
        self._id, self._name = table.column(*_IDS), table.column("jobname")
        self._start = table.column("start")
        # sacct leaves these empty for a step.
        self._blank = table.column("user", "partition", "timelimit", "timelimitraw")
        self._seen: set[tuple[str, str]] = set()
        self._dotted: bool | None = None

    def reason_to_skip(self) -> str | None:
        """Return why the table's current row is no job of its own, or None."""
        table = self._table
        job_id = table.text(self._id)
        if self._id is not None and job_id and ("." in job_id or not job_id.endswith("+")):
            if "." in job_id and not (job_id.endswith(".0") and self._are_floats(self._id)):
                return "job step"
            known = (key := (job_id, table.text(self._start))) in self._seen
            self._seen.add(key)
            return "repeated" if known else None
        if self._blank is not None:
            return None if table.text(self._blank) else "job step"
        if job_id or table.text(self._name) in ("batch", "extern"):
            cause = f"the JobID {job_id[:40]!r} was cut" if job_id else "there is no JobID"
            raise table.source.error(
                table.line, f"{cause}, so steps cannot be told from jobs; save {_COMMAND}"
            )
        return None

    def _are_floats(self, column: int) -> bool:
        """Return whether every ID is a number such as 12.0, as pandas may save them."""
        if self._dotted is None:
            self._dotted = all(
                "." in text for text in self._table.cells(column) if text[:1].isdigit()
            )
        return self._dotted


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
    if missing := [title for title, choices in needed.items() if table.column(*choices) is None]:
        raise source.error(
            table.line, f"there is no column {' or '.join(missing)}; save {_COMMAND}"
        )
    steps, user, tres = _Steps(table), table.column("user", "uid", "account"), table.column(*_TRES)
    if table.column(*_IDS, "user", "partition", "timelimit", "timelimitraw", "jobname") is None:
        trace.notes.append("There is no JobID, so every row counts as a job, and none as a step.")
    submit, start, end, elapsed, elapsed_raw, limit, limit_minutes, memory = map(
        table.column,
        ("submit", "start", "end", "elapsed", "elapsedraw", "timelimit", "timelimitraw", "reqmem"),
    )
    cpus, nodes = table.column(*_CPUS), table.column("allocnodes", "nnodes")

    for _ in table:
        if reason := steps.reason_to_skip():
            trace.skipped[reason] += 1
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


def _count(text: str, _: Style | None = None) -> int:
    return round(1024 * number(text[:-1], Style("."))) if text.endswith("K") else whole(text)


def _limit(text: str, _: Style) -> float | None:
    if text[0].isalpha():  # UNLIMITED, Partition_Limit or INVALID
        return None
    return clock_seconds(text) if ":" in text else 60 * whole(text)


def _memory(text: str, _: Style) -> tuple[int, str]:
    """Before Slurm 21.08, a last c or n says whether it is for each CPU or each node."""
    size = text.rstrip("cn?")
    return size_bytes(size, binary=True), text[len(size) :][:1].strip("?")


def _tres(text: str, _: Style) -> dict[str, int]:
    if text.endswith("+"):
        raise ValueError("was cut to fit its column; pass --parsable2 to sacct")
    stated = dict(re.findall(r"([^=,]+)=([^,]*)", text))
    found = {key: _count(stated[key]) for key in ("cpu", "node", "gres/gpu") if key in stated}
    return found | {"mem": size_bytes(stated.get("mem", "0"), binary=True)}
