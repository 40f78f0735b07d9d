"""KMeans's input, from NumPy or Dask: checked, centred and cut into blocks.

Distances come from dot products, which lose their digits far from the origin: hence the centring.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client

from wattnap_sdk.errors import BadInputError
from wattnap_sdk.reuse.estimator import count_blocks
from wattnap_sdk.reuse.lloyd import Array, Points, squared_norms, to_points


@dataclass(frozen=True)
class Samples:
    """The centred points, whole and in blocks, with their weights, mean and variance."""

    centred: Any
    weights: Array
    mean: Array
    variance: float
    """The mean over the features."""
    blocks: list[Any]

    def take(self, rows: Array, client: Client) -> Array:
        """Return the centred points at these row numbers as a NumPy array."""
        if isinstance(self.centred, da.Array):
            return np.asarray(client.compute(self.centred[rows], sync=True))
        return np.asarray(self.centred[rows])


def from_numpy(rows: Array, sample_weight: Any, n_blocks: int | None) -> Samples:
    """Check and centre a NumPy array, and cut it into blocks."""
    weights = check_weights(sample_weight, len(rows), rows.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = rows.mean(axis=0)
        centred = np.subtract(rows, mean, order="C")
        norms = squared_norms(centred)
        variance = float(norms.sum(dtype=np.float64)) / rows.size
    if not np.isfinite(variance):
        raise _not_finite(np.flatnonzero(~np.isfinite(rows).all(axis=1)), rows.dtype)
    edges = _edges(len(rows), n_blocks or min(count_blocks(rows.nbytes), len(rows)))
    blocks = [Points(centred[a:b], weights[a:b], norms[a:b]) for a, b in pairwise(edges)]
    return Samples(centred, weights, mean, variance, blocks)


def from_dask(rows: da.Array, sample_weight: Any, n_blocks: int | None, client: Client) -> Samples:
    """Check and centre a Dask array, whose chunks of rows become the blocks.

    The data stays on the workers.
    """
    rows = client.persist(as_float_rows(rows))
    if np.isnan(rows.shape[0]):
        with client.as_current():
            rows.compute_chunk_sizes()
    if n_blocks:
        rows = rows.rechunk({0: tuple(np.diff(_edges(len(rows), n_blocks)).tolist())})
    if 0 in rows.chunks[0]:
        raise BadInputError(
            f"block {rows.chunks[0].index(0)} of X is empty: rechunk X, or give n_blocks"
        )
    weights = check_weights(sample_weight, len(rows), rows.dtype)
    bad_rows = da.flatnonzero(~da.isfinite(rows).all(axis=1))
    if len(bad := client.compute(bad_rows, sync=True)):
        raise _not_finite(bad, rows.dtype)
    mean, variances = client.compute(
        [rows.mean(axis=0, dtype=np.float64), rows.var(axis=0, dtype=np.float64)], sync=True
    )
    if not variances.sum() < np.finfo(rows.dtype).max:
        raise _not_finite(bad, rows.dtype)
    mean = mean.astype(rows.dtype)
    centred = rows - mean
    spans = pairwise(np.cumsum([0, *rows.chunks[0]]))
    blocks = [
        delayed(to_points)(chunk, weights[a:b])
        if sample_weight is not None
        else delayed(_unweighted)(chunk)
        for chunk, (a, b) in zip(centred.to_delayed().ravel(), spans, strict=True)
    ]
    return Samples(centred, weights, mean, float(variances.mean()), blocks)


def as_float_rows(rows: da.Array) -> da.Array:
    """Return the array as float32 or float64, with whole rows in each chunk."""
    if rows.ndim != 2 or not rows.shape[1] or rows.dtype.kind not in "biuf":
        raise BadInputError(
            f"X must hold numbers, with a row for each point; it is {rows.dtype}, of {rows.shape}"
        )
    whole: da.Array = rows.rechunk({1: -1})
    return whole if rows.dtype == np.float32 else whole.astype(np.float64)


def check_weights(sample_weight: Any, count: int, dtype: np.dtype[Any]) -> Array:
    """Return one weight for each point, or raise if they are negative, not finite or all 0."""
    weights = np.asarray(1 if sample_weight is None else sample_weight, dtype)
    if not weights.ndim:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise BadInputError(f"sample_weight has the shape {weights.shape}, for {count} points")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise BadInputError("sample_weight must be finite, not negative, and not all zero weights")
    return weights


def _unweighted(rows: Array) -> Points:
    return to_points(rows, np.ones(len(rows), rows.dtype))


def _edges(count: int, n_blocks: int) -> list[int]:
    if n_blocks > count:
        raise BadInputError(f"n_blocks={n_blocks} would leave blocks empty: X has {count} points")
    return [count * block // n_blocks for block in range(n_blocks + 1)]


def _not_finite(bad_rows: Array, dtype: np.dtype[Any]) -> BadInputError:
    if not len(bad_rows):
        return BadInputError(f"X has values whose squares are too large for {dtype}: scale it down")
    return BadInputError(
        f"X contains NaN or infinity in {len(bad_rows)} of its rows, first in row {bad_rows[0]}"
    )
