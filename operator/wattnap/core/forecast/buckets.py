"""The counts of spare nodes that Adaptive chooses among: 1 to 8, then four to each doubling."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

BUCKETS = (1, 2, 3, 4, *(base << power for power in range(15) for base in (5, 6, 7, 8)))


def bucket_of(nodes: float) -> int:
    """Return the index of the smallest bucket that holds this many nodes."""
    return min(bisect_left(BUCKETS, nodes), len(BUCKETS) - 1)


@dataclass(frozen=True, slots=True)
class Buckets:
    """The buckets up to a count of free nodes. A span is a bucket's lower and upper count."""

    spans: tuple[tuple[int, int], ...]
    shape: Floats
    """What tells one bucket from another, for the network."""
    levels: NDArray[np.intp]
    """For each bucket, the counts of busy nodes at which its last and its first node would be in
    use, and at which a job of its size would no longer fit."""


@lru_cache(maxsize=2048)
def buckets_up_to(free: int, nodes: int) -> Buckets:
    """Return the buckets for a pool of `nodes`, of which `free` are not in use."""
    tops = [*BUCKETS[: bucket_of(free)], free]
    high, low = np.array(tops), np.array([0, *tops[:-1]])
    shape = [np.log(high) / 3, np.log(high - low) / 3, high == free, high / free]
    busy = nodes - free
    return Buckets(
        spans=tuple(zip(low.tolist(), tops, strict=True)),
        shape=np.column_stack(shape).astype(np.float32),
        levels=np.column_stack([busy + high, busy + low + 1, nodes - high + 1]),
    )
