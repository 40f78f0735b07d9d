"""Guesses the watts of a machine that has no PowerProfile, from its size and its labels.

docs/reference/estimate.md gives the origin of each figure.
"""

from dataclasses import replace

from wattnap.core.model.constraints import Labels, Resources
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile

# The idle and the busy watts of one GPU, by a part of its product name.
_GPUS = {
    ("H100", "H200", "B200"): (70, 700),
    ("A100",): (50, 400),
    ("V100",): (40, 300),
    ("T4", "L4", "A2"): (12, 70),
}
_OTHER_GPU = (25, 250)
_BOARD_WATTS = (3, 7)
_MOST_BOARD_CPUS = 8


def guess_profile(allocatable: Resources, labels: Labels) -> Profile:
    """Return a profile for a node of this size. It is not trusted, and its times are assumed."""
    cpus = max(allocatable.get("cpu", 0) / 1000, 1)
    idle, busy = 11 * cpus**0.42, 26 * cpus**0.59
    if labels.get("kubernetes.io/arch", "").startswith("arm") and cpus <= _MOST_BOARD_CPUS:
        idle, busy = _BOARD_WATTS
    words = set(labels.get("nvidia.com/gpu.product", "").split("-"))
    each = next((watts for names, watts in _GPUS.items() if words & set(names)), _OTHER_GPU)
    gpus = _gpus(allocatable, labels)
    return with_watts(idle + gpus * each[0], busy + gpus * each[1])


def with_watts(idle: float, busy: float) -> Profile:
    """Return the assumed profile for a machine with this draw."""
    return replace(
        ASSUMED_PROFILE,
        off_watts=round(min(ASSUMED_PROFILE.off_watts, idle / 4), 1),
        idle_watts=round(idle, 1),
        busy_watts=round(busy, 1),
        boot_watts=round(idle + (busy - idle) / 5, 1),
        shutdown_watts=round(idle, 1),
    )


def _gpus(allocatable: Resources, labels: Labels) -> int:
    """Time slicing and MIG change the allocatable number, so the label comes first."""
    stated = labels.get("nvidia.com/gpu.count", "")
    if stated.isascii() and stated.isdecimal():
        return int(stated)
    return sum(count for name, count in allocatable.items() if name.endswith("/gpu"))
