"""The state of a repack, as it is remembered from one decision to the next."""

from collections.abc import Mapping

from msgspec import Struct

from wattnap.core.framework.memory import Key
from wattnap.core.model.device import LONG_AGO
from wattnap.core.reasons import Why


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


REPACKING = Key("repacking", Repacking())
