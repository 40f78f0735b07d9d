"""The pod list of Alibaba's GPU cluster trace of 2023, whose times count from an unknown moment.

The GPUs of a node are shared as one amount, so a pod's share may straddle two of them.
"""

from collections.abc import Collection, Sequence

from wattnap.core.model.constraints import Alternatives, Requirement
from wattnap_sim.replay.traces.cells import Style, whole
from wattnap_sim.replay.traces.node_list import read_node_list
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.table import TraceTable, has_header
from wattnap_sim.replay.traces.trace import GPU_MODEL, Job, Trace

_NEEDED = ("creationtime", "scheduledtime", "deletiontime", "cpumilli", "memorymib", "numgpu")
_NODE_LIST = "openb_node_list_all_node.csv"


def _is_header(names: Collection[str]) -> bool:
    return all(name in names for name in _NEEDED)


def recognises(head: Sequence[str]) -> bool:
    """Return whether the first lines hold the header of Alibaba's pod list."""
    return has_header(head, _is_header)


def read(source: TraceFile) -> Trace:
    """Read the pods as jobs, and the nodes from Alibaba's node list if it lies beside the file."""
    trace = Trace(source.path.name, "Alibaba", time_zone=source.time_zone or "UTC", dated=False)
    table = TraceTable(source, _is_header)
    columns = [table.column(name) for name in (*_NEEDED, "gpumilli")]
    models = table.column("gpuspec")
    for _ in table:
        created, scheduled, deleted, cpu, mib, gpus, share = (table.get(c, whole) for c in columns)
        if scheduled is None or cpu is None:
            trace.skipped["never started" if scheduled is None else "no size"] += 1
            continue
        job = Job(
            scheduled if created is None else min(created, scheduled),
            scheduled,
            (deleted or scheduled) - scheduled,
            cpu,
            memory_bytes=(mib or 0) << 20,
            gpu_milli=(gpus or 0) * (share or 1000),
            pods=1,
            affinity=table.get(models, _affinity) or (),
        )
        trace.add(job)
    trace.skipped.update(["not a row"] * table.remarks)
    if not source.node_list and (beside := source.path.with_name(_NODE_LIST)).is_file():
        trace.machines = read_node_list(TraceFile(beside), trace.notes)
        trace.notes.append(f"The nodes are those of {_NODE_LIST}.")
    return trace


def _affinity(models: str, _: Style) -> tuple[Alternatives, ...]:
    return (((Requirement(GPU_MODEL, "In", tuple(sorted(set(models.split("|"))))),),),)
