"""Chooses cheap nodes so that each group of blocks has enough holders among them.

Weighted set multi-cover is NP-hard. The greedy choice is within a factor ln(n) + 1 of the best,
and pruning then drops each node that later choices made needless.
"""

import heapq
from collections.abc import Collection, Mapping

import numpy as np

from wattnap.core.model.catalog import Catalog, Counts


def choose(
    catalog: Catalog, need: Counts, costs: Mapping[str, float], start: Collection[str] = ()
) -> frozenset[str]:
    """Choose nodes from `costs` that cover every group, beginning with those in `start`.

    A group with too few holders gets all that it has.
    """
    held = catalog.held
    chosen = {name for name in start if name in costs}
    short = need - catalog.count(chosen)

    def gain(name: str) -> int:
        return int(np.count_nonzero(short[held[name]] > 0))

    offers = costs.keys() - chosen if (short > 0).any() else ()
    heap = [(costs[name] / helps, name) for name in offers if (helps := gain(name))]
    heapq.heapify(heap)
    # A node's price only rises as others are chosen, so only the leader's is worked out again.
    while heap:
        name = heapq.heappop(heap)[1]
        if helps := gain(name):
            offer = costs[name] / helps, name
            if heap and offer > heap[0]:
                heapq.heappush(heap, offer)
            else:
                chosen.add(name)
                short[held[name]] -= 1
    for name in sorted(chosen, key=lambda name: (-costs[name], len(held[name]), name)):
        if (short[held[name]] < 0).all():
            chosen.remove(name)
            short[held[name]] += 1
    return frozenset(chosen)
