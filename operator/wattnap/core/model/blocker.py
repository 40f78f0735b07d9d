"""A blocker is a cause for which a node may not sleep. A BlockerRule finds one kind of cause."""

import math
from collections.abc import Iterable
from typing import Protocol, TypeVar

from msgspec import Struct

from wattnap.core.reasons import Why

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


class Blocker(Struct, frozen=True):
    """A cause that keeps a node awake, with its fix, and whether a policy may waive it."""

    why: Why
    fix: str = ""
    """What would lift it. If this is empty, the general advice for its reason applies."""
    waivable: bool = False
    """Whether a rule in drain.pods with the action Evict lifts it."""
    forbids_cordon: bool = False
    """Whether the pod's node must not even be cordoned, as a cap would do to let pods finish."""
    until: float = math.inf
    """When it ends by itself."""


class BlockerRule(Protocol[T_contra]):
    """A function that returns a subject's blocker of one kind, or None."""

    def __call__(self, subject: T_contra, /) -> Blocker | None:
        """Return the blocker that this rule finds in a pod, a node or a device, if any."""


def first_reason(rules: Iterable[BlockerRule[T]], subject: T) -> Why | None:
    """Return the reason of the first rule that finds a blocker."""
    return next((found.why for rule in rules if (found := rule(subject))), None)
