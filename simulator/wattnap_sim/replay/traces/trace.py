"""A job log in the terms that all formats share, and the machines that it runs on."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from wattnap.core.model.constraints import Alternatives, Labels, Resources, Taint, Toleration
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile

POOL = "cluster"
"""The one pool of a machine for which no PowerPool is given."""
GPU = "gpu"
"""In thousandths, like `cpu`, since some clusters share GPUs. `memory` is in bytes."""
GPU_MODEL = "gpu-model"
MAX_NODES = 20_000


class Service(Struct, frozen=True, omit_defaults=True):
    """What makes a pod one that a drain may move."""

    owner: str
    """Its controller, which replaces it after an eviction."""
    preset: Literal["Cautious", "Standard"] = "Cautious"
    """The most careful drain preset that evicts it."""
    apart: Literal["", "preferred", "required"] = ""
    """Whether it asks for a node without other pods of its owner."""


class Job(Struct, frozen=True, gc=False):
    """One logged job.

    Times are seconds since the epoch, or since the log began if it has no dates.
    """

    submit: float
    start: float
    run_seconds: float
    cpu_milli: int
    """Like memory and GPUs, the total over its pods."""
    user: str = ""
    requested_seconds: float | None = None
    memory_bytes: int = 0
    gpu_milli: int = 0
    pods: int | None = None
    """How many equal pods it has. With None it is cut to the size of the nodes."""
    affinity: tuple[Alternatives, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    blocks: str = ""
    """What each of its pods reads, as the annotation would say."""
    node: str = ""
    """Where it was already running when the trace began."""
    service: Service | None = None
    """These two are only for a job of one pod."""


class Machine(Struct, frozen=True):
    """A node of a replay: its capacity, its labels and its power profile."""

    name: str
    allocatable: Resources
    profile: Profile = ASSUMED_PROFILE
    """What the controller believes."""
    actual: Profile | None = None
    """What the hardware does, if that differs."""
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    pool: str = POOL
    """Empty for a node that is not managed."""

    @property
    def truth(self) -> Profile:
        """The profile that the hardware follows, which may differ from the declared one."""
        return self.actual or self.profile


@dataclass
class Trace:
    """A job log, with whatever it says about its machines and the rows that were skipped."""

    name: str
    format: str
    jobs: list[Job] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """The rows that are no usable job, by reason."""
    time_zone: str = "UTC"
    dated: bool = True
    """False if its times count from an unknown moment."""
    nodes: int | None = None
    cpus: int | None = None
    """These two are the totals that a header states."""
    machines: tuple[Machine, ...] = ()
    """The nodes, if it lists them."""
    observed: tuple[float, float] | None = None
    """The span that a recording covers. Other logs end with their last arrival."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""

    def add(self, job: Job) -> None:
        """Add a job, or count it as skipped if it has no size or no run time."""
        if max(job.cpu_milli, job.memory_bytes, job.gpu_milli) <= 0:
            self.skipped["no size"] += 1
        elif job.run_seconds <= 0:
            self.skipped["no run time"] += 1
        else:
            self.jobs.append(job)


def uniform_machines(
    nodes: int,
    cpus: float,
    profile: Profile = ASSUMED_PROFILE,
    *,
    memory_bytes: int = 0,
    gpus: int = 0,
) -> tuple[Machine, ...]:
    """Return equal machines. A resource of size 0 is left out, and so does not limit packing."""
    sizes = {"cpu": round(cpus * 1000), "memory": memory_bytes, GPU: gpus * 1000}
    allocatable = {resource: amount for resource, amount in sizes.items() if amount}
    digits = len(str(nodes))
    return tuple(Machine(f"node-{n:0{digits}}", allocatable, profile) for n in range(1, nodes + 1))
