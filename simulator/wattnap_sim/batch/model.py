"""A batch and its plan, as plain values. Solvers and checker share these, so they hold no logic.

Time is in whole steps from 0, and a span `[start, end)` leaves out its end. Sizes are in bytes,
bandwidths in bytes a second. Things refer to each other by their index in the Batch.
"""

from dataclasses import dataclass
from enum import IntEnum, StrEnum


class Slot(IntEnum):
    """The type of slot that a task takes on a machine."""

    MAP = 0
    REDUCE = 1


class Objective(StrEnum):
    """The quantity that a solver minimises: the sum of completion times, or energy."""

    COMPLETION = "completion"
    """The sum of the jobs' completion times, in steps."""
    ENERGY = "energy"
    """Joules, above what the machines draw when off."""


@dataclass(frozen=True, slots=True)
class Link:
    """A network link, whose bandwidth the shuffles and copies across it share."""

    name: str
    """That of the machine or switch at its lower end."""
    bandwidth: int
    """Shared by both directions."""


@dataclass(frozen=True, slots=True)
class Machine:
    """A machine's capacities, its links, and its draw above that of being off."""

    name: str
    slots: tuple[int, int]
    """By Slot."""
    memory: int
    disk: int
    """What its own replicas leave free."""
    uplinks: tuple[int, ...] = ()
    """The links of limited bandwidth on its way up to the root of the tree."""
    idle_watts: float = 0
    busy_watts: float = 0
    """With every slot in use. Each slot adds an equal share to idle_watts."""
    cycle_joules: float = 0
    """One boot and one shutdown."""


@dataclass(frozen=True, slots=True)
class Block:
    """A block of input data, with the machines that hold it at the start."""

    name: str
    size: int
    holders: tuple[int, ...]
    copy_steps: int


@dataclass(frozen=True, slots=True)
class Task:
    """One map or reduce task: its demands, its input blocks and the tasks that it waits for."""

    name: str
    group: str
    """JOB/GROUP: the entry of the file that it comes from."""
    job: int
    slot: Slot
    steps: int
    memory: int = 0
    disk: int = 0
    blocks: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    """The tasks that end before it starts. They all come before it in the Batch."""
    shuffle: tuple[tuple[int, int], ...] = ()
    """Those of them in its own job that send it data, each with the bandwidth. If the two are on
    different machines, that is reserved from the sender's end until this task's end."""


@dataclass(frozen=True, slots=True)
class Batch:
    """A planning problem: the machines, the network, the data and the tasks."""

    machines: tuple[Machine, ...]
    jobs: tuple[str, ...]
    """In order of submission, but none before one that it waits for."""
    tasks: tuple[Task, ...]
    blocks: tuple[Block, ...] = ()
    links: tuple[Link, ...] = ()
    copy_bandwidth: int = 0
    """What one block takes of each link while it is copied. No link has less."""
    step_seconds: int = 1
    deadline: int | None = None


@dataclass(frozen=True, slots=True)
class TaskRun:
    """The machine and the start time that a plan gives to one task."""

    machine: int
    start: int


@dataclass(frozen=True, slots=True)
class Copy:
    """The copying of a block to another machine.

    The copy takes the target's disk from `start` until it is dropped.
    """

    block: int
    source: int
    target: int
    start: int
    dropped: int


@dataclass(frozen=True, slots=True)
class Plan:
    """A schedule of every task and copy, with the completion times and the energy that result."""

    runs: tuple[TaskRun, ...]
    """By task."""
    copies: tuple[Copy, ...]
    awake: tuple[tuple[int, int] | None, ...]
    """By machine: the one span for which it is up, or None if it stays off."""
    completions: tuple[int, ...]
    """By job."""
    joules: float


@dataclass(frozen=True, slots=True)
class Answer:
    """A solver's plan, with its value and a lower bound on the value of any plan."""

    plan: Plan
    objective: Objective
    value: float
    bound: float
    """No plan of this batch has a lower value."""
    timed_out: bool = False
    rescued_jobs: int = 0
    """Those that LocFirst left without bandwidth, and that were placed afterwards."""
