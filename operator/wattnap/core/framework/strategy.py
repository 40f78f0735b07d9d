"""The inputs and the answer of a sleep strategy, and the Learner protocol."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct

from wattnap.core.model.constraints import Needs, Resources
from wattnap.core.model.job_events import Work, WorkEvent
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.reasons import Reason, Why

Time = Annotated[float, Meta(ge=-1e10, le=1e11)]
"""A stored moment, within the years that a calendar can show."""

SPARE = Why(Reason.SPARE, "it is one of the policy's spareNodes")
IDLE_TIMEOUT = Why(Reason.IDLE_TIMEOUT, "it has not been quiet for the idle timeout yet")


class Spares(Struct, frozen=True):
    """How many empty nodes to wake up to, and how many to keep, among some of a pool's nodes."""

    nodes: frozenset[str]
    spare_nodes: int
    keep_nodes: int
    why: Why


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
    among: tuple[Spares, ...] = ()
    """Further spares, for the work that cannot run on every node."""


class Hardware(Struct, frozen=True):
    """A pool, taken as so many nodes of its mean profile."""

    nodes: int
    boot_seconds: float
    break_even_seconds: float


class Shape(Struct, frozen=True):
    """The nodes of a pool that some work can run on."""

    key: str
    """The same for all work that would be given the same nodes first. Empty for the pool's best."""
    hardware: Hardware
    """The count of all the nodes, with the mean profile of those that would be given first."""
    nodes: frozenset[str] | None = None
    """None stands for the whole pool."""
    size: Resources = {}
    idle_share: float = 1
    """These two are of the nodes that would be given first: their idle watts over the pool's."""


class ShapeFinder(Protocol):
    """Knows a pool's nodes, and so which of them some work can run on."""

    capacity: int

    def of(self, needs: Needs | None) -> Shape:
        """Return the shape of pods with these needs."""

    def nodes_filled(self, work: Work) -> float:
        """Return how many of the nodes that it would be given first the work fills."""


class Supply(Struct, frozen=True):
    """The usable nodes that neither run pods nor are wanted for pending ones."""

    ready: int
    """Those that are awake or booting."""
    free: int
    room: float = 0
    """What the nodes in use have left, in nodes."""
    half_empty: int = 0
    """How many of the nodes in use have half their room left."""


class Situation(Struct):
    """The state of a pool at the moment when its strategy is asked."""

    policy: PoolPolicy
    hardware: Hardware
    now: float
    short: bool = False
    """Whether pending pods are waiting for a node of the pool to wake."""
    supply: Callable[..., Supply] | None = None
    """Counts among all nodes, or those of a shape. That takes time, so it is done on demand."""
    shapes: ShapeFinder | None = None
    """A trace has no nodes, and so neither of these two."""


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
