"""The choices that the local search varies, and the small random changes that it tries."""

import heapq
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wattnap_sim.batch.solvers.builder import Recipe
from wattnap_sim.batch.solvers.shape import BatchShape


@dataclass(frozen=True, slots=True)
class Choices:
    """The job order, recipes and machines from which a Builder makes one plan."""

    jobs: tuple[int, ...]
    """In the order of placing, each after those that it waits for."""
    recipes: tuple[Recipe, ...]
    """By job."""
    machines: tuple[int, ...]
    """Those that may run tasks, the preferred first."""


def job_order(shape: BatchShape, keys: Sequence[float]) -> tuple[int, ...]:
    """Order the jobs by rising key, but none before a job that it waits for."""
    missing = [len(before) for before in shape.jobs_before]
    followers = defaultdict(list)
    for job, before in enumerate(shape.jobs_before):
        for other in before:
            followers[other].append(job)
    ready = sorted((keys[job], job) for job, count in enumerate(missing) if not count)
    order = []
    while ready:
        order.append(job := heapq.heappop(ready)[1])
        for follower in followers.get(job, ()):
            missing[follower] -= 1
            if not missing[follower]:
                heapq.heappush(ready, (keys[follower], follower))
    return tuple(order)


def change_plan(shape: BatchShape, choices: Choices, rng: random.Random) -> Choices:
    """Return the choices with one random change, mostly to the job order or to one recipe."""
    roll = rng.random()
    if roll < 0.3 and len(choices.jobs) > 1:
        keys = [0.0] * len(choices.jobs)
        for position, job in enumerate(choices.jobs):
            keys[job] = position
        keys[rng.choice(choices.jobs)] += rng.choice((-1.5, 1.5, -1.5, 1.5, -2.5, 2.5, -4.5, 4.5))
        return replace(choices, jobs=job_order(shape, keys))
    if roll < 0.33:
        return replace(choices, machines=tuple(rng.sample(choices.machines, len(choices.machines))))
    job = rng.choice(choices.jobs)
    recipes = list(choices.recipes)
    recipes[job] = _change_recipe(shape, recipes[job], choices.machines, rng)
    return replace(choices, recipes=tuple(recipes))


def _change_recipe(
    shape: BatchShape, recipe: Recipe, machines: Sequence[int], rng: random.Random
) -> Recipe:
    roll, index = rng.random(), rng.choice(recipe.order)
    if roll < 0.1:
        return replace(recipe, slack=rng.choice((None, 0, 0.3, 1)), spare=rng.choice((0, 0, 0.25)))
    if roll < 0.18:
        return replace(recipe, snug=not recipe.snug)
    if roll < 0.6:
        return replace(recipe, order=_moved(shape, recipe.order, index, rng))
    if roll < 0.75:
        return replace(recipe, forced={**recipe.forced, index: rng.choice(machines)})
    if roll < 0.8:
        return replace(recipe, forced=dict.fromkeys(recipe.order, rng.choice(machines)))
    if roll < 0.9:
        wait = rng.randint(1, shape.batch.tasks[index].steps)
        return replace(recipe, waits={**recipe.waits, index: wait})
    return replace(recipe, forced={}, waits={})


def _moved(
    shape: BatchShape, order: tuple[int, ...], index: int, rng: random.Random
) -> tuple[int, ...]:
    tasks, rest = shape.batch.tasks, [each for each in order if each != index]
    before = set(tasks[index].after)
    first = max((at + 1 for at, each in enumerate(rest) if each in before), default=0)
    last = next((at for at, each in enumerate(rest) if index in tasks[each].after), len(rest))
    rest.insert(rng.randint(first, last), index)
    return tuple(rest)


def change_machines(shape: BatchShape, choices: Choices, rng: random.Random) -> Choices:
    """Return the choices with one machine left off, one switched on, or both."""
    machines, used = list(choices.machines), set(choices.machines)
    spare = [machine for machine in range(len(shape.batch.machines)) if machine not in used]
    roll = rng.random()
    if roll < 0.8 and (len(machines) > 1 or (spare and roll > 0.4)):
        machines.pop(rng.randrange(len(machines)))
    if roll > 0.4 and spare:
        machines.insert(rng.randint(0, len(machines)), rng.choice(spare))
    return replace(choices, machines=tuple(machines))
