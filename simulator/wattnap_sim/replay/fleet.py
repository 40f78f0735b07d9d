"""Settles the machines of a replay, from the flags, the trace and the manifests, in that order."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from wattnap.api.convert import to_profile, to_selector
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.pool import PoolSpec
from wattnap.api.v1alpha1.profile import ProfileSpec
from wattnap.core.model.constraints import selects
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.errors import BadInputError
from wattnap.manifests.load import Resource
from wattnap_sim.replay.traces.trace import GPU, MAX_NODES, Machine, Trace, uniform_machines

_ONE_NODE_CPUS = 64
"""If sacct was not asked for nodes, jobs up to this size are taken to have had one."""


@dataclass(frozen=True)
class Size:
    """The number and size of the nodes, as far as the flags give them."""

    nodes: int | None = None
    cpus: int | None = None
    memory_bytes: int = 0
    gpus: int = 0
    """The last three are of one node."""


def machines_for(
    trace: Trace, size: Size, resources: Sequence[Resource], profile: str | None = None
) -> list[Machine]:
    """Return the machines to replay on, and add any assumptions to the trace's notes."""
    listed = trace.machines
    if listed and size != Size():
        raise BadInputError(
            f"{trace.name} lists its nodes, so --nodes and their sizes do not apply"
        )
    machines = _with_profiles(listed or _uniform(trace, size), trace, resources, profile)
    if any(job.gpu_milli for job in trace.jobs) and not any(GPU in m.allocatable for m in machines):
        trace.notes.append("Jobs ask for GPUs, which are left out without --gpus-per-node.")
    pools = {r.name: r.spec for r in resources if isinstance(r.spec, PoolSpec)}
    if trace.format == "recording" and pools:
        machines = _by_selector(machines, pools)
    elif len(pools) > 1:
        raise BadInputError(
            f"the files have the PowerPools {', '.join(pools)}, but only a recording has the node "
            "labels that tell them apart; give one"
        )
    elif pools:
        machines = [replace(machine, pool=next(iter(pools))) for machine in machines]
    unmanaged = sum(not machine.pool for machine in machines)
    if unmanaged == len(machines):
        raise BadInputError(f"{trace.name}: none of its nodes is in a pool and may sleep")
    if unmanaged:
        trace.notes.append(f"Nodes that stay on, and whose energy is left out: {unmanaged:,}.")
    return machines


def _uniform(trace: Trace, size: Size) -> Sequence[Machine]:
    nodes = size.nodes
    cpus: float | None = size.cpus
    if trace.cpus:
        if not (nodes or cpus):
            nodes, cpus = _from_header(trace, trace.cpus)
        cpus = cpus or math.ceil(trace.cpus / (nodes or 1))
        nodes = nodes or math.ceil(trace.cpus / cpus)
    nodes = nodes or trace.nodes
    if not cpus:
        cpus = max(
            (math.ceil(j.cpu_milli / 1000 / j.pods) for j in trace.jobs if j.pods), default=0
        )
        largest = math.ceil(max(job.cpu_milli for job in trace.jobs) / 1000)
        if not cpus and trace.format == "sacct" and largest <= _ONE_NODE_CPUS:
            cpus = largest
        if not cpus:
            raise BadInputError(
                f"{trace.name} does not say how large a node is; pass --cpus-per-node"
            )
        trace.notes.append(f"Assumed --cpus-per-node {cpus}, the most that a job had on a node.")
    if not nodes:
        nodes = max(1, math.ceil(_peak_cpus(trace) / cpus))
        trace.notes.append(f"Assumed --nodes {nodes}, enough for the most CPUs in use at once.")
    if nodes > MAX_NODES:
        raise BadInputError(
            f"{trace.name}: {nodes:,} nodes are more than {MAX_NODES:,}; pass --nodes"
        )
    return uniform_machines(nodes, cpus, memory_bytes=size.memory_bytes, gpus=size.gpus)


def _from_header(trace: Trace, total: int) -> tuple[int, float]:
    if not trace.nodes or trace.nodes > total:
        raise BadInputError(
            f"{trace.name} has {total:,} CPUs, but its header does not say on how many nodes; "
            "pass --nodes or --cpus-per-node"
        )
    cpus = math.ceil(1000 * total / trace.nodes) / 1000
    if total % trace.nodes:
        trace.notes.append(
            f"How large is a node? The header's {total:,} CPUs do not divide by its "
            f"{trace.nodes:,} nodes, so each was given {cpus:.2f}. If you know, pass --nodes and "
            "--cpus-per-node, or --node-list."
        )
    return trace.nodes, cpus


def _peak_cpus(trace: Trace) -> float:
    changes = [(job.start, job.cpu_milli) for job in trace.jobs]
    changes += [(job.start + job.run_seconds, -job.cpu_milli) for job in trace.jobs]
    return max(itertools.accumulate(change for _, change in sorted(changes))) / 1000


def _with_profiles(
    machines: Sequence[Machine], trace: Trace, resources: Sequence[Resource], chosen: str | None
) -> list[Machine]:
    profiles = {r.name: to_profile(r.spec) for r in resources if isinstance(r.spec, ProfileSpec)}
    devices = (r.spec for r in resources if isinstance(r.spec, DeviceSpec))
    own = {device.node_name: device.profile for device in devices} if trace.machines else {}

    def profile(name: str | None) -> Profile:
        known = ", ".join(profiles) or "none"
        if name is None and len(profiles) > 1:
            raise BadInputError(f"the files have the PowerProfiles {known}; choose with --profile")
        if name is None:
            return next(iter(profiles.values()), ASSUMED_PROFILE)
        if name not in profiles:
            raise BadInputError(f"there is no PowerProfile {name!r}; the files have {known}")
        return profiles[name]

    if not profiles:
        p = ASSUMED_PROFILE
        trace.notes.append(
            f"Assumed nodes that draw {p.idle_watts:g} W idle and {p.busy_watts:g} W busy, and "
            f"boot in {p.boot_seconds:g} s. Give a PowerProfile with -f for yours."
        )
    return [replace(m, profile=profile(own.get(m.name) or chosen)) for m in machines]


def _by_selector(machines: Sequence[Machine], pools: dict[str, PoolSpec]) -> list[Machine]:
    """As in the operator, a node that two pools select is managed by neither."""
    selectors = {name: to_selector(spec.node_selector) for name, spec in pools.items()}
    result = []
    for machine in machines:
        names = [name for name, each in selectors.items() if selects(each, machine.labels)]
        result.append(replace(machine, pool=names[0] if machine.pool and len(names) == 1 else ""))
    return result
