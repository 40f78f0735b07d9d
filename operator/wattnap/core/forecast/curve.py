"""WDPM's model of a day: gamma curves over the time of day, and a factor for weekends."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise

from msgspec import Struct

from wattnap.core.forecast.statistics import fit_gamma, gamma_density, high_outliers

SLOTS = 48
SLOT_HOURS = 24 / SLOTS
_MOST_PEAKS = 4
_LEAST_PEAK_SLOTS = 6
_VALLEY = 0.7
"""A valley parts two peaks if it is below this share of both."""
_WORTH_A_PEAK = 0.8
"""One more peak has to bring the error down to this share."""


class Peak(Struct, frozen=True):
    """One piece of the day. Its curve starts at `start_hour` and is cut off after `hours`."""

    start_hour: float
    hours: float
    shape: float
    scale_hours: float
    nodes: float
    """The demand that arrives in it on a weekday."""

    def slots(self) -> list[float]:
        """Return the nodes expected in each half hour of the peak."""
        points = _middles(round(self.hours / SLOT_HOURS))
        density = [gamma_density(x, self.shape, self.scale_hours) for x in points]
        total = sum(density)
        return [self.nodes * each / total for each in density]


class Curve(Struct, frozen=True):
    """The fitted demand of a day, as peaks and as half-hour totals, with its error."""

    peaks: tuple[Peak, ...]
    slots: tuple[float, ...]
    """The demand in each half hour of a weekday, from midnight."""
    weekend_factor: float
    error: float
    """The sum of its differences from the mean day, as a share of that day's demand."""
    bursts: int

    def demand(self, day: int, hour: float, hours: float) -> float:
        """Return the nodes expected to be asked for in a span. `hour` may reach into later days."""
        total, start, end = 0.0, hour / SLOT_HOURS, (hour + hours) / SLOT_HOURS
        for slot in range(math.floor(start), math.ceil(end)):
            factor = self.weekend_factor if is_weekend(day + slot // SLOTS) else 1
            total += factor * self.slots[slot % SLOTS] * (min(end, slot + 1) - max(start, slot))
        return total


def is_weekend(day: int) -> bool:
    """Return whether the day with this ordinal is a Saturday or a Sunday."""
    return date.fromordinal(day).weekday() >= 5


def fit_curve(days: Mapping[int, Sequence[float]], alpha: float) -> Curve | None:
    """Fit the half-hour totals of whole days, keyed by ordinal. None if they show no demand."""
    bursts = _bursts(days, alpha)
    weekday = _mean_day([day for day in days if not is_weekend(day)], days, bursts)
    weekend = _mean_day([day for day in days if is_weekend(day)], days, bursts)
    both = weekday and weekend and any(weekday)
    factor = sum(weekend) / sum(weekday) if both else 1.0
    mean = weekday if any(weekday) else weekend
    if not any(mean):
        return None
    # Over three hours, so that one empty half hour at noon is not taken for the night.
    quietest = min(range(SLOTS), key=lambda slot: _around(mean, slot, 3))
    mean = mean[quietest:] + mean[:quietest]
    error, peaks, slots = _fit_pieces(mean, quietest, [0, SLOTS])
    cuts = [0, SLOTS]
    while len(cuts) <= _MOST_PEAKS:
        options = [sorted([*cuts, valley]) for valley in _valleys(mean, cuts)]
        fits = [(_fit_pieces(mean, quietest, option), option) for option in options]
        best = min(fits, key=lambda fit: fit[0][0], default=None)
        if best is None or best[0][0] > error * _WORTH_A_PEAK:
            break
        (error, peaks, slots), cuts = best
    from_midnight = tuple(slots[SLOTS - quietest :] + slots[: SLOTS - quietest])
    return Curve(peaks, from_midnight, factor, error, sum(map(len, bursts.values())))


def _bursts(days: Mapping[int, Sequence[float]], alpha: float) -> dict[int, set[int]]:
    """Grubbs's outliers, except those that come at the same time on most working days."""
    found = {day: high_outliers(totals, alpha) for day, totals in days.items()}
    repeats = Counter(slot for slots in found.values() for slot in slots)
    most = max(1, sum(not is_weekend(day) for day in days) / 2)
    return {day: {slot for slot in slots if repeats[slot] <= most} for day, slots in found.items()}


def _mean_day(
    chosen: list[int], days: Mapping[int, Sequence[float]], bursts: Mapping[int, set[int]]
) -> list[float]:
    if not chosen:
        return []
    kept = ([days[day][s] for day in chosen if s not in bursts[day]] for s in range(SLOTS))
    return [sum(totals) / len(totals) if totals else 0.0 for totals in kept]


def _fit_pieces(
    mean: list[float], first_slot: int, cuts: list[int]
) -> tuple[float, tuple[Peak, ...], list[float]]:
    peaks, slots = [], []
    for start, end in pairwise(cuts):
        totals = mean[start:end]
        shape, scale = fit_gamma(_middles(end - start), totals)
        hour = (first_slot + start) % SLOTS * SLOT_HOURS
        peaks.append(Peak(hour, (end - start) * SLOT_HOURS, shape, scale, sum(totals)))
        slots += peaks[-1].slots()
    error = sum(abs(a - b) for a, b in zip(slots, mean, strict=True)) / sum(mean)
    return error, tuple(peaks), slots


def _valleys(mean: list[float], cuts: list[int]) -> list[int]:
    smooth = [_around(mean, slot, 1) for slot in range(SLOTS)]
    return [
        slot
        for start, end in pairwise(cuts)
        for slot in range(start + _LEAST_PEAK_SLOTS, end - _LEAST_PEAK_SLOTS + 1)
        if smooth[slot - 1] >= smooth[slot] <= smooth[slot + 1]
        and smooth[slot] < _VALLEY * min(max(smooth[start:slot]), max(smooth[slot:end]))
        and any(mean[start:slot])
        and any(mean[slot:end])
    ]


def _around(day: Sequence[float], slot: int, reach: int) -> float:
    return sum(day[near % SLOTS] for near in range(slot - reach, slot + reach + 1))


def _middles(slots: int) -> list[float]:
    return [(slot + 0.5) * SLOT_HOURS for slot in range(slots)]
