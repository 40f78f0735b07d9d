"""Turns the specs that users write into the core's types."""

import math
from collections.abc import Collection
from zoneinfo import ZoneInfo

from wattnap.api.base.fields import LabelSelector, seconds, share
from wattnap.api.convert_sleep import to_sleep
from wattnap.api.v1alpha1.headroom import HeadroomSpec, to_spare_room
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import PoolSpec
from wattnap.api.v1alpha1.profile import ProfileSpec
from wattnap.api.v1alpha1.rules import to_ramp, to_rules
from wattnap.api.v1alpha1.workload import WorkloadSpec
from wattnap.core.energy.rules import Rules
from wattnap.core.energy.signal import SignalKind
from wattnap.core.energy.tariffs import Tariffs
from wattnap.core.model.constraints import Requirement, Selector
from wattnap.core.model.depths import Depth, Rest
from wattnap.core.model.policy import Drain, Limits, PoolPolicy, Upkeep
from wattnap.core.model.profile import Profile
from wattnap.core.model.rank import Placement


def to_profile(spec: ProfileSpec) -> Profile:
    """Convert a PowerProfile. Boot watts default to busy, and shutdown watts to idle."""
    return Profile(
        off_watts=spec.off_watts,
        idle_watts=spec.idle_watts,
        busy_watts=spec.busy_watts,
        boot_watts=spec.busy_watts if spec.boot_watts is None else spec.boot_watts,
        shutdown_watts=spec.idle_watts if spec.shutdown_watts is None else spec.shutdown_watts,
        boot_seconds=seconds(spec.boot_time),
        shutdown_seconds=seconds(spec.shutdown_time),
        curve=tuple(spec.load_curve) if spec.load_curve else None,
        speed=spec.speed,
    )


def to_rests(depths: Collection[str], profile: ProfileSpec | None) -> tuple[Rest, ...]:
    """Return the figures of a device's depths, and none for one that is only powered off.

    Raises ValueError if the profile lacks a depth.
    """
    rests = []
    for depth in (depth for depth in Depth if depth in depths):
        if depth is Depth.POWER_OFF:
            rests.append(Rest(depth))
        elif figures := getattr(profile, depth.lower(), None):
            rests.append(figures.to_rest(depth))
        else:
            raise ValueError(f"has {depth}, which needs a PowerProfile with `{depth.lower()}`")
    return () if set(depths) == {Depth.POWER_OFF} else tuple(rests)


def to_selector(selector: LabelSelector) -> Selector:
    """Convert a label selector to the core's requirements."""
    return (
        *(Requirement(key, "In", (value,)) for key, value in selector.match_labels.items()),
        *(Requirement(e.key, e.operator, tuple(e.values)) for e in selector.match_expressions),
    )


def to_pool_policy(
    pool: PoolSpec, policy: PolicySpec, nodes: int, model: WorkloadSpec | None = None
) -> PoolPolicy:
    """Combine a PowerPool and its EnergyPolicy into the core's PoolPolicy.

    `nodes` is the size of the pool, to which its percentages refer. `model` is the one that the
    policy names.
    """
    return PoolPolicy(
        sleep=to_sleep(policy.sleep, model),
        drain=Drain(
            max_utilization=policy.drain.max_utilization_percent / 100,
            evictions_per_hour=policy.drain.max_evictions_per_hour,
            payback_seconds=seconds(policy.drain.payback_time),
            repacks=policy.drain.preset == "Standard",
            spread_nodes=policy.drain.min_spread_nodes,
            expendable_below=policy.drain.expendable_below,
        ),
        limits=Limits(
            drain_seconds=seconds(pool.drain_timeout),
            boot_seconds=_optional_seconds(pool.boot_timeout),
            shutdown_seconds=_optional_seconds(pool.shutdown_timeout),
            late_shutdown_seconds=seconds(pool.late_shutdown_timeout or "1h"),
            allow_hard_power_off=pool.allow_hard_power_off,
            require_test=pool.require_test,
        ),
        placement=Placement(policy.placement),
        tariffs=Tariffs(policy.price_schedule, policy.carbon_schedule, SignalKind(policy.prefer)),
        zone=ZoneInfo(pool.time_zone),
        upkeep=Upkeep(
            min_per_zone=pool.min_awake_per_zone,
            max_sleep_seconds=seconds(pool.max_sleep_time),
            brake_at=max(_count(pool.brake_at, nodes), 3 if isinstance(pool.brake_at, str) else 1),
        ),
        spare_room=to_spare_room(pool.headroom or HeadroomSpec(), pool.time_zone),
        startup_taints=tuple(pool.startup_taints),
        enforce=pool.mode == "Enforce",
        min_awake=_count(pool.min_awake, nodes),
        max_sleeps=_count(pool.max_concurrent_sleeps, nodes),
        max_wakes=_count(pool.max_concurrent_wakes, nodes),
        rules=_rules(pool, policy, nodes) if policy.rules else None,
    )


def _rules(pool: PoolSpec, policy: PolicySpec, nodes: int) -> Rules:
    return Rules(
        to_rules(policy.rules, nodes),
        pool_size=nodes,
        time_zone=pool.time_zone,
        ramp=to_ramp(policy.ramp, nodes) if policy.ramp else None,
        look_ahead_seconds=min(seconds(policy.look_ahead), 86400),
        exempt_priority=math.inf if policy.exempt_priority is None else policy.exempt_priority,
    )


def _count(count: int | str, nodes: int) -> int:
    return math.ceil(share(count, nodes))


def _optional_seconds(duration: str | None) -> float | None:
    return None if duration is None else seconds(duration)
