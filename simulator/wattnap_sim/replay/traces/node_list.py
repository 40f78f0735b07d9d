"""A table of nodes: Alibaba's, or one with the columns name, cpus, memory and gpus."""

from collections.abc import Collection

from wattnap_sim.replay.traces.cells import size_bytes, thousandths, whole
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.table import TraceTable
from wattnap_sim.replay.traces.trace import GPU, GPU_MODEL, MAX_NODES, Machine

_NAME = ("name", "sn", "node", "hostname")
CPUS = ("cpus", "cpu", "cores", "ncpus", "numcpus", "ncores", "cpucount", "cpucores", "vcpus")
GPUS = ("gpus", "gpu", "ngpus", "numgpus", "numgpu", "gpucount", "gpunum")
MEMORY = ("memory", "mem", "ram")


def _is_header(names: Collection[str]) -> bool:
    return any(name in names for name in _NAME) and (
        "cpumilli" in names or any(name in names for name in CPUS)
    )


def read_node_list(source: TraceFile, notes: list[str]) -> tuple[Machine, ...]:
    """Read a machine from each row of a table of nodes."""
    table = TraceTable(source, _is_header)
    name, gpus = table.column(*_NAME), table.column(*GPUS)
    cpus, memory = table.column(*CPUS), table.column(*MEMORY)
    cpu_milli, mib, model = map(table.column, ("cpumilli", "memorymib", "model"))
    machines: dict[str, Machine] = {}
    for _ in table:
        sizes = {
            "cpu": table.get(cpu_milli, whole) or table.get(cpus, thousandths) or 0,
            "memory": table.get(memory, size_bytes) or (table.get(mib, whole) or 0) << 20,
            GPU: 1000 * (table.get(gpus, whole) or 0),
        }
        if not sizes["cpu"]:
            raise source.error(table.line, "the node has no CPUs")
        if (key := table.text(name)) in machines or not key:
            raise source.error(table.line, f"each node needs a name of its own, not {key[:60]!r}")
        if len(machines) == MAX_NODES:
            raise source.error(table.line, f"there are more than {MAX_NODES:,} nodes")
        labels = {GPU_MODEL: table.text(model)} if table.text(model) else {}
        machines[key] = Machine(key, {r: n for r, n in sizes.items() if n}, labels=labels)
    if not machines:
        raise source.error(None, "lists no node")
    notes += table.notes
    return tuple(machines.values())
