"""Replays several policies on one scenario, and sets their figures side by side."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from statistics import fmean
from typing import Any
from zoneinfo import ZoneInfo

from wattnap.core.energy.rates import HOURS_PER_YEAR, Rates
from wattnap.core.forecast.statistics import percentile
from wattnap.core.model.policy import Policy
from wattnap.html_page import amount
from wattnap_sim.replay.engine import Baseline, Outcome, Watcher, baseline, replay
from wattnap_sim.replay.gains import Gain, caveats, gain_tables, gains
from wattnap_sim.replay.lower_bound import lower_bound_kwh
from wattnap_sim.replay.policies import Candidate
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.replay.workers import Report, side_by_side

Progress = Callable[[str, float], object]
"""Hears a policy's name, and the share of its replay that is done."""

HEADINGS = ("Policy", "Energy kWh", "Saved", "Added wait s", "p95 s", "Wakes", "Pre-wakes")
_DAY_SECONDS = 86400
_LONG_LOG_JOBS = 2000
"""A shorter log is replayed sooner than a new process starts."""
_ALMOST = 0.05
"""The share of the saving that a recommendation gives up to spare the machines boots."""


@dataclass(frozen=True)
class PolicyResult:
    """One policy's outcome, with its saving and added wait against always-on."""

    candidate: Candidate
    outcome: Outcome
    saved_percent: float
    added_wait_seconds: float
    added_wait_p95_seconds: float
    gains: Sequence[Gain] = ()


