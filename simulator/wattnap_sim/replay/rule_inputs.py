"""The inputs of rules in a replay: the values published so far, and each pool's monthly energy."""

import math

from wattnap.core.energy.rules import Budget, Threshold, month_span
from wattnap.core.energy.signal import Signal
from wattnap.core.model.policy import Policy
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap_sim.replay.cluster.nodes import Cluster
from wattnap_sim.replay.scenario import Scenario


class RuleInputs:
    """Keeps the published signals and each pool's kWh this month up to date."""

    def __init__(self, scenario: Scenario, policy: Policy, cluster: Cluster) -> None:
        ruled = {name: each.rules for name, each in policy.items() if each.rules}
        conditions = [rule.when for rules in ruled.values() for rule in rules.each]
        watched = {when.schedule for when in conditions if isinstance(when, Threshold)}
        self._series = {name: each for name, each in scenario.series.items() if name in watched}
        self._budgeted = {
            name: (rules.time_zone, [n.hardware for n in cluster.nodes if n.machine.pool == name])
            for name, rules in ruled.items()
            if any(isinstance(rule.when, Budget) for rule in rules.each)
        }
        self._at = scenario.begin
        self.in_use = bool(ruled)
        self.signals: dict[str, Signal] = {}
        self.month_kwh = dict.fromkeys(self._budgeted, 0.0)
        """The first month counts from the start of the run."""
        self.next_news = scenario.begin if self._series else math.inf

    def advance(self, now: float) -> None:
        """Bring the signals and the monthly energy up to `now`.

        Call it before anything changes at `now`: it assumes that the draw has held since the last
        call.
        """
        if now >= self.next_news:
            known = {name: each.known(now) for name, each in self._series.items()}
            self.signals = {name: signal for name, (signal, _) in known.items()}
            self.next_news = min(then for _, then in known.values())
        for pool, (zone, machines) in self._budgeted.items():
            month_began = month_span(now, zone)[0]
            before = self.month_kwh[pool] if month_began <= self._at else 0
            joules = sum(each.watts for each in machines) * (now - max(month_began, self._at))
            self.month_kwh[pool] = before + joules / JOULES_PER_KWH
        self._at = now
