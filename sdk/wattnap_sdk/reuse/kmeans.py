"""k-means by scikit-learn's conventions, on Dask, with result reuse. For dense data only."""

import warnings
from typing import Any, Self

import dask.array as da
import numpy as np
from distributed import Client
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.cluster import kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from wattnap_sdk.errors import BadInputError
from wattnap_sdk.reuse.blocks import Blocks
from wattnap_sdk.reuse.checks import check_count
from wattnap_sdk.reuse.estimator import ReusingEstimator
from wattnap_sdk.reuse.lloyd import Array, Lloyd, label, nearest, squared_norms
from wattnap_sdk.reuse.local import connect
from wattnap_sdk.reuse.rounds import run_rounds
from wattnap_sdk.reuse.samples import Samples, as_float_rows, check_weights, from_dask, from_numpy

_FLOATS = [np.float64, np.float32]
# k-means++ runs in the caller's process, on so many points of a Dask array at most.
_SEEDING_POINTS = 100_000


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, ReusingEstimator):  # type: ignore[misc]
    """Lloyd's k-means. With `reuse_threshold=0` it gives what `sklearn.cluster.KMeans` gives.

    n_clusters, init, n_init, max_iter, tol, random_state: as in scikit-learn.
    reuse_threshold: a block is reused while the root mean square shift of its points' centres is
        below this share of the convergence limit: the root of `tol` times the mean variance.
    n_blocks: by default by the data's size, or the chunks of a Dask array.
    match_every, fixed_rounds, client, break_even_seconds: as for `iterate`.

    A fit sets `cluster_centers_`, `labels_`, `inertia_` and `n_iter_`, and `report_`, which covers
    all of the `n_init` runs. Labels and inertia are always computed afresh from the final centres.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        reuse_threshold: float = 0.05,
        *,
        n_init: int | str = "auto",
        random_state: Any = None,
        n_blocks: int | None = None,
        match_every: int = 1,
        fixed_rounds: bool = False,
        client: Client | None = None,
        break_even_seconds: float | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.reuse_threshold = reuse_threshold
        self.n_init = n_init
        self.random_state = random_state
        self.n_blocks = n_blocks
        self.match_every = match_every
        self.fixed_rounds = fixed_rounds
        self.client = client
        self.break_even_seconds = break_even_seconds

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Find the clusters of X, and return the fitted estimator. `y` is ignored."""
        settings, runs = self._settings(), self._runs()
        check_count("n_clusters", self.n_clusters)
        random = check_random_state(self.random_state)
        with connect(self.client) as client:
            samples = self._samples(X, sample_weight, client)
            blocks = Blocks(client, samples.blocks, self.break_even_seconds)
            job = Lloyd(self.tol * samples.variance, settings.reuse_threshold > 0)
            for run in range(runs):
                outcome = run_rounds(job, blocks, self._seed(samples, random, client), settings)
                parts = blocks.map(label, dict.fromkeys(range(len(blocks)), outcome.state))
                labels, inertias = zip(*(parts[i].result for i in sorted(parts)), strict=True)
                # The same clusters in another order differ by rounding, and are no better.
                if not run or sum(inertias) < self.inertia_ * (1 - 1e-12):
                    self.inertia_: float = sum(inertias)
                    self.labels_ = np.concatenate(labels)
                    self.cluster_centers_ = outcome.state + samples.mean
                    self.n_iter_ = outcome.rounds
        self.report_ = blocks.report
        self._n_features_out = self.n_clusters
        if (found := np.count_nonzero(np.bincount(self.labels_))) < self.n_clusters:
            message = f"Found {found} distinct clusters of {self.n_clusters}: X may repeat points."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Any:
        """Return each point's cluster. A Dask array gives a lazy Dask array."""
        rows = self._rows(X)
        if isinstance(rows, da.Array):
            meta = np.empty(0, np.int32)
            return rows.map_blocks(_predict, centers=self.cluster_centers_, drop_axis=1, meta=meta)
        return _predict(rows, self.cluster_centers_)

    def transform(self, X: Any) -> Any:
        """Return each point's distance to each centre. A Dask array gives a lazy Dask array."""
        rows = self._rows(X)
        if isinstance(rows, da.Array):
            chunks = rows.chunks[0], (len(self.cluster_centers_),)
            meta = np.empty((0, 0), rows.dtype)
            return rows.map_blocks(
                _distances, centers=self.cluster_centers_, chunks=chunks, meta=meta
            )
        return _distances(rows, self.cluster_centers_)

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """Return the negative of the inertia of X, so that higher is better."""
        rows = self._rows(X)
        if isinstance(rows, da.Array):
            meta = np.empty(0, rows.dtype)
            lazy = rows.map_blocks(_errors, centers=self.cluster_centers_, drop_axis=1, meta=meta)
            errors = lazy.compute(scheduler=self.client)
        else:
            errors = _errors(rows, self.cluster_centers_)
        return -float(errors @ check_weights(sample_weight, len(errors), np.dtype(float)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _runs(self) -> int:
        named = isinstance(self.init, str)
        if named and self.init not in ("k-means++", "random"):
            raise BadInputError(
                f"init must be 'k-means++', 'random', an array or a function, not {self.init!r}"
            )
        if self.n_init != "auto":
            check_count("n_init", self.n_init)
        if not named and not callable(self.init):
            return 1
        if self.n_init == "auto":
            return 1 if self.init == "k-means++" else 10
        return int(self.n_init)

    def _samples(self, X: Any, sample_weight: Any, client: Client) -> Samples:
        if isinstance(X, da.Array):
            samples = from_dask(X, sample_weight, self.n_blocks, client)
            validate_data(self, samples.centred, skip_check_array=True)
        else:
            rows = validate_data(self, X, dtype=_FLOATS, order="C", ensure_all_finite=False)
            samples = from_numpy(rows, sample_weight, self.n_blocks)
        if (count := len(samples.weights)) < self.n_clusters:
            raise BadInputError(
                f"more clusters than points: n_samples={count} should be >= "
                f"n_clusters={self.n_clusters}"
            )
        return samples

    def _seed(self, samples: Samples, random: np.random.RandomState, client: Client) -> Array:
        """Choose the first centres, drawing random numbers as scikit-learn draws them."""
        rows, weights, count = samples.centred, samples.weights, len(samples.weights)
        if not isinstance(self.init, str) and not callable(self.init):
            return self._check_centers(self.init, samples) - samples.mean
        if self.init == "random":
            chosen = random.choice(count, self.n_clusters, replace=False, p=weights / weights.sum())
            return samples.take(chosen, client)
        if isinstance(rows, da.Array):
            most = max(_SEEDING_POINTS, 10 * self.n_clusters)
            chosen = np.arange(count)
            if count > most:
                chosen = np.sort(random.choice(count, most, replace=False))
            rows, weights = samples.take(chosen, client), weights[chosen]
        if callable(self.init):
            centers = self.init(rows, self.n_clusters, random_state=random)
        else:
            centers, _ = kmeans_plusplus(
                rows, self.n_clusters, sample_weight=weights, random_state=random
            )
        return self._check_centers(centers, samples)

    def _check_centers(self, given: Any, samples: Samples) -> Array:
        centers: Array = check_array(given, dtype=samples.mean.dtype, input_name="init")
        if centers.shape != (shape := (self.n_clusters, len(samples.mean))):
            raise BadInputError(f"init has the shape {centers.shape}, and should have {shape}")
        return centers

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        if isinstance(X, da.Array):
            return validate_data(self, as_float_rows(X), reset=False, skip_check_array=True)
        return validate_data(self, X, reset=False, dtype=_FLOATS, ensure_all_finite=False)


def _near_origin(rows: Array, centers: Array) -> tuple[Array, Array]:
    """Shift the rows and the centres towards the origin, and refuse NaN and infinity.

    The check is here, since the chunks of a Dask array are first seen here.
    """
    if not np.isfinite(rows).all():
        raise BadInputError("X contains NaN or infinity")
    middle = centers.mean(axis=0).astype(rows.dtype)
    return rows - middle, (centers - middle).astype(rows.dtype)


def _predict(rows: Array, centers: Array) -> Array:
    return nearest(*_near_origin(rows, centers))


def _errors(rows: Array, centers: Array) -> Array:
    return squared_norms(rows - centers[_predict(rows, centers)])


def _distances(rows: Array, centers: Array) -> Array:
    if not len(rows):
        return np.empty((0, len(centers)), rows.dtype)
    return np.asarray(euclidean_distances(*_near_origin(rows, centers)))
