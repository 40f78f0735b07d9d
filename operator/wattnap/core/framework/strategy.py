"""The inputs and the answer of a sleep strategy, and the Learner protocol."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct

from wattnap.core.model.job_events import WorkEvent
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.reasons import Reason, Why

Time = Annotated[float, Meta(ge=-1e10, le=1e11)]
"""A stored moment, within the years that a calendar can show."""

SPARE = Why(Reason.SPARE, "it is one of the policy's spareNodes")
IDLE_TIMEOUT = Why(Reason.IDLE_TIMEOUT, "it has not been quiet for the idle timeout yet")


class Advice(Struct, frozen=True):
    """A strategy's answer: how many empty nodes to wake up to, and how many to keep."""

    spare_nodes: int = 0
    """Empty nodes to have, even if that means waking some."""
    keep_nodes: int = 0
    """Empty nodes not to put to sleep. More than the spares, as keeping is cheaper than waking."""
    why: Why = SPARE
    empty_seconds: float | None = None
    """The timeout of empty nodes, where it is not the policy's."""
    timing: Why = IDLE_TIMEOUT
    requeue_time: float = math.inf


class Hardware(Struct, frozen=True):
    """A pool, taken as so many nodes of its mean profile."""

    nodes: int
    boot_seconds: float
    break_even_seconds: float


class Supply(Struct, frozen=True):
    """The usable nodes that neither run pods nor are wanted for pending ones."""

    ready: int
    """Those that are awake or booting."""
    free: int


class Situation(Struct):
    """The state of a pool at the moment when its strategy is asked."""

    policy: PoolPolicy
    hardware: Hardware
    now: float
    short: bool = False
    """Whether pending pods are waiting for a node of the pool to wake."""
    supply: Callable[[], Supply] | None = None
    """Counting takes time, so it is done on demand. A trace has no nodes to count."""


class Learner(Protocol):
    """A strategy that learns, for one pool. It changes in place, as copying would be slow."""

    def advise(self, events: Sequence[WorkEvent], situation: Situation) -> Advice:
        """Learn from the events since the last call, and return how many empty nodes to have."""

    def restart(self) -> None:
        """Forget the work in flight. It may be reported again, and is then not learned twice."""

    def describe(self) -> dict[str, Any]:
        """Return the fields of a status, leaving out those that are not known yet."""

    def dump(self) -> dict[str, Any]:
        """Return what was learned as plain JSON values."""
