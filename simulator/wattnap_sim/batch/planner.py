"""The entry point of planning: runs a solver, computes a lower bound, and checks the plan."""

import math
import time
from enum import StrEnum

from wattnap.api.base.fields import duration_text
from wattnap.errors import BadInputError, WattnapError
from wattnap_sim.batch.checker import violations
from wattnap_sim.batch.model import Answer, Batch, Objective
from wattnap_sim.batch.solvers.best import completion_bound, improve
from wattnap_sim.batch.solvers.bounds import least_by_pool, least_completions, pools
from wattnap_sim.batch.solvers.energy import energy_bound
from wattnap_sim.batch.solvers.exact import prove, refuse_if_large
from wattnap_sim.batch.solvers.locfirst import locfirst
from wattnap_sim.batch.solvers.search import LocalSearch
from wattnap_sim.batch.solvers.shape import BatchShape


class Solver(StrEnum):
    """The algorithms that `wattnap plan --solver` chooses from."""

    LOCFIRST = "locfirst"
    BEST = "best"
    EXACT = "exact"


class NoPlanError(BadInputError):
    """No plan exists, or the solver found none. The message says which."""


def make_plan(
    batch: Batch,
    solver: Solver = Solver.BEST,
    objective: Objective = Objective.COMPLETION,
    *,
    seed: int = 0,
    seconds: float = 60,
) -> Answer:
    """Plan a batch with the given solver, or raise NoPlanError.

    Every task must fit some machine. The first plan is finished even after `seconds`.
    """
    stop_at, shape = time.monotonic() + seconds, BatchShape(batch)
    _refuse_impossible_deadline(shape)
    if solver is Solver.EXACT:
        refuse_if_large(shape, least_completions(shape)[-1])
    search = LocalSearch(shape, objective, seed, stop_at)
    if solver is Solver.LOCFIRST:
        plan, rescued = locfirst(shape)
        if plan:
            search.offer(plan)
        energy = objective is Objective.ENERGY
        bound = energy_bound(shape) if energy else completion_bound(search)[0]
    else:
        bound, rescued = improve(search), 0
    if search.score < (0, bound * (1 - 1e-6)):
        raise WattnapError(f"a plan of {search.score[1]} beats the bound {bound}, which is a bug")
    if solver is Solver.EXACT:
        bound = prove(search, bound, stop_at)
    if search.plan is None or search.score[0]:
        raise NoPlanError(_why_none(search, solver, proven=bound == math.inf))
    if found := violations(batch, search.plan):
        raise WattnapError(f"{solver} made a plan that breaks a rule, which is a bug: {found[0]}")
    value = search.score[1]
    if math.isclose(bound, value, rel_tol=2e-6 if objective is Objective.ENERGY else 0):
        bound = value
    return Answer(search.plan, objective, value, bound, search.timed_out and bound < value, rescued)


def gap_percent(value: float, bound: float) -> float:
    """Return by how many percent a value exceeds its lower bound."""
    return 100 * (value - bound) / (bound or value or 1)


def _refuse_impossible_deadline(shape: BatchShape) -> None:
    batch = shape.batch
    if batch.deadline is None:
        return
    slowest = shape.alone.index(max(shape.alone))
    causes = [(shape.alone[slowest], f"job {batch.jobs[slowest]} alone takes")]
    causes += [
        (least_by_pool(shape, pool)[-1], f"with all the machines' {pool.name} the batch takes")
        for pool in pools(shape)
    ]
    steps, cause = max(causes, key=lambda each: each[0])
    if steps > batch.deadline:
        deadline, least = (duration_text(n * batch.step_seconds) for n in (batch.deadline, steps))
        raise NoPlanError(f"the deadline of {deadline} is impossible: {cause} at least {least}")


def _why_none(search: LocalSearch, solver: Solver, *, proven: bool) -> str:
    batch = search.shape.batch
    if search.timed_out:
        advice = "raise --time-limit"
    else:
        advice = f"--solver {Solver.BEST if solver is Solver.LOCFIRST else Solver.EXACT} may"
        advice += " find one"
    if search.plan is None or batch.deadline is None:
        cause = "the links are too narrow for a job that fits on no single machine"
        if proven:
            return f"no plan exists: {cause}" + (", by the deadline" if batch.deadline else "")
        return f"{solver} found no plan: {cause}; {advice}"
    deadline = duration_text(batch.deadline * batch.step_seconds)
    closest = duration_text(max(search.plan.completions) * batch.step_seconds)
    if proven:
        return f"the deadline of {deadline} is impossible; there is a plan that takes {closest}"
    return f"{solver} found no plan within the deadline of {deadline}, only {closest}; {advice}"
