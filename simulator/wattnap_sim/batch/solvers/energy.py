"""Ranks machines by efficiency, and bounds the energy of any plan from below."""

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from wattnap_sim.batch.model import Slot
from wattnap_sim.batch.solvers.bounds import pools
from wattnap_sim.batch.solvers.program import Program
from wattnap_sim.batch.solvers.shape import BatchShape

# Beyond these, the bound lets a machine be partly on, and looks at only some of the blocks.
_MAX_WHOLE_MACHINES = 16
_MAX_COVER_ROWS = 2000


def serial_steps(shape: BatchShape) -> int:
    """Return a horizon within which some optimal plan ends.

    A step without a task or a copy can be cut out of any plan.
    """
    tasks, blocks = shape.batch.tasks, shape.batch.blocks
    total = sum(task.steps + sum(blocks[b].copy_steps for b in task.blocks) for task in tasks)
    return min(total, shape.batch.deadline or total)


def by_efficiency(shape: BatchShape) -> tuple[int, ...]:
    """Rank the machines by joules for each share of the work, if busy to the end."""
    seconds = serial_steps(shape) * shape.batch.step_seconds
    tasks = shape.batch.tasks
    needs = [
        (pool.capacities, sum(t.steps * d for t, d in zip(tasks, pool.demands, strict=True)))
        for pool in pools(shape)
    ]

    def joules_per_share(machine: int) -> float:
        host = shape.batch.machines[machine]
        shares = [capacities[machine] / work for capacities, work in needs]
        share = min(shares) + 1e-3 * sum(shares)
        return (host.cycle_joules + host.busy_watts * seconds) / share if share else math.inf

    return tuple(sorted(range(len(shape.batch.machines)), key=joules_per_share))


def _holder_sets(shape: BatchShape) -> list[tuple[int, ...]]:
    batch = shape.batch
    return sorted({batch.blocks[block].holders for task in batch.tasks for block in task.blocks})


def cover(shape: BatchShape, ranking: tuple[int, ...]) -> tuple[int, ...]:
    """Choose a few machines that together hold every block, in the ranking's order."""
    held: defaultdict[int, set[int]] = defaultdict(set)
    for number, holders in enumerate(_holder_sets(shape)):
        for machine in holders:
            held[machine].add(number)
    queue = sorted((-len(held[machine]), rank, machine) for rank, machine in enumerate(ranking))
    covered: set[int] = set()
    chosen = []
    while queue and queue[0][0]:
        promised, rank, machine = heapq.heappop(queue)
        held[machine] -= covered
        if len(held[machine]) == -promised:
            chosen.append(machine)
            covered |= held[machine]
        else:
            heapq.heappush(queue, (-len(held[machine]), rank, machine))
    return tuple(sorted(chosen, key=ranking.index))


def fewest(shape: BatchShape, ranking: tuple[int, ...]) -> int:
    """Return how many of the ranked machines it takes at least to meet the deadline."""
    tasks, horizon, count = shape.batch.tasks, serial_steps(shape), 1
    for pool in pools(shape):
        work = sum(task.steps * each for task, each in zip(tasks, pool.demands, strict=True))
        capacities = list(accumulate(pool.capacities[machine] * horizon for machine in ranking))
        count = max(count, bisect_left(capacities, work) + 1)
    return min(count, len(ranking))


def energy_bound(shape: BatchShape) -> float:
    """Return a lower bound on the energy of any plan.

    It is the cheapest way to switch on enough slots for long enough, and a holder of every block.
    """
    batch, program, horizon = shape.batch, Program(), serial_steps(shape)
    hosts, tasks, seconds = batch.machines, batch.tasks, batch.step_seconds
    whole = len(hosts) <= _MAX_WHOLE_MACHINES
    on = [program.variable(1, host.cycle_joules, whole=whole) for host in hosts]
    up = [program.variable(horizon, host.idle_watts * seconds, whole=whole) for host in hosts]
    for switch, steps in zip(on, up, strict=True):
        program.require([(steps, 1), (switch, -horizon)], high=0)
    program.require([(switch, 1) for switch in on], low=1)
    # While a job's tasks must follow one another, some machine is up.
    program.require([(steps, 1) for steps in up], low=_longest_chain(shape))
    for slot in Slot:
        if not (own := [i for i, task in enumerate(tasks) if task.slot is slot]):
            continue
        window = horizon - min(shape.heads[i] for i in own) - min(shape.tails[i] for i in own)
        shares = []
        for host, switch, steps in zip(hosts, on, up, strict=True):
            joules = (host.busy_watts - host.idle_watts) * seconds / max(sum(host.slots), 1)
            shares.append(work := program.variable(math.inf, joules, whole=False))
            program.require([(work, 1), (steps, -host.slots[slot])], high=0)
            program.require([(work, 1), (switch, -host.slots[slot] * window)], high=0)
        program.require([(work, 1) for work in shares], low=sum(shape.work[slot]))
    for pool in pools(shape):
        total = sum(task.steps * each for task, each in zip(tasks, pool.demands, strict=True))
        most = max(pool.capacities)
        program.require(zip(up, (c / most for c in pool.capacities), strict=True), low=total / most)
    for holders in _holder_sets(shape)[:_MAX_COVER_ROWS]:
        program.require([(on[machine], 1) for machine in holders], low=1)
    return max(program.solve(30).bound, 0)


def _longest_chain(shape: BatchShape) -> int:
    ends: list[int] = []
    opens: dict[int, int] = {}
    for task, gate in zip(shape.batch.tasks, shape.gate_of, strict=True):
        if gate not in opens:
            opens[gate] = max((ends[i] for i in task.after), default=0)
        ends.append(opens[gate] + task.steps)
    return max(ends)
