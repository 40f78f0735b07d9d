"""The interface that an algorithm implements in order to run with result reuse."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

State = TypeVar("State")
Result = TypeVar("Result")


class IterativeJob(ABC, Generic[State, Result]):
    """An algorithm whose rounds map every block with the state, and reduce to the next state.

    `map` runs on the workers, and the rest in the caller's process. The job travels with each
    task, unless `map` is a static method.
    """

    @abstractmethod
    def map(self, block: Any, inputs: Any, /) -> Result:
        """Compute one block's result. It must depend on the arguments alone, and change neither."""

    @abstractmethod
    def reduce(self, results: Sequence[Result], state: State, /) -> State:
        """Return the next state.

        The results are in the blocks' order, and must be left unchanged.
        """

    @abstractmethod
    def difference(self, stored: Any, current: Any, /) -> ArrayLike:
        """Return how far each input has moved: 0 or more, as one number or one for each input."""

    def relevance(self, result: Result, /) -> ArrayLike:
        """Return how much each input matters to the block that gave this result."""
        return 1.0

    def inputs(self, index: int, state: State, /) -> Any:
        """Return the part of the state that a block reads.

        Only this is sent, stored and compared.
        """
        return state

    def converged(self, before: State, after: State, /) -> bool:
        """Return whether a round changed the state so little that the job may end.

        By default no.
        """
        return False

    def mismatch(self, stored: Any, current: Any, result: Result, /) -> float:
        """Return the figure that has to stay below the threshold for `result` to be reused."""
        return float(np.sum(np.multiply(self.relevance(result), self.difference(stored, current))))
