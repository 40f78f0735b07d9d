"""The format that `wattnap record` writes.

Each pod is a job, which arrives when it first wanted a node, so that the time it waited for a boot
in the recorded cluster is not replayed on top.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from wattnap_sim.replay.traces import entries
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import GPU, MAX_NODES, POOL, Job, Machine, Trace


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first line is the header of a recording."""
    first = next(line for line in head if line.strip())
    return first.lstrip().startswith("{") and entries.FORMAT in first


class _Pods:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.queued: dict[str, entries.Queued] = {}
        self.arrived: dict[str, entries.Arrived] = {}
        self.started: dict[str, entries.Started] = {}

    def finish(self, uid: str, time: float) -> None:
        pod, started = self.arrived.pop(uid, None), self.started.pop(uid, None)
        if pod is None or started is None:
            self._trace.skipped["never started"] += 1
            return
        queued = self.queued.get(pod.owner) or self.queued.get(uid)
        # Listing the first pods takes a moment, in which no node must seem to be empty.
        early = (
            started.time - self._trace.observed[0] if started.node and self._trace.observed else 0
        )
        arrival = started.time - early if started.node else pod.time
        job = Job(
            min(queued.time, arrival) if queued else arrival,
            arrival,
            time - started.time + early,
            # A pod that asks for nothing still keeps its node awake.
            pod.requests.get("cpu") or 1,
            pod.namespace,
            queued.requested_seconds if queued else None,
            memory_bytes=pod.requests.get("memory", 0),
            gpu_milli=pod.requests.get(GPU, 0),
            pods=1,
            affinity=pod.affinity,
            tolerations=pod.tolerations,
            node=started.node,
            service=started.service,
        )
        self._trace.add(job)


def read(source: TraceFile) -> Trace:
    """Read the recorded pods as jobs, and the recorded nodes as machines."""
    trace = Trace(source.path.name, "recording", time_zone=source.time_zone or "UTC")
    fill(trace, _entries(source, trace))
    if len(trace.machines) > MAX_NODES:
        raise source.error(None, f"has more than {MAX_NODES:,} nodes")
    return trace


def fill(trace: Trace, lines: Iterable[entries.Entry]) -> None:
    """Give the trace the jobs and the machines of a recording's lines."""
    pods = _Pods(trace)
    nodes: dict[str, entries.Node] = {}
    daemons: dict[str, dict[str, entries.Amounts]] = {}
    for entry in lines:
        first, last = trace.observed or (entry.time, entry.time)
        trace.observed = min(first, entry.time), max(last, entry.time)
        match entry:
            case entries.Node():
                nodes[entry.name] = entry
            case entries.Daemon():
                daemons.setdefault(entry.node, {})[entry.owner] = entry.requests
            case entries.Queued():
                pods.queued.setdefault(entry.uid, entry)
            case entries.Arrived():
                pods.arrived[entry.uid] = entry
            case entries.Started():
                pods.started[entry.uid] = entry
            case entries.Finished():
                pods.finish(entry.uid, entry.time)
    for uid in list(pods.arrived):
        pods.finish(uid, trace.observed[1] if trace.observed else 0)
    machines = (_machine(node, daemons.get(name, {})) for name, node in sorted(nodes.items()))
    trace.machines = tuple(machine for machine in machines if "cpu" in machine.allocatable)


def _machine(node: entries.Node, daemons: dict[str, entries.Amounts]) -> Machine:
    room = Counter(node.allocatable)
    for requests in daemons.values():
        room -= Counter(requests)
    pool = POOL if node.may_sleep else ""
    return Machine(node.name, dict(+room), labels=node.labels, taints=node.taints, pool=pool)


def _entries(source: TraceFile, trace: Trace) -> Iterator[entries.Entry]:
    decoder = msgspec.json.Decoder(entries.Entry)
    lines = ((number, line) for number, line in source.lines() if line.strip())
    number, line = next(lines)
    try:
        version = msgspec.json.decode(line, type=entries.Header).version
        if version != entries.VERSION:
            cause = f"is of version {version}, and this release reads version {entries.VERSION}"
            raise source.error(number, cause)
        for number, line in lines:  # noqa: B007 (the handler reports it)
            yield decoder.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        if isinstance(error, msgspec.ValidationError) or next(lines, None):
            raise source.error(number, f"is not a line of a recording: {error}") from error
        trace.notes.append(f"Line {number}, the last, was cut short and is left out.")
