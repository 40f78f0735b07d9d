"""Recognises a trace's format from its first lines, and reads it."""

import contextlib
import itertools
from pathlib import Path

from wattnap_sim.replay.traces.formats import alibaba, plain, recording, sacct, swf
from wattnap_sim.replay.traces.node_list import read_node_list
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import Trace

_FORMATS = (recording, sacct, alibaba, plain, swf)
_HEAD_LINES = 200


def read_trace(file: Path | TraceFile) -> Trace:
    """Read a job log in any known format, or raise BadInputError."""
    source = file if isinstance(file, TraceFile) else TraceFile(file)
    with contextlib.closing(source.lines()) as lines:
        head = [line for _, line in itertools.islice(lines, _HEAD_LINES)]
    if not any(map(str.strip, head)):
        raise source.error(None, "is empty")
    for module in _FORMATS:
        if module.recognises(head):
            trace: Trace = module.read(source)
            if not trace.jobs:
                raise source.error(None, f"has no job to replay{reasons(trace)}")
            if source.node_list:
                trace.machines = read_node_list(TraceFile(source.node_list), trace.notes)
            return trace
    if cause := sacct.why_unreadable(head):
        raise source.error(None, cause)
    raise source.error(
        None,
        "is in no known format: SWF, the output of sacct --parsable2, Alibaba's pod list, "
        "a recording, or a CSV with the columns submit, duration and cpus",
    )


def reasons(trace: Trace) -> str:
    """Return the counts of skipped rows in brackets, to end a message with, or ""."""
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in trace.skipped.most_common())
    return f" (skipped for {counts})" if counts else ""
