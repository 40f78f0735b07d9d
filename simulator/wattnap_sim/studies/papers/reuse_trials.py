"""Runs an estimator with and without reuse, and times KMeans against scikit-learn's."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from wattnap_sdk import KMeans, PageRank, ReuseReport, Watts
from wattnap_sdk.reuse.report import Energy


@dataclass(frozen=True)
class ReuseComparison:
    """A run with reuse, beside an exact one."""

    exact: ReuseReport
    reusing: ReuseReport
    error: float
    """The paper's measure, at its largest."""

    def energy(self, watts: Watts) -> Energy:
        """Model the energy of both runs, crediting reuse with no more than the tasks it spared."""
        # Timing noise must not pass for a saving: none counts beyond the share of blocks spared.
        least_seconds = self.exact.cpu_seconds * (1 - self.spared_percent / 100)
        seconds = max(self.reusing.cpu_seconds, least_seconds)
        return Energy.of(seconds, self.exact.cpu_seconds, watts)

    @property
    def spared_percent(self) -> float:
        """The share of the exact run's map tasks that reuse spared.

        Unlike the CPU time, it is the same on every machine.
        """
        return 100 * (1 - self.reusing.blocks_computed / self.exact.blocks_computed)


def fit_both(model: Any, data: Any, repeats: int) -> tuple[Any, Any]:
    """Fit the model exactly and with reuse, and return both fits.

    They take turns, and the cheapest of each counts.
    """
    fits: tuple[list[Any], list[Any]] = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for _ in range(repeats):
            fits[0].append(clone(model).set_params(reuse_threshold=0).fit(data))
            fits[1].append(clone(model).fit(data))
    exact, reusing = (min(each, key=lambda fit: fit.report_.cpu_seconds) for each in fits)
    return exact, reusing


def compare(exact: Any, reusing: Any) -> ReuseComparison:
    """Pair the reports of two fits with the largest relative error of the reusing one."""
    if isinstance(exact, PageRank):
        errors = np.abs(reusing.ranks_ - exact.ranks_) / exact.ranks_
    else:
        shifts = np.linalg.norm(reusing.cluster_centers_ - exact.cluster_centers_, axis=1)
        errors = shifts / pdist(exact.cluster_centers_).mean()
    return ReuseComparison(exact.report_, reusing.report_, float(errors.max()))


@dataclass(frozen=True)
class Race:
    """The times of our KMeans and scikit-learn's, and the largest gap between their centres."""

    ours_seconds: float
    theirs_seconds: float
    rounds: int
    largest_gap: float
    """Between a coordinate of our centres and of scikit-learn's."""


def race(points: Any, init: Any, rounds: int, blocks: int, cores: int, repeats: int) -> Race:
    """Time whole fits of our KMeans and scikit-learn's by the wall clock.

    Ours includes the start and the end of its default cluster.
    """
    ours = KMeans(len(init), init, rounds, tol=0, reuse_threshold=0, n_blocks=blocks)
    theirs = cluster.KMeans(len(init), init=init, max_iter=rounds, tol=0, algorithm="lloyd")
    with threadpool_limits(cores):
        times = [[_seconds(model.fit, points) for model in (ours, theirs)] for _ in range(repeats)]
    ours_seconds, theirs_seconds = np.min(times, axis=0).tolist()
    gap = float(np.abs(ours.cluster_centers_ - theirs.cluster_centers_).max())
    return Race(ours_seconds, theirs_seconds, ours.n_iter_, gap)


def _seconds(fit: Callable[[Any], object], points: Any) -> float:
    began = time.perf_counter()
    fit(points)
    return time.perf_counter() - began
