"""PageRank's power iteration as an iterative job.

A block holds the out-links of a run of vertices, so it reads their ranks and no others.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from wattnap_sdk.reuse.job import IterativeJob
from wattnap_sdk.reuse.lloyd import Array


class Surfer(IterativeJob[Array, Array]):
    """PageRank's power iteration, whose state is the vector of ranks."""

    def __init__(self, links: sparse.csr_array, n_blocks: int, alpha: float, tol: float) -> None:
        self._alpha, self._tol = alpha, tol
        # Blocks of about as many links. A hub may hold those of several, and then there are fewer.
        cuts = np.searchsorted(links.indptr, np.arange(1, n_blocks) * links.nnz / n_blocks)
        edges = np.unique([0, *cuts, links.shape[0]])
        self._spans = [slice(start, stop) for start, stop in pairwise(edges)]
        self.blocks = [_shares(links[span]) for span in self._spans]

    def inputs(self, index: int, ranks: Array, /) -> Array:
        """Return the ranks of the vertices whose out-links the block holds."""
        return ranks[self._spans[index]]

    @staticmethod
    def map(shares: sparse.csr_array, ranks: Array, /) -> Array:
        """Return the rank that flows along one block's links to each vertex."""
        return np.asarray(shares.T @ ranks)

    def reduce(self, flows: Sequence[Array], ranks: Array, /) -> Array:
        """Add up the flows, damp them, and spread the remaining rank evenly."""
        ranks[:] = flows[0]
        for flow in flows[1:]:
            ranks += flow
        ranks *= self._alpha
        # What followed no link, from a jump or a vertex without out-links, lands evenly.
        ranks += max(1 - ranks.sum(), 0) / len(ranks)
        return ranks

    def converged(self, before: Array, after: Array, /) -> bool:
        """Return whether the ranks moved by no more than `tol` in all."""
        return bool(np.abs(after - before).sum() <= self._tol)

    def difference(self, stored: Array, current: Array, /) -> float:
        """Return the share of the block's rank that has moved, in units of `tol`."""
        return float(np.abs(current - stored).sum() / (self._tol * stored.sum()))


def _shares(links: sparse.csr_array) -> sparse.csr_array:
    totals = np.asarray(links.sum(axis=1))
    links.data /= np.repeat(np.where(totals > 0, totals, 1), np.diff(links.indptr))
    return links
