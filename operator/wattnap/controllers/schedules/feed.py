"""One EnergySchedule while the operator runs: its signal, its refreshes and its status.

A failed refresh changes no value. The values around now are kept in the status, so that a
restart while the source is down loses nothing either.
"""

import asyncio
import hashlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence

from wattnap.api.base.fields import seconds
from wattnap.api.base.status import epoch, timestamp
from wattnap.api.v1alpha1.schedule import Kept, ScheduleSpec, to_signal
from wattnap.api.v1alpha1.series import EARLIEST, pieces_of, runs_of
from wattnap.controllers.schedules.sources import Batch, Postponed
from wattnap.core.energy.extrapolation import HISTORY_DAYS
from wattnap.core.energy.signal import Piece, Signal, SignalKind
from wattnap.core.explain.rule_preview import held
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.rest import Json
from wattnap.signals.assemble import overlay

log = logging.getLogger(__name__)

_DAY = 86400
_PAST_SECONDS = HISTORY_DAYS * _DAY
_KEPT_AHEAD_SECONDS = 15 * _DAY
_WEEKLY_AHEAD_SECONDS = 63 * _DAY
# Enough for the lead-in, the look-ahead and a percentile's whole day.
_MARGIN_SECONDS = 3 * _DAY
_MAX_KEPT = 2000
_MAX_NOTES = 10
_LARGEST_VALUE = 1e18
_KEPT_VERSION = 1
_INLET_SECONDS = 2
_FIRST_RETRY_SECONDS = 15
# These change how a source is read, but not what it says.
_HOW = {"token", "interval", "timeout"}


