"""`bench strategies`: each sleep strategy's waste, beside the tuned baseline's at the same wait."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import TypeVar

from wattnap.core.forecast.statistics import percentile
from wattnap.core.model.policy import PoolPolicy
from wattnap_sim.replay.engine import Baseline, baseline, replay
from wattnap_sim.replay.lower_bound import lower_bound_kwh
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.replay.workers import Report, side_by_side
from wattnap_sim.studies.archive import (
    DAY_SECONDS,
    NOTE,
    OTHER_LOGS,
    PAPER_LOGS,
    PHILLY,
    PHILLY_NOTE,
    Log,
    choose_logs,
    policy_for,
)
from wattnap_sim.studies.benchmarks.tuned import (
    FULL_TIMEOUTS_MINUTES,
    Point,
    lower_hull,
    try_spares,
    tune,
    waste_at,
)
from wattnap_sim.studies.generations import switching_freely
from wattnap_sim.studies.result import Result, Target

T = TypeVar("T")

TARGETS_SECONDS = (30, 60)
_WEEK_SECONDS = 7 * DAY_SECONDS
_ENTRIES = {
    "Timeout": {"strategy": "Timeout", "minAwakeTime": "0s"},
    "Wdpm": {"strategy": "WDPM", "minAwakeTime": "0s"},
    **{
        f"Adaptive{t}{q}": {"targetWait": f"{t}s"} for q in ("", "NoQueue") for t in TARGETS_SECONDS
    },
}
_HEADINGS = ("", "Added\nwait, s", "Its\nhighest", "p95", "Waste,\nkWh", "Tuned", "Ratio", "Wakes")
_TUNED_NOTE = (
    "Waste is the energy beyond the least that delays no job. Tuned is the least waste that a "
    "fixed timeout with fixed spares reaches at that wait, chosen with hindsight, by a replay that "
    "only counts nodes. The strategies run in the full replay, with their default settings; "
    "Timeout and WDPM without minAwakeTime. The highest wait is that of the mean so far, from the "
    "end of the first week on. Wakes are for a node and day."
)


@dataclass(frozen=True)
class _Run:
    wait_seconds: float
    highest_seconds: float
    """The highest that the mean added wait has been since the end of the first week."""
    p95_seconds: float
    waste_kwh: float
    wakes_per_node_day: float


def run_strategies(
    data: Path | None,
    names: Sequence[str],
    train_seconds: float,
    run_seconds: float,
    seed: int,
    say: Callable[[str], object],
    *,
    only_adaptive: bool = False,
    hide_queue: bool = True,
) -> Result:
    """Replay each log under each sleep strategy, and compare with the tuned baseline."""
    logs = choose_logs(names, (*PAPER_LOGS, *OTHER_LOGS, PHILLY), data)
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [_HEADINGS]
    entries = [entry for entry in _ENTRIES if "Adaptive" in entry or not only_adaptive]
    entries = [entry for entry in entries if hide_queue or "NoQueue" not in entry]
    for log in logs:
        say(f"Replaying {log.file}")
        trace = log.read(data)
        seeing = log.scenario(trace, train_seconds, run_seconds)
        blind = (
            log.scenario(trace, train_seconds, run_seconds, queue=False) if hide_queue else seeing
        )
        table += _compare(log, seeing, blind, entries, figures)
    targets = _sum_up("adaptive", "", logs, figures)
    if hide_queue:
        targets += _sum_up("noQueue", "NoQueue", logs, figures)
    settings: dict[str, int | float | str] = {
        "logs": " ".join(log.name for log in logs),
        "trainDays": train_seconds / DAY_SECONDS,
        "runDays": run_seconds / DAY_SECONDS,
        "seed": seed,
    }
    notes = [NOTE] * (logs != [PHILLY]) + [_TUNED_NOTE] + [PHILLY_NOTE] * (PHILLY in logs)
    title = "Sleep strategies against the tuned baseline"
    return Result("strategies", title, settings, figures, table, tuple(targets), tuple(notes))


def _sum_up(prefix: str, suffix: str, logs: list[Log], figures: dict[str, float]) -> list[Target]:
    runs = [(f"{log.name}Adaptive{t}{suffix}", t) for log in logs for t in TARGETS_SECONDS]
    targets = []
    for name, figure in (("Worst", "AddedWaitSeconds"), ("Highest", "HighestWaitSeconds")):
        key = f"{prefix}{name}WaitToTargetRatio"
        figures[key] = max(figures[run + figure] / target for run, target in runs)
        targets.append(Target(key, 1.15))
    if min(ratios := [figures.get(f"{run}WasteRatio", 0) for run, _ in runs]) > 0:
        figures[f"{prefix}WasteRatio"] = geometric_mean(ratios)
        figures[f"{prefix}WorstWasteRatio"] = max(ratios)
        targets.append(Target(f"{prefix}WasteRatio", 0.85 if suffix else 0.6))
        targets += [] if suffix else [Target(f"{prefix}WorstWasteRatio", 0.85)]
    return targets


def _on_every_cpu(runs: Sequence[Callable[[Report], T]]) -> list[T]:
    return side_by_side(runs, [lambda _: None] * len(runs), os.cpu_count() or 1)


def _measure(
    scenario: Scenario, base: Baseline, least_kwh: float, policy: PoolPolicy, _: Report
) -> _Run:
    outcome = replay(scenario, policy)
    added = base.added_waits(outcome) or [0]
    means = [total / jobs for jobs, total in enumerate(itertools.accumulate(added), 1)]
    early = sum(task.arrival < scenario.begin + _WEEK_SECONDS for task in scenario.tasks)
    node_days = len(scenario.machines) * (scenario.end - scenario.begin) / DAY_SECONDS
    return _Run(
        means[-1],
        max(means[early - 1 :]),
        percentile(added, 95),
        outcome.energy_kwh - least_kwh,
        outcome.wakes / node_days,
    )


def _tune_in_full(
    scenario: Scenario, base: Baseline, least_kwh: float, least_wait: float
) -> list[Point]:
    column = partial(try_spares, scenario, base, least_kwh, least_wait)
    columns = _on_every_cpu([partial(column, 60 * each) for each in FULL_TIMEOUTS_MINUTES])
    return lower_hull(point for points in columns for point in points)


def _compare(
    log: Log, scenario: Scenario, blind: Scenario, entries: Sequence[str], figures: dict[str, float]
) -> list[tuple[str, ...]]:
    base, plain = baseline(scenario), scenario.is_plain
    least_kwh = base.ideal_kwh if plain else lower_bound_kwh(scenario, base.always_on.waits)
    runs = {
        entry: partial(
            _measure,
            blind if "NoQueue" in entry else scenario,
            base,
            least_kwh,
            policy_for(scenario.trace, **_ENTRIES[entry]),
        )
        for entry in entries
        if scenario.queued or "NoQueue" not in entry
    }
    if not plain:
        machines = tuple(map(switching_freely, scenario.machines))
        free = log.scenario(replace(scenario.trace, machines=machines), *_spans(scenario))
        runs["FreeSleep"] = partial(_measure, free, base, least_kwh, PoolPolicy())
    done = dict(zip(runs, _on_every_cpu(list(runs.values())), strict=True))
    measured = {entry: done.get(entry) or done[entry.removesuffix("NoQueue")] for entry in entries}
    least_wait = min(*(run.wait_seconds for run in measured.values()), *TARGETS_SECONDS)
    if plain:
        hull = tune(scenario, base, least_wait)
    else:
        hull = _tune_in_full(scenario, base, least_kwh, least_wait)
    for target in TARGETS_SECONDS:
        if (tuned := waste_at(hull, target)) < math.inf:
            figures[f"{log.name}TunedWasteAt{target}Kwh"] = tuned
    return [_row(log, entry, run, hull, figures) for entry, run in (measured | done).items()]


def _spans(scenario: Scenario) -> tuple[float, float]:
    return scenario.settings.train_seconds, scenario.settings.run_seconds


def _row(
    log: Log, entry: str, run: _Run, hull: list[Point], figures: dict[str, float]
) -> tuple[str, ...]:
    name, tuned = log.name + entry, waste_at(hull, run.wait_seconds)
    figures |= {
        f"{name}AddedWaitSeconds": run.wait_seconds,
        f"{name}HighestWaitSeconds": run.highest_seconds,
        f"{name}P95WaitSeconds": run.p95_seconds,
        f"{name}WasteKwh": run.waste_kwh,
        f"{name}WakesPerNodeDay": run.wakes_per_node_day,
    }
    versus = "-", "-"
    # Delaying jobs can take less than the ideal, and then a ratio means nothing.
    if 0 < tuned < math.inf:
        figures[f"{name}WasteRatio"] = run.waste_kwh / tuned
        versus = f"{tuned:,.0f}", f"{run.waste_kwh / tuned:.2f}"
    waits = f"{run.wait_seconds:.1f}", f"{run.highest_seconds:.1f}", f"{run.p95_seconds:,.0f}"
    waste, wakes = f"{run.waste_kwh:,.0f}", f"{run.wakes_per_node_day:.1f}"
    return f"{log.name} {entry}", *waits, waste, *versus, wakes
