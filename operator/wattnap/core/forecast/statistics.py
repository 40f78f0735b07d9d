"""The statistics of the strategies: a gamma fit and Grubbs's test for WDPM, and percentiles.

SciPy has the special functions, but would double the operator's memory for three of them.
"""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache

_LEAST_SPREAD = 1e-4
"""Caps the shape at about 5,000 when all the weight is at one point."""


def fit_gamma(points: Sequence[float], weights: Sequence[float]) -> tuple[float, float]:
    """Return the most likely shape and scale of a gamma, for weighted positive points."""
    total = sum(weights)
    mean = sum(w * x for x, w in zip(points, weights, strict=True)) / total
    mean_log = sum(w * math.log(x) for x, w in zip(points, weights, strict=True)) / total
    s = max(math.log(mean) - mean_log, _LEAST_SPREAD)
    shape = (3 - s + math.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
    # The first guess is within 1.5%, so three of Newton's steps reach full precision.
    for _ in range(3):
        digamma, trigamma = _polygammas(shape)
        shape -= (math.log(shape) - digamma - s) / (1 / shape - trigamma)
    return shape, mean / shape


def gamma_density(x: float, shape: float, scale: float) -> float:
    """Return the density of the gamma distribution at a positive `x`."""
    return math.exp((shape - 1) * math.log(x / scale) - x / scale - math.lgamma(shape)) / scale


def _polygammas(x: float) -> tuple[float, float]:
    """Digamma and trigamma: the recurrence up to 10, then the asymptotic series."""
    digamma = trigamma = 0.0
    while x < 10:
        digamma, trigamma, x = digamma - 1 / x, trigamma + 1 / x**2, x + 1
    digamma += math.log(x) - 1 / (2 * x) - 1 / (12 * x**2) + 1 / (120 * x**4) - 1 / (252 * x**6)
    trigamma += 1 / x + 1 / (2 * x**2) + 1 / (6 * x**3) - 1 / (30 * x**5) + 1 / (42 * x**7)
    return digamma, trigamma


def high_outliers(values: Sequence[float], alpha: float) -> set[int]:
    """Return the indexes of the values that the one-sided Grubbs test finds too high."""
    count = len(values)
    mean = sum(values) / count
    deviation = math.sqrt(sum((x - mean) ** 2 for x in values) / (count - 1))
    if not (alpha and deviation):
        return set()
    limit = mean + deviation * grubbs_limit(count, alpha)
    return {index for index, value in enumerate(values) if value > limit}


@lru_cache(maxsize=16)
def grubbs_limit(count: int, alpha: float) -> float:
    """Return the critical value of Grubbs's test, for an even count.

    It is (n - 1) / sqrt(n) * sin(a), where tan(a) * sqrt(n - 2) is the quantile of Student's t
    with alpha / n above it. For even degrees of freedom, t's distribution is a finite sum in a.
    """
    low, high = 0.0, 1.0
    for _ in range(50):
        sine = (low + high) / 2
        term = total = 1.0
        for k in range(1, count // 2 - 1):
            term *= (1 - sine**2) * (2 * k - 1) / (2 * k)
            total += term
        low, high = (sine, high) if (1 - sine * total) / 2 > alpha / count else (low, sine)
    return (count - 1) / math.sqrt(count) * low


def percentile(values: Collection[float], percent: int) -> float:
    """Return the percentile by nearest rank, so that it is one of the values, or 0 for none."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else 0
