"""Adds up one pool's money, or its CO2. The totals go on from the pool's status."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wattnap.api.v1alpha1.accounting import BillStatus
from wattnap.core.energy.pricing import bill, bill_unit, obstacle
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.tariffs import Tariffs

FIELDS = {SignalKind.PRICE: "cost", SignalKind.CARBON: "co2"}
"""Where each is in the status."""

_WATT_SECONDS_PER_KWH = 3.6e6
_AMOUNTS = tuple(f.alias or name for name, f in BillStatus.model_fields.items() if name != "unit")


@dataclass(frozen=True)
class Watts:
    """A pool's draw, and the watts that it saves or would save."""

    used: float
    saved_by_sleeping: float = 0
    saved_by_rules: float = 0
    would_save: float = 0


class BillAccount:
    """One pool's running totals of money, or of CO2."""

    def __init__(self, kind: SignalKind, stored: Mapping[str, Any] | None) -> None:
        self.kind = kind
        self.unit: str | None = stored.get("unit") if stored else None
        """None until there has been a schedule to count by."""
        self.totals: dict[str, float] = {key: (stored or {}).get(key, 0) for key in _AMOUNTS}
        self.problem: str | None = None
        """Why energy is not being counted now."""
        self._signal: Signal | None = None

    def add(self, watts: Watts, start: float, end: float) -> None:
        """Add the cost of drawing these watts between two times.

        It uses the signal as it was at the start, since a newer reading says nothing of the time
        before.
        """
        kilowatt = bill(self._signal, start, end, lambda since, until: (until - since) / 3600)
        per_watt, totals = kilowatt.amount / 1000, self.totals
        for key in ("total", "month"):
            totals[key] += watts.used * per_watt
        for key in ("unpricedKwh", "monthUnpricedKwh"):
            totals[key] += watts.used * kilowatt.unpriced_kwh / 1000
        totals["savedBySleeping"] += watts.saved_by_sleeping * per_watt
        totals["savedByRules"] += watts.saved_by_rules * per_watt
        totals["wouldSave"] += watts.would_save * per_watt

    def begin_month(self) -> None:
        """Reset the month's totals to zero."""
        self.totals |= {"month": 0, "monthUnpricedKwh": 0}

    def follow(
        self,
        tariffs: Tariffs,
        signals: Mapping[str, Signal],
        now: float,
        joules: float,
        month_joules: float,
    ) -> None:
        """Take the signal for the time to come. The joules are what the pool has used so far."""
        name = tariffs.schedule(self.kind, signals)
        self._signal = signal = signals[name] if name else None
        if (unit := bill_unit(signal)) and unit != self.unit:
            self.unit, self.totals = unit, dict.fromkeys(_AMOUNTS, 0)
            self.totals["unpricedKwh"] = joules / _WATT_SECONDS_PER_KWH
            self.totals["monthUnpricedKwh"] = month_joules / _WATT_SECONDS_PER_KWH
        self.problem = obstacle(tariffs, self.kind, signals)
        if signal and signal.at(now) is None:
            self.problem = self.problem or f"the schedule {name} has no value for now"
        elif self.unit and not signal:
            self.problem = self.problem or f"no schedule has the type {self.kind}"

    def status(self) -> dict[str, object] | None:
        """Return the rounded totals for the pool's status, or None if nothing was ever priced."""
        rounded = {key: round(value, 6) for key, value in self.totals.items()}
        return {"unit": self.unit, **rounded} if self.unit else None


def books_status(books: Mapping[SignalKind, BillAccount]) -> dict[str, object]:
    """Return the status fields for a pool's money and CO2, with why either is not counted."""
    problems = [f"{FIELDS[kind]}: {book.problem}" for kind, book in books.items() if book.problem]
    status: dict[str, object] = {FIELDS[kind]: book.status() for kind, book in books.items()}
    return status | {"unpriced": problems or None}
