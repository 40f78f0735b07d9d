"""`bench deferral`: what deferring saves at day-ahead prices, beside a plan made with hindsight."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from wattnap.core.energy.extrapolation import HISTORY_DAYS
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.model.profile import ASSUMED_PROFILE, JOULES_PER_KWH
from wattnap.errors import BadInputError
from wattnap.signals.contents import Request
from wattnap.signals.read import read_values
from wattnap_sim.replay.engine import Outcome, baseline, replay
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.replay.signals import day_ahead, shift_onto
from wattnap_sim.studies.archive import (
    DAY_SECONDS,
    NOTE,
    OTHER_LOGS,
    PAPER_LOGS,
    Log,
    choose_logs,
    policy_for,
)
from wattnap_sim.studies.benchmarks.hindsight import Hindsight, HindsightJob
from wattnap_sim.studies.result import Result, Target

_PRICES = "Gro_handelspreise_202401010000_202501010000_Stunde.csv"
_ZONE = "Europe/Berlin"
_ROOMY, _BUSY = "osc", "blue"
_ROOMY_DAYS, _BUSY_DAYS = 90, 14
"""The default spans. A day of a busy log takes ten times as long to replay."""
_SKIPPED_SECONDS = 30 * DAY_SECONDS
_EURO = ASSUMED_PROFILE.busy_watts / JOULES_PER_KWH / 1000
"""For a node-second at 1 EUR/MWh."""
_METHOD = (
    "Prices are SMARD.de's (Bundesnetzagentur) for Germany in 2024, laid on the log from its 31st "
    "day, weekday on weekday. Wattnap learns each day's at 13:00 on the day before, and a job with "
    "its true duration when it arrives. The cost is that of the busy nodes, at the times at which "
    "jobs really started in the replay; the bill is the whole pool's, under Timeout. Hindsight is "
    "a local search that knows everything, within the same nodes and deadlines, and needs no time "
    "to boot. No plan can save more than the bound."
)


def run_deferral(
    data: Path | None,
    names: Sequence[str],
    slack_seconds: float,
    run_seconds: float | None,
    seed: int,
    say: Callable[[str], object],
) -> Result:
    """Replay the logs with flexible jobs at day-ahead prices, and compare with hindsight."""
    logs = choose_logs(names or (_ROOMY, _BUSY), PAPER_LOGS + OTHER_LOGS, data)
    prices = _read_prices(data)
    figures: dict[str, float] = {}
    columns, targets = [], []
    for log in logs:
        say(f"Replaying {log.name}")
        span = run_seconds or (_ROOMY_DAYS if log.name == _ROOMY else _BUSY_DAYS) * DAY_SECONDS
        measured = measure(_scenario(log, data, prices, slack_seconds, span), slack_seconds, seed)
        measured["RunDays"] = span / DAY_SECONDS
        figures |= {log.name + name: value for name, value in measured.items()}
        columns.append(measured)
        targets += [Target(f"{log.name}MissedDeadlines", 1)]
        targets += [Target(f"{log.name}ShortOfHindsightPercent", 10)]
    rows = [(label, *(format(c[name], spec) for c in columns)) for name, label, spec in _ROWS]
    settings: dict[str, int | float | str] = {
        "logs": " ".join(log.name for log in logs),
        "slackHours": slack_seconds / 3600,
        "seed": seed,
    }
    table = [("", *(log.name for log in logs)), *rows]
    title = "Flexible work against a plan made with hindsight"
    return Result("deferral", title, settings, figures, table, tuple(targets), (NOTE, _METHOD))


_ROWS = (
    ("RunDays", "Days", "g"),
    ("Jobs", "Jobs", ",.0f"),
    ("BusyPercent", "Nodes busy, %", ".0f"),
    ("UndeferredEur", "Cost without deferral, EUR", ",.0f"),
    ("SavedEur", "Saved by Wattnap, EUR", ",.1f"),
    ("HindsightSavedEur", "Saved with hindsight, EUR", ",.1f"),
    ("BoundSavedEur", "Bound, EUR", ",.1f"),
    ("OfHindsightPercent", "Share of hindsight's saving, %", ".1f"),
    ("OfBoundPercent", "Share of the bound, %", ".1f"),
    ("BillSavedEur", "Saved on the pool's bill, EUR", ",.1f"),
    ("MissedDeadlines", "Feasible deadlines missed", ",.0f"),
    ("MeanDeferralHours", "Mean deferral, h", ".1f"),
    ("MeanWaitSeconds", "Mean wait after release, s", ".1f"),
)


def measure(scenario: Scenario, slack_seconds: float, seed: int) -> dict[str, float]:
    """Return the figures of one log's deferral, beside those of the hindsight plan.

    The scenario has one schedule, and ends late enough for every job to use its slack.
    """
    (prices,) = (each.whole for each in scenario.series.values())
    nodes, tasks = len(scenario.machines), scenario.tasks
    policy = policy_for(scenario.trace, strategy="Timeout", minAwakeTime="0s")
    flexible = replace(scenario.settings, slack_seconds=slack_seconds)
    plain, deferred = replay(scenario, policy), replay(replace(scenario, settings=flexible), policy)

    jobs = [HindsightJob(task.arrival, task.run_seconds, task.shape.nodes) for task in tasks]
    hindsight = Hindsight(jobs, nodes, slack_seconds, prices)
    waits = baseline(scenario).always_on.waits
    at_once = [job.arrival + wait for job, wait in zip(jobs, waits, strict=True)]
    starts = [at + wait for at, wait in zip(deferred.releases, deferred.waits, strict=True)]
    undeferred = hindsight.cost(at_once)
    saved, bound = undeferred - hindsight.cost(starts), undeferred - hindsight.bound()
    best = undeferred - hindsight.cost(hindsight.plan(seed))
    if best <= 0:
        raise BadInputError("--run, --slack: not even hindsight saves anything in so short a time")
    # A deadline was feasible if the job meets it without deferral, on nodes that are always on.
    late = (
        feasible <= job.arrival + slack_seconds < start
        for job, feasible, start in zip(jobs, at_once, starts, strict=True)
    )
    delays = [at - job.arrival for job, at in zip(jobs, deferred.releases, strict=True)]
    span = jobs[-1].arrival - scenario.begin
    return {
        "Jobs": len(jobs),
        "BusyPercent": 100 * sum(job.nodes * job.seconds for job in jobs) / nodes / span,
        "UndeferredEur": undeferred * _EURO,
        "SavedEur": saved * _EURO,
        "HindsightSavedEur": best * _EURO,
        "BoundSavedEur": bound * _EURO,
        "OfHindsightPercent": 100 * saved / best,
        "ShortOfHindsightPercent": 100 - 100 * saved / best,
        "OfBoundPercent": 100 * saved / bound,
        "BillSavedEur": _bill(plain, prices, scenario) - _bill(deferred, prices, scenario),
        "MissedDeadlines": sum(late),
        "MeanDeferralHours": sum(delays) / len(jobs) / 3600,
        "MeanWaitSeconds": deferred.mean_wait_seconds,
    }


def _bill(outcome: Outcome, prices: Signal, scenario: Scenario) -> float:
    pieces = prices.pieces(scenario.begin, scenario.end)
    return sum(outcome.timeline.kwh(start, end) * price for start, end, price in pieces) / 1000


def _scenario(
    log: Log, data: Path | None, prices: Signal, slack_seconds: float, run_seconds: float
) -> Scenario:
    trace = log.read(data)
    scenario = log.scenario(trace, _SKIPPED_SECONDS, run_seconds, queue=False)
    history = HISTORY_DAYS * DAY_SECONDS
    shift = shift_onto(prices, scenario.begin - history, trace.time_zone)
    series = day_ahead(prices, shift, trace.time_zone)
    # The few jobs that could outlast the year's prices are left out.
    last = series.whole.ends[-1] - slack_seconds
    tasks = [task for task in scenario.tasks if task.arrival + task.run_seconds < last]
    if len(tasks) < 2:
        raise BadInputError(f"--run, --slack: {log.name} has too few jobs within the year's prices")
    end = max(task.arrival + task.run_seconds for task in tasks) + slack_seconds
    return replace(scenario, tasks=tasks, earlier=(), end=end, series={"prices": series})


def _read_prices(data: Path | None) -> Signal:
    for path in (data / _PRICES, data / "prices" / "smard" / _PRICES) if data else ():
        if path.is_file():
            request = Request(SignalKind.PRICE, "Deutschland/Luxemburg", unit="EUR/MWh")
            values = read_values(str(path), path.read_bytes(), request)
            return Signal.of(SignalKind.PRICE, values.unit, values.pieces, _ZONE)
    raise BadInputError(
        f"--data: {_PRICES} is not in {data}. Get the hourly day-ahead prices of 2024 from "
        "https://www.smard.de/home/downloadcenter/download-marktdaten"
    )
