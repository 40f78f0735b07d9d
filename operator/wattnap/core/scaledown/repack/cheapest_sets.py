"""Lists the ways to cover a demand with items of a few kinds, the cheapest first.

This is an A* search over how many items to take of each kind. It knows only sums, so the caller
has to check that the pods really fit each set of nodes that it suggests.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

Amounts = tuple[float, ...]
"""One number for each row of the demand."""
_ROUNDING = 1e-9


class Item(Struct, frozen=True):
    """One thing that can be chosen: its cost, and how much it supplies of each demand."""

    cost: float
    supply: Amounts


def cheapest_sets(
    kinds: Sequence[Sequence[Item]], demand: Amounts, most_steps: int
) -> Iterator[tuple[float, tuple[int, ...]]]:
    """Yield each covering choice as its cost and the number of items of each kind.

    The items of a kind are taken in the order given, and none may cost less than nothing. The
    search ends after `most_steps`, so it may leave dearer choices out.
    """
    rows = range(len(demand))
    # For the kinds from each index on: all that they supply, and their best price for each row.
    supplies, prices = [[0.0 for _ in rows]], [[math.inf for _ in rows]]
    for items in reversed(kinds):
        supplies.insert(0, [supplies[0][r] + sum(i.supply[r] for i in items) for r in rows])
        offers = ([i.cost / i.supply[r] for i in items if i.supply[r] > 0] for r in rows)
        prices.insert(0, [min([p, *each]) for p, each in zip(prices[0], offers, strict=True)])
    prefixes = [
        list(accumulate(items, _both, initial=Item(0, (0,) * len(demand)))) for items in kinds
    ]

    def least_to_go(depth: int, short: Amounts) -> float:
        least = 0.0
        for missing, supply, price in zip(short, supplies[depth], prices[depth], strict=True):
            if missing > _ROUNDING:
                if missing > supply + _ROUNDING:
                    return math.inf
                least = max(least, missing * price)
        return least

    queue: list[tuple[float, int, tuple[int, ...], float, Amounts]] = []
    if (bound := least_to_go(0, demand)) < math.inf:
        queue.append((bound, 0, (), 0, demand))
    for _ in range(most_steps):
        if not queue:
            return
        _, _, counts, cost, short = heapq.heappop(queue)
        depth = len(counts)
        if depth == len(kinds):
            yield cost, counts
            continue
        for count, taken in enumerate(prefixes[depth]):
            left = tuple([a - b for a, b in zip(short, taken.supply, strict=True)])
            if (to_go := least_to_go(depth + 1, left)) < math.inf:
                spent = cost + taken.cost
                heapq.heappush(queue, (spent + to_go, -depth, (*counts, count), spent, left))


def _both(one: Item, other: Item) -> Item:
    supply = tuple([a + b for a, b in zip(one.supply, other.supply, strict=True)])
    return Item(one.cost + other.cost, supply)
