"""Builds plans from job orders and recipes, keeps the best, and improves it by local search.

The budget is in work done, so a seed gives the same plan however fast the computer is, unless the
time limit ends the search first.
"""

import math
import random
import time
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate

from wattnap_sim.batch.model import Objective, Plan
from wattnap_sim.batch.solvers.board import Board
from wattnap_sim.batch.solvers.builder import Builder, State
from wattnap_sim.batch.solvers.moves import Choices, change_machines, change_plan
from wattnap_sim.batch.solvers.outcome import overrun, value
from wattnap_sim.batch.solvers.shape import BatchShape

Score = tuple[float, float]
"""The steps past the deadline, then the objective."""

NO_PLAN: Score = (math.inf, math.inf)

_LEAST_EFFORT, _EFFORT_PER_TASK, _MOST_EFFORT = 230_000, 1000, 1_000_000


class LocalSearch:
    """The best plan so far, and the budget that is left for improving it."""

    def __init__(self, shape: BatchShape, objective: Objective, seed: int, stop_at: float) -> None:
        """`stop_at` is by time.monotonic."""
        self.shape, self.objective = shape, objective
        self.plan: Plan | None = None
        self.score = NO_PLAN
        self.timed_out = False
        self.cover: Collection[int] = ()
        """A few machines that hold every block between them."""
        self._rng, self._stop_at = random.Random(seed), stop_at
        self._start: tuple[Choices, Score, list[int]] | None = None
        """The best choices, with the completions of the jobs in their order."""
        self._last: tuple[Choices, Builder] | None = None
        self._states: list[State] = []
        """The last builder's, before each job."""
        self._ends: list[int] = []
        tasks = len(shape.batch.tasks)
        self._effort_left = min(_LEAST_EFFORT + _EFFORT_PER_TASK * tasks, _MOST_EFFORT)
        self._effort_left = min(self._effort_left, 20_000 * tasks)

    def may_go_on(self, *, overdraw: bool = False) -> bool:
        """Return whether the search has budget and time left.

        With `overdraw` only the time limit counts, and not before there is a plan.
        """
        if overdraw and self.plan is None:
            return True
        wanted = overdraw or self._effort_left > 0
        self.timed_out |= wanted and time.monotonic() > self._stop_at
        return wanted and not self.timed_out

    def offer(self, plan: Plan) -> Score:
        """Score a plan, and keep it if it is the best so far."""
        score = overrun(self.shape.batch, plan.completions), value(plan, self.objective)
        if score < self.score:
            self.plan, self.score = plan, score
        return score

    def build(self, choices: Choices, hopeless: Sequence[float] = ()) -> Score:
        """Build a plan from the choices, and return its score.

        Building stops once the first jobs' completions add up to more than `hopeless` at that
        position.
        """
        builder, ends = self._resume(choices), self._ends
        board, energy = builder.board, self.objective is Objective.ENERGY
        for position in range(len(ends), len(choices.jobs)):
            self._states.append(builder.save())
            if (end := builder.add(choices.recipes[choices.jobs[position]])) is None:
                break
            ends.append(end)
            if (hopeless and sum(ends) > hopeless[position]) or not self.may_go_on(overdraw=True):
                break
        score = NO_PLAN
        if len(ends) == len(choices.jobs):
            score = overrun(self.shape.batch, ends), sum(ends)
            if energy or score < self.score:
                score = self.offer(board.plan())
                board.effort += 3 * len(board.ends)
        self._effort_left -= board.effort + 30
        board.effort = 0
        if self._start is None or score < self._start[1]:
            self._start = choices, score, list(ends)
        return score

    def _resume(self, choices: Choices) -> Builder:
        """Return a builder that has the first jobs already, as far as the last choices agree."""
        kept = 0
        if self._last and self._last[0].machines == choices.machines:
            last, builder = self._last
            kept = min(_alike(last, choices, range(len(choices.jobs))), len(self._ends))
        # Undoing a job costs about half of placing it.
        if 3 * kept <= len(self._ends):
            up = set(choices.machines) if self.objective is Objective.ENERGY else ()
            builder, kept = Builder(Board(self.shape, up, self.cover), choices.machines), 0
            builder.board.effort += 3 * len(self.shape.batch.machines)
        elif kept < len(self._states):
            builder.restore(self._states[kept])
        del self._states[kept:], self._ends[kept:]
        self._last = choices, builder
        return builder

    def improve(self, bound: float) -> None:
        """Anneal from the best choices, until the budget is spent or a plan meets the bound."""
        assert self._start is not None
        (choices, score, ends), rng, budget = self._start, self._rng, self._effort_left
        energy, jobs = self.objective is Objective.ENERGY, len(choices.jobs)
        while self.score > (0, bound * (1 + 1e-9)) and self.may_go_on():
            other = choices
            for _ in range(rng.choice((1, 1, 2, 3))):
                change = change_machines if energy and rng.random() < 0.3 else change_plan
                other = change(self.shape, other, rng)
            self._effort_left -= 20 + jobs // 4
            heat = 0.08 * bound / jobs**1.5 * self._effort_left / budget * rng.expovariate(1)
            hopeless = []
            # A change that delays the jobs which it touches seldom pays off in those after them.
            if not energy and not score[0] and rng.random() < 0.85:
                touched = max(jobs - _alike(choices, other, reversed(range(jobs))) - 1, 0)
                hopeless = [math.inf] * touched + [s + heat for s in accumulate(ends)][touched:]
            if other == choices:
                continue
            if (found := self.build(other, hopeless)) <= (score[0], score[1] + heat):
                choices, score, ends = other, found, list(self._ends)


def _alike(one: Choices, other: Choices, positions: Iterable[int]) -> int:
    """At how many of these positions in a row both choices have the same job, done the same way."""
    count = 0
    for position in positions:
        job = one.jobs[position]
        if job != other.jobs[position] or one.recipes[job] is not other.recipes[job]:
            break
        count += 1
    return count
