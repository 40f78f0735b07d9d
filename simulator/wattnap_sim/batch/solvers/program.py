"""A mixed-integer program, put together row by row and solved by HiGHS through scipy."""

import ctypes
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wattnap.errors import WattnapError

Terms = Iterable[tuple[int, float]]
"""Variables, each with its coefficient."""

ZERO = 0
"""A variable that is always 0, and stands for whatever cannot happen."""


@dataclass(frozen=True)
class Solution:
    """The values that HiGHS found, if any, its lower bound, and whether it finished."""

    values: NDArray[np.float64] | None
    bound: float
    """Infinite if the program is infeasible."""
    finished: bool


@contextmanager
def _silenced() -> Iterator[None]:
    """HiGHS 1.12 prints a stray debugging line from C, which would spoil a command's JSON."""
    stdout, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)
        os.close(nowhere)


class Program:
    """A mixed-integer program that minimises the cost of its variables."""

    def __init__(self) -> None:
        self.costs, self._most, self._whole = [0.0], [0.0], [False]
        self._rows: list[int] = []
        self._columns: list[int] = []
        self._factors: list[float] = []
        self._limits: list[tuple[float, float]] = []

    def variable(self, most: float = 1, cost: float = 0, *, whole: bool = True) -> int:
        """Add a variable that ranges from 0 to `most`, and return its index."""
        self.costs.append(cost)
        self._most.append(most)
        self._whole.append(whole)
        return len(self.costs) - 1

    def require(self, terms: Terms, low: float = -math.inf, high: float = math.inf) -> None:
        """Add the constraint that the weighted sum of the terms lies between `low` and `high`."""
        for column, factor in terms:
            if column != ZERO:
                self._rows.append(len(self._limits))
                self._columns.append(column)
                self._factors.append(factor)
        self._limits.append((low, high))

    def solve(self, seconds: float, *, relaxed: bool = False) -> Solution:
        """Solve the program within a time limit. If `relaxed`, no variable needs to be whole."""
        # Importing these takes longer than planning a small batch.
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import csr_array

        if seconds <= 0:
            return Solution(None, -math.inf, finished=False)
        size = len(self._limits), len(self.costs)
        matrix = csr_array((self._factors, (self._rows, self._columns)), shape=size)
        low, high = np.array(self._limits).T
        with _silenced():
            result = milp(
                self.costs,
                integrality=None if relaxed else np.array(self._whole, dtype=int),
                bounds=Bounds(0, self._most),
                constraints=LinearConstraint(matrix, low, high),
                options={"time_limit": seconds, "mip_rel_gap": 0},
            )
        if result.status == 2:
            return Solution(None, math.inf, finished=True)
        if result.status not in (0, 1):
            raise WattnapError(f"HiGHS failed: {result.message}")
        bound = result.fun if result.status == 0 else result.mip_dual_bound
        return Solution(result.x, -math.inf if bound is None else bound, result.status == 0)