class Feed:
    """The current values of one schedule, and the outcome of its last refresh."""

    def __init__(self, spec: ScheduleSpec, status: Json) -> None:
        self.spec = spec
        self.polled = not (spec.series or spec.weekly)
        self.tried = not self.polled
        self._failure: Why | None = None
        self._notes: Sequence[str] = ()
        self._pieces: Sequence[Piece] = ()
        self._refreshed_at = -math.inf
        self._day = math.nan
        self._kept: Json | None = None
        self._digest = _digest(spec) if self.polled else ""
        self._signal = self._polled(())
        if spec.series:
            self._signal = _bounded(to_signal(spec, -math.inf, math.inf))
        self._resume(status)

    def signal(self, now: float) -> Signal:
        """Return the schedule's signal, which is the same object until its values change."""
        if (day := now // _DAY * _DAY) != self._day:
            if self.spec.weekly:
                span = day - _PAST_SECONDS, day + _WEEKLY_AHEAD_SECONDS
                self._signal = _bounded(to_signal(self.spec, *span))
            self._day = day
            self._kept = self._to_keep(now)
        return self._signal

    def problem(self, now: float) -> Why | None:
        """Return why the schedule is not Ready: a failed refresh, or no value for now."""
        signal = self.signal(now)
        known = signal.at(now) is not None
        if self._failure:
            outcome = "the last good values are in use" if known else "the value now is unknown"
            return Why(self._failure.reason, f"{self._failure.message}; {outcome}")
        if known:
            return None
        if resumes := _written(signal.next_change(now)):
            return Why(Reason.NO_VALUE, f"it has no value until {resumes}")
        if signal.ends and signal.ends[-1] <= now:
            return Why(Reason.NO_VALUE, f"its values ended at {_written(signal.ends[-1])}")
        return Why(Reason.NO_VALUE, "it has no values" + ("" if self.tried else " yet"))

    def status(self, now: float) -> Json:
        """Return the schedule's status fields, with None for those to remove."""
        signal = self.signal(now)
        change, end = signal.next_change(now), signal.ends[-1] if signal.ends else math.inf
        # A weekly tariff has no end, but its signal does.
        endless = self.spec.weekly is not None
        if signal.sampled or (endless and change >= self._day + _WEEKLY_AHEAD_SECONDS):
            change = math.inf
        return {
            "source": self.spec.source,
            "value": signal.at(now),
            "nextChange": _written(change),
            "nextValue": signal.at(change),
            "knownUntil": None if endless else _written(end),
            "refreshedAt": _written(self._refreshed_at),
            "notes": list(self._notes[:_MAX_NOTES]) or None,
            "kept": self._kept,
        }

    async def run(
        self, read: Callable[[ScheduleSpec], Awaitable[Batch | Why]], on_change: Callable[[], None]
    ) -> None:
        """Refresh from the source at its interval until cancelled, and sooner after a failure."""
        source = self.spec.config_map or self.spec.http or self.spec.prometheus
        interval = max(seconds(source.interval), 1) if source else _INLET_SECONDS
        retry: float = _FIRST_RETRY_SECONDS
        while True:
            try:
                result = await read(self.spec)
            # What a provider sends must not be able to end the operator.
            except Exception as error:
                log.exception("reading a schedule's source")
                result = Why(Reason.REFRESH_FAILED, f"cannot read it: {type(error).__name__}")
            before = (self.tried, self._failure, self._signal)
            self.take(result, time.time())
            if before != (self.tried, self._failure, self._signal):
                on_change()
            pause = min(retry, interval) if self._failure else interval
            if isinstance(result, Postponed):
                pause = max(pause, result.seconds or interval)
            await asyncio.sleep(pause)
            retry = min(2 * retry, interval) if self._failure else _FIRST_RETRY_SECONDS

    def take(self, result: Batch | Why, now: float) -> None:
        """Take in the outcome of a refresh."""
        self.tried = True
        if isinstance(result, Why):
            self._failure = Why(result.reason, result.message)
            return
        pieces = result.pieces
        if self.spec.http:
            # Many providers serve only from now on, but a percentile needs the whole day.
            pieces = overlay(pieces, [old for old in self._pieces if old[1] > now - _PAST_SECONDS])
        try:
            self._hold(pieces)
        except ValueError as error:
            self._failure = Why(Reason.REFRESH_FAILED, str(error))
        else:
            self._failure, self._notes, self._refreshed_at = None, result.notes, now

    def _hold(self, pieces: Sequence[Piece]) -> None:
        if pieces != self._pieces:
            self._signal = _bounded(self._polled(pieces))
            self._pieces, self._day = pieces, math.nan

    def _polled(self, pieces: Sequence[Piece]) -> Signal:
        spec = self.spec
        kind = SignalKind(spec.type)
        return Signal.of(kind, spec.unit, pieces, spec.zone, sampled=spec.sampled)

    def _to_keep(self, now: float) -> Json | None:
        start, end = self._day - _PAST_SECONDS, self._day + _KEPT_AHEAD_SECONDS
        near = [piece for piece in self._pieces if piece[1] > start and piece[0] < end]
        # Where there are too many, the past gives way first.
        first = min(sum(piece[1] <= now for piece in near), max(len(near) - _MAX_KEPT, 0))
        series = runs_of(near[first : first + _MAX_KEPT])
        return (
            {"version": _KEPT_VERSION, "source": self._digest, "series": series} if near else None
        )

    def _resume(self, status: Json) -> None:
        try:
            kept = Kept.model_validate(status.get("kept"))
            if (kept.version, kept.source) == (_KEPT_VERSION, self._digest):
                self._hold(sorted(pieces_of(kept.series)))
                self._refreshed_at = epoch(status.get("refreshedAt"))
        except ValueError:
            self._hold(())


def _bounded(signal: Signal) -> Signal:
    """Refuse values that would overflow the running totals of every pool that they price."""
    if any(abs(value) > _LARGEST_VALUE for value in signal.values):
        raise ValueError(f"it has a value beyond {_LARGEST_VALUE:g}")
    return signal


def _written(time: float) -> str | None:
    # A very long staleAfter can end beyond the last year that a date can have.
    return timestamp(time, "seconds") if EARLIEST <= time < 2.5e11 else None


def _digest(spec: ScheduleSpec) -> str:
    exclude = dict.fromkeys(("config_map", "http", "prometheus"), _HOW)
    text = spec.model_dump_json(exclude=exclude, exclude_defaults=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def signal_over(spec: ScheduleSpec, status: Json, span: tuple[float, float], now: float) -> Signal:
    """Return a schedule's values around a span, from its spec or from what its status keeps."""
    if spec.series or spec.weekly:
        return to_signal(spec, span[0] - _MARGIN_SECONDS, span[1] + _MARGIN_SECONDS)
    return held(Feed(spec, status).signal(now), now)
