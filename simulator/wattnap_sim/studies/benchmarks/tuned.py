"""The tuned baseline: the best that a fixed timeout with fixed spares does, chosen with hindsight.

That takes a hundred replays of a log, so it has a replay of its own that only counts nodes. It
holds for identical nodes that jobs take whole, where it agrees with the real one. Its spares are
any empty nodes, the cheaper reading; the operator's are those whose timeout has run out.
On mixed or shared nodes, `try_spares` takes the real replay through a coarser grid.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap_sim.replay.engine import Baseline, replay
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.replay.workers import Report

TIMEOUTS_MINUTES = (0, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 45, 60, 120, 240, 720)
FULL_TIMEOUTS_MINUTES = (0, 2, 5, 10, 20, 45)
SPARES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)

Point = tuple[float, float]
"""An added wait in seconds, and a waste in kWh."""


@dataclass(frozen=True)
class Counted:
    """The energy, mean wait and wakes of a replay that only counts nodes."""

    energy_kwh: float
    mean_wait_seconds: float
    wakes: int


class _Batches:
    """Nodes in one phase, as when each batch is due to leave it and its count, oldest first."""

    def __init__(self) -> None:
        self.batches: deque[tuple[float, int]] = deque()
        self.nodes = 0

    def add(self, time: float, nodes: int) -> None:
        self.batches.append((time, nodes))
        self.nodes += nodes

    def take_newest(self, nodes: int) -> None:
        self.nodes -= nodes
        while nodes > 0:
            time, count = self.batches.pop()
            nodes -= count
        if nodes:
            self.batches.append((time, -nodes))

    def take_due(self, now: float, most: float = math.inf) -> int:
        taken = 0
        while self.batches and self.batches[0][0] <= now and taken < most:
            time, count = self.batches.popleft()
            taken += count
        if taken > most:
            self.batches.appendleft((time, taken - int(most)))
            taken = int(most)
        self.nodes -= taken
        return taken


def count_replay(scenario: Scenario, timeout_seconds: float, spare_nodes: int) -> Counted:
    """Replay a fixed timeout with fixed spares, counting nodes and not placing pods."""
    profile, end, now = scenario.machines[0].profile, scenario.end, scenario.begin
    jobs = [(task.arrival, round(task.work.nodes), task.run_seconds) for task in scenario.tasks]
    jobs.append((math.inf, 0, 0))
    idle, booting, stopping = _Batches(), _Batches(), _Batches()
    idle.add(now + timeout_seconds, len(scenario.machines))
    ends: list[tuple[float, int]] = [(math.inf, 0)]
    busy = asleep = wanted = arrived = started = wakes = 0
    joules = waited = 0.0
    while now < end or started < len(jobs) - 1:
        while ends[0][0] <= now:
            nodes = heapq.heappop(ends)[1]
            busy -= nodes
            idle.add(now + timeout_seconds, nodes)
        if booting.nodes and (nodes := booting.take_due(now)):
            idle.add(now + timeout_seconds, nodes)
        asleep += stopping.nodes and stopping.take_due(now)
        while jobs[arrived][0] <= now:
            wanted += jobs[arrived][1]
            arrived += 1
        while started < arrived and jobs[started][1] <= idle.nodes:
            arrival, nodes, run_seconds = jobs[started]
            idle.take_newest(nodes)
            heapq.heappush(ends, (now + run_seconds, nodes))
            busy, wanted, started = busy + nodes, wanted - nodes, started + 1
            waited += now - arrival
        following = min(ends[0][0], jobs[arrived][0], end if now < end else math.inf)
        surplus = idle.nodes - wanted - spare_nodes
        if surplus > 0:
            if nodes := idle.take_due(now, surplus):
                stopping.add(now + profile.shutdown_seconds, nodes)
            if nodes < surplus:
                following = min(following, idle.batches[0][0])
        elif (nodes := min(-surplus - booting.nodes, asleep)) > 0:
            booting.add(now + profile.boot_seconds, nodes)
            asleep, wakes = asleep - nodes, wakes + nodes * (now < end)
        for changing in (booting, stopping):
            if changing.nodes and changing.batches[0][0] < following:
                following = changing.batches[0][0]
        watts = busy * profile.busy_watts + idle.nodes * profile.idle_watts
        watts += booting.nodes * profile.boot_watts + stopping.nodes * profile.shutdown_watts
        joules += (watts + asleep * profile.off_watts) * (following - now if now < end else 0)
        now = following
    return Counted(joules / JOULES_PER_KWH, waited / max(started, 1), wakes)


def tune(scenario: Scenario, base: Baseline, least_wait_seconds: float) -> list[Point]:
    """Try a grid of timeouts and spares, and return the lower convex hull of wait and waste.

    The hull is exact from the given wait upwards.
    """
    hull: list[Point] = []
    for spare_nodes in SPARES:
        for minutes in TIMEOUTS_MINUTES:
            run = count_replay(scenario, 60 * minutes, spare_nodes)
            wait = run.mean_wait_seconds - base.always_on.mean_wait_seconds
            waste = run.energy_kwh - base.ideal_kwh
            hull = lower_hull([*hull, (wait, waste)])
            # Longer timeouts waste more yet, so they could not lower the hull even with no wait.
            here, later = (waste_at(hull, least_wait_seconds * share) for share in (1, 1.001))
            if here < math.inf and waste > here + (here - later) * 1000:
                break
    return hull


def try_spares(
    scenario: Scenario,
    base: Baseline,
    least_kwh: float,
    least_wait_seconds: float,
    timeout_seconds: float,
    _: Report,
) -> list[Point]:
    """Replay a timeout in full with ever more spares, until jobs wait no longer than asked."""
    points: list[Point] = []
    for spare_nodes in SPARES:
        sleep = Sleep(idle_seconds=timeout_seconds, spare_nodes=spare_nodes)
        outcome = replay(scenario, PoolPolicy(sleep))
        points.append((base.added_wait_seconds(outcome), outcome.energy_kwh - least_kwh))
        if points[-1][0] <= least_wait_seconds:
            break
    return points


def lower_hull(points: Iterable[Point]) -> list[Point]:
    """Return the falling part of the points' lower convex hull.

    More wait is of no use unless it saves energy.
    """
    hull: list[Point] = []
    for wait, waste in sorted(points):
        if hull and waste >= hull[-1][1]:
            continue
        while len(hull) > 1 and waste_at([hull[-2], (wait, waste)], hull[-1][0]) <= hull[-1][1]:
            hull.pop()
        hull.append((wait, waste))
    return hull


def waste_at(hull: list[Point], wait_seconds: float) -> float:
    """Interpolate the hull's waste at a wait, or return infinity if no point waits so little."""
    before = None
    for wait, waste in hull:
        if wait > wait_seconds:
            if before is None:
                return math.inf
            return before[1] + (waste - before[1]) * (wait_seconds - before[0]) / (wait - before[0])
        before = wait, waste
    return hull[-1][1]
