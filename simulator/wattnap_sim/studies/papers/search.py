"""`reproduce search`: a game-tree search whose size swings from one position to the next.

The paper's game is not available, so its positions are drawn at random. Tasks are a fluid.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap_sdk.growth import Growth
from wattnap_sim.studies.papers.elastic import SWITCH
from wattnap_sim.studies.papers.search_rack import NODES, Rack
from wattnap_sim.studies.result import Result

POSITIONS = 86
PERIOD_SECONDS = 120
_AIM_SECONDS = 110
_FEWEST_TASKS, _MOST_TASKS = 300, 10_000
_CORRELATION = 0.8
_FIRST_NODES = 3
_BEGIN = 7200.0
"""Before it, the operator puts to sleep all but the first nodes."""
_TASKS_A_NODE = _MOST_TASKS / NODES
"""What one node does in the time that is aimed at."""
_GROWTH = Growth(NODES, queue_per_node=_TASKS_A_NODE)
_DELAYS = {"": ("break-even", None), "After20Minutes": ("20 min", 1200)}
_PUBLISHED = {"static": 14, "dynamic": 23}
_ASSUMPTIONS = (
    "Simulated, with the operator's own decisions and the SDK's own rule for growth. The watts, "
    f"the boot of {ASSUMED_PROFILE.boot_seconds:g} s, the {_FIRST_NODES} nodes awake at first and "
    f"the floor of one are the paper's. Assumed: a shutdown takes "
    f"{ASSUMED_PROFILE.shutdown_seconds:g} s, a switch boots in {SWITCH.boot_seconds:g} s, and a "
    "worker starts at once.",
    f"A position has {_FEWEST_TASKS} to {_MOST_TASKS:,} tasks, as in the paper. Assumed: that "
    f"number is log-uniform, with a correlation of {_CORRELATION} between neighbours; tasks are "
    f"equal and keep every core busy; the largest position takes {NODES} nodes {_AIM_SECONDS} s.",
    "One position arrives every 2 minutes, waits for the one before, and has missed its deadline "
    "if it is not done when the next arrives. It overran, which is what the paper looks at, if "
    "its own search took over 2 minutes. Energy counts until the last is done and due.",
    f"const holds all nodes. static books, as a position begins, what does it in {_AIM_SECONDS} s. "
    "dynamic books what the position before needed, since the paper does not give its predictor. "
    f"Both add a node every {_GROWTH.interval_seconds:g} s while the queue is more than the booked "
    "nodes do in that time, and release all at the position's end. ahead is not in the paper: it "
    "knows what static knows, and books it one boot early.",
    "The paper does not say how long a released node stays on. Shown are Wattnap's default, the "
    "break-even time, and the 20 minutes of the paper's other experiment.",
)


@dataclass(frozen=True)
class GameResult:
    """The energy, the lateness and the wakes of one game."""

    kwh: float
    late_seconds: Sequence[float]
    """For each position, how long after its deadline it was done, or 0."""
    search_seconds: Sequence[float]
    """How long each took, once the one before it was done."""
    wakes: int


def draw_positions(seed: int) -> list[float]:
    """Draw the number of tasks for each position of a game."""
    draw, normal = random.Random(seed), NormalDist()
    level, tasks = draw.gauss(), []
    for _ in range(POSITIONS):
        tasks.append(_FEWEST_TASKS * (_MOST_TASKS / _FEWEST_TASKS) ** normal.cdf(level))
        level = _CORRELATION * level + math.sqrt(1 - _CORRELATION**2) * draw.gauss()
    return tasks


def play(positions: Sequence[float], way: str, delay_seconds: float | None = None) -> GameResult:
    """Play one game on a simulated rack, booking nodes in the given way."""
    rack = Rack(PoolPolicy(Sleep(idle_seconds=delay_seconds), min_awake=1))
    needs = [math.ceil(tasks / _TASKS_A_NODE) for tasks in positions]
    hints = [_FIRST_NODES, *needs] if way == "dynamic" else needs
    # The positions that arrive while a switch and then a node boot.
    lead = math.ceil((SWITCH.boot_seconds + ASSUMED_PROFILE.boot_seconds) / PERIOD_SECONDS)

    def standing(now: float) -> int:
        """Return the nodes that are booked whether or not a search runs."""
        if way == "const":
            return NODES
        if now < _BEGIN:
            return _FIRST_NODES
        current = int((now - _BEGIN) // PERIOD_SECONDS)
        return max(needs[current : current + lead + 1], default=0) if way == "ahead" else 0

    def rest(now: float, until: float) -> float:
        while now < until:
            now = min(rack.serve(standing(now), False, now).until, until)
        return now

    now, late, took = 0.0, [], []
    for index, tasks in enumerate(positions):
        arrival = _BEGIN + index * PERIOD_SECONDS
        began = rest(now, arrival)
        now = _search(rack, tasks, hints[index], standing, began)
        took.append(now - began)
        late.append(max(now - arrival - PERIOD_SECONDS, 0))
    end = rest(now, _BEGIN + len(positions) * PERIOD_SECONDS)
    return GameResult(rack.kwh(_BEGIN, end), late, took, rack.wakes)


def _search(
    rack: Rack, tasks: float, booked: int, standing: Callable[[float], int], now: float
) -> float:
    """Run one search, and return the time at which it is done."""
    requeue_at = now + _GROWTH.interval_seconds
    served_for, served = 0, None
    while True:
        wanted = max(booked, standing(now))
        if served is None or wanted != served_for or now >= served.until:
            served_for, served = wanted, rack.serve(wanted, True, now)
        rate = served.ready_nodes * _TASKS_A_NODE / _AIM_SECONDS
        until = min(served.until, requeue_at)
        if rate * (until - now) >= tasks:
            return now + tasks / rate
        tasks, now = tasks - rate * (until - now), until
        if now == requeue_at:
            booked = _GROWTH.nodes(booked, tasks)
            requeue_at += _GROWTH.interval_seconds


def run_search(seed: int, games: int, say: Callable[[str], object]) -> Result:
    """Play random games in each way of booking, and compare with always-on."""
    drawn = [draw_positions(seed + number) for number in range(games)]
    const = [play(positions, "const") for positions in drawn]
    figures: dict[str, float] = {}
    table = [("", "kWh", "Saved", "Range", "Paper", "Overran", "Missed", "Mean lateness")]

    def add(way: str, suffix: str, label: str, runs: Sequence[GameResult]) -> None:
        saved = [100 * (1 - run.kwh / on.kwh) for run, on in zip(runs, const, strict=True)]
        late = [seconds for run in runs for seconds in run.late_seconds]
        took = [seconds for run in runs for seconds in run.search_seconds]
        row = {
            "EnergyKwh": fmean(run.kwh for run in runs),
            "SavedPercent": fmean(saved),
            "LeastSavedPercent": min(saved),
            "MostSavedPercent": max(saved),
            "OverranPercent": 100 * fmean(seconds > PERIOD_SECONDS for seconds in took),
            "MissedPercent": 100 * fmean(seconds > 0 for seconds in late),
            "MeanLateSeconds": fmean(late),
            "Boots": fmean(run.wakes for run in runs),
        }
        figures.update({way + suffix + name: value for name, value in row.items()})
        kwh, mean, least, most, overran, missed, lateness, _ = row.values()
        paper = f"{_PUBLISHED[way]}%" if way in _PUBLISHED else ""
        energy = (f"{kwh:.1f}", f"{mean:.1f}%", f"{least:.0f} to {most:.0f}%", paper)
        table.append((label, *energy, f"{overran:.1f}%", f"{missed:.1f}%", f"{lateness:.0f} s"))

    add("const", "", "const", const)
    for suffix, (delay, seconds) in _DELAYS.items():
        for way in ("static", "dynamic", "ahead"):
            say(label := f"{way}, {delay}")
            add(way, suffix, label, [play(positions, way, seconds) for positions in drawn])
    figures |= {f"published{way.title()}SavedPercent": saved for way, saved in _PUBLISHED.items()}
    return Result(
        "search",
        f"{POSITIONS} searches on {NODES} nodes behind two switches, against always-on",
        {"seed": seed, "games": games},
        figures,
        list(table),
        notes=_ASSUMPTIONS,
    )
