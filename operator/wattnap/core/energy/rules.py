"""Threshold and budget rules, and the tests of whether one holds at a given time."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from msgspec import Struct

from wattnap.core.energy.signal import Signal
from wattnap.core.energy.units import convert

# A percentile of less of the day than this would be a guess.
_KNOWN_SHARE_OF_DAY = 0.75


class Fallback(StrEnum):
    """The behaviour of a rule while its signal is unknown."""

    NO_CAP = "NoCap"
    CAP = "Cap"
    KEEP = "Keep"


class Threshold(Struct, frozen=True):
    """The condition that a schedule is above or below a value or a percentile."""

    schedule: str
    above: bool
    value: float
    percentile: bool = False
    """The value is a percentile of the signal's day."""
    unit: str | None = None
    """Of the value and the hysteresis, if it is not the signal's."""


class Budget(Struct, frozen=True):
    """The condition that a pool has used up its kWh for the month, or for the month so far."""

    monthly_kwh: float
    paced: bool = True
    """Hold as soon as the month's use is ahead of an even spending of the budget."""


class Rule(Struct, frozen=True):
    """A cap on nodes or watts that applies while a condition holds."""

    name: str
    when: Threshold | Budget
    max_nodes: int | None = None
    max_watts: float | None = None
    hysteresis: float = 0
    evict: bool = False
    fallback: Fallback = Fallback.NO_CAP


class Ramp(Struct, frozen=True):
    """The number of nodes by which a cap may rise or fall in each interval."""

    up: int
    down: int
    every_seconds: float


class Rules(Struct, frozen=True):
    """A pool's rules, with the settings that they share."""

    each: tuple[Rule, ...]
    pool_size: int
    ramp: Ramp | None = None
    look_ahead_seconds: float = 0
    exempt_priority: float = math.inf
    time_zone: str = "UTC"


class UnknownError(Exception):
    """A rule cannot be judged. The message says why."""


def month_span(time: float, time_zone: str) -> tuple[float, float]:
    """Return the start and the end of the local month that contains the time."""
    first = _midnight(time, time_zone).replace(day=1)
    return first.timestamp(), (first + timedelta(days=32)).replace(day=1).timestamp()


def day_span(time: float, time_zone: str) -> tuple[float, float]:
    """Return the start and the end of the local day that contains the time."""
    midnight = _midnight(time, time_zone)
    return midnight.timestamp(), (midnight + timedelta(days=1)).timestamp()


def _midnight(time: float, time_zone: str) -> datetime:
    local = datetime.fromtimestamp(time, ZoneInfo(time_zone))
    return local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)


def passes_threshold(
    when: Threshold, slack: float, signals: Mapping[str, Signal], time: float
) -> bool:
    """Return whether the schedule is past the threshold, or raise UnknownError.

    `slack` is the hysteresis of a rule that holds already, and otherwise 0.
    """
    signal = signals.get(when.schedule)
    value = signal.at(time) if signal else None
    if signal is None or value is None:
        raise UnknownError(f"the schedule {when.schedule} has no value for now")
    limit = _percentile(when, signal, time) if when.percentile else when.value
    if when.unit:
        try:
            value = convert(value, signal.unit, when.unit)
            limit = convert(limit, signal.unit, when.unit) if when.percentile else limit
        except ValueError as error:
            raise UnknownError(str(error)) from error
    return value > limit - slack if when.above else value < limit + slack


def passes_budget(when: Budget, slack: float, used_kwh: float, time: float, zone: str) -> bool:
    """Return whether the month's energy exceeds the budget, less the hysteresis `slack`."""
    start, end = month_span(time, zone)
    # A day's share is granted in advance, or the first watt of the month would start the rule.
    share = min((time - start + 86400) / (end - start), 1) if when.paced else 1
    return used_kwh > max(when.monthly_kwh * share - slack, 0)


def _percentile(when: Threshold, signal: Signal, time: float) -> float:
    """Return the value with about this share of the day on the low side of the threshold."""
    start, end = day_span(time, signal.time_zone)
    pieces = sorted((value, to - since) for since, to, value in signal.pieces(start, end))
    known = sum(length for _, length in pieces)
    if signal.sampled or known < _KNOWN_SHARE_OF_DAY * (end - start):
        raise UnknownError(f"too little of the day is known in {when.schedule} for a percentile")
    # Comparisons are strict, so "above" needs the last value inside that share, and "below" the
    # first one outside it.
    left = known * when.value / 100
    for value, length in pieces:
        left -= length
        if left < 0 or (when.above and left == 0):
            return value
    return math.inf
