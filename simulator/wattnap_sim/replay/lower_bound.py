"""Energy that no schedule of the same work can go below, on any fleet.

It is the optimum of a linear program that every real schedule satisfies.
docs/reference/simulate.md gives the argument.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.sparse import coo_array

from wattnap.core.model.constraints import Needs
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.errors import WattnapError
from wattnap_sim.replay.cluster.shapes import NodeKind
from wattnap_sim.replay.scenario import Scenario

_MOST_PERIODS = 24
_MOST_PLACEMENTS = 20_000
"""Of a size of pod on a kind of node in a period. This keeps the solver within seconds."""
_MOST_ROUNDING = 4


@dataclass(frozen=True)
class _Demand:
    """The pods of one size, and their work in pods times periods."""

    needs: Needs
    homes: Sequence[NodeKind]
    least: NDArray[np.float64]
    most: NDArray[np.float64]
    """What must and what can have been done by the end of each period."""


class _Program:
    """A linear program, built one variable and one row at a time."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._bounds: list[tuple[float, float | None]] = []
        self._cells: list[tuple[float, int, int]] = []
        self._limits: list[float] = []

    def variable(self, cost: float = 0, least: float = 0, most: float | None = None) -> int:
        self._costs.append(cost)
        self._bounds.append((least, most))
        return len(self._costs) - 1

    def at_most(self, limit: float, *terms: tuple[float, int]) -> None:
        row = len(self._limits)
        self._cells += [(factor, row, variable) for factor, variable in terms if factor]
        self._limits.append(limit)

    def minimum(self) -> float:
        factors, *where = zip(*self._cells, strict=True)
        # SciPy's stubs leave out that it takes a sparse matrix.
        rows: Any = coo_array((factors, where), shape=(len(self._limits), len(self._costs)))
        result = linprog(self._costs, rows, self._limits, bounds=self._bounds)
        if not result.success or result.fun is None:
            raise WattnapError(f"the lower bound could not be computed: {result.message}")
        return float(result.fun)


def lower_bound_kwh(scenario: Scenario, waits: Sequence[float]) -> float:
    """Return the bound for the work that is done within the span if the jobs wait this long."""
    demands, periods = _demands(scenario, waits)
    program = _Program()
    pods: dict[tuple[NodeKind, int], list[tuple[Needs, int]]] = defaultdict(list)
    for demand in demands:
        before = program.variable(most=0)
        for period in range(periods):
            done = program.variable(0, demand.least[period], demand.most[period])
            placed = {kind: program.variable() for kind in demand.homes}
            progress = ((-_pace(scenario, kind), each) for kind, each in placed.items())
            program.at_most(0, (1, done), (-1, before), *progress)
            for kind, each in placed.items():
                pods[kind, period].append((demand.needs, each))
            before = done
    for kind in scenario.kinds:
        for period in range(periods):
            _add_nodes(program, kind, pods[kind, period], scenario.settings.whole_nodes)
    down_watts = sum(_down_watts(kind) * len(kind.machines) for kind in scenario.kinds)
    watts = down_watts + program.minimum() / periods
    return watts * (scenario.end - scenario.begin) / JOULES_PER_KWH


def _pace(scenario: Scenario, kind: NodeKind) -> float:
    """Return the logged seconds of work that a pod does in a second on such a node."""
    logged, speed = scenario.settings.logged_speed, kind.machines[0].truth.speed
    return speed / logged if logged and speed else 1


def _down_watts(kind: NodeKind) -> float:
    """Return the least that such a node is charged while it takes no pods."""
    p = kind.machines[0].truth
    return min(p.off_watts, p.boot_watts, p.shutdown_watts) if kind.machines[0].pool else 0


def _demands(scenario: Scenario, waits: Sequence[float]) -> tuple[list[_Demand], int]:
    """Return the demands, and the number of periods that they leave room for."""
    paces = [_pace(scenario, kind) for kind in scenario.kinds]
    slowest, fastest = min(paces), max(paces)
    span = scenario.end - scenario.begin
    rows: dict[Needs, list[tuple[float, float, int]]] = defaultdict(list)
    homes: dict[Needs, list[NodeKind]] = {}
    for task, wait in zip(scenario.tasks, waits, strict=True):
        seconds = min(task.run_seconds, (scenario.end - task.arrival - wait) * slowest)
        for part in task.shape.parts if seconds > 0 else ():
            rows[part.needs].append((task.arrival - scenario.begin, seconds, part.count))
            homes[part.needs] = list(part.homes)

    def node_seconds(needs: Needs) -> float:
        return sum(seconds * count for _, seconds, count in rows[needs]) / homes[needs][0].holds(
            needs
        )

    # Leaving work out only lowers the bound, so of too many sizes the smallest are dropped.
    kept = sorted(rows, key=node_seconds, reverse=True)[: _MOST_PLACEMENTS // len(scenario.kinds)]
    placements = sum(len(homes[needs]) for needs in kept) + 12 * len(scenario.kinds)
    periods = min(max(_MOST_PLACEMENTS // placements, 1), _MOST_PERIODS)
    ends, demands = np.linspace(0, span, periods + 1)[1:, None], []
    for needs in kept:
        arrival, seconds, count = np.array(rows[needs]).T
        most = np.clip((ends - arrival) * fastest, 0, seconds) @ count * periods / span
        least = np.clip(seconds - (span - ends) * fastest, 0, None) @ count * periods / span
        demands.append(_Demand(needs, homes[needs], np.minimum(least, most), most))
    return demands, periods


def _add_nodes(
    program: _Program, kind: NodeKind, pods: Sequence[tuple[Needs, int]], whole_nodes: bool
) -> None:
    """Have enough nodes of the kind awake for the pods of one period, and charge for them."""
    machine = kind.machines[0]
    loads = np.linspace(0, 1, len(machine.truth.curve or range(2)))
    awake = {
        load: program.variable(
            machine.truth.watts_at(load) - _down_watts(kind) if machine.pool else 0
        )
        for load in loads
    }
    program.at_most(len(kind.machines), *((1, each) for each in awake.values()))
    if not pods:
        return
    requests, counts = [dict(needs.requests) for needs, _ in pods], [each for _, each in pods]
    cpus = (1 if whole_nodes else each.get("cpu", 0) / kind.allocatable["cpu"] for each in requests)
    offered = ((-load, each) for load, each in awake.items())
    program.at_most(0, *zip(cpus, counts, strict=True), *offered)
    for shares in set(_shares(kind, requests)):
        program.at_most(0, *zip(shares, counts, strict=True), *((-1, n) for n in awake.values()))


def _shares(kind: NodeKind, requests: Sequence[dict[str, int]]) -> Iterator[tuple[float, ...]]:
    """Yield ways to weigh the pods, under each of which those on one node total at most 1.

    Besides the plain share of each resource, these are the dual feasible functions of Fekete and
    Schepers (2001). They count a pod of 5 GPUs as a whole node of 8, for example.
    """
    for resource, size in kind.allocatable.items():
        asked = [each.get(resource, 0) for each in requests]
        if any(asked):
            yield tuple(n / size for n in asked)
            for k in range(1, _MOST_ROUNDING + 1):
                yield tuple(
                    (k + 1) * n // size / k if (k + 1) * n % size else n / size for n in asked
                )
