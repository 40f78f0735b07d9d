"""The cheapest start times for jobs when every job and price is known beforehand.

`bound` gives a cost that no plan can beat, and `plan` a real plan, so the optimum lies between.
Neither pays for boots or keeps a margin before a deadline. Costs are in node-seconds times price.
"""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattnap.core.deferral.start_times import Room, TimedRun
from wattnap.core.energy.extrapolation import Outlook
from wattnap.core.energy.signal import Signal

Floats = NDArray[np.float64]

_BOUND_ROUNDS = 300
_RENT_SHARES = (1, 0.8)
_HASTES = (0, 0.02, 0.06, 0.15, 0.3)
_SEARCH_ROUNDS = 12
_MOST_LIFTED = 10


class HindsightJob(NamedTuple):
    """A job as the hindsight planner sees it: an arrival, a run time and a size."""

    arrival: float
    seconds: float
    nodes: float


class Hindsight:
    """The problem of starting jobs within their slack at the least cost, on limited nodes."""

    def __init__(
        self, jobs: Sequence[HindsightJob], nodes: int, slack: float, prices: Signal
    ) -> None:
        """Set up the problem.

        The jobs are in order of arrival, and the prices cover all that they could reach.
        """
        self._jobs, self._nodes, self._slack, self._signal = jobs, nodes, slack, prices
        self._arrivals, self._seconds, self._sizes = np.array(jobs).T
        end = float(max(self._arrivals + self._seconds)) + slack
        self._outlook = Outlook(prices, jobs[0].arrival, end)
        self._edges = np.array(self._outlook.edges)
        self._widths = np.diff(self._edges)
        spans = pairwise(self._outlook.edges)
        self._prices = np.array([self._outlook.integral(a, b - a) / (b - a) for a, b in spans])
        self._rents = np.zeros_like(self._prices)

    def cost(self, starts: Sequence[float]) -> float:
        """Return the cost of starting the jobs at these times."""
        return float(self._sizes @ self._integrals(self._prices, np.array(starts), self._seconds))

    def bound(self) -> float:
        """Return a lower bound on the cost, from a Lagrangian relaxation.

        Each job takes its best start alone, but pays a rent for nodes in the hours that are in
        demand. Any rents give a valid bound; these are sought by subgradient steps.
        """
        runs = self._runs(self._outlook, Room(self._nodes))
        options = [[start for _, start in run.choices] for run in runs]
        most = max(map(len, options))
        starts = np.array([each + each[:1] * (most - len(each)) for each in options])
        rows, best = np.arange(len(runs)), -np.inf
        rents, spread = np.zeros_like(self._prices), float(np.std(self._prices))
        for step in range(_BOUND_ROUNDS):
            costs = self._integrals(self._prices + rents, starts, self._seconds[:, None])
            picks = costs.argmin(axis=1)
            value = self._sizes @ costs[rows, picks] - self._nodes * (rents @ self._widths)
            if value > best:
                best, self._rents = value, rents
            excess = self._use(starts[rows, picks]) / self._nodes - 1
            if not rents.any() and excess.max() <= 0:
                break
            rents = np.maximum(0, rents + 0.2 * spread * 0.985**step * excess)
        return float(best)

    def plan(self, seed: int) -> list[float]:
        """Return a cheap start time for each job. Call `bound` first, whose rents guide the search.

        From the best greedy plan, a local search lifts a few neighbours at a time, and puts them
        back in another order if that is cheaper.
        """
        greedy_plans = (self._greedy_plan(*each) for each in product(_RENT_SHARES, _HASTES))
        runs = self._runs(self._outlook, Room(self._nodes))
        for run, start in zip(runs, min(greedy_plans, key=self.cost), strict=True):
            run.move(start)
        chance = random.Random(seed)
        for _ in range(_SEARCH_ROUNDS):
            for run in runs:
                if run.start != run.choices[0][1]:
                    self._improve(run, runs, chance)
        return [run.start or 0 for run in runs]

    def _greedy_plan(self, rent_share: float, haste: float) -> list[float]:
        """Haste makes later hours look dearer: on a full machine, a late job makes others late."""
        edges, signal = self._outlook.edges, self._signal
        slope = haste * np.std(self._prices) * (self._edges[:-1] - edges[0]) / self._slack
        values = (self._prices + rent_share * self._rents + slope).tolist()
        guide = Signal.of(signal.kind, signal.unit, zip(edges, edges[1:], values, strict=False))
        runs = self._runs(Outlook(guide, edges[0], edges[-1]), Room(self._nodes))
        for run in runs:
            # In order of arrival, a job always has room at its last start, if the log itself fits.
            start = run.cheapest()
            run.move(run.latest if start is None else start)
        return [run.start or 0 for run in runs]

    def _improve(self, run: TimedRun, runs: list[TimedRun], chance: random.Random) -> None:
        first = bisect_left(self._jobs, (run.earliest - self._slack,))
        near = runs[first : bisect_right(self._jobs, (run.latest + min(run.seconds, self._slack),))]
        others = chance.sample(near, min(len(near), chance.randint(1, _MOST_LIFTED)))
        lifted = [run, *(other for other in others if other is not run)]
        before = [each.start for each in lifted]
        gain = 0.0
        for each in lifted:
            gain += each.cost(each.start or 0)
            each.move(None)
        for each in lifted:
            if (start := each.cheapest()) is None:
                gain = -1
                break
            each.move(start)
            gain -= each.cost(start)
        if gain < 0:
            for each, start in zip(lifted, before, strict=True):
                each.move(start)

    def _runs(self, outlook: Outlook, room: Room) -> list[TimedRun]:
        slack = self._slack
        return [
            TimedRun(
                "", nodes, seconds, at, at + slack, at + slack, outlook, [room], [(room, nodes)]
            )
            for at, seconds, nodes in self._jobs
        ]

    def _integrals(self, values: Floats, starts: Floats, seconds: Floats) -> Floats:
        edges, sums = self._edges, np.concatenate(([0], np.cumsum(values * self._widths)))
        return np.asarray(np.interp(starts + seconds, edges, sums) - np.interp(starts, edges, sums))

    def _use(self, starts: Floats) -> Floats:
        """Return the mean number of nodes in use during each price."""
        times = np.concatenate((starts, starts + self._seconds))
        order = times.argsort()
        busy = np.cumsum(np.concatenate((self._sizes, -self._sizes))[order])
        used = np.concatenate(([0], np.cumsum(busy[:-1] * np.diff(times[order]))))
        return np.asarray(np.diff(np.interp(self._edges, times[order], used)) / self._widths)
