"""What a decision returns, and what it remembers for the next."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct

from wattnap.core.energy.caps import Cap
from wattnap.core.framework.drain_history import DrainHistory
from wattnap.core.model.device import LONG_AGO, Phase
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.backoff import FitBackoff, PodGroupKey

if TYPE_CHECKING:
    from wattnap.core.forecast.strategies import Learned
    from wattnap.core.model.catalog import Cover

_BUSY = Why(Reason.BUSY, "its pods use too much of it to be moved")


class Order(Struct, frozen=True):
    awake: bool
    """Whether to be awake. For a node that is draining, that calls the drain off."""
    why: Why
    moves: frozenset[str] = frozenset()
    """The UIDs of the pods that may be evicted."""


class Booked(Struct, frozen=True):
    names: tuple[str, ...]
    short: Why | None = None
    """Why that is less than was asked for."""


@dataclass(slots=True)
class Plan:
    """An order is repeated in every plan until it is carried out or no longer holds."""

    orders: dict[str, Order] = field(default_factory=dict)
    reasons: dict[str, Why] = field(default_factory=dict)
    """Why nodes without an order stay as they are, where their views do not tell."""
    would_sleep: set[str] = field(default_factory=set)
    """The nodes that observed pools would put to sleep."""
    avoid: set[str] = field(default_factory=set)
    """Nodes that are or just were empty, to be used last lest a drain only swap two nodes."""
    homes: set[str] = field(default_factory=set)
    """Nodes that are to take the pods of a drain, and so must not be avoided."""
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

    def why(self, node: NodeView) -> Why:
        if why := self.reasons.get(node.name):
            return why
        if node.state.phase is Phase.AWAKE:
            return node.blocker or node.eviction_blocker or _BUSY
        return node.state.why


class Repack(Struct, frozen=True):
    """A move of pods onto a cheaper set of nodes, which takes many decisions to carry out."""

    sources: tuple[str, ...]
    homes: frozenset[str]
    targets: Mapping[str, str]
    """The home of each pod, by its UID."""
    began_at: float
    active_at: float
    """When it last made progress."""
    open_home: str = ""
    """The home whose pods are evicted now."""
    opened_at: float = LONG_AGO
    complete: bool = True
    """False once some of its sources have been left out."""


class Repacking(Struct, frozen=True):
    """The repack under way, or what the last search found and when the next one is due."""

    current: Repack | None = None
    failures: int = 0
    not_before: float = LONG_AGO
    ready_since: float | None = None
    """Since when the pods of any node have been free to move."""
    reasons: Mapping[str, Why] = {}
    searched: int | None = None
    """A fingerprint of the cluster at the last search."""
    searched_at: float = LONG_AGO
    turn: int = 0
    nodes_seen: int = 0
    """How far the searches since the cluster last changed have come through its nodes."""


class Memory(Struct, frozen=True):
    """Losing it only restarts the idle timers, the back-offs of pods and the learning."""

    quiet: Mapping[str, tuple[float, int]] = {}
    """For each empty or lightly used node, since when, and with how many pods."""
    backoffs: Mapping[PodGroupKey, FitBackoff] = {}
    filled_at: Mapping[str, float] = {}
    """When each node last ceased to be empty."""
    caps: Mapping[str, Cap] = {}
    learned: Mapping[str, "Learned"] = {}
    """For each pool whose strategy learns. Unlike the rest, the next decision changes it."""
    steady: Mapping[str, tuple[float, int]] = {}
    """For each node whose pods could be moved, when it last gained one, and how many it has."""
    cover: "Cover | None" = None
    waits: Mapping[str, tuple[float, float]] = {}
    """For each pending pod that reads data: since when it has waited, and has seemed to fit."""
    drains: DrainHistory = DrainHistory()
    homes: frozenset[str] = frozenset()
    """The nodes that the last plan moved pods to."""
    repacking: Repacking = Repacking()
