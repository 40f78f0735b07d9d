"""The user's settings as the core reads them: a PowerPool and its EnergyPolicy, in numbers."""

import math
import sys
from collections.abc import Mapping
from datetime import UTC, tzinfo
from enum import StrEnum

from msgspec import Struct

from wattnap.core.energy.rules import Rules
from wattnap.core.energy.tariffs import Tariffs
from wattnap.core.model.profile import Profile
from wattnap.core.model.rank import Placement
from wattnap.core.model.spare_room import SpareRoom
from wattnap.core.reasons import Why

UNLIMITED = sys.maxsize


class Strategy(StrEnum):
    """The method that decides how long empty nodes stay awake, and how many are spare."""

    NEVER = "Never"
    TIMEOUT = "Timeout"
    WDPM = "WDPM"
    ADAPTIVE = "Adaptive"


class DailyModel(Struct, frozen=True):
    """WDPM's settings, from a WorkloadModel."""

    history_days: int = 30
    period_seconds: float = 600
    outlier_alpha: float = 0.05


class Sleep(Struct, frozen=True):
    """A policy's settings for putting empty nodes to sleep."""

    strategy: Strategy = Strategy.TIMEOUT
    idle_seconds: float | None = None
    """None stands for each node's break-even time."""
    spare_nodes: int = 0
    min_awake_seconds: float = 0
    cycles_per_day: int | None = None
    target_wait_seconds: float = 30
    model: DailyModel = DailyModel()

    @property
    def learns(self) -> bool:
        """Whether the strategy needs the events of a Snapshot."""
        return self.strategy is Strategy.ADAPTIVE or self.strategy is Strategy.WDPM

    def timeout_seconds(self, profile: Profile) -> float:
        """Return how long a node may stay empty: the idle timeout, or else its break-even time."""
        return profile.break_even_seconds if self.idle_seconds is None else self.idle_seconds


class Drain(Struct, frozen=True):
    """A policy's settings for moving pods off nodes so that those can sleep."""

    max_utilization: float = 0.5
    evictions_per_hour: int = 60
    payback_seconds: float = 3600
    """The time in which a move to thriftier nodes has to pay for itself."""
    repacks: bool = False
    """Whether pods are moved onto the cheapest set of nodes that holds them, as under Standard."""
    spread_nodes: int = 2
    """The fewest nodes on which a drain leaves replicas that ask to be spread."""
    expendable_below: float = -math.inf
    """Pods of a lower priority wake no node, and a drain keeps no room for them."""


class Limits(Struct, frozen=True):
    """The bounds on one device's way down and up."""

    drain_seconds: float = 300
    boot_seconds: float | None = None
    shutdown_seconds: float | None = None
    """These two default to a multiple of the profile's times."""
    settle_seconds: float = 1
    """The pause after a cordon, in which a binding already under way can land."""
    allow_hard_power_off: bool = False
    require_test: bool = False
    late_shutdown_seconds: float = 3600
    """How long a shutdown may stay pending. systemd forces a stuck one after half of that."""


class Upkeep(Struct, frozen=True):
    """A pool's settings that protect the cluster: zone floors, the longest sleep, the brake."""

    min_per_zone: int = 0
    max_sleep_seconds: float = float("inf")
    brake_at: int = UNLIMITED


class PoolPolicy(Struct, frozen=True):
    """All the settings that apply to one pool."""

    sleep: Sleep = Sleep()
    drain: Drain = Drain()
    limits: Limits = Limits()
    upkeep: Upkeep = Upkeep()
    placement: Placement = Placement.ENERGY
    enforce: bool = True
    min_awake: int = 0
    max_sleeps: int = UNLIMITED
    max_wakes: int = UNLIMITED
    rules: Rules | None = None
    tariffs: Tariffs = Tariffs()
    zone: tzinfo = UTC
    startup_taints: tuple[str, ...] = ()
    """The prefixes of further taint keys that the pool's nodes lose soon after a boot."""
    paused: Why | None = None
    """Why nothing may go to sleep. Waking goes on."""
    spare_room: SpareRoom = SpareRoom()


Policy = Mapping[str, PoolPolicy]
"""By the pool's name. One decision covers all pools, so that a pod wakes a node in only one."""
