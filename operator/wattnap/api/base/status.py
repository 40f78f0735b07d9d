"""Reads and writes status: the Ready condition, and a device's stored state."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from wattnap.core.model.depths import Depth
from wattnap.core.model.device import LONG_AGO, DeviceState, PendingShutdown, Phase
from wattnap.core.model.dra import DraDevice
from wattnap.core.model.wake_test import WakeTest
from wattnap.core.reasons import Reason, Why

_FIRST = datetime(1, 1, 2, tzinfo=UTC).timestamp()
_LAST = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


def timestamp(time: float, precision: str = "microseconds") -> str | None:
    """Write seconds since the epoch as RFC 3339 in UTC, or return None for an infinite time.

    A time outside the years 1 to 9999, which RFC 3339 cannot hold, becomes the nearest one inside.
    """
    if not math.isfinite(time):
        return None
    time = min(max(time, _FIRST), _LAST)
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def epoch(text: str | None) -> float:
    """Parse RFC 3339 into seconds since the epoch. A missing time is LONG_AGO."""
    return datetime.fromisoformat(text).timestamp() if text else LONG_AGO


def ready_condition(status: Mapping[str, Any]) -> dict[str, Any]:
    """Return a status's Ready condition, or {} if it has none."""
    return next((c for c in status.get("conditions") or () if c["type"] == "Ready"), {})


def readiness(
    before: Mapping[str, Any], generation: int, problem: Why | None, now: float
) -> dict[str, Any]:
    """Return the fields of a status that say whether the resource is Ready."""
    old, verdict = ready_condition(before), str(problem is None)
    changed_at = old["lastTransitionTime"] if old.get("status") == verdict else None
    condition = {
        "type": "Ready",
        "status": verdict,
        "reason": problem.reason.value if problem else "Ready",
        "message": problem.message if problem else "",
        "observedGeneration": generation,
        "lastTransitionTime": changed_at or timestamp(now, "seconds"),
    }
    return {"observedGeneration": generation, "conditions": [condition]}


def store_state(state: DeviceState, why: Why) -> dict[str, Any]:
    """Return the status fields for a device's state, with None for those to remove."""
    return {
        "phase": state.phase.value,
        "reason": why.reason.value,
        "message": why.message,
        "since": timestamp(state.since),
        "wokeAt": timestamp(state.woke_at),
        "attempts": state.attempts or None,
        "commandedAt": timestamp(state.commanded_at),
        "failures": state.failures or None,
        "retryAt": timestamp(state.retry_at),
        "bootId": state.boot_id,
        "depth": None if state.depth is Depth.POWER_OFF else state.depth.value,
        "sleptSeconds": list(state.slept_seconds) or None,
        "test": msgspec.to_builtins(state.test) if state.test else None,
        "provenAddress": state.proven,
        "resources": dict(state.resources) or None,
        "fromDrivers": dict(state.from_drivers) or None,
        "draDevices": [_store_dra_device(each) for each in state.dra_devices] or None,
        "taints": None if state.taints is None else sorted(state.taints),
        "newTaints": sorted(state.new_taints) or None,
        "startupTaints": sorted(state.startup_taints) or None,
        "draining": sorted(state.draining) or None,
        "evictions": [{"time": timestamp(t), "pods": n} for t, n in state.evictions] or None,
        "shutdowns": [timestamp(time) for time in state.shutdowns] or None,
        "pendingShutdown": state.pending and _store_pending(state.pending),
    }


def _store_pending(pending: PendingShutdown) -> dict[str, Any]:
    return {
        "requests": pending.requests,
        "sentAt": timestamp(pending.sent_at),
        "lateSeconds": pending.late_seconds,
        "timeoutSeconds": pending.timeout_seconds,
    }


def _load_pending(stored: Mapping[str, Any]) -> PendingShutdown:
    seconds = stored["lateSeconds"], stored["timeoutSeconds"]
    return PendingShutdown(stored["requests"], epoch(stored["sentAt"]), *seconds)


def _store_dra_device(device: DraDevice) -> dict[str, Any]:
    fields = {"attributes": dict(device.attributes), "capacity": dict(device.capacity)}
    return {"driver": device.driver} | fields


def _load_dra_device(stored: Mapping[str, Any]) -> DraDevice:
    fields = (tuple(sorted(stored[key].items())) for key in ("attributes", "capacity"))
    return DraDevice(stored["driver"], *fields)


def load_state(status: Mapping[str, Any]) -> DeviceState | None:
    """Read a device's state from its status, or return None if none can be read."""
    try:
        # A reason that only a later release knows must not cost the rest of the state.
        reason = next((r for r in Reason if r == status.get("reason")), Reason.RUNNING)
        return DeviceState(
            phase=Phase(status["phase"]),
            why=Why(reason, status.get("message", "")),
            since=epoch(status.get("since")),
            woke_at=epoch(status.get("wokeAt")),
            attempts=status.get("attempts", 0),
            commanded_at=epoch(status.get("commandedAt")),
            failures=status.get("failures", 0),
            retry_at=epoch(status.get("retryAt")),
            boot_id=status.get("bootId"),
            depth=Depth(status.get("depth") or Depth.POWER_OFF),
            slept_seconds=tuple(status.get("sleptSeconds") or ()),
            test=msgspec.convert(status["test"], WakeTest) if status.get("test") else None,
            proven=status.get("provenAddress"),
            resources=tuple(sorted(status.get("resources", {}).items())),
            from_drivers=tuple(sorted(status.get("fromDrivers", {}).items())),
            dra_devices=tuple(map(_load_dra_device, status.get("draDevices", ()))),
            taints=None if status.get("taints") is None else frozenset(status["taints"]),
            new_taints=frozenset(status.get("newTaints", ())),
            startup_taints=frozenset(status.get("startupTaints", ())),
            draining=frozenset(status.get("draining", ())),
            evictions=tuple((epoch(e["time"]), e["pods"]) for e in status.get("evictions", ())),
            shutdowns=tuple(map(epoch, status.get("shutdowns", ()))),
            pending=_load_pending(each) if (each := status.get("pendingShutdown")) else None,
        )
    except (KeyError, ValueError):
        return None
