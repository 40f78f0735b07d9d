"""Gives runs their start times: the cheapest at which each has room and is in time.

Choosing the best set of starts is NP-hard. A start that was given stays good until a timetable
is found that is no later for anyone and cheaper, so no run loses its place to a later one.
"""

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from wattnap.core.energy.extrapolation import Outlook

_TINY = 1e-4
"""In seconds or nodes: less than this is a rounding error."""
_MOST_MOVED = 300
"""Only the largest runs are moved to make a timetable cheaper, which bounds the work."""
_SHUFFLES_PER_RUN, _MOST_SHUFFLES, _MOST_SHUFFLED = 8, 400, 8


class Room:
    """The number of free nodes, as a step function of time."""

    def __init__(self, nodes: float) -> None:
        self._times, self._free = [-math.inf, math.inf], [nodes, nodes]

    def take(self, start: float, end: float, nodes: float) -> None:
        """Reserve nodes between two times. A negative number gives them back."""
        first, last = self._split(start), self._split(end)
        self._free[first:last] = [free - nodes for free in self._free[first:last]]
        for index in (last, first) if first < last else ():
            inner = 0 < index < len(self._times) - 1
            if inner and math.isclose(self._free[index], self._free[index - 1], abs_tol=1e-9):
                del self._times[index], self._free[index]

    def short(self, start: float, end: float, nodes: float) -> list[tuple[float, float]]:
        """Return the spans between two times in which fewer than `nodes` are free."""
        times, free, least = self._times, self._free, nodes - _TINY
        span = range(bisect_right(times, start + _TINY) - 1, bisect_left(times, end - _TINY))
        return [(times[index], times[index + 1]) for index in span if free[index] < least]

    def _split(self, time: float) -> int:
        index = bisect_left(self._times, time)
        if self._times[index] != time:
            self._times.insert(index, time)
            self._free.insert(index, self._free[index - 1])
        return index


@dataclass(eq=False)
class TimedRun:
    """One piece of flexible work, with its bounds in time and the start that it has so far."""

    key: str
    nodes: float
    seconds: float
    earliest: float
    latest: float
    """The last start that is safely in time."""
    last_chance: float
    """The last that is in time if nothing goes wrong."""
    outlook: Outlook
    needs: Sequence[Room]
    """Where it must fit."""
    takes: Sequence[tuple[Room, float]]
    """Where it counts, and as how many nodes."""
    start: float | None = None

    def cost(self, start: float) -> float:
        """Return the cost of starting at this time, relative to the signal's scale."""
        outlook = self.outlook
        return self.nodes * outlook.integral(start, self.seconds) / outlook.scale

    def move(self, start: float | None) -> None:
        """Give the run a new start, or none, and update the Rooms that it takes from."""
        for time, sign in ((self.start, -1), (start, 1)):
            if time is not None:
                for room, nodes in self.takes:
                    room.take(time, time + self.seconds, sign * nodes)
        self.start = start

    def fits(self, start: float) -> bool:
        """Return whether every Room has space for the run at this start."""
        return not any(room.short(start, start + self.seconds, self.nodes) for room in self.needs)

    @cached_property
    def choices(self) -> list[tuple[float, float]]:
        """The starts worth trying, each with its rank, the best first.

        The cost bends only where a start or an end meets a step of the signal.
        """
        edges, first, last = self.outlook.edges, self.earliest, self.latest
        starts = {first, last}
        for offset in (0, self.seconds):
            inner = edges[bisect_right(edges, first + offset) : bisect_left(edges, last + offset)]
            starts.update(edge - offset for edge in inner)
        return sorted(map(self._ranked, starts))

    def cheapest(self) -> float | None:
        """Return the cheapest safe start that has room, or failing that `soonest`."""
        if self.fits(best := self.choices[0][1]):
            return best
        options = []
        for first, last in self._openings(self.latest):
            options += [self._ranked(first), self._ranked(last)]
            options += [choice for choice in self.choices if first < choice[1] < last][:1]
        return min(options)[1] if options else self.soonest()

    def soonest(self) -> float | None:
        """Return the first start that has room and may still be in time, or None."""
        return next((first for first, _ in self._openings(self.last_chance)), None)

    def _ranked(self, start: float) -> tuple[float, float]:
        """Return a start with its rank, rounded so that of equal windows the first is taken."""
        return round(self.cost(start) / (self.nodes * self.seconds), 6), start

    def _openings(self, latest: float) -> Iterator[tuple[float, float]]:
        first, end = self.earliest, latest + self.seconds
        full = sorted(span for room in self.needs for span in room.short(first, end, self.nodes))
        for since, until in (*full, (math.inf, math.inf)):
            if first > latest + _TINY:
                return
            if since - self.seconds >= first - _TINY:
                yield first, max(first, min(since - self.seconds, latest))
            first = max(first, until)


def arrange(runs: Sequence[TimedRun], before: Mapping[str, float], *, thorough: bool) -> None:
    """Set each run's start, or leave it None if it has no room in time."""
    by_deadline = sorted(runs, key=lambda run: run.latest)
    for run in by_deadline:
        if run.key in before:
            start = max(before[run.key], run.earliest)
            if start <= run.last_chance and run.fits(start):
                run.move(start)
    for run in by_deadline:
        if run.start is None:
            run.move(run.cheapest())
    if any(run.start is None for run in runs):
        _try_order(by_deadline, soonest=True)
    if thorough:
        movable = sorted(runs, key=lambda run: -run.nodes * run.seconds)[:_MOST_MOVED]
        _settle(movable)
        if any(run.start != run.choices[0][1] for run in movable):
            _try_order(sorted(movable, key=_stake, reverse=True))
            _try_order(movable)
            _shuffle(movable)


def _shuffle(runs: Sequence[TimedRun]) -> None:
    """Swap a few at a time, mostly large ones. The seed is fixed, so the plan is repeatable."""
    chance, sizes = random.Random(0), [run.nodes * run.seconds for run in runs]
    for _ in range(min(_SHUFFLES_PER_RUN * len(runs), _MOST_SHUFFLES)):
        few = list(dict.fromkeys(chance.choices(runs, sizes, k=chance.randint(2, _MOST_SHUFFLED))))
        if any(run.start != run.choices[0][1] for run in few):
            _try_order(few)


def _stake(run: TimedRun) -> float:
    """Return what the best window is worth to each node-second of the run."""
    return sum(rank for rank, _ in run.choices) / len(run.choices) - run.choices[0][0]


def _settle(runs: Iterable[TimedRun]) -> None:
    for run in runs:
        if run.start != run.choices[0][1]:
            run.move(None)
            run.move(run.cheapest())


def _try_order(runs: Sequence[TimedRun], *, soonest: bool = False) -> None:
    """Place the runs afresh in this order, and keep the result if it is better."""
    starts, score = [run.start for run in runs], _score(runs)
    for run in runs:
        run.move(None)
    for run in runs:
        run.move(run.soonest() if soonest else run.cheapest())
    if soonest:
        _settle(reversed(runs))
    dropped = any(r.start is None and s is not None for r, s in zip(runs, starts, strict=True))
    if dropped or _score(runs) >= score:
        for run, start in zip(runs, starts, strict=True):
            run.move(start)


def _score(runs: Sequence[TimedRun]) -> tuple[int, int, float]:
    placed = [(run, run.start) for run in runs if run.start is not None]
    risky = sum(start > run.latest + _TINY for run, start in placed)
    return -len(placed), risky, round(sum(run.cost(start) for run, start in placed), 3)
