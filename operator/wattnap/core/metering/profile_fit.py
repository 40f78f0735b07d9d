"""The figures learned of one machine, and the Profile that follows from them.

What is learned does not depend on the profile, so editing the profile loses nothing.
"""

from collections.abc import Sequence
from enum import StrEnum
from statistics import median

from msgspec import Struct

from wattnap.core.metering.power_curve import CurveEvidence, fit_curve
from wattnap.core.model.profile import CURVE_POINTS, Profile

BOOTS_KEPT = 5
LEAST_READINGS = 10

_LEAST_TASKS = 10
_TRUSTED_SPAN = 0.25
_NOTABLE_WATTS = 0.02
_NOTABLE_BOOT = 0.1
_NOTABLE_TASKS = 0.15
# An idle machine gets to 10, 80 and 640 readings. Those three writes are all that it ever needs.
_NOTABLE_GROWTH = 8


class LoadSource(StrEnum):
    """The source of a node's load: the metrics API, or its pods' requests."""

    METRICS = "Metrics"
    REQUESTS = "Requests"


class Tasks(Struct, frozen=True):
    """Fading sums over the time in which the machine had pods."""

    finished: float = 0
    seconds: float = 0
    joules: float = 0


class LearnedProfile(Struct, frozen=True):
    """The readings, boots and finished tasks of one machine, apart from any profile."""

    evidence: CurveEvidence = CurveEvidence()
    source: LoadSource = LoadSource.REQUESTS
    """What the evidence's loads are."""
    boot_seconds: tuple[float, ...] = ()
    boot_watts: tuple[float, ...] = ()
    tasks: Tasks = Tasks()

    @property
    def has_curve(self) -> bool:
        """Whether there are enough readings to fit a load curve."""
        # Fading takes a little off each reading.
        return self.evidence.weight > LEAST_READINGS - 0.5


def learned_profile(prior: Profile, learned: LearnedProfile) -> Profile:
    """Return the prior, with each figure that has enough evidence replaced by the learned one."""
    curve = fit_curve(learned.evidence, prior) if learned.has_curve else prior.curve
    idle_watts, busy_watts = (
        (curve[0], curve[-1]) if curve else (prior.idle_watts, prior.busy_watts)
    )
    scale = idle_watts / prior.idle_watts
    known = learned.evidence.known_loads if learned.has_curve else []
    tasks = learned.tasks
    counted = tasks.finished >= _LEAST_TASKS and tasks.seconds > 0 and tasks.joules > 0
    return Profile(
        # It has to stay below the idle draw, which may be far from an assumed profile's.
        off_watts=prior.off_watts * (1 if prior.off_watts < idle_watts / 2 else min(scale, 1)),
        idle_watts=idle_watts,
        busy_watts=busy_watts,
        boot_watts=_typical(learned.boot_watts, prior.boot_watts * scale),
        shutdown_watts=prior.shutdown_watts * scale,
        boot_seconds=_typical(learned.boot_seconds, prior.boot_seconds),
        shutdown_seconds=prior.shutdown_seconds,
        curve=curve,
        speed=prior.speed,
        trusted=prior.trusted or bool(known and known[-1] - known[0] >= _TRUSTED_SPAN),
        joules_per_task=tasks.joules / tasks.finished if counted else None,
        tasks_per_second=tasks.finished / tasks.seconds if counted else None,
    )


def is_news(prior: Profile, issued: LearnedProfile, latest: LearnedProfile) -> bool:
    """Return whether enough has changed to be worth new views and a write to the cluster."""
    old, new = learned_profile(prior, issued), learned_profile(prior, latest)
    loads = [step / (CURVE_POINTS - 1) for step in range(CURVE_POINTS)]
    had = issued.evidence if issued.source is latest.source else CurveEvidence()
    grown = latest.evidence.weight >= _NOTABLE_GROWTH * had.weight
    widened = len(latest.evidence.known_loads) > len(had.known_loads)
    return (
        (latest.has_curve and (grown or widened))
        or bool(latest.boot_seconds) != bool(issued.boot_seconds)
        or new.trusted != old.trusted
        or any(_moved(old.watts_at(load), new.watts_at(load), _NOTABLE_WATTS) for load in loads)
        or _moved(old.boot_seconds, new.boot_seconds, _NOTABLE_BOOT)
        or _moved(old.boot_watts, new.boot_watts, _NOTABLE_BOOT)
        or _moved(old.joules_per_task, new.joules_per_task, _NOTABLE_TASKS)
        or _moved(old.tasks_per_second, new.tasks_per_second, _NOTABLE_TASKS)
    )


def _typical(samples: Sequence[float], prior: float) -> float:
    """Return the median. The prior has a vote until enough samples can outvote a freak."""
    return median(samples if len(samples) >= 3 else (*samples, prior))


def _moved(old: float | None, new: float | None, share: float) -> bool:
    return old != new if old is None or new is None else abs(new - old) > share * old
