"""Work as the forecasts see it. The operator and the replay report it in the same terms."""

from enum import Enum, auto

from msgspec import Struct

from wattnap.core.model.constraints import Needs


class Work(Struct, frozen=True):
    """Pods that were submitted together: a job of a log, a Job, or one step of a scale-up."""

    uid: str
    user: str
    """Live, the namespace."""
    pool: str
    nodes: float
    """How many of the pool's nodes it fills. A small job fills part of one."""
    submitted_at: float
    requested_seconds: float | None = None
    needs: Needs | None = None
    """Those of most of its pods, if they are known."""
    pods: int = 1


class Stage(Enum):
    """The point that a piece of work has reached."""

    QUEUED = auto()
    """It is known, but may not run yet: a suspended Job, or gated pods. Not all work is."""
    ARRIVED = auto()
    """It wants nodes now."""
    STARTED = auto()
    FINISHED = auto()
    """It ended, or was withdrawn at any stage."""


class WorkEvent(Struct, frozen=True):
    """The news that a piece of work reached a stage at a time."""

    time: float
    stage: Stage
    work: Work
