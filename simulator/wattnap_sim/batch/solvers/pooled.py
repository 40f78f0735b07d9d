"""A relaxation that HiGHS solves quickly: one big machine and no network.

Of the data it keeps that a task can start at time 0 only where its blocks are. Where slots are what
is scarce, its optimum is usually the true one.
"""

from collections.abc import Sequence

from wattnap_sim.batch.model import Slot
from wattnap_sim.batch.solvers.bounds import pools
from wattnap_sim.batch.solvers.program import Program
from wattnap_sim.batch.solvers.shape import BatchShape
from wattnap_sim.batch.solvers.timing import add_completions, add_precedence, add_starts, kinds_of

_MAX_MACHINE_SETS = 64


def pooled_program(shape: BatchShape, latest: Sequence[int]) -> tuple[Program, list[int]]:
    """Build the relaxed program, and return it with the variables of the jobs' completions."""
    program, found = Program(), pools(shape)
    traits = [
        (local, tuple(pool.demands[index] for pool in found))
        for index, local in enumerate(shape.local)
    ]
    kinds = kinds_of(shape, traits, latest)
    for kind in kinds:
        add_starts(program, kind, {0: shape.heads[kind.members[0]]})
    for pool in found:
        unit = max(pool.demands)
        users = [
            (k, pool.demands[k.members[0]] / unit) for k in kinds if pool.demands[k.members[0]]
        ]
        for time in range(max(latest)):
            terms = [term for kind, share in users for term in kind.running(0, time, share)]
            program.require(terms, high=sum(pool.capacities) / unit)
    readers = [(kind, set(local)) for kind in kinds if (local := shape.local[kind.members[0]])]
    machine_sets = {frozenset(local) for _, local in readers}
    for _, holders in readers:
        if len(machine_sets) < _MAX_MACHINE_SETS:
            machine_sets |= {each | holders for each in machine_sets}
    for machines in sorted(machine_sets, key=sorted):
        for slot in Slot:
            confined = [k for k, local in readers if k.task.slot is slot and local <= machines]
            slots = sum(shape.batch.machines[machine].slots[slot] for machine in machines)
            program.require([(kind.started(0, 0), 1) for kind in confined], high=slots)
    add_precedence(program, shape, kinds)
    return program, add_completions(program, shape, kinds, latest)
