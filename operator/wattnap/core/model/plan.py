"""The result of a decision: an order for each device that is to change, and the reasons."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct

from wattnap.core.energy.caps import Cap
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why

if TYPE_CHECKING:
    from wattnap.core.model.catalog import Cover

_BUSY = Why(Reason.BUSY, "its pods use too much of it to be moved")


class Order(Struct, frozen=True):
    """The instruction that a device be awake or asleep, with the reason."""

    awake: bool
    """Whether to be awake. For a node that is draining, that calls the drain off."""
    why: Why
    moves: frozenset[str] = frozenset()
    """The UIDs of the pods that may be evicted."""


class Booked(Struct, frozen=True):
    """The devices that a booking was given, and why there are too few, if there are."""

    names: tuple[str, ...]
    short: Why | None = None
    """Why that is less than was asked for."""


class GangPlan(Struct, frozen=True):
    """The nodes that a gang is to use, or why it gets none."""

    why: Why
    nodes: frozenset[str] = frozenset()
    domain: str | None = None
    """Their value of the topology's label."""
    ready: bool = False
    ready_at: float = math.inf
    """When the last of the nodes should be ready, unless they all are."""
    awaits_pods: bool = False
    """It needs the room of pods that are still terminating."""


@dataclass(slots=True)
class Plan:
    """The result of one decision: orders, reasons, and how to steer pods.

    An order is repeated in every plan until it is carried out or no longer holds.
    """

    orders: dict[str, Order] = field(default_factory=dict)
    reasons: dict[str, Why] = field(default_factory=dict)
    """Why nodes without an order stay as they are, where their views do not tell."""
    would_sleep: set[str] = field(default_factory=set)
    """The nodes that observed pools would put to sleep."""
    avoid: set[str] = field(default_factory=set)
    """Nodes that are or just were empty, to be used last lest a drain only swap two nodes."""
    homes: set[str] = field(default_factory=set)
    """Nodes that are to take the pods of a drain, and so must not be avoided."""
    targets: dict[str, str] = field(default_factory=dict)
    """For the UID of a pod that a drain moves, the node on which it was shown to fit."""
    closed: set[str] = field(default_factory=set)
    """Nodes that must take no pods while others are moved, because they are to sleep too."""
    evict_now: dict[str, frozenset[str]] = field(default_factory=dict)
    """For each drain that moves its pods a few at a time, the UIDs whose turn it is."""
    unserved: dict[str, Why] = field(default_factory=dict)
    """Unschedulable pods for which nothing is woken, by namespace/name."""
    booked: dict[str, Booked] = field(default_factory=dict)
    """For each booking that has begun, or is about to."""
    caps: dict[str, Cap] = field(default_factory=dict)
    """For each pool that has rules."""
    cover: "Cover | None" = None
    """The holders that keep the Datasets' replicas awake."""
    awaiting: set[str] = field(default_factory=set)
    """Under Locality, the UIDs of the pods for which a holder of their data is on its way."""
    remote: set[str] = field(default_factory=set)
    """Those that are not to wait for one."""
    barred: set[str] = field(default_factory=set)
    """Under Locality, the sleepers that a cap keeps from waking."""
    requeue_time: float = math.inf
    """When the plan could change though the snapshot does not."""
    gangs: dict[str, GangPlan] = field(default_factory=dict)
    """For each gang, by its name."""

    def why(self, node: NodeView) -> Why:
        """Return the reason to show for the node's present state."""
        if why := self.reasons.get(node.name):
            return why
        if node.state.phase is Phase.AWAKE:
            return node.blocker or node.eviction_blocker or _BUSY
        return node.state.why
