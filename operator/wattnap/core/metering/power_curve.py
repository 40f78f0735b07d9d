"""Fits one machine's watts against its load, starting from its profile.

The evidence is one running mean for each tenth of the load. The fit is the profile's curve times
a correction that varies smoothly, so a machine that was only ever seen idle, at a tenth above its
profile, is taken to be a tenth above it everywhere.
"""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.model.profile import CURVE_POINTS, Profile, interpolate

_STEPS = CURVE_POINTS - 1
# Weights count readings. The times are for one reading in 30 s.
_PROFILE_WEIGHT = 0.25
_SMOOTHNESS_WEIGHT = 2
_KNOWN_WEIGHT = 5
_MOST_WEIGHT = 3000  # A day, so that the fit does not follow the daily cycle.
_FADING = 1 - 1 / 20_000  # A week, after which the loads not seen since count for little.

_PLAUSIBLE_FACTOR = 3
_PLAUSIBLE_WITHOUT_PROFILE = (1, 30_000)
_LEAST_TOLERANCE = 0.05
_TOLERATED_SPREADS = 4
_STRAYS_FOR_NEW_LOAD = 3
_STRAYS_FOR_CHANGE = 10
# A stuck meter, or pods that leave their requests unused, must not make work look free.
_LEAST_SLOPE = 0.2


class Point(Struct, frozen=True):
    """The running mean of the readings near one tenth of the load."""

    load: float = 0
    watts: float = 0
    weight: float = 0
    strays: tuple[float, ...] = ()
    """The errors of the latest readings here, while all of them miss on the same side."""


class CurveEvidence(Struct, frozen=True):
    """All the readings of one machine, reduced to a point for each tenth of the load."""

    points: tuple[Point, ...] = (Point(),) * CURVE_POINTS
    spread: float = 0.05
    """The mean error of a reading. Errors are logarithms of ratios, so this is near 5%."""

    @property
    def weight(self) -> float:
        """The total weight of the readings, which is about their number."""
        return sum(point.weight for point in self.points)

    @property
    def known_loads(self) -> list[float]:
        """The loads that have enough readings, in rising order."""
        return [point.load for point in self.points if point.weight >= _KNOWN_WEIGHT]


def is_plausible(prior: Profile, watts: float) -> bool:
    """Return whether a powered machine could draw this. Faulty meters give 0, 65535 or NaN."""
    least, most = prior.idle_watts / _PLAUSIBLE_FACTOR, prior.busy_watts * _PLAUSIBLE_FACTOR
    if not prior.trusted:
        least, most = _PLAUSIBLE_WITHOUT_PROFILE
    return least <= watts <= most


def add_reading(
    evidence: CurveEvidence, prior: Profile, load: float, watts: float
) -> CurveEvidence:
    """Take in a reading from a steady load. An outlier counts only once others bear it out."""
    if not (is_plausible(prior, watts) and 0 <= load <= 1):
        return evidence
    index = round(load * _STEPS)
    points, point = list(evidence.points), evidence.points[index]
    known = point.weight >= _KNOWN_WEIGHT
    offset = _offset(point, prior) if known else interpolate(_offsets(points, prior), load)
    error = math.log(watts / prior.watts_at(load)) - offset
    tolerance = max(_LEAST_TOLERANCE, _TOLERATED_SPREADS * evidence.spread)
    # Slowly, or a run of strays would widen the tolerance until it hid them.
    spread = evidence.spread + (min(abs(error), tolerance) - evidence.spread) / 50
    strays = (*(each for each in point.strays if each * error > 0), error)

    if abs(error) <= tolerance:
        points = [Point(p.load, p.watts, p.weight * _FADING, p.strays) for p in points]
        points[index] = _merged(point, load, watts)
    elif len(strays) < (_STRAYS_FOR_CHANGE if known else _STRAYS_FOR_NEW_LOAD):
        points[index] = replace(point, strays=strays)
    elif known:
        # The machine has changed, as with new memory or a failed fan. Its shape is kept, loosely.
        factor = math.exp(median(strays))
        points = [Point(p.load, p.watts * factor, min(p.weight, len(strays))) for p in points]
    else:
        typical = prior.watts_at(load) * math.exp(offset + median(strays))
        points[index] = Point(load, typical, _KNOWN_WEIGHT)
    return CurveEvidence(tuple(points), spread)


def fit_curve(evidence: CurveEvidence, prior: Profile) -> tuple[float, ...]:
    """Return the watts at 0%, 10%, ... 100% load. They are positive, and never fall."""
    base = [prior.watts_at(step / _STEPS) for step in range(CURVE_POINTS)]
    offsets = _offsets(evidence.points, prior)
    scale = math.exp(min(offsets))
    floor = [_LEAST_SLOPE * scale * watts for watts in base]
    above = [w * math.exp(o) - f for w, o, f in zip(base, offsets, floor, strict=True)]
    rising = _isotonic(above, [point.weight + _PROFILE_WEIGHT for point in evidence.points])
    return tuple(a + f for a, f in zip(rising, floor, strict=True))


def _merged(point: Point, load: float, watts: float) -> Point:
    total = min(point.weight + 1, _MOST_WEIGHT)
    load = point.load + (load - point.load) / total
    return Point(load, point.watts + (watts - point.watts) / total, total)


def _offset(point: Point, prior: Profile) -> float:
    return math.log(point.watts / prior.watts_at(point.load))


def _offsets(points: Sequence[Point], prior: Profile) -> list[float]:
    """Return the correction at each tenth, by least squares with a penalty on its steps.

    Each point ties only the two tenths around it, so the equations are tridiagonal.
    """
    diagonal = [_PROFILE_WEIGHT / CURVE_POINTS + 2 * _SMOOTHNESS_WEIGHT] * CURVE_POINTS
    diagonal[0] = diagonal[-1] = diagonal[0] - _SMOOTHNESS_WEIGHT
    beside = [-float(_SMOOTHNESS_WEIGHT)] * _STEPS
    result = [0.0] * CURVE_POINTS
    for point in points:
        if point.weight:
            below = min(int(point.load * _STEPS), _STEPS - 1)
            upper = point.load * _STEPS - below
            for index, share in ((below, 1 - upper), (below + 1, upper)):
                diagonal[index] += point.weight * share * share
                result[index] += point.weight * share * _offset(point, prior)
            beside[below] += point.weight * upper * (1 - upper)
    for index in range(_STEPS):
        ratio = beside[index] / diagonal[index]
        diagonal[index + 1] -= ratio * beside[index]
        result[index + 1] -= ratio * result[index]
    result[-1] /= diagonal[-1]
    for index in reversed(range(_STEPS)):
        result[index] = (result[index] - beside[index] * result[index + 1]) / diagonal[index]
    return result


def _isotonic(values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Return the nearest values that never fall, by pooling adjacent violators."""
    pools: list[tuple[float, float, int]] = []
    for value, weight in zip(values, weights, strict=True):
        count = 1
        while pools and pools[-1][0] > value:
            earlier, its_weight, its_count = pools.pop()
            value = (earlier * its_weight + value * weight) / (its_weight + weight)
            weight, count = weight + its_weight, count + its_count
        pools.append((value, weight, count))
    return [value for value, _, count in pools for _ in range(count)]