@dataclass(frozen=True)
class Comparison:
    """The outcomes of several policies on one scenario, and their baseline."""

    scenario: Scenario
    baseline: Baseline
    entries: Sequence[PolicyResult]
    max_wait_seconds: float
    rates: Rates = field(default_factory=Rates)

    @cached_property
    def lower_bound_kwh(self) -> float:
        """Energy that no policy can go below while it does as much work as always-on."""
        return lower_bound_kwh(self.scenario, self.baseline.always_on.waits)

    @property
    def reference_kwh(self) -> float:
        """The energy above which waste is counted: the ideal where it holds, else the bound."""
        return self.baseline.ideal_kwh if self.scenario.is_plain else self.lower_bound_kwh

    @property
    def thriftiest(self) -> PolicyResult:
        """The entry with the least energy within the accepted wait, or else with the least wait."""
        return min(
            self.entries,
            key=lambda e: (max(e.added_wait_seconds, self.max_wait_seconds), e.outcome.energy_kwh),
        )

    @property
    def best(self) -> PolicyResult:
        """Of the entries that save almost as much as the thriftiest, that with the fewest wakes."""
        first = self.thriftiest
        enough = first.saved_percent - abs(first.saved_percent) * _ALMOST
        close = [
            e
            for e in self.entries
            if e.added_wait_seconds <= self.max_wait_seconds and e.saved_percent >= enough
        ]
        return min(close or [first], key=lambda e: (e.outcome.wakes, e.outcome.energy_kwh))

    def per_year(self, entry: PolicyResult) -> dict[str, float]:
        """Return what the entry would save if the whole year were like the replayed span."""
        saved_kwh = self.baseline.always_on.energy_kwh - entry.outcome.energy_kwh
        kwh = saved_kwh * HOURS_PER_YEAR / 24 / self.days
        return {"kwh": kwh, "money": self.rates.money(kwh), "co2Kg": self.rates.co2_kg(kwh)}

    @property
    def yearly(self) -> list[str]:
        """The recommended policy's yearly energy, money and CO2, each with its unit."""
        units = "kWh", self.rates.currency, "kg CO2"
        saved = self.per_year(self.best).values()
        return [f"{amount(each)} {unit}" for each, unit in zip(saved, units, strict=True)]

    @property
    def assumptions(self) -> list[str]:
        """What the yearly figures rest on, besides the notes."""
        return [
            "The machines are simulated, and the whole year is taken to be like the replayed span.",
            self.rates.assumption,
        ]

    @property
    def days(self) -> float:
        """The length of the replayed span in days."""
        return (self.scenario.end - self.scenario.begin) / _DAY_SECONDS

    @property
    def title(self) -> str:
        """One line that names the log, its jobs, its nodes and its span."""
        s = self.scenario
        span = f"{self.days:.3g} days" if self.days >= 2 else f"{self.days * 24:.3g} hours"
        since = f" from {self.moment(s.begin):%Y-%m-%d}" if s.trace.dated else ""
        return f"{s.trace.name}: {len(s.tasks):,} jobs on {len(s.machines):,} nodes, {span}{since}"

    @property
    def verdict(self) -> str:
        """One sentence that says which policy is recommended, and why."""
        best, limit = self.best, f"{self.max_wait_seconds:g} s"
        if best.added_wait_seconds > self.max_wait_seconds:
            return (
                f"No policy adds under {limit} to the mean wait; {best.candidate.name} is closest."
            )
        first, among = self.thriftiest, f"Of those that add at most {limit} of wait"
        if best is first:
            return f"{among}, {best.candidate.name} saves the most."
        return (
            f"{among}, {best.candidate.name} saves almost as much as {first.candidate.name}, with "
            f"{best.outcome.wakes:,} wakes instead of {first.outcome.wakes:,}."
        )

    @property
    def notes(self) -> list[str]:
        """The caveats to show under the table, such as skipped rows."""
        notes = self._cautions()
        if counts := "; ".join(f"{why}: {n:,}" for why, n in self.scenario.skipped.most_common()):
            notes.insert(0, f"Rows skipped in the whole log, for {counts}.")
        if any(e.outcome.energy_kwh < self.baseline.ideal_kwh for e in self.entries):
            notes.append("A policy can beat the ideal by delaying jobs, or by packing them better.")
        if any(e.outcome.energy_kwh < self.lower_bound_kwh * (1 - 1e-6) for e in self.entries):
            notes.append(
                "A policy is below the lower bound because it leaves more work unfinished."
            )
        notes += [
            f"Under {e.candidate.name}, {e.outcome.local_share:.1%} of the pods that read blocks "
            "ran beside them."
            for e in self.entries
            if e.outcome.local_share is not None
        ]
        notes += [
            f"Under {e.candidate.name}, drains evicted {e.outcome.evictions:,} pods."
            for e in self.entries
            if e.outcome.evictions
        ]
        return notes + [
            f"{e.candidate.name} defers a job by {self._deferral(e) / 3600:.1f} h on average, "
            "which does not count as wait."
            for e in self.entries
            if e.outcome.releases
        ]

    def _cautions(self) -> list[str]:
        notes, always_on = list(self.scenario.trace.notes), self.baseline.always_on
        for entry in self.entries:
            name, policy = entry.candidate.name, entry.candidate.policy
            notes += caveats(self.scenario, name, policy, always_on, entry.outcome)
        return list(dict.fromkeys(notes))

    def gain_tables(self) -> dict[str, list[tuple[str, ...]]]:
        """Return the rows of the energy, cost and CO2 tables, by title."""
        return gain_tables([(e.candidate.name, e.gains) for e in self.entries])

    def moment(self, time: float) -> datetime:
        """Convert a time of the replay to a datetime in the log's zone."""
        return datetime.fromtimestamp(time, ZoneInfo(self.scenario.trace.time_zone))

    def rows(self) -> list[tuple[str, ...]]:
        """Return the table's rows under HEADINGS: always-on, each policy, and what is possible."""
        always_on, limits = self.baseline.always_on.energy_kwh, {"ideal": self.baseline.ideal_kwh}
        if not self.scenario.is_plain:
            limits["lower bound"] = self.lower_bound_kwh
        kwh = ",.1f" if always_on >= 100 else ".4g"
        policies = [
            (
                e.candidate.name,
                format(e.outcome.energy_kwh, kwh),
                f"{e.saved_percent:z.1f}%",
                f"{e.added_wait_seconds:z,.1f}",
                f"{e.added_wait_p95_seconds:z,.0f}",
                f"{e.outcome.wakes:,}",
                f"{e.outcome.pre_wakes:,}",
            )
            for e in self.entries
        ]
        return [
            ("always on", format(always_on, kwh), *"-----"),
            *policies,
            *(
                (name, format(least, kwh), f"{_saved(self.baseline, least):z.1f}%", *"----")
                for name, least in limits.items()
            ),
        ]

    def as_json(self) -> dict[str, Any]:
        """Return the comparison as `wattnap simulate -o json` prints it."""
        scenario, always_on = self.scenario, self.baseline.always_on
        return {
            "trace": {"name": scenario.trace.name, "format": scenario.trace.format},
            "jobs": len(scenario.tasks),
            "nodes": len(scenario.machines),
            "start": self.moment(scenario.begin).isoformat() if scenario.trace.dated else None,
            "runSeconds": scenario.end - scenario.begin,
            "skipped": dict(scenario.skipped.most_common()),
            "alwaysOn": {
                "energyKwh": _tidy(always_on.energy_kwh),
                "meanWaitSeconds": _tidy(always_on.mean_wait_seconds),
            },
            "ideal": {"energyKwh": _tidy(self.baseline.ideal_kwh)},
            "lowerBound": {"energyKwh": _tidy(self.lower_bound_kwh)},
            "policies": [self._entry_json(entry) for entry in self.entries],
            "recommended": self.best.candidate.name,
            "currency": self.rates.currency,
            "notes": self._cautions(),
        }

    def _entry_json(self, entry: PolicyResult) -> dict[str, Any]:
        outcome = entry.outcome
        local = outcome.local_share
        return {
            "name": entry.candidate.name,
            "energyKwh": _tidy(outcome.energy_kwh),
            "savedPercent": _tidy(entry.saved_percent),
            "savedPerYear": {key: _tidy(each) for key, each in self.per_year(entry).items()},
            "wasteKwh": _tidy(outcome.energy_kwh - self.reference_kwh),
            "addedWaitSeconds": _tidy(entry.added_wait_seconds),
            "addedWaitP95Seconds": _tidy(entry.added_wait_p95_seconds),
            "wakes": outcome.wakes,
            "preWakes": outcome.pre_wakes,
            "evictions": outcome.evictions,
            "mostWakesOfOneNode": max(outcome.wakes_by_node.values()),
            **({} if local is None else {"localPodsPercent": _tidy(100 * local)}),
            **{gain.measure: gain.as_json() for gain in entry.gains},
        } | ({"meanDeferralSeconds": _tidy(self._deferral(entry))} if outcome.releases else {})

    def _deferral(self, entry: PolicyResult) -> float:
        pairs = zip(self.scenario.tasks, entry.outcome.releases, strict=True)
        return fmean(released - task.arrival for task, released in pairs)


