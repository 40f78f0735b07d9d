"""Cuts jobs into pods for a given fleet, and sorts the fleet into kinds of equal nodes."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from msgspec import Struct

from wattnap.core.model.constraints import Needs, Resources, how_many
from wattnap_sim.replay.traces.trace import GPU, Job, Machine

_PODS_PER_NODE = 110


@dataclass(eq=False)
class NodeKind:
    """Machines that no job and no scheduler can tell apart."""

    machines: list[Machine]
    allocatable: Resources

    def holds(self, needs: Needs) -> int:
        """Return how many pods with these needs fit on one empty node."""
        first = self.machines[0]
        if not needs.suits(first.name, first.labels, first.taints):
            return 0
        return how_many(needs.requests, self.allocatable, self.allocatable["pods"])


class Part(Struct, frozen=True):
    """Equal pods of one job. No node takes pods of two parts of a job."""

    needs: Needs
    count: int
    homes: dict[NodeKind, int]
    """The kinds that take it, the preferred first, with how many pods a node holds."""


class JobShape(Struct, frozen=True):
    """A job cut into pods, with the number of nodes that they amount to."""

    parts: tuple[Part, ...]
    nodes: float
    """How many nodes it fills."""
    pool: str

    @property
    def cpu_milli(self) -> int:
        """The CPU that all its pods request together."""
        return sum(part.count * dict(part.needs.requests)["cpu"] for part in self.parts)


class Shaper:
    """Cuts jobs into pods that fit the fleet, and caches the result for equal jobs."""

    def __init__(self, machines: Sequence[Machine], jobs: Sequence[Job], whole_nodes: bool) -> None:
        self._whole_nodes = whole_nodes
        self.kinds = _kinds(machines, jobs, whole_nodes)
        self.resources = {r for kind in self.kinds for r, n in kind.allocatable.items() if n}
        self._known: dict[Hashable, JobShape | None] = {}
        sizes = [kind.allocatable for kind in self.kinds]
        self._same_size = all(size == sizes[0] for size in sizes)

    def shape(self, job: Job) -> JobShape | None:
        """Return the job cut into pods, or None if it is larger than the cluster."""
        key = (
            job.cpu_milli,
            job.memory_bytes,
            job.gpu_milli,
            job.pods,
            job.affinity,
            job.tolerations,
        )
        if key not in self._known:
            self._known[key] = self._cut(job)
        return self._known[key]

    def _cut(self, job: Job) -> JobShape | None:
        asked = {"cpu": job.cpu_milli, "memory": job.memory_bytes, GPU: job.gpu_milli}
        total = {r: n for r, n in asked.items() if n > 0 and r in self.resources}
        if job.pods:
            return self._equal_pods(job, total, job.pods)
        for kind in sorted(self.kinds, key=lambda kind: -len(kind.machines)):
            if all(kind.allocatable.get(resource) for resource in total):
                nodes = max((n / kind.allocatable[r] for r, n in total.items()), default=1)
                if shape := self._node_sized_pods(job, total, nodes):
                    return shape
        return None

    def _node_sized_pods(self, job: Job, total: Resources, nodes: float) -> JobShape | None:
        if self._whole_nodes or not self._same_size or nodes < 1 or nodes % 1 == 0:
            return self._equal_pods(job, total, math.ceil(nodes))
        full = {resource: round(amount / nodes) for resource, amount in total.items()}
        rest = {
            resource: amount - full[resource] * int(nodes) for resource, amount in total.items()
        }
        parts = self._part(job, full, int(nodes)), self._part(job, rest, 1)
        if sum(len(kind.machines) for kind in parts[0].homes) < nodes:
            return None
        return JobShape(parts, nodes, _pool(parts[0]))

    def _equal_pods(self, job: Job, total: Resources, count: int) -> JobShape | None:
        part = self._part(job, {r: math.ceil(n / count) for r, n in total.items()}, count)
        if sum(each * len(kind.machines) for kind, each in part.homes.items()) < count:
            return None
        size = next(iter(part.homes)).allocatable
        if self._whole_nodes and self._same_size:
            # Pods that all ask for the same are far less work for the core.
            part = self._part(job, size, count)
        return JobShape(
            (part,), count * max(n / size[r] for r, n in part.needs.requests), _pool(part)
        )

    def _part(self, job: Job, requests: Resources, count: int) -> Part:
        wanted = tuple((r, n) for r, n in {**requests, "pods": 1}.items() if n > 0)
        needs = Needs(wanted, node_affinity=job.affinity, tolerations=job.tolerations)
        return Part(needs, count, {k: each for k in self.kinds if (each := k.holds(needs))})


def _pool(part: Part) -> str:
    return next((kind.machines[0].pool for kind in part.homes if kind.machines[0].pool), "")


def _kinds(machines: Sequence[Machine], jobs: Sequence[Job], whole_nodes: bool) -> list[NodeKind]:
    """In the order in which the extender uses empty nodes: those always on, then the smallest."""
    choices = [Needs((), node_affinity=each) for each in {job.affinity for job in jobs} if each]
    kinds: dict[Hashable, NodeKind] = {}
    for m in machines:
        allocatable = {"pods": _PODS_PER_NODE, **m.allocatable}
        if whole_nodes:
            allocatable["pods"] = 1
        suits = tuple(needs.suits(m.name, m.labels, ()) for needs in choices)
        key = frozenset(allocatable.items()), m.profile, m.actual, m.taints, m.pool, suits
        kinds.setdefault(key, NodeKind([], allocatable)).machines.append(m)

    def preference(kind: NodeKind) -> tuple[float, ...]:
        first = kind.machines[0]
        sizes = (kind.allocatable.get(resource, 0) for resource in (GPU, "cpu", "memory"))
        return bool(first.pool), *sizes

    return sorted(kinds.values(), key=preference)
