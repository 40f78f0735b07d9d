"""A policy's energy, money and CO2, with the gains from sleeping, rules and deferral apart.

Deferral is taken away first, then the rules, then sleeping. So the three gains add up.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from wattnap.core.energy.pricing import bill, bill_unit, obstacle
from wattnap.core.energy.signal import SignalKind
from wattnap.core.model.policy import Policy
from wattnap_sim.replay.engine import Outcome
from wattnap_sim.replay.scenario import Scenario

_MEASURES = {SignalKind.PRICE: "cost", SignalKind.CARBON: "co2"}
_TITLES = {"energy": "Energy", "cost": "Cost", "co2": "CO2"}
_NOTABLE_WORK_SHARE = 0.005

GAIN_HEADINGS = ("Policy", "Always on", "With it", "Saved by sleeping", "by rules", "by deferral")


@dataclass(frozen=True)
class Gain:
    """One measure, such as energy or cost, totalled as the policy's features are added."""

    measure: str
    """energy, cost or co2."""
    unit: str
    always_on: float
    sleeping_only: float
    undeferred: float
    total: float
    schedule: str | None = None
    unpriced_kwh: float = 0

    @property
    def title(self) -> str:
        """The title of this measure's table."""
        by = f", by the schedule {self.schedule}" if self.schedule else ""
        part = ", where it has values" if self.unpriced_kwh else ""
        return f"{_TITLES[self.measure]} in {self.unit}{by}{part}"

    @property
    def figures(self) -> dict[str, float]:
        """The totals and the saving of each feature, by their JSON names."""
        return {
            "alwaysOn": self.always_on,
            "total": self.total,
            "savedBySleeping": self.always_on - self.sleeping_only,
            "savedByRules": self.sleeping_only - self.undeferred,
            "savedByDeferral": self.undeferred - self.total,
        }

    def as_json(self) -> dict[str, object]:
        """Return the rounded figures with their unit and schedule."""
        figures = self.figures | ({"unpricedKwh": self.unpriced_kwh} if self.schedule else {})
        named = {"unit": self.unit} | ({"schedule": self.schedule} if self.schedule else {})
        return {**named, **{key: round(value, 6) + 0.0 for key, value in figures.items()}}


def gains(
    scenario: Scenario,
    policy: Policy,
    always_on: Outcome,
    outcome: Outcome,
    run: Callable[[Scenario, Policy], Outcome],
) -> list[Gain]:
    """Split a policy's savings into those of sleeping, rules and deferral.

    `run` replays. Without rules or slack it is not called.
    """
    plain = replace(scenario, settings=replace(scenario.settings, slack_seconds=0))
    undeferred = run(plain, policy) if scenario.settings.slack_seconds else outcome
    unruled = {name: structs.replace(each, rules=None) for name, each in policy.items()}
    sleeping = undeferred if unruled == policy else run(plain, unruled)
    stages = (always_on, sleeping, undeferred, outcome)

    found = []
    if sleeping is not outcome:
        first, second, third, last = (each.energy_kwh for each in stages)
        found.append(Gain("energy", "kWh", first, second, third, last))
    tariffs = next(iter(policy.values())).tariffs
    signals = {name: each.whole for name, each in scenario.series.items()}
    span = scenario.begin, scenario.end
    for kind, measure in _MEASURES.items():
        name = tariffs.schedule(kind, signals)
        # Where no value is known at all, a total of 0 would only mislead.
        if name and (unit := bill_unit(signals[name])) and any(signals[name].pieces(*span)):
            bills = [bill(signals[name], *span, each.timeline.kwh) for each in stages]
            first, second, third, last = (each.amount for each in bills)
            unpriced_kwh = bills[-1].unpriced_kwh
            found.append(Gain(measure, unit, first, second, third, last, name, unpriced_kwh))
    return found


def caveats(
    scenario: Scenario, name: str, policy: Policy, always_on: Outcome, outcome: Outcome
) -> Iterator[str]:
    """Yield notes on measures that were not counted, and on work pushed past the run's end."""
    first = next(iter(policy.values()))
    signals = {key: each.whole for key, each in scenario.series.items()}
    for kind, measure in _MEASURES.items():
        if cause := obstacle(first.tariffs, kind, signals):
            yield f"{_TITLES[measure]} is not counted: {cause}."
    if first.rules or scenario.settings.slack_seconds:
        usual, done = _node_seconds(scenario, always_on), _node_seconds(scenario, outcome)
        if usual - done > _NOTABLE_WORK_SHARE * usual:
            yield (
                f"{name} pushes {1 - done / usual:.1%} of the work past the end of the run. "
                "Its energy is missing from the figures, and looks like a saving."
            )


def _node_seconds(scenario: Scenario, outcome: Outcome) -> float:
    """Return the work that is done within the span."""
    tasks = scenario.tasks
    since = outcome.releases or [task.arrival for task in tasks]
    return sum(
        task.shape.nodes * max(min(task.run_seconds, scenario.end - at - wait), 0)
        for task, at, wait in zip(tasks, since, outcome.waits, strict=True)
    )


def gain_tables(named: Sequence[tuple[str, Sequence[Gain]]]) -> dict[str, list[tuple[str, ...]]]:
    """Return the rows under GAIN_HEADINGS, by the table's title.

    Policies that bill by different schedules get different tables.
    """
    tables: dict[str, list[tuple[str, ...]]] = {}
    for measure in _TITLES:
        for name, gain in ((n, g) for n, each in named for g in each if g.measure == measure):
            form = "z,.2f" if abs(gain.always_on) >= 10 else "z.4f"
            cells = (format(value, form) for value in gain.figures.values())
            tables.setdefault(gain.title, []).append((name, *cells))
    return tables