def compare(
    scenario: Scenario,
    candidates: Sequence[Candidate],
    max_wait_seconds: float = 60,
    progress: Progress = lambda *_: None,
    workers: int = 1,
) -> Comparison:
    """Replay the baseline and each candidate policy on the scenario.

    With several `workers`, a long log is replayed in that many new processes, which import the
    program's main module.
    """
    base = baseline(scenario)
    runs = [partial(_evaluate, scenario, base, candidate) for candidate in candidates]
    reports = [partial(progress, candidate.name) for candidate in candidates]
    entries = side_by_side(runs, reports, workers if len(scenario.tasks) >= _LONG_LOG_JOBS else 1)
    return Comparison(scenario, base, entries, max_wait_seconds)


def _evaluate(
    scenario: Scenario, base: Baseline, candidate: Candidate, report: Report
) -> PolicyResult:
    # The gains take a further replay without deferral, and one without rules.
    count = 1 + bool(scenario.settings.slack_seconds)
    count += any(each.rules for each in candidate.policy.values())
    numbers = itertools.count()

    def run(plain: Scenario, policy: Policy) -> Outcome:
        before = next(numbers)
        return replay(
            plain, policy, _reporting(lambda done: report((before + done) / count), plain)
        )

    outcome = run(scenario, candidate.policy)
    split = gains(scenario, candidate.policy, base.always_on, outcome, run)
    report(1)
    p95 = percentile(base.added_waits(outcome), 95)
    saved, wait = _saved(base, outcome.energy_kwh), base.added_wait_seconds(outcome)
    return PolicyResult(candidate, outcome, saved, wait, p95, split)


def _reporting(report: Report, scenario: Scenario) -> Watcher:
    span, due = scenario.end - scenario.begin, scenario.begin

    def watch(now: float, *_: object) -> None:
        nonlocal due
        if due <= now < scenario.end:
            report((now - scenario.begin) / span)
            due = now + span / 100

    return watch


def _saved(base: Baseline, energy_kwh: float) -> float:
    return 100 * (1 - energy_kwh / base.always_on.energy_kwh)


def _tidy(value: float) -> float:
    return float(f"{value:.10g}")
