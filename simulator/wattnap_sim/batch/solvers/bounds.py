"""Lower bounds on the sum of completion times, and on the time that the whole batch takes.

Each pools the machines and ignores the network, so it is weak where links are what is scarce.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from wattnap_sim.batch.model import Slot
from wattnap_sim.batch.solvers.shape import BatchShape

Floats = NDArray[np.float64]

_MAX_ROUNDS = 300
# Jobs times steps times pools, over all rounds: about two seconds.
_MAX_CELLS = 6e7


@dataclass(frozen=True)
class PooledResource:
    """One resource of all the machines together."""

    name: str
    capacities: list[int]
    """By machine."""
    demands: list[int]
    """By task."""


def pools(shape: BatchShape) -> list[PooledResource]:
    """Return the slots, memory and disk that tasks ask for, each summed over the machines."""
    hosts, tasks = shape.batch.machines, shape.batch.tasks
    found = [
        PooledResource(
            f"{slot.name.lower()} slots",
            [host.slots[slot] for host in hosts],
            [int(task.slot is slot) for task in tasks],
        )
        for slot in Slot
    ]
    for name, binds in (("memory", shape.memory_binds), ("disk", shape.disk_binds)):
        if any(binds):
            demands = [getattr(task, name) for task in tasks]
            most = [min(getattr(h, name), max(demands) * sum(h.slots)) for h in hosts]
            found.append(PooledResource(name, most, demands))
    return [pool for pool in found if any(pool.demands)]


def least_by_pool(shape: BatchShape, pool: PooledResource) -> list[int]:
    """Return a lower bound on the k-th completion, for each k, from one resource alone.

    The k-th job completes no earlier than the k smallest jobs could get through the resource.
    """
    work = [0] * len(shape.by_job)
    for task, demand in zip(shape.batch.tasks, pool.demands, strict=True):
        work[task.job] += task.steps * demand
    users = [i for i, demand in enumerate(pool.demands) if demand]
    margin = min(shape.heads[i] for i in users) + min(shape.tails[i] for i in users)
    capacity = sum(pool.capacities)
    return [total and margin - (-total // capacity) for total in accumulate(sorted(work))]


def least_completions(shape: BatchShape) -> list[int]:
    """Return lower bounds on when the first job completes, the second, and so on."""
    rows = [sorted(shape.alone), *(least_by_pool(shape, pool) for pool in pools(shape))]
    return [max(column) for column in zip(*rows, strict=True)]


def priced_bound(shape: BatchShape, completions: tuple[int, ...]) -> tuple[int, list[float]]:
    """Return a Lagrangian bound and each job's completion under it, a good order for the jobs.

    Capacities give way to prices, which fall with time. Each job then pays least by running its
    tasks as late as its completion allows, and picks that completion by itself. Any such prices
    give a valid bound. They start from a known plan, and improve by subgradient steps.
    """
    jobs, found = len(shape.by_job), pools(shape)
    longest = max(shape.alone)
    priced = max(completions)
    horizon = priced + longest + 1  # By then a job can run free of charge, so none ends later.
    rounds = min(_MAX_ROUNDS, int(_MAX_CELLS / (jobs * horizon * len(found))))
    if rounds < 10:
        return 0, [float(end) for end in completions]
    usage, supply = _profiles(shape, found, longest, priced)
    times = np.arange(horizon)
    own_cost = np.where(times >= np.array(shape.alone)[:, None], times, np.inf)
    size = 1 << (horizon + longest).bit_length()
    spectra = np.fft.rfft(usage, size)
    unfinished = jobs - np.searchsorted(np.sort(completions), times[:priced], side="right")
    totals = usage.sum(axis=(1, 2))
    prices = np.outer(totals == totals.max(), unfinished) / np.sum(totals == totals.max())
    best, best_prices, pace, stalled = -np.inf, prices, 0.5, 0
    direction, mean_ends = np.zeros_like(prices), np.array(completions, dtype=float)
    for _ in range(rounds):
        charges = np.fft.irfft(np.einsum("pjf,pf->jf", spectra, np.fft.rfft(prices, size)), size)
        costs = own_cost + charges[:, :horizon]
        ends = costs.argmin(axis=1)
        bound = costs[np.arange(jobs), ends].sum() - (prices * supply).sum()
        mean_ends += 0.1 * (ends - mean_ends)
        stalled += 1
        if bound > best:
            best, best_prices, stalled = bound, prices, 0
        when = np.maximum(ends[:, None] - np.arange(longest + 1), 0).ravel()
        used = [np.bincount(when, each.ravel(), horizon)[:priced] for each in usage]
        direction = 0.7 * direction + 0.3 * (np.array(used) - supply)
        if stalled >= 8:
            prices, pace, stalled = best_prices, pace * 0.7, 0
        if best > sum(completions) - 1 + 1e-3:
            break
        # In terms of the drop in price at each time, which must not be negative.
        drops = -np.diff(prices, append=0)
        slope = direction.cumsum(axis=1)
        slope[(drops <= 0) & (slope < 0)] = 0
        norm = max(float((slope**2).sum()), 1e-9)
        drops = np.maximum(drops + pace * (sum(completions) - best) / norm * slope, 0)
        prices = drops[:, ::-1].cumsum(axis=1)[:, ::-1]
    # The sum is whole, so the bound rounds up, but for what the transforms may have lost.
    return int(np.ceil(best - 1e-6 - 1e-9 * abs(best))), mean_ends.tolist()


def _profiles(
    shape: BatchShape, found: list[PooledResource], longest: int, priced: int
) -> tuple[Floats, Floats]:
    """Each job's share of each pool by steps before its completion, and the share of each pool
    that any plan can use by time."""
    tasks = shape.batch.tasks
    job, steps = np.array([t.job for t in tasks]), np.array([t.steps for t in tasks])
    tails, heads = np.array(shape.tails), np.array(shape.heads)
    usage = np.zeros((len(found), len(shape.by_job), longest + 2))
    supply = np.zeros((len(found), priced))
    for number, pool in enumerate(found):
        shares = np.array(pool.demands, dtype=float) / sum(pool.capacities)
        np.add.at(usage[number], (job, tails + 1), shares)
        np.add.at(usage[number], (job, tails + steps + 1), -shares)
        supply[number] = np.minimum(np.bincount(heads, shares, priced)[:priced].cumsum(), 1)
    return usage.cumsum(axis=2)[:, :, :-1], supply
