"""`bench placement`: the energy of a mixed fleet under a real log, and the extender in the lab."""

import os
import statistics
from pathlib import Path

from wattnap.errors import BadInputError
from wattnap_sim.replay.scenario import Settings
from wattnap_sim.studies import generations
from wattnap_sim.studies.archive import DAY_SECONDS, PAPER_LOGS, choose_logs
from wattnap_sim.studies.benchmarks.placement.bursts import PODS_PER_BEST_NODE, run_bursts
from wattnap_sim.studies.benchmarks.placement.replay import POD_CPUS, SHUFFLED_NODES, compare
from wattnap_sim.studies.harness import Progress
from wattnap_sim.studies.result import Result, Target

_LOGS = ("blue", "atlas")
"""Those whose nodes have POD_CPUS processors."""
_SIZES = {"Roomy": 2.5, "Tight": 1}
"""The fleet's CPUs over the logged machine's. For BLUE, the first is 20 of each generation."""
_SKIPPED_DAYS = 30
_PODS_PER_NODE = 0.6
_ROUNDS = 3
_FEWEST_NODES = 9
_RUNS = {
    "random": "Random, extender",
    "energyTaints": "Energy, taints",
    "energy": "Energy, extender",
    "freeSleep": "Energy, free sleep",
    "hindsight": "Hindsight, free sleep",
    "bound": "Bound",
}
_REPLAY_NOTE = (
    "Replayed on logs of the Parallel Workloads Archive (Dror Feitelson, and the people whom each "
    f"header names), from day {_SKIPPED_DAYS}, on equally many of each generation. Jobs "
    f"are pods of {POD_CPUS} CPUs, keep their run times and are never moved. Random is the mean "
    f"of enough orders to hold {SHUFFLED_NODES} nodes. "
    "The bound fills machines fractionally at their full-load watts "
    "for each CPU, and pays for no boot and no idling. Free sleep is Energy with instant boots: "
    "what it leaves of the gap comes of jobs staying where they started. Hindsight is the "
    "bound for jobs that stay, placed with knowledge of all jobs to come."
)
_LAB_NOTE = (
    f"The lab's control plane and operator are real. Each figure is the median of {_ROUNDS} "
    "bursts, with every node awake and scored. The best nodes are the R730s. The stock scheduler "
    "is steered by the soft taints."
)

_Table = list[tuple[str, ...]]


def _replays(
    data: Path | None, days: int, seed: int, say: Progress
) -> tuple[dict[str, float], _Table]:
    figures: dict[str, float] = {}
    table: _Table = []
    settings = Settings(False, _SKIPPED_DAYS * DAY_SECONDS, days * DAY_SECONDS, seed=seed)
    for log in choose_logs(_LOGS, PAPER_LOGS, data):
        trace = log.read(data)
        for size, factor in _SIZES.items():
            say(f"Replaying {log.file} on {factor:g} times its CPUs")
            kwh = compare(trace, round(log.nodes * log.cpus * factor), settings)
            table.append((f"{log.name}, {factor:g} times its CPUs",))
            for key, label in _RUNS.items():
                closed = 100 * (kwh["random"] - kwh[key]) / (kwh["random"] - kwh["bound"])
                name = log.name + size + key[0].upper() + key[1:]
                figures[f"{name}Kwh"] = round(kwh[key], 1)
                if key not in ("random", "bound"):
                    figures[f"{name}GapClosedPercent"] = round(closed, 1)
                    figures[f"{name}GapLeftPercent"] = round(100 - closed, 1)
                table.append((f"  {label}", f"{kwh[key]:,.0f}", f"{closed:.0f}%"))
    return figures, table


def _bursts(nodes: int, say: Progress) -> tuple[dict[str, float], _Table]:
    pods = round(nodes * _PODS_PER_NODE)
    figures: dict[str, float] = {"fewestNodes": -(-pods // PODS_PER_BEST_NODE)}
    table: _Table = []
    for name, bursts in run_bursts(nodes, pods, _ROUNDS, say).items():
        rate = statistics.median(burst.pods_per_second for burst in bursts)
        on_best = statistics.median(burst.on_best_percent for burst in bursts)
        used = statistics.median(burst.nodes_used for burst in bursts)
        figures[f"{name}PodsPerSecond"] = round(rate, 1)
        figures[f"{name}OnBestPercent"] = round(on_best, 1)
        figures[f"{name}NodesUsed"] = used
        table.append((f"lab: {name}", "", "", f"{rate:.0f}", f"{on_best:.0f}%", f"{used:g}"))
    figures["extenderOffBestPercent"] = round(100 - figures["extenderOnBestPercent"], 1)
    ratio = figures["stockPodsPerSecond"] / figures["extenderPodsPerSecond"]
    figures["extenderSlowdownFactor"] = round(ratio, 2)
    return figures, table


def run_placement(data: Path | None, days: int, nodes: int, seed: int, say: Progress) -> Result:
    """Run the replay and the bursts. Zero days skip the replay, and zero nodes the lab."""
    if 0 < nodes < _FEWEST_NODES or not (nodes or days):
        raise BadInputError(f"--nodes: give at least {_FEWEST_NODES}, or 0 with some --days")
    figures: dict[str, float] = {}
    table: _Table = [("", "kWh", "Gap\nclosed", "Pods a\nsecond", "On the\nbest", "Nodes")]
    targets: list[Target] = []
    notes = [generations.NOTE]
    if days:
        figures, rows = _replays(data, days, seed, say)
        table += rows
        targets += [
            Target(f"{log}{size}EnergyGapLeftPercent", 25) for log in _LOGS for size in _SIZES
        ]
        notes.append(_REPLAY_NOTE)
    if nodes:
        measured, rows = _bursts(nodes, say)
        figures |= measured
        table += rows
        targets += [Target("extenderOffBestPercent", 5), Target("extenderSlowdownFactor", 1.11)]
        notes.append(_LAB_NOTE)
    settings: dict[str, int | float | str] = {"days": days, "nodes": nodes, "seed": seed}
    settings["cpus"] = os.cpu_count() or 0
    title = "Placement on three generations of servers"
    return Result("placement", title, settings, figures, table, tuple(targets), tuple(notes))
