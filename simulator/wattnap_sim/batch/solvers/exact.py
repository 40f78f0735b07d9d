"""`exact`: proves the best plan so far optimal, or finds a better one, with HiGHS.

It asks only for plans better than the one at hand, which shortens the horizon. For completion
times a pooled relaxation goes first: mostly it proves that there is none, or says when each job of
a better plan completes, so that the whole model is needed only as a last resort.
"""

import math
import time

from wattnap.errors import BadInputError
from wattnap_sim.batch.model import Objective
from wattnap_sim.batch.solvers.bounds import least_completions
from wattnap_sim.batch.solvers.energy import serial_steps
from wattnap_sim.batch.solvers.pooled import pooled_program
from wattnap_sim.batch.solvers.program import Program, Solution
from wattnap_sim.batch.solvers.search import LocalSearch
from wattnap_sim.batch.solvers.shape import BatchShape
from wattnap_sim.batch.solvers.whole import WholeModel

MAX_CELLS = 400_000


def refuse_if_large(shape: BatchShape, horizon: int) -> None:
    """Raise if the integer program would be too large to solve.

    Its size is counted in cells, which are about its variables and rows.
    """
    batch = shape.batch
    copies = sum(
        len(batch.blocks[block].holders) * batch.blocks[block].copy_steps
        for block in {block for task in batch.tasks for block in task.blocks}
    )
    pairs = sum(len(task.shuffle) for task in batch.tasks)
    per_step = (len(batch.tasks) + copies + pairs) * len(batch.machines) + pairs * len(batch.links)
    if per_step * horizon > MAX_CELLS:
        raise BadInputError(
            f"too large for --solver exact: {len(batch.tasks):,} tasks on {len(batch.machines):,} "
            f"machines over {horizon:,} steps need about {per_step * horizon:,} variables, and the "
            f"limit is {MAX_CELLS:,}; use --solver best, or a longer step"
        )


def prove(search: LocalSearch, bound: float, stop_at: float) -> float:
    """Improve the search's plan, and return a lower bound, infinite if no plan exists."""
    shape, energy = search.shape, search.objective is Objective.ENERGY
    known = math.inf if search.score[0] else search.score[1]
    if known <= bound * (1 + 1e-9):
        return known
    ceiling = known * (1 - 1e-6) if energy else known - 1
    horizon = serial_steps(shape)
    if not energy and known < math.inf:
        horizon = min(horizon, int(ceiling) - sum(least_completions(shape)[:-1]))
    if horizon < max(shape.alone):
        return known
    refuse_if_large(shape, horizon)
    latest = [horizon] * len(shape.by_job)

    def solve(program: Program, share: float) -> Solution:
        costs = [(variable, cost) for variable, cost in enumerate(program.costs) if cost]
        program.require(costs, -math.inf if energy else bound, ceiling)
        return program.solve(share * (stop_at - time.monotonic()))

    def solve_whole(model: WholeModel, share: float) -> Solution:
        solution = solve(model.program, share)
        if solution.values is not None:
            search.offer(model.plan(solution.values))
        return solution

    def raised(solution: Solution) -> float:
        if energy or not math.isfinite(solution.bound):
            return min(known, max(bound, solution.bound))
        return min(known, max(bound, math.ceil(solution.bound - 1e-4)))

    if not energy:
        program, variables = pooled_program(shape, latest)
        pooled = solve(program, 0.6)
        bound = raised(pooled)
        if pooled.values is not None:
            ends = [round(pooled.values[end]) for end in variables]
            solve_whole(WholeModel(shape, search.objective, ends), 0.5)
        if search.score <= (0, bound) or bound == math.inf:
            return bound
    model = WholeModel(shape, search.objective, latest)
    # If HiGHS times out without a better plan, scipy drops its bound. This one is kept.
    bound = raised(model.program.solve(0.3 * (stop_at - time.monotonic()), relaxed=True))
    if bound >= known:
        return bound
    solution = solve_whole(model, 1)
    search.timed_out = not solution.finished
    return raised(solution)
