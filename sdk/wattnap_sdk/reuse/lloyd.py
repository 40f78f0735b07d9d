"""Lloyd's algorithm as an iterative job. Workers import this, so it leaves scikit-learn out."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from wattnap_sdk.reuse.job import IterativeJob

Array = NDArray[Any]

# A chunk's points and distances stay in the processor's cache between the passes over them.
_CHUNK_VALUES = 2**18
_ROW_GROUP = 32
# Added up in the points' own type, where float32 would lose digits on many more.
_SUM_ROWS = 20_000


class Points(NamedTuple):
    """One block of points, with their weights and squared norms."""

    rows: Array
    weights: Array
    squared_norms: Array


def to_points(rows: Array, weights: Array) -> Points:
    """Make a block from rows and their weights."""
    return Points(np.ascontiguousarray(rows), weights, squared_norms(rows))


def squared_norms(rows: Array) -> Array:
    """Return the squared length of each row."""
    norms: Array = np.einsum("ij,ij->i", rows, rows)
    return norms


class ClusterSums(NamedTuple):
    """One block's contribution to each cluster."""

    sums: Array
    weights: Array
    margins: Array
    """How far a centre that has none of the block's points can move before it may take one."""
    outliers: list[tuple[float, int, float, Array]]
    """The squared distance, cluster, weight and place of points that could seed an empty one."""


def _scores(rows: Array, centers: Array) -> Iterator[tuple[slice, Array]]:
    """Chunks of the squared distances to each centre, less the point's own squared norm."""
    step = max(_CHUNK_VALUES // sum(centers.shape) // _ROW_GROUP, 2) * _ROW_GROUP
    doubled, norms = np.ascontiguousarray(-2 * centers.T), squared_norms(centers)
    # Dask's worker processes hand freed memory back at once, so a new array would fault each page.
    buffer = np.empty((min(step, len(rows)), len(centers)), rows.dtype)
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        scores = np.matmul(rows[chunk], doubled, out=buffer[: len(rows) - start])
        scores += norms
        yield chunk, scores


def nearest(rows: Array, centers: Array) -> Array:
    """Return the index of each row's nearest centre."""
    labels = np.empty(len(rows), np.int32)
    for chunk, scores in _scores(rows, centers):
        labels[chunk] = scores.argmin(axis=1)
    return labels


def label(points: Points, centers: Array) -> tuple[Array, float]:
    """Return each point's cluster, and the block's inertia."""
    labels, inertia = np.empty(len(points.rows), np.int32), 0.0
    for chunk, scores in _scores(points.rows, centers):
        labels[chunk] = scores.argmin(axis=1)
        offsets = centers[labels[chunk]]
        offsets -= points.rows[chunk]
        inertia += float(squared_norms(offsets) @ points.weights[chunk])
    return labels, inertia


def tally(points: Points, centers: Array, *, with_margins: bool) -> ClusterSums:
    """Assign a block's points to their nearest centres, and sum them by cluster."""
    rows, weights, norms = points
    clusters = len(centers)
    labels, distances = np.empty(len(rows), np.intp), norms.copy()
    totals, gaps = np.zeros(clusters), np.full(clusters, np.inf)
    for chunk, scores in _scores(rows, centers):
        own = scores.argmin(axis=1, out=labels[chunk])
        totals += np.bincount(own, weights[chunk], clusters)
        if totals.all():
            # The rest serves only the centres that have none of the block's points.
            continue
        best = scores.ravel()[np.arange(0, scores.size, clusters) + own]
        distances[chunk] += best
        if with_margins:
            scores -= best[:, None]
            # NumPy reduces long rows several times faster than short ones.
            long_rows = scores.reshape(-1, math.gcd(len(own), _ROW_GROUP) * clusters)
            np.minimum(gaps, long_rows.min(axis=0).reshape(-1, clusters).min(axis=0), out=gaps)

    # A cluster can be empty only if it is empty in every block.
    wanted = min(int(np.sum(totals == 0)), len(rows))
    far = np.argpartition(distances, -wanted)[-wanted:] if wanted else np.empty(0, np.intp)
    far_rows = rows[far]
    far_distances = squared_norms(far_rows - centers[labels[far]])
    outliers = list(zip(far_distances, labels[far], weights[far], far_rows, strict=True))
    # The gaps are between squared distances. They count for least at the farthest point.
    reach = max(float(distances.max()), 0)
    margins = np.sqrt(reach + gaps) - np.sqrt(reach)
    return ClusterSums(_sums(points, labels, clusters), totals, margins, outliers)


def _sums(points: Points, labels: Array, clusters: int) -> Array:
    sums = np.zeros((clusters, points.rows.shape[1]))
    for start in range(0, len(labels), _SUM_ROWS):
        part = slice(start, start + _SUM_ROWS)
        own = labels[part]
        members = points.weights[part], own, np.arange(len(own) + 1)
        sums += csc_array(members, (clusters, len(own))) @ points.rows[part]
    return sums


class Lloyd(IterativeJob[Array, ClusterSums]):
    """Lloyd's algorithm, whose state is the centres.

    `limit` is the sum of the centres' squared shifts at which they count as converged.
    """

    def __init__(self, limit: float, reusing: bool) -> None:
        self._limit = limit
        self._reusing = reusing

    def map(self, points: Points, centers: Array, /) -> ClusterSums:
        """Sum one block's points by their nearest centre."""
        return tally(points, centers, with_margins=self._reusing)

    def reduce(self, tallies: Sequence[ClusterSums], centers: Array, /) -> Array:
        """Move each centre to the mean of its points, and seed any empty cluster anew."""
        sums = np.sum([each.sums for each in tallies], axis=0)
        weights = np.sum([each.weights for each in tallies], axis=0)
        if not weights.all():
            _seed_empty_clusters(sums, weights, tallies)
        source = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
        moved: Array = (sums[source] * (1 / weights[source, None])).astype(centers.dtype)
        return moved

    def converged(self, before: Array, after: Array, /) -> bool:
        """Return whether the centres' squared shifts add up to no more than the limit."""
        return bool(squared_norms(after - before).sum() <= self._limit)

    def difference(self, stored: Array, current: Array, /) -> Array:
        """Return each centre's squared shift, in units of the limit."""
        return squared_norms(current - stored) / self._limit

    def relevance(self, result: ClusterSums, /) -> Array:
        """Return each cluster's share of the block's weight."""
        shares: Array = result.weights / (result.weights.sum() or 1)
        return shares

    def mismatch(self, stored: Array, current: Array, result: ClusterSums, /) -> float:
        """Return the root mean square shift of the block's centres, relative to the limit.

        It is infinite once a centre without points in the block may have come near enough to win
        some.
        """
        # A centre with none of the block's points has no relevance, yet it may be coming for them.
        approaching = squared_norms(current - stored) > result.margins**2
        if not self._limit or np.any(approaching & (result.weights == 0)):
            return np.inf
        # As a distance. A share of the squared limit would freeze centres that are still drifting.
        return math.sqrt(super().mismatch(stored, current, result))


def _seed_empty_clusters(sums: Array, weights: Array, tallies: Sequence[ClusterSums]) -> None:
    """As scikit-learn does: each gets one of the points that lie farthest from their centres."""
    outliers = sorted((point for each in tallies for point in each.outliers), key=lambda p: -p[0])
    if not outliers[0][0]:
        return
    for empty, (_, donor, weight, row) in zip(np.flatnonzero(weights == 0), outliers, strict=False):
        sums[donor] -= weight * row
        weights[donor] -= weight
        sums[empty] = weight * row
        weights[empty] = weight
