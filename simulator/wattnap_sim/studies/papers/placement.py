"""`reproduce placement`: Table 2 of Balouek-Thomert, Caron and Lefèvre, and other loads."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from wattnap.core.framework.memory import Memory
from wattnap.core.model.job_events import Stage
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import JOULES_PER_KWH, Profile
from wattnap.core.model.rank import Placement
from wattnap.core.model.snapshot import Snapshot
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import Job, Machine, Trace
from wattnap_sim.studies.result import Result

# Cores, GFLOPS, idle watts and loaded watts, for four nodes each.
_CLUSTERS = ((12, 146.9, 95, 190.7), (12, 147.2, 135, 230), (2, 7.44, 190, 240))
_CORES = 4 * sum(cluster[0] for cluster in _CLUSTERS)
_TAURUS_SPEED = 146.9 / 12
_TASK_SECONDS = 200
_CAPACITY = 4 * sum(cluster[1] for cluster in _CLUSTERS) / _TAURUS_SPEED / _TASK_SECONDS
"""Tasks a second."""
_PAPER_RATE = 2
_LOADS_PERCENT = (10, 25, 50, 75, 100)
_RANDOM_ORDERS = 8
_HEADINGS = ("Load", "Random", "Energy", "Perf.", "Saved on\nRandom", "Saved on\nPerf.", "Slower")
_ASSUMPTIONS = (
    "Replayed with the extender. Four nodes each of Taurus, Orion and Sagittaire; 104 tasks at "
    "once, then 936 at an even rate. Energy counts all twelve nodes until the last task ends.",
    "The paper gives no watts. Taurus (95 to 190.7 W, 9.75 W off, a boot of 151.5 s and 18,966 J) "
    "is from Batsim, and GFLOPS from Grid'5000. Assumed: Orion 135 to 230 W, Sagittaire 190 to "
    "240 W, Taurus's boot for both, a shutdown of 30 s, and watts linear in busy cores.",
    f"The paper gives no task length. {_TASK_SECONDS} s on Taurus is what 1,040 tasks on these "
    "cores need to last roughly as long as its runs. Two a second is then four times what the "
    "nodes can do: every core is busy under every policy, and placement has little to choose.",
    "So the paper's saving is not reproduced at its own rate. Its RANDOM averages 2,586 W, about "
    "all nodes loaded, and its ENERGY 1,951 W for as long: far less work, or other watts.",
    f"Random is the mean of {_RANDOM_ORDERS} fixed random orders, which still pack; the paper "
    "draws anew for each task. Its nodes stay on. With sleep, ours time out at break-even.",
)


@dataclass(frozen=True)
class PlacementRun:
    """The makespan and the energy of one run of the paper's tasks."""

    seconds: float
    joules: float


_Runs = dict[Placement, PlacementRun]
_PUBLISHED = {
    Placement.RANDOM: PlacementRun(2336, 6_041_436),
    Placement.ENERGY: PlacementRun(2321, 4_528_547),
    Placement.PERFORMANCE: PlacementRun(2228, 5_618_175),
}


def paper_machines(draw: random.Random) -> list[Machine]:
    """Return the paper's twelve machines.

    The placement Random orders nodes by their names, so the names are drawn.
    """
    return [
        Machine(
            f"node-{draw.getrandbits(48):x}",
            {"cpu": cores * 1000},
            Profile(9.75, idle, busy, 18_966 / 151.5, idle, 151.5, 30, speed=gflops / cores),
        )
        for cores, gflops, idle, busy in _CLUSTERS
        for _ in range(4)
    ]


def run_once(placement: Placement, rate: float, sleeps: bool, draw: random.Random) -> PlacementRun:
    """Replay the paper's tasks at one arrival rate under one placement."""
    times = [0.0] * _CORES + [(number + 1) / rate for number in range(9 * _CORES)]
    jobs = [Job(time, time, _TASK_SECONDS, 1000, pods=1) for time in times]
    trace = Trace("the paper's tasks", "", jobs, observed=(0, times[-1] + 86400))
    scenario = prepare(trace, paper_machines(draw), Settings(logged_speed=_TAURUS_SPEED))
    ends: list[float] = []

    def watch(now: float, snapshot: Snapshot, plan: Plan, memory: Memory) -> None:
        ends.extend(event.time for event in snapshot.events if event.stage is Stage.FINISHED)

    sleep = Sleep(Strategy.TIMEOUT if sleeps else Strategy.NEVER)
    outcome = replay(scenario, PoolPolicy(sleep, placement=placement), watch)
    return PlacementRun(ends[-1], outcome.timeline.kwh(0, ends[-1]) * JOULES_PER_KWH)


def _compare(rate: float, sleeps: bool, seed: int) -> _Runs:
    runs = {}
    for placement in _PUBLISHED:
        draw, count = random.Random(seed), _RANDOM_ORDERS if placement is Placement.RANDOM else 1
        each = [run_once(placement, rate, sleeps, draw) for _ in range(count)]
        seconds = statistics.fmean(run.seconds for run in each)
        runs[placement] = PlacementRun(seconds, statistics.fmean(run.joules for run in each))
    return runs


def _percentages(runs: _Runs) -> dict[str, float]:
    energy, performance = runs[Placement.ENERGY], runs[Placement.PERFORMANCE]
    return {
        "SavingOverRandomPercent": 100 * (1 - energy.joules / runs[Placement.RANDOM].joules),
        "SavingOverPerformancePercent": 100 * (1 - energy.joules / performance.joules),
        "SlowdownPercent": 100 * (energy.seconds / performance.seconds - 1),
    }


def run_placement(seed: int, say: Callable[[str], object]) -> Result:
    """Compare the placements at the paper's rate and at other loads, with and without sleep."""
    cases = [("published", "The paper", _PUBLISHED)]
    for sleeps in (False, True):
        key, words = ("Sleep", ", sleep") if sleeps else ("", "")
        say(f"Replaying {'with' if sleeps else 'without'} sleep")
        cases.append((f"paperRate{key}", f"Its rate{words}", _compare(_PAPER_RATE, sleeps, seed)))
        for load in _LOADS_PERCENT:
            runs = _compare(_CAPACITY * load / 100, sleeps, seed)
            cases.append((f"load{load}{key}", f"{load}%{words}", runs))

    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [_HEADINGS]
    for key, label, runs in cases:
        percentages = _percentages(runs)
        figures |= {key + name: round(value, 2) + 0.0 for name, value in percentages.items()}
        for placement, run in runs.items():
            figures[f"{key}{placement}Joules"] = round(run.joules)
            figures[f"{key}{placement}Seconds"] = round(run.seconds)
        cells = (f"{run.joules / 1e6:.2f} MJ\n{run.seconds:.0f} s" for run in runs.values())
        table.append((label, *cells, *(f"{value:z.1f}%" for value in percentages.values())))
    title = "What the placement Energy saves over Random and Performance, and how much slower it is"
    return Result("placement", title, {"seed": seed}, figures, table, notes=_ASSUMPTIONS)
