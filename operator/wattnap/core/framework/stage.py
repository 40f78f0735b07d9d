"""The two kinds of step that a decision is made of. `core.decide` lists them in their order."""

from typing import Protocol

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.memory import Memory
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import Snapshot


class Preparation(Protocol):
    """A step that changes how the nodes look to every stage."""

    def __call__(self, snapshot: Snapshot, policy: Policy, memory: Memory, now: float) -> Snapshot:
        """Return the changed snapshot, or the same one if there is nothing to change."""


class Stage(Protocol):
    """One feature's turn in a decision."""

    def __call__(self, cycle: Cycle) -> None:
        """Claim, wake or put to sleep nodes through the cycle.

        A stage runs in every decision, so it should return at once if its feature is not in use.
        It keeps its state with `cycle.recall` and `cycle.remember`, under a Key of its own.
        """
