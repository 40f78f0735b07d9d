"""The base that KMeans and PageRank share as scikit-learn estimators."""

from copy import copy
from typing import Any, Self

from distributed import Client
from sklearn.base import BaseEstimator

from wattnap_sdk.reuse.checks import check_count, check_number
from wattnap_sdk.reuse.rounds import RoundSettings


class ReusingEstimator(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator with the parameters that control result reuse."""

    max_iter: int
    tol: float
    reuse_threshold: float
    match_every: int
    fixed_rounds: bool
    n_blocks: int | None
    client: Client | None
    break_even_seconds: float | None

    def _settings(self) -> RoundSettings:
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        if self.n_blocks is not None:
            check_count("n_blocks", self.n_blocks)
        # What a block may move is a share of `tol`, so without one there is nothing to spend.
        check_number("reuse_threshold", self.reuse_threshold)
        threshold = self.reuse_threshold if self.tol else 0
        return RoundSettings(self.max_iter, threshold, self.match_every, self.fixed_rounds)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the client.

        A connection cannot be pickled, and a fitted model needs none.
        """
        return {**super().__getstate__(), "client": None}

    def __sklearn_clone__(self) -> Self:
        """Clone the estimator.

        A clone shares the client, which cannot be copied.
        """
        twin: Self = BaseEstimator.__sklearn_clone__(copy(self))
        twin.client = self.client
        return twin


def count_blocks(size_bytes: int) -> int:
    """Choose the number of blocks for data of this size.

    There are up to 16 blocks of 2 MB or more, so that a task outweighs its scheduling, and a block
    has 64 MB at most. The machine plays no part, so a fit gives the same result everywhere.
    """
    return max(1, min(16, size_bytes // 2**21), size_bytes // 2**26)
