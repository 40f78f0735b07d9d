"""Notices when the scheduler disagrees with the core about where a pod fits.

The core cannot know every plugin and every constraint. If a pod stays pending beside nodes that
seem to fit it, those nodes are barred for it and one other is tried. If that was already the
result of a wake, the next try comes only after a back-off. The pods of one owner share a backoff,
so each further try costs one wake, however many replicas there are.

A node that was woken for a pod, and that once awake could not take it even if it were empty, is
barred in the same way.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.model.constraints import Needs

PodGroupKey = tuple[Needs, int, str | None]
"""Pods with the same needs and priority, and once they are backed off, the same owner."""

_FIRST_BACKOFF_SECONDS = 300
_LONGEST_BACKOFF_SECONDS = 6 * 3600


class FitBackoff(Struct, frozen=True):
    """The nodes that the scheduler has refused for a group of pods, and when to try another."""

    witness: str
    """The UID of the oldest of the pods. Once it has gone, the backoff is dropped."""
    fits_since: float = math.inf
    """Since when it has seemed to fit on a node that is awake."""
    barred: frozenset[str] = frozenset()
    woke: bool = False
    strikes: int = 0
    retry_at: float = -math.inf
    awaited: frozenset[str] = frozenset()
    """The nodes that are being woken for the pods."""

    def disappointed(self, nodes: frozenset[str], now: float) -> "FitBackoff":
        """Bar nodes that woke for the pods, and turned out unable to take them."""
        backoff = replace(
            self, barred=self.barred | nodes, awaited=self.awaited - nodes, woke=False
        )
        # One node may have lost a device. A second one points to something that all have.
        return backoff._backed_off(now) if self.barred else backoff

    def confirmed(self, seeming_homes: frozenset[str], now: float) -> "FitBackoff":
        """Bar the nodes that seem to fit the pods, which have stayed pending beside them."""
        backoff = replace(self, barred=self.barred | seeming_homes, fits_since=math.inf, woke=False)
        return backoff._backed_off(now) if self.woke else backoff

    def exhausted(self, now: float) -> "FitBackoff":
        """Lift the bars and back off, since every node was tried and the cause may pass."""
        return replace(self, barred=frozenset())._backed_off(now)

    def _backed_off(self, now: float) -> "FitBackoff":
        pause = min(_FIRST_BACKOFF_SECONDS * 2**self.strikes, _LONGEST_BACKOFF_SECONDS)
        return replace(self, strikes=self.strikes + 1, retry_at=now + pause)
