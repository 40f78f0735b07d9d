"""Adds up each pool's watts and energy, and what always-on would have used."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from wattnap.controllers.accounting.bills import FIELDS, BillAccount, Watts
from wattnap.controllers.state.cluster import Fleet
from wattnap.core.energy.caps import Cap
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.tariffs import Tariffs
from wattnap.core.model.device import SHEDDING, DeviceState, Phase
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import PoolPolicy, Strategy
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.core.model.snapshot import NodeView


def cpu_load(view: NodeView | None) -> float:
    """Return the share of a node's CPU that its pods request, from 0 to 1."""
    if view is None or not (cpu := view.allocatable.get("cpu")):
        return 0.0
    return min(1 - view.free["cpu"] / cpu, 1.0)


@dataclass
class Tally:
    """A pool's phases and watts at one moment."""

    phases: Counter[Phase] = field(default_factory=Counter)
    watts: float = 0
    saving_watts: float = 0
    """Negative while a boot draws more than idling would."""
    rule_saving_watts: float = 0
    """The part of that which the rules bring."""
    without_device: int = 0
    would_sleep: int = 0
    would_save_watts: float = 0
    measured: set[bool] = field(default_factory=set)
    measured_watts: float = 0


def _down_by_rule(policy: PoolPolicy, cap: Cap | None, state: DeviceState) -> bool:
    """Once the cap is gone, it is the strategy that lets such a node sleep on."""
    if cap is None:
        return False
    capped = bool(cap.nodes_rule or cap.watts_rule)
    return policy.sleep.strategy is Strategy.NEVER or (capped and state.why.reason in SHEDDING)


def tally(fleet: Fleet, plan: Plan, pool: str) -> Tally:
    """Add up the phases, the draw and the savings of a pool's devices now."""
    result = Tally()
    entry = fleet.inventory.pools[pool]
    for name in (*entry.nodes, *entry.equipment):
        view, device = fleet.views.get(name), fleet.device_of(name)
        if view:
            result.phases[view.state.phase] += 1
        result.without_device += device is None
        if device:
            profile, (watts, measured) = device.profile, device.draw(cpu_load(view))
        elif view and fleet.observes(pool):
            profile, watts, measured = view.profile, view.profile.watts_at(cpu_load(view)), False
        else:
            continue
        result.watts += watts
        result.measured.add(measured)
        result.measured_watts += watts if measured else 0
        # Always on, the same work would be done somewhere, and this node would idle.
        if device and device.state.fenced:
            result.saving_watts += profile.idle_watts - watts
            if _down_by_rule(fleet.policy[pool], plan.caps.get(pool), device.state):
                result.rule_saving_watts += profile.idle_watts - watts
        if name in plan.would_sleep:
            result.would_sleep += 1
            result.would_save_watts += profile.idle_watts - profile.off_watts
    return result


@dataclass
class Account:
    """One pool's running totals of energy, money and CO2.

    The totals go on from the pool's status. Time without an operator is not counted.
    """

    joules: float
    saved_joules: float
    would_save_joules: float
    at: float
    month: str = ""
    month_joules: float = 0
    books: Mapping[SignalKind, BillAccount] = field(default_factory=dict)
    now: Tally = field(default_factory=Tally)

    @classmethod
    def resume(cls, status: Mapping[str, Any], at: float) -> "Account":
        """Start an account from the totals in a pool's status."""
        energy, saved, would_save = (
            status.get(key, 0) * JOULES_PER_KWH for key in ("energyKwh", "savedKwh", "wouldSaveKwh")
        )
        month_joules = status.get("monthKwh", 0) * JOULES_PER_KWH
        books = {kind: BillAccount(kind, status.get(key)) for kind, key in FIELDS.items()}
        return cls(energy, saved, would_save, at, status.get("month", ""), month_joules, books)

    def advance(self, latest: Tally, at: float, time_zone: str) -> None:
        """Count the time up to `at` at the previous draw, and go on with the `latest`."""
        elapsed = max(at - self.at, 0)
        self.month_joules += self.now.watts * elapsed
        now, by_rules = self.now, self.now.rule_saving_watts
        watts = Watts(now.watts, now.saving_watts - by_rules, by_rules, now.would_save_watts)
        for book in self.books.values():
            book.add(watts, self.at, at)
        month = f"{datetime.fromtimestamp(at, ZoneInfo(time_zone)):%Y-%m}"
        if month != self.month:
            self.month, self.month_joules = month, 0
            for book in self.books.values():
                book.begin_month()
        self.joules += self.now.watts * elapsed
        self.saved_joules += self.now.saving_watts * elapsed
        self.would_save_joules += self.now.would_save_watts * elapsed
        self.now, self.at = latest, at

    def follow(self, tariffs: Tariffs, signals: Mapping[str, Signal]) -> None:
        """Give the accounts of money and CO2 their signals for the time to come."""
        for book in self.books.values():
            book.follow(tariffs, signals, self.at, self.joules, self.month_joules)
