"""`best`: tries LocFirst and the orders that theory suggests, then searches from the best."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from wattnap_sim.batch.model import Objective
from wattnap_sim.batch.solvers.bounds import least_completions, pools, priced_bound
from wattnap_sim.batch.solvers.builder import longest_first
from wattnap_sim.batch.solvers.energy import by_efficiency, cover, energy_bound, fewest
from wattnap_sim.batch.solvers.locfirst import locfirst
from wattnap_sim.batch.solvers.moves import Choices, job_order
from wattnap_sim.batch.solvers.search import LocalSearch
from wattnap_sim.batch.solvers.shape import BatchShape


def improve(search: LocalSearch) -> float:
    """Run the search until its budget is spent, and return a lower bound."""
    shape, hosts = search.shape, search.shape.batch.machines
    loads = _loads(shape)
    choices = Choices(
        job_order(shape, [sum(load) for load in loads]),
        tuple(longest_first(shape, job) for job in range(len(loads))),
        tuple(sorted(range(len(hosts)), key=lambda machine: -sum(hosts[machine].slots))),
    )
    choices = _with(choices, slack=0, spare=0.25, snug=True)
    if search.objective is Objective.ENERGY:
        _offer_locfirst(search, math.inf)
        bound = energy_bound(shape)
        _fewest_machines(search, replace(choices, jobs=job_order(shape, [-t for t in shape.alone])))
    else:
        score = search.build(choices)
        _offer_locfirst(search, math.inf if score[0] else score[1])
        bound, ends = completion_bound(search)
        for variation in _variations(shape, loads, ends):
            if search.score <= (0, bound) or not search.may_go_on():
                break
            if (other := variation(choices)) != choices and (found := search.build(other)) < score:
                choices, score = other, found
    if search.may_go_on():
        search.improve(bound)
    return bound


def _offer_locfirst(search: LocalSearch, to_beat: float) -> None:
    if plan := locfirst(search.shape, to_beat)[0]:
        search.offer(plan)


def _with(choices: Choices, **settings: Any) -> Choices:
    return replace(
        choices, recipes=tuple(replace(recipe, **settings) for recipe in choices.recipes)
    )


def completion_bound(search: LocalSearch) -> tuple[float, list[float]]:
    """Return a lower bound on the sum of completion times, and the completions that give it."""
    shape = search.shape
    least = sum(least_completions(shape))
    if search.plan is None or search.score[1] <= least:
        return least, list(shape.alone)
    priced, ends = priced_bound(shape, search.plan.completions)
    return max(least, priced), ends


def _loads(shape: BatchShape) -> list[list[float]]:
    """By job and pool: the steps for which the job alone would fill it."""
    found = pools(shape)
    loads = [[0.0] * len(found) for _ in shape.by_job]
    for number, pool in enumerate(found):
        capacity = sum(pool.capacities)
        for task, demand in zip(shape.batch.tasks, pool.demands, strict=True):
            loads[task.job][number] += task.steps * demand / capacity
    return loads


def _variations(
    shape: BatchShape, loads: list[list[float]], ends: list[float]
) -> Iterator[Callable[[Choices], Choices]]:
    """Yield changes to every job at once, the most promising first.

    A large batch affords only a few.
    """

    def ordered(keys: list[float]) -> Callable[[Choices], Choices]:
        return partial(replace, jobs=job_order(shape, keys))

    shuffles = shape.batch.links and any(task.shuffle for task in shape.batch.tasks)
    totals = [sum(column) for column in zip(*loads, strict=True)]
    scarcest = totals.index(max(totals))
    if shape.batch.deadline is not None:
        yield ordered([-alone for alone in shape.alone])
    yield partial(_with, snug=False)
    yield ordered([end - alone for end, alone in zip(ends, shape.alone, strict=True)])
    if shuffles:
        yield from (partial(_with, spare=0.1), partial(_with, slack=0.5))
    yield ordered([max(load) + 0.01 * sum(load) for load in loads])
    yield ordered([load[scarcest] + 0.01 * sum(load) for load in loads])
    yield ordered(ends)
    if shuffles:
        yield from (partial(_with, spare=0), partial(_with, slack=None))


def _fewest_machines(search: LocalSearch, choices: Choices) -> None:
    """Find few machines that meet the deadline: those with the data, which have to boot anyway,
    and then the most efficient; or the most efficient alone."""
    shape, efficient = search.shape, by_efficiency(search.shape)
    search.cover = holders = cover(shape, efficient)
    rankings = {efficient: 0, tuple(dict.fromkeys(holders + efficient)): len(holders)}
    for turn, (ranking, at_first) in enumerate(reversed(rankings.items())):
        too_few, enough = fewest(shape, ranking) - 1, 0
        stride = 1 + too_few // 5
        while not enough and too_few < len(ranking):
            # Any one plan on few machines is worth more than the budget.
            if not search.may_go_on(overdraw=turn == 0):
                return
            count = min(max(too_few + stride, at_first), len(ranking))
            if search.build(replace(choices, machines=ranking[:count]))[0]:
                too_few, stride = count, 2 * stride
            else:
                enough = count
        while enough - too_few > 1 and search.may_go_on():
            count = (too_few + enough) // 2
            if search.build(replace(choices, machines=ranking[:count]))[0]:
                too_few = count
            else:
                enough = count
        # More machines for less time cost more boots, but may waste fewer slots.
        if 0 < enough < len(ranking) and search.may_go_on():
            search.build(replace(choices, machines=ranking[: (enough * 5 + 3) // 4]))
