"""`bench strategies`: each sleep strategy's waste, beside the tuned baseline's at the same wait."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean

from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.studies.archive import (
    DAY_SECONDS,
    NOTE,
    OTHER_LOGS,
    PAPER_LOGS,
    Log,
    choose_logs,
    policy_for,
)
from wattnap_sim.studies.benchmarks.tuned import tune, waste_at
from wattnap_sim.studies.result import Result, Target

TARGETS_SECONDS = (30, 60)
_ENTRIES = {
    "Timeout": {"strategy": "Timeout", "minAwakeTime": "0s"},
    "Wdpm": {"strategy": "WDPM", "minAwakeTime": "0s"},
    **{
        f"Adaptive{t}{q}": {"targetWait": f"{t}s"} for q in ("", "NoQueue") for t in TARGETS_SECONDS
    },
}
_HEADINGS = ("", "Added wait, s", "Waste, kWh", "Tuned, kWh", "Ratio", "Wakes a node and day")
_TUNED_NOTE = (
    "Waste is the energy beyond the least that delays no job. Tuned is the least waste that a "
    "fixed timeout with fixed spares reaches at that wait, chosen with hindsight, by a replay that "
    "only counts nodes. The strategies run in the full replay, with their default settings; "
    "Timeout and WDPM without minAwakeTime."
)


def run_strategies(
    data: Path | None,
    names: Sequence[str],
    train_seconds: float,
    run_seconds: float,
    seed: int,
    say: Callable[[str], object],
    *,
    only_adaptive: bool = False,
) -> Result:
    """Replay each log under each sleep strategy, and compare with the tuned baseline."""
    logs = choose_logs(names, PAPER_LOGS + OTHER_LOGS, data)
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [_HEADINGS]
    entries = [entry for entry in _ENTRIES if "Adaptive" in entry or not only_adaptive]
    for log in logs:
        trace = log.read(data)
        seeing = log.scenario(trace, train_seconds, run_seconds)
        blind = log.scenario(trace, train_seconds, run_seconds, queue=False)
        table += _compare(log, seeing, blind, entries, figures, say)
    targets = []
    for prefix, suffix in (("adaptive", ""), ("noQueue", "NoQueue")):
        runs = [(f"{log.name}Adaptive{t}{suffix}", t) for log in logs for t in TARGETS_SECONDS]
        overshoot = max(figures[f"{run}AddedWaitSeconds"] / target for run, target in runs)
        figures[f"{prefix}WorstWaitToTargetRatio"] = overshoot
        targets.append(Target(f"{prefix}WorstWaitToTargetRatio", 1.15))
        if all(figures.get(f"{run}WasteRatio", 0) > 0 for run, _ in runs):
            ratios = [figures[f"{run}WasteRatio"] for run, _ in runs]
            figures[f"{prefix}WasteRatio"] = geometric_mean(ratios)
            targets.append(Target(f"{prefix}WasteRatio", 0.85))
    settings: dict[str, int | float | str] = {
        "logs": " ".join(log.name for log in logs),
        "trainDays": train_seconds / DAY_SECONDS,
        "runDays": run_seconds / DAY_SECONDS,
        "seed": seed,
    }
    title = "Sleep strategies against the tuned baseline"
    return Result(
        "strategies", title, settings, figures, table, tuple(targets), (NOTE, _TUNED_NOTE)
    )


def _compare(
    log: Log,
    scenario: Scenario,
    blind: Scenario,
    entries: Sequence[str],
    figures: dict[str, float],
    say: Callable[[str], object],
) -> list[tuple[str, ...]]:
    base = baseline(scenario)
    node_days = log.nodes * (scenario.end - scenario.begin) / DAY_SECONDS
    measured: dict[str, tuple[float, float, float]] = {}
    for entry in entries:
        if "NoQueue" in entry and not scenario.queued:
            measured[entry] = measured[entry.removesuffix("NoQueue")]
            continue
        policy = policy_for(scenario.trace, **_ENTRIES[entry])
        outcome = replay(blind if "NoQueue" in entry else scenario, policy)
        wait, waste = base.added_wait_seconds(outcome), outcome.energy_kwh - base.ideal_kwh
        measured[entry] = wait, waste, outcome.wakes / node_days
        say(f"{log.name} {entry}: {wait:.1f} s added, {waste:,.0f} kWh wasted")
    least_wait = min(*(wait for wait, _, _ in measured.values()), *TARGETS_SECONDS)
    hull = tune(scenario, base, least_wait)
    for target in TARGETS_SECONDS:
        if (tuned := waste_at(hull, target)) < math.inf:
            figures[f"{log.name}TunedWasteAt{target}Kwh"] = tuned
    rows: list[tuple[str, ...]] = []
    for entry, (wait, waste, wakes) in measured.items():
        name, tuned = log.name + entry, waste_at(hull, wait)
        figures[f"{name}AddedWaitSeconds"], figures[f"{name}WasteKwh"] = wait, waste
        figures[f"{name}WakesPerNodeDay"] = wakes
        versus = "-", "-"
        # Delaying jobs can take less than the ideal, and then a ratio means nothing.
        if 0 < tuned < math.inf:
            figures[f"{name}WasteRatio"] = waste / tuned
            versus = f"{tuned:,.0f}", f"{waste / tuned:.2f}"
        rows.append(
            (f"{log.name} {entry}", f"{wait:.1f}", f"{waste:,.0f}", *versus, f"{wakes:.1f}")
        )
    return rows
