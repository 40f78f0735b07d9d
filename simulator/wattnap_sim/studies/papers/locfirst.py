"""`wattnap reproduce locfirst`: the paper's six scenarios, each heuristic beside the optimum."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from wattnap_sim.batch.instances import ASSUMPTIONS, SCENARIOS, paper_instance
from wattnap_sim.batch.planner import Solver, gap_percent, make_plan
from wattnap_sim.studies.result import Result, Target

_PUBLISHED_GAP_PERCENT = 7
# Table 4: the mean seconds that CPLEX took, by scenario.
_PUBLISHED_SECONDS = (1.4, 9.2, 2.1, 121.7, 93.22, 435)


@dataclass(frozen=True)
class _Trial:
    values: dict[str, float]
    cpu_seconds: dict[str, float]
    bound: float
    rescued: bool


def _trial(scenario: int, seed: int, seconds: float) -> _Trial:
    batch, answers, cpu_seconds = paper_instance(scenario, seed), {}, {}
    for solver in Solver:
        began = time.process_time()
        answers[solver.value] = make_plan(batch, solver, seed=seed, seconds=seconds)
        cpu_seconds[solver.value] = time.process_time() - began
    answers["ordered"] = make_plan(paper_instance(scenario, seed, shuffled=False), Solver.LOCFIRST)
    values = {name: answer.value for name, answer in answers.items()}
    return _Trial(values, cpu_seconds, answers["exact"].bound, answers["locfirst"].rescued_jobs > 0)


def _figures(trials: Sequence[_Trial]) -> dict[str, float]:
    def gap(name: str, among: Sequence[_Trial] = trials) -> float:
        return fmean(gap_percent(trial.values[name], trial.bound) for trial in among)

    figures = {
        "instances": len(trials),
        "provenOptimal": sum(trial.values["exact"] <= trial.bound for trial in trials),
        "locfirstGapPercent": gap("locfirst"),
        "locfirstSmallestFirstGapPercent": gap("ordered"),
        "locfirstRescuedInstances": sum(trial.rescued for trial in trials),
        "bestGapPercent": gap("best"),
        "bestOptimal": sum(trial.values["best"] <= trial.bound for trial in trials),
        "bestSeconds": fmean(trial.cpu_seconds["best"] for trial in trials),
        "bestSlowestSeconds": max(trial.cpu_seconds["best"] for trial in trials),
        "exactSeconds": fmean(trial.cpu_seconds["exact"] for trial in trials),
    }
    if unaided := [trial for trial in trials if not trial.rescued]:
        figures["locfirstUnaidedGapPercent"] = gap("locfirst", unaided)
    return figures


def _row(label: str, trials: Sequence[_Trial], published_seconds: float) -> tuple[str, ...]:
    figures = _figures(trials)
    gaps = ("locfirstGapPercent", "locfirstSmallestFirstGapPercent", "bestGapPercent")
    return (
        label,
        f"{figures['provenOptimal']}/{len(trials)}",
        *(f"{figures[name]:.1f}%" for name in gaps),
        *(f"{figures[name]:.2f} s" for name in ("bestSeconds", "exactSeconds")),
        f"{published_seconds:.3g} s",
    )


def run_locfirst(instances: int, seconds: float, seed: int, say: Callable[[str], None]) -> Result:
    """Solve seeded instances of the six scenarios with each solver, and report the gaps."""
    by_scenario = {}
    for scenario in SCENARIOS:
        say(f"Scenario {scenario} of {len(SCENARIOS)}")
        seeds = range(seed * instances, (seed + 1) * instances)
        by_scenario[str(scenario)] = [_trial(scenario, each, seconds) for each in seeds]
    trials = [trial for each in by_scenario.values() for trial in each]
    figures = _figures(trials) | {"publishedLocfirstGapPercent": _PUBLISHED_GAP_PERCENT}
    headings = "Scenario", "Proven", "LocFirst", "Smallest\nfirst", "best"
    rows = map(_row, by_scenario, by_scenario.values(), _PUBLISHED_SECONDS)
    return Result(
        "locfirst",
        "How far the sum of completion times is above the optimum",
        {"instances": instances, "timeLimitSeconds": seconds, "seed": seed},
        figures,
        [
            (*headings, "best\ntook", "exact\ntook", "CPLEX\ntook"),
            *rows,
            _row("All", trials, fmean(_PUBLISHED_SECONDS)),
            ("Published", "59/60", f"~{_PUBLISHED_GAP_PERCENT}%"),
        ],
        (Target("bestGapPercent", 2), Target("bestSeconds", 1)),
        (
            "Jlassi and Martineau, 2016. Their instances are not published, so these are drawn "
            "anew. Where none is proven optimal, gaps are to the bound. Times are CPU time.",
            "Smallest first is LocFirst on the same jobs, submitted in order of size.",
            f"LocFirst left a job without bandwidth in {figures['locfirstRescuedInstances']} "
            "instances.",
            *(f"Assumed: {assumption}" for assumption in ASSUMPTIONS),
        ),
    )
