"""A pool's last day and its next: watts, prices, caps, bookings and the forecast."""

import math
from datetime import datetime
from functools import lru_cache

import msgspec

from wattnap.admin.cluster_scan import ClusterScan
from wattnap.api.base.status import epoch
from wattnap.api.v1alpha1.booking import BOOKING
from wattnap.api.v1alpha1.pool import POOL
from wattnap.api.v1alpha1.schedule import SCHEDULE, ScheduleSpec
from wattnap.controllers.schedules.feed import signal_over
from wattnap.controllers.state.inventory import parse
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.explain.rule_preview import periods
from wattnap.core.forecast.curve import SLOT_HOURS, SLOTS, Peak, is_weekend
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.reasons import Why
from wattnap.kube.client.rest import Json

_DAY_SECONDS = 86400
_SLOT_SECONDS = round(SLOT_HOURS * 3600)

Steps = list[tuple[float, float, float]]
"""Each has a start, an end and a value."""


def days_json(scan: ClusterScan, pool: str, now: float) -> Json:
    """Return the lines of the pool's charts. They move on once a minute."""
    now -= now % 60
    custom, policy = scan.cache.custom, scan.fleet.policy[pool]
    status, span = custom[POOL.name].items[pool].status, (now - _DAY_SECONDS, now + _DAY_SECONDS)
    stored = custom[SCHEDULE.name].items.values()
    signals = {
        each.metadata.name: signal
        for each in stored
        if (signal := _signal(msgspec.json.encode([each.spec, each.status]), now))
    }
    forecast = status.get("forecast") or {}
    return {
        "lastDay": [
            (epoch(each["start"]), each["watts"], each["watts"] + each["savedWatts"])
            for each in status.get("lastDay", ())
        ],
        "signals": [
            {"name": name, "unit": signals[name].unit, "steps": [*signals[name].pieces(*span)]}
            for kind in (SignalKind.PRICE, SignalKind.CARBON)
            if (name := policy.tariffs.schedule(kind, signals)) in signals
        ],
        "caps": _caps(policy, signals, (now, span[1]), status),
        "bookings": _bookings(scan, pool, span),
        "demand": _demand(forecast, policy, now),
        "forecast": {key: forecast.get(key) for key in ("strategy", "message", "spareNodes")},
    }


@lru_cache(maxsize=64)
def _signal(resource: bytes, now: float) -> Signal | None:
    spec, status = msgspec.json.decode(resource)
    try:
        valid = parse(ScheduleSpec, spec)
        span = now - _DAY_SECONDS, now + _DAY_SECONDS
        return None if isinstance(valid, Why) else signal_over(valid, status, span, now)
    except (ValueError, OverflowError):
        # The operator sets such a schedule aside, and the pool's condition says so.
        return None


def _caps(
    policy: PoolPolicy, signals: dict[str, Signal], span: tuple[float, float], status: Json
) -> list[Json]:
    found = periods(policy, signals, span, None, status.get("monthKwh", 0)) if policy.rules else []
    caps: list[Json] = []
    for each in (period for period in found if period.outlook.rules or period.outlook.in_wave):
        outlook = each.outlook
        cap = {"rules": outlook.rules, "nodes": outlook.max_nodes, "watts": outlook.max_watts}
        joins = caps and caps[-1]["end"] == each.start and caps[-1].items() >= cap.items()
        caps.append(cap | {"start": caps.pop()["start"] if joins else each.start, "end": each.end})
    return caps


def _bookings(scan: ClusterScan, pool: str, span: tuple[float, float]) -> list[Json]:
    found, watch = [], scan.cache.custom[BOOKING.name]
    for key, each in sorted(watch.items.items()):
        spec, status, made = each.spec, each.status, each.metadata.creation_timestamp
        if spec.get("pool") != pool or "endsAt" not in status or status.get("phase") == "Refused":
            continue
        with watch.aside.guard(each, "showing it"):
            start = made.timestamp() if made and "start" not in spec else epoch(spec["start"])
            end = epoch(status["endsAt"])
            if start < span[1] and span[0] < end:
                count = spec.get("nodes", len(spec.get("devices", ())))
                found.append({"name": key, "start": start, "end": end, "nodes": count})
    return found


def _demand(forecast: Json, policy: PoolPolicy, now: float) -> Steps:
    """Return the nodes that WDPM expects to be asked for in each half hour to come."""
    peaks = forecast.get("peaks") or ()
    starts = [int(peak["start"][:2]) + int(peak["start"][3:]) / 60 for peak in peaks]
    day = [0.0] * SLOTS
    for peak, start, following in zip(peaks, starts, starts[1:] + starts[:1], strict=True):
        shape = peak["shape"], peak["scaleHours"], peak["nodes"]
        curve = Peak(start, (following - start) % 24 or 24, *shape)
        for offset, nodes in enumerate(curve.slots() if min(shape) > 0 else ()):
            day[(round(start / SLOT_HOURS) + offset) % SLOTS] = nodes
    steps: Steps = []
    first = math.floor(now / _SLOT_SECONDS) * _SLOT_SECONDS
    for at in range(first, first + _DAY_SECONDS, _SLOT_SECONDS) if peaks else ():
        local = datetime.fromtimestamp(at, policy.zone)
        factor = forecast.get("weekendFactor", 1) if is_weekend(local.toordinal()) else 1
        nodes = day[int((local.hour + local.minute / 60) / SLOT_HOURS)]
        steps.append((at, at + _SLOT_SECONDS, round(factor * nodes, 2)))
    return steps
