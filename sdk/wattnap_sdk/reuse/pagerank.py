"""PageRank on Dask, with result reuse. The graph has to fit in the caller's memory."""

import warnings
from typing import Any, Self

import numpy as np
from distributed import Client
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from wattnap_sdk.errors import BadInputError
from wattnap_sdk.reuse.blocks import Blocks
from wattnap_sdk.reuse.checks import check_number
from wattnap_sdk.reuse.estimator import ReusingEstimator, count_blocks
from wattnap_sdk.reuse.graph import to_graph
from wattnap_sdk.reuse.local import connect
from wattnap_sdk.reuse.rounds import run_rounds
from wattnap_sdk.reuse.surfer import Surfer


class PageRank(ReusingEstimator):
    """PageRank as an estimator. With `reuse_threshold=0` it matches `networkx.pagerank`.

    alpha: the chance of following a link.
    tol: it stops once the ranks, which add up to 1, move by this much in all. NetworkX's `tol` is
        this one over the number of vertices, and so loosens as a graph grows.
    reuse_threshold: a block is reused while the share of its rank that has moved is below this
        share of `tol`.
    weighted: whether an edge list's third column, or a matrix's values, are weights. A matrix's
        are by default; for a third column it has to be said.
    n_blocks: by default by the graph's size.
    match_every, fixed_rounds, client, break_even_seconds: as for `iterate`.

    A fit sets `vertices_`, `ranks_` in their order, `n_iter_` and `report_`.
    """

    def __init__(
        self,
        alpha: float = 0.85,
        max_iter: int = 200,
        tol: float = 1e-6,
        reuse_threshold: float = 0.05,
        *,
        weighted: bool | None = None,
        n_blocks: int | None = None,
        match_every: int = 1,
        fixed_rounds: bool = False,
        client: Client | None = None,
        break_even_seconds: float | None = None,
    ) -> None:
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.reuse_threshold = reuse_threshold
        self.weighted = weighted
        self.n_blocks = n_blocks
        self.match_every = match_every
        self.fixed_rounds = fixed_rounds
        self.client = client
        self.break_even_seconds = break_even_seconds

    def fit(self, graph: Any, y: object = None) -> Self:
        """Rank the vertices of (source, target) links, of a file of them, or of a sparse matrix.

        A matrix has a row for each source. A repeated link counts once, but its weights add up.
        """
        settings = self._settings()
        check_number("alpha", self.alpha)
        if self.alpha >= 1:
            raise BadInputError(f"alpha must be below 1, not {self.alpha!r}")
        vertices, links = to_graph(graph, self.weighted)
        count = len(vertices)
        if self.n_blocks and self.n_blocks > count:
            raise BadInputError(
                f"n_blocks={self.n_blocks} would leave blocks empty: there are {count} vertices"
            )
        # Each block returns a flow to every vertex, which must not outweigh its links.
        n_blocks = min(count_blocks(12 * links.nnz), max(2, links.nnz // (2 * count)))
        job = Surfer(links, self.n_blocks or n_blocks, self.alpha, self.tol)
        with connect(self.client) as client:
            blocks = Blocks(client, job.blocks, self.break_even_seconds)
            outcome = run_rounds(job, blocks, np.full(count, 1 / count), settings)
        self.vertices_, self.ranks_ = vertices, outcome.state
        self.n_iter_, self.report_ = outcome.rounds, outcome.report
        if not outcome.converged and not self.fixed_rounds:
            message = f"PageRank has not reached tol={self.tol:g} in max_iter={self.max_iter}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def top(self, count: int | None = None) -> dict[Any, float]:
        """Return the `count` highest ranks by vertex, highest first, or by default all."""
        check_is_fitted(self)
        order = np.argsort(-self.ranks_, kind="stable")[:count]
        return dict(zip(self.vertices_[order].tolist(), self.ranks_[order].tolist(), strict=True))
