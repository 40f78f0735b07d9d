"""Workload-driven dynamic power management (Liang, Xiao, Pang, Li and Ruan).

It totals the demand that arrives in each half hour, fits a curve to the past days at each
midnight, and keeps as many nodes spare as the curve expects to be asked for in the next period.
"""

import math
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Annotated, Any, Self

import msgspec

from wattnap.core.forecast.curve import SLOT_HOURS, SLOTS, Curve, fit_curve
from wattnap.core.framework.strategy import Advice, Situation, Time
from wattnap.core.model.job_events import Stage, WorkEvent
from wattnap.core.model.policy import DailyModel
from wattnap.core.reasons import Reason, Why

_NO_HISTORY = Why(
    Reason.NO_HISTORY, "WDPM has no whole day of demand to go by, so it waits for the idle timeout"
)
_FORECAST = Why(Reason.FORECAST, "the daily curve expects work for it in the next period")
_NEGLIGIBLE_NODES = 0.1
"""A gamma curve is never zero, so rounding every forecast up would keep a node all night."""
_MISSED_HOURS = 6

_Day = Annotated[
    list[Annotated[float, msgspec.Meta(ge=0, le=1e12)]],
    msgspec.Meta(min_length=SLOTS, max_length=SLOTS),
]
_Ordinal = Annotated[int, msgspec.Meta(ge=600_000, le=2_000_000)]


class _Stored(msgspec.Struct, rename="camel"):
    clock: Time | None
    days: list[tuple[_Ordinal, _Day]]
    partial: list[int]


class Wdpm:
    """The Learner of the WDPM strategy for one pool."""

    def __init__(self) -> None:
        self.curve: Curve | None = None
        self._days: dict[int, list[float]] = {}
        """By the ordinal of the local date. A day on which the operator never ran is absent."""
        self._partial: set[int] = set()
        """The days of which it missed much."""
        self._watching = False
        self._clock = self._counts_from = -math.inf
        self._fitted: tuple[int, DailyModel] | None = None
        self._whole_days = 0
        self._advice = Advice(requeue_time=-math.inf)
        self._advised: object = None

    def advise(self, events: Sequence[WorkEvent], situation: Situation) -> Advice:
        """Add the new arrivals to the day's totals, and return the spare nodes for this period."""
        policy, now = situation.policy, situation.now
        if not self._watching:
            self._begin(events, situation)
        for event in events:
            if event.stage is Stage.ARRIVED and event.time >= self._counts_from:
                day, hour = _local(event.time, policy.zone)
                self._totals(day)[int(hour / SLOT_HOURS)] += event.work.nodes
        self._clock = now
        if now >= self._advice.requeue_time or (policy.sleep.model, policy.zone) != self._advised:
            self._advised = policy.sleep.model, policy.zone
            self._advice = self._forecast(policy.sleep.model, policy.zone, now)
        return self._advice

    def _begin(self, events: Sequence[WorkEvent], situation: Situation) -> None:
        """Work out since when the events are complete, and which days were partly missed."""
        zone, now = situation.policy.zone, situation.now
        # Work that is found running is what happens to be left of its day, and so no sample of it.
        # Finished work shows that the events are a history.
        finished = {event.work.uid for event in events if event.stage is Stage.FINISHED}
        past = (e.time for e in events if e.stage is Stage.ARRIVED and e.work.uid in finished)
        start = min(next(past, now), now)
        self._watching, self._counts_from = True, start
        day, hour = _local(start, zone)
        if self._clock <= now:
            self._counts_from = max(start, math.nextafter(self._clock, math.inf))
        elif self._days and (ahead := max(self._days) - day) > 0:
            # A seed dated in the future goes back by whole weeks, which keeps its weekends.
            back = 7 * (ahead // 7 + 1)
            self._days = {each - back: totals for each, totals in self._days.items()}
            self._partial = {each - back for each in (*self._partial, day + ahead)}
        if start - self._clock > _MISSED_HOURS * 3600:
            if hour > _MISSED_HOURS:
                self._partial.add(day)
            if self._clock > -math.inf and _local(self._clock, zone)[1] < 24 - _MISSED_HOURS:
                self._partial.add(_local(self._clock, zone)[0])
        today = _local(now, zone)[0]
        for watched in range(max(day, today - situation.policy.sleep.model.history_days), today):
            self._totals(watched)

    def _totals(self, day: int) -> list[float]:
        if day not in self._days:
            self._days[day] = [0.0] * SLOTS
        return self._days[day]

    def _forecast(self, model: DailyModel, zone: tzinfo, now: float) -> Advice:
        period = model.period_seconds
        next_period = (now // period + 1) * period
        today = _local(now, zone)[0]
        self._totals(today)
        if self._fitted != (today, model):
            self._refit(today, model)
        if self.curve is None:
            return Advice(timing=_NO_HISTORY, requeue_time=next_period)
        demand = self.curve.demand(*_local(next_period, zone), period / 3600)
        nodes = math.ceil(demand - _NEGLIGIBLE_NODES)
        return Advice(nodes, nodes, _FORECAST, requeue_time=next_period)

    def _refit(self, today: int, model: DailyModel) -> None:
        # Counted in days watched, so that a seed from last year's trace is not thrown away.
        past = sorted(day for day in self._days if day < today)[-model.history_days :]
        self._days = {day: self._days[day] for day in (*past, today)}
        self._partial &= self._days.keys()
        whole = {day: self._days[day] for day in past if day not in self._partial}
        self.curve = fit_curve(whole, model.outlier_alpha)
        self._fitted, self._whole_days = (today, model), len(whole)

    def restart(self) -> None:
        """Begin to watch afresh at the next advice, and keep the past days."""
        self._watching, self._advised = False, None

    def describe(self) -> dict[str, Any]:
        """Return the status fields: the days of history, the fitted peaks and the spare nodes."""
        shown: dict[str, Any] = {"strategy": "WDPM", "historyDays": self._whole_days}
        if (curve := self.curve) is None:
            return shown | {"message": "No whole day of demand yet, so it acts as Timeout."}
        peaks = [
            {
                "start": f"{int(peak.start_hour):02}:{round(peak.start_hour % 1 * 60):02}",
                "shape": round(peak.shape, 3),
                "scaleHours": round(peak.scale_hours, 3),
                "nodes": round(peak.nodes, 2),
            }
            for peak in curve.peaks
        ]
        return shown | {
            "message": "It keeps nodes spare by the daily curve.",
            "peaks": peaks,
            "weekendFactor": round(curve.weekend_factor, 3),
            "errorPercent": round(100 * curve.error, 1),
            "burstsRemoved": curve.bursts,
            "spareNodes": self._advice.spare_nodes,
        }

    def dump(self) -> dict[str, Any]:
        """Return the half-hour totals of the past days as JSON values."""
        days = [(day, [round(x, 3) for x in totals]) for day, totals in sorted(self._days.items())]
        clock = self._clock if days else None
        stored: dict[str, Any] = msgspec.json.decode(
            msgspec.json.encode(_Stored(clock, days, sorted(self._partial)))
        )
        return stored

    @classmethod
    def load(cls, data: object) -> Self:
        """Restore a learner from the result of `dump`."""
        stored, learner = msgspec.convert(data, _Stored), cls()
        learner._days, learner._partial = dict(stored.days), set(stored.partial)
        if stored.clock is not None:
            learner._clock = stored.clock
        return learner


def _local(time: float, zone: tzinfo) -> tuple[int, float]:
    moment = datetime.fromtimestamp(time, zone)
    return moment.toordinal(), moment.hour + moment.minute / 60 + moment.second / 3600
