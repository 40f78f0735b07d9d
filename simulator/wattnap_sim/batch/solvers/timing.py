"""The core of both integer programs: when tasks start, given precedence and the jobs' completions.

A variable counts the tasks of a kind that have started at a site by a time. In those terms every
rule is a short row, however long the tasks are. Tasks that nothing tells apart are one kind, which
spares the solver their permutations.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from wattnap_sim.batch.model import Task
from wattnap_sim.batch.solvers.program import ZERO, Program
from wattnap_sim.batch.solvers.shape import BatchShape


@dataclass
class TaskKind:
    """Interchangeable tasks, with the variables that count how many have started."""

    task: Task
    members: list[int]
    last: int
    """The latest start."""
    counts: dict[int, tuple[int, list[int]]] = field(default_factory=dict)
    """By site: the first start, and a variable for each time from then to the last."""

    def started(self, site: int, time: int) -> int:
        """Return the variable that counts the tasks started at a site by a time."""
        first, variables = self.counts.get(site, (time + 1, []))
        return ZERO if time < first else variables[min(time, self.last) - first]

    def ended(self, site: int, time: int) -> int:
        """Return the variable that counts the tasks ended at a site by a time."""
        return self.started(site, time - self.task.steps)

    def running(self, site: int, time: int, factor: float = 1) -> list[tuple[int, float]]:
        """Return the terms for the number of tasks running at a site and time, times `factor`."""
        started, ended = self.started(site, time), self.ended(site, time)
        return [] if started == ended else [(started, factor), (ended, -factor)]


def kinds_of(
    shape: BatchShape, traits: Sequence[Hashable], latest: Sequence[int]
) -> list[TaskKind]:
    """Group the tasks that are interchangeable.

    `traits` holds, for each task, anything else that tells it apart. `latest` holds each job's last
    allowed completion.
    """
    feeds = defaultdict(list)
    for gate, members in enumerate(shape.gates):
        for index in members:
            feeds[index].append(gate)
    kinds: dict[Hashable, TaskKind] = {}
    for index, task in enumerate(shape.batch.tasks):
        place = task.job, shape.gate_of[index], shape.heads[index], tuple(feeds[index])
        last = latest[task.job] - shape.tails[index] - task.steps
        key = place, task.slot, task.steps, traits[index]
        kinds.setdefault(key, TaskKind(task, [], last)).members.append(index)
    return list(kinds.values())


def add_starts(program: Program, kind: TaskKind, firsts: dict[int, int]) -> None:
    """Add the variables that count starts, and require every task of the kind to start.

    `firsts` has the sites where the kind may run, each with its earliest start there.
    """
    count = len(kind.members)
    for site, first in firsts.items():
        if first <= kind.last:
            variables = [program.variable(count) for _ in range(first, kind.last + 1)]
            kind.counts[site] = first, variables
            for earlier, later in pairwise(variables):
                program.require([(earlier, 1), (later, -1)], high=0)
    program.require([(kind.started(site, kind.last), 1) for site in kind.counts], count, count)


def _passed(program: Program, kinds: list[TaskKind], times: range) -> dict[int, int]:
    """By time, a variable that can be 1 only once all these tasks have ended."""
    flags = {time: program.variable() for time in times}
    for earlier, later in pairwise(flags.values()):
        program.require([(earlier, 1), (later, -1)], high=0)
    for time, flag in flags.items():
        for kind in kinds:
            ended = [(kind.ended(site, time), 1.0) for site in kind.counts]
            program.require([*ended, (flag, -len(kind.members))], low=0)
    return flags


def add_precedence(program: Program, shape: BatchShape, kinds: list[TaskKind]) -> None:
    """Require that no task starts before the tasks that it waits for have ended."""
    behind = defaultdict(list)
    for kind in kinds:
        if kind.task.after:
            behind[kind.task.after].append(kind)
    for after, followers in behind.items():
        first = min(shape.heads[kind.members[0]] for kind in followers)
        times = range(first, max(kind.last for kind in followers) + 1)
        leaders = [kind for kind in kinds if kind.members[0] in after]
        for time, flag in _passed(program, leaders, times).items():
            for kind in followers:
                started = [(kind.started(site, time), 1.0) for site in kind.counts]
                program.require([*started, (flag, -len(kind.members))], high=0)


def add_completions(
    program: Program, shape: BatchShape, kinds: list[TaskKind], latest: Sequence[int]
) -> list[int]:
    """Make the sum of completion times the objective, and return each job's variable."""
    ends = []
    for job, last in enumerate(latest):
        own = [kind for kind in kinds if kind.task.job == job]
        done = _passed(program, own, range(shape.alone[job], last))
        ends.append(end := program.variable(last, 1))
        program.require([(end, 1), *((flag, 1) for flag in done.values())], last, last)
    return ends
