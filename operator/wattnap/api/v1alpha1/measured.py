"""The status fields for what was measured of machines, and how a fit is stored in them."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from wattnap.api.base.model import Model
from wattnap.core.metering.power_curve import CurveEvidence, Point
from wattnap.core.metering.profile_fit import LearnedProfile, LoadSource, Tasks, learned_profile
from wattnap.core.model.profile import CURVE_POINTS, Profile

VERSION = 1


class Figures(Model):
    """The measured load curve, boot and task figures that devices and profiles both show."""

    # A later release may add fields without changing the version.
    model_config = ConfigDict(extra="ignore")

    load_curve: list[float] | None = Field(None, description="The draw at 0%, 10%, ... 100% load.")
    boot_seconds: float | None = Field(None, description="From power-on until the node is Ready.")
    boot_joules: float | None = Field(None, description="The energy of one boot.")
    joules_per_task: float | None = Field(None, description="The energy for each pod finished.")
    tasks_per_second: float | None = Field(None, description="Pods finished, while it has any.")


class Measured(Figures):
    """The medians of the figures of a profile's devices."""

    devices: int = Field(description="How many devices have been measured.")


class StoredPoint(Model):
    """The mean of a device's readings near one load."""

    load: float = Field(description="The mean load, from 0 to 1.")
    watts: float = Field(description="The mean reading.")
    weight: float = Field(description="How many readings it counts for.")


class StoredFit(Figures):
    """A device's figures, with the evidence from which learning goes on after a restart."""

    version: int = Field(description="The layout of these fields.")
    updated_at: str = Field(description="When the fit last moved enough to be stored.")
    load_source: str = Field(description="Metrics, or without a metrics API, Requests.")
    points: list[StoredPoint] = Field([], description="The readings, pooled by load.")
    spread: float = Field(description="The mean relative error of a reading.")
    recent_boot_seconds: list[float] = Field([], description="The lengths of the last boots.")
    recent_boot_watts: list[float] = Field([], description="Their mean draws.")
    tasks: float = Field(0, description="Pods finished. Older ones count for less.")
    task_seconds: float = Field(0, description="The time that they took, faded alike.")
    task_joules: float = Field(0, description="The energy in that time, faded alike.")


def store_fit(prior: Profile, learned: LearnedProfile, updated_at: str | None) -> dict[str, Any]:
    """Return a fit as the status field for a merge patch, with None for what is not known."""
    profile, evidence = learned_profile(prior, learned), learned.evidence
    boot_joules = profile.boot_watts * profile.boot_seconds
    return {
        "version": VERSION,
        "updatedAt": updated_at,
        "loadSource": learned.source.value,
        "loadCurve": _short(profile.curve or ()) if learned.has_curve else None,
        "bootSeconds": _brief(profile.boot_seconds) if learned.boot_seconds else None,
        "bootJoules": _brief(boot_joules) if learned.boot_watts else None,
        "joulesPerTask": profile.joules_per_task and _brief(profile.joules_per_task),
        "tasksPerSecond": profile.tasks_per_second and _brief(profile.tasks_per_second),
        "points": [
            {"load": _brief(point.load), "watts": _brief(point.watts), "weight": weight}
            for point in evidence.points
            if (weight := round(point.weight, 2))
        ],
        "spread": _brief(evidence.spread),
        "recentBootSeconds": _short(learned.boot_seconds),
        "recentBootWatts": _short(learned.boot_watts),
        "tasks": _brief(learned.tasks.finished),
        "taskSeconds": _brief(learned.tasks.seconds),
        "taskJoules": _brief(learned.tasks.joules),
    }


def load_fit(stored: Mapping[str, Any] | None) -> LearnedProfile:
    """Read a stored fit. One that is unreadable or of another version is learned anew."""
    try:
        fit = StoredFit.model_validate(dict(stored or {}))
        source = LoadSource(fit.load_source)
    except (ValidationError, ValueError):
        return LearnedProfile()
    sizes = [n for point in fit.points for n in (point.watts, point.weight)]
    sizes += fit.recent_boot_seconds + fit.recent_boot_watts
    sums = (fit.tasks, fit.task_seconds, fit.task_joules)
    if (
        fit.version != VERSION
        or not all(1e-3 <= size <= 1e6 for size in sizes)
        or not all(0 <= point.load <= 1 for point in fit.points)
        or min(fit.spread, *sums) < 0
    ):
        return LearnedProfile()
    points = [Point()] * CURVE_POINTS
    for point in fit.points:
        points[round(point.load * (CURVE_POINTS - 1))] = Point(
            point.load, point.watts, point.weight
        )
    return LearnedProfile(
        CurveEvidence(tuple(points), fit.spread),
        source,
        tuple(fit.recent_boot_seconds),
        tuple(fit.recent_boot_watts),
        Tasks(*sums),
    )


def summarize(fits: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Return the medians of some devices' stored fits, for their profile's status."""
    if not fits:
        return None
    curves = [fit["loadCurve"] for fit in fits if fit.get("loadCurve")]
    result: dict[str, Any] = {
        "devices": len(fits),
        "loadCurve": _short([median(watts) for watts in zip(*curves, strict=False)]) or None,
    }
    for key in ("bootSeconds", "bootJoules", "joulesPerTask", "tasksPerSecond"):
        values = [fit[key] for fit in fits if fit.get(key)]
        result[key] = _brief(median(values)) if values else None
    return result


def _brief(number: float) -> float:
    return float(f"{number:.4g}")


def _short(numbers: Sequence[float]) -> list[float]:
    return [_brief(number) for number in numbers]
