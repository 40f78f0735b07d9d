"""Adds up a pool's months. They go on from its status, so a crash loses only what was unwritten.

Only increments are added, so nothing is lost if a change of time zone returns to an earlier month.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

from wattnap.api.v1alpha1.accounting import HISTORY_VERSION, MONTHS_KEPT, Month
from wattnap.controllers.accounting.bills import FIELDS, BillAccount
from wattnap.controllers.accounting.energy import Account
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.kube.client.rest import Json


def _energy(account: Account) -> dict[str, float]:
    return {
        "hours": account.at / 3600,
        "kwh": account.joules / JOULES_PER_KWH,
        "savedKwh": account.saved_joules / JOULES_PER_KWH,
        "wouldSaveKwh": account.would_save_joules / JOULES_PER_KWH,
    }


def _bill(book: BillAccount, account: Account) -> dict[str, float]:
    return {
        "total": book.totals["total"],
        "saved": book.totals["savedBySleeping"] + book.totals["savedByRules"],
        "pricedKwh": account.joules / JOULES_PER_KWH - book.totals["unpricedKwh"],
    }


def _add(record: Json, before: Mapping[str, float], after: Mapping[str, float]) -> None:
    for key, value in after.items():
        record[key] = record.get(key, 0) + (value - before[key])


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    return round(value, 6) if isinstance(value, float) else value


class Months:
    """A pool's figures for each of its last months."""

    def __init__(self, status: Mapping[str, Any]) -> None:
        stored = status.get("history", {}).get("months", ())
        self._months: dict[str, Json] = {each["month"]: copy.deepcopy(each) for each in stored}
        self._current: Json = {}

    @contextlib.contextmanager
    def counting(self, account: Account) -> Iterator[None]:
        """Add what the account gains inside the block to the month that it is then in."""
        energy, at, last = _energy(account), account.at, account.now
        bills = {kind: _bill(book, account) for kind, book in account.books.items()}
        yield
        self._turn_to(account.month)
        month = self._current
        if account.at < at:  # The clock was set back.
            return
        _add(month, energy, _energy(account))
        self.count("measuredKwh", last.measured_watts * (account.at - at) / JOULES_PER_KWH)
        for kind, book in account.books.items():
            if book.unit:
                if month.get(FIELDS[kind], {}).get("unit") != book.unit:
                    month[FIELDS[kind]] = {"unit": book.unit}
                _add(month[FIELDS[kind]], bills[kind], _bill(book, account))

    def count(self, key: str, amount: float = 1) -> None:
        """Add to one of the current month's counters."""
        self._current[key] = self._current.get(key, 0) + amount

    def count_wait(self, seconds: float) -> None:
        """Count a pod that waited this long for a wake."""
        self.count("waitedPods")
        self.count("waitSeconds", seconds)
        longest = self._current.get("longestWaitSeconds", 0)
        self._current["longestWaitSeconds"] = max(longest, seconds)

    def status(self) -> Json:
        """Return the `history` field of the pool's status."""
        months = [_rounded(self._months[name]) for name in sorted(self._months)]
        return {"version": HISTORY_VERSION, "months": months}

    def _turn_to(self, name: str) -> None:
        if name not in self._months:
            for old in sorted(self._months)[: 1 - MONTHS_KEPT]:
                del self._months[old]
            self._months[name] = Month(month=name).model_dump(by_alias=True, exclude_none=True)
        self._current = self._months[name]
