"""The EnergySchedules of a replay: all their values, and those that were published at a time."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from wattnap.api.v1alpha1.schedule import ScheduleSpec, to_signal
from wattnap.core.energy.extrapolation import DAY_SECONDS, HISTORY_DAYS
from wattnap.core.energy.signal import Signal
from wattnap.manifests.load import Resource

_WEEK_SECONDS = 7 * DAY_SECONDS
_PUBLISHED_AT = time(13)
_LAST_DATE = 2.5e11


@dataclass(frozen=True)
class PublishedSignal:
    """All values of a schedule, with the times at which they are published."""

    whole: Signal
    """In the log's time. Bills are worked out from this, and no decision sees it."""
    editions: Sequence[tuple[float, float]] = ()
    """When values were published, and up to what time. Without any, all are known at once."""

    def known(self, now: float) -> tuple[Signal, float]:
        """Return the values published by `now`, and the time of the next publication."""
        whole = self.whole
        if not self.editions:
            return whole, math.inf
        index = bisect_right(self.editions, (now, math.inf))
        until = self.editions[index - 1][1] if index else -math.inf
        pieces = whole.pieces(now - HISTORY_DAYS * DAY_SECONDS, until)
        following = self.editions[index][0] if index < len(self.editions) else math.inf
        return Signal.of(whole.kind, whole.unit, pieces, whole.time_zone), following


def day_ahead(
    signal: Signal, shift_seconds: float = 0, shifted_zone: str | None = None
) -> PublishedSignal:
    """Publish each day's values at 13:00 on the day before, in the signal's zone."""
    zone = ZoneInfo(signal.time_zone)
    first = datetime.fromtimestamp(signal.starts[0], zone).date()

    def moment(days: int, clock: time) -> float:
        return datetime.combine(first + timedelta(days), clock, zone).timestamp() + shift_seconds

    days = range(math.ceil((signal.ends[-1] - signal.starts[0]) / DAY_SECONDS) + 1)
    pieces = zip(signal.starts, signal.ends, signal.values, strict=True)
    moved = ((start + shift_seconds, end + shift_seconds, value) for start, end, value in pieces)
    return PublishedSignal(
        Signal.of(signal.kind, signal.unit, moved, shifted_zone or signal.time_zone),
        [(moment(day - 1, _PUBLISHED_AT), moment(day + 1, time())) for day in days],
    )


def shift_onto(signal: Signal, begin: float, time_zone: str) -> float:
    """Return the shift in seconds that lays the signal's first week under the log's.

    Weekday falls on weekday, and hour on hour.
    """
    offsets = [
        (datetime.fromtimestamp(at, ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds()
        for at, zone in ((signal.starts[0], signal.time_zone), (begin, time_zone))
    ]
    apart = offsets[0] - offsets[1]
    return apart + (begin - apart - signal.starts[0]) // _WEEK_SECONDS * _WEEK_SECONDS


def read_series(
    resources: Sequence[Resource],
    begin: float,
    end: float,
    time_zone: str,
    notes: list[str],
    *,
    shift: bool = False,
) -> Mapping[str, PublishedSignal]:
    """Return the values of each EnergySchedule for the replayed span, by name.

    With `shift`, the log is laid on a series that has no value for its dates.
    """
    found, apart = {}, 0.0
    for resource in resources:
        spec, name = resource.spec, resource.name
        if not isinstance(spec, ScheduleSpec):
            continue
        if spec.weekly:
            found[name] = PublishedSignal(
                to_signal(spec, begin - DAY_SECONDS, end + 5 * _WEEK_SECONDS)
            )
        elif spec.series:
            signal = to_signal(spec, -math.inf, math.inf)
            if shift and not any(signal.pieces(begin, end)):
                # The prices and the carbon intensities of one year have to stay in step.
                if not any(signal.pieces(begin - apart, end - apart)):
                    apart = shift_onto(signal, begin, time_zone)
                found[name] = day_ahead(
                    _around(signal, begin - apart, end - apart), apart, time_zone
                )
                day = _day(begin - apart, signal.time_zone)
                notes.append(f"The log is shifted to begin on {day} of the schedule {name}.")
            elif any(signal.pieces(begin, end)):
                found[name] = day_ahead(_around(signal, begin, end))
            else:
                found[name] = PublishedSignal(signal)
        else:
            notes.append(
                f"The schedule {name} is left out, and its rules follow their whenUnknown: "
                "only a series or a tariff is replayed."
            )
        if name in found and (gap := _shortfall(found[name].whole, begin, end)):
            notes.append(f"The schedule {name} {gap}.")
    return found


def _around(signal: Signal, begin: float, end: float) -> Signal:
    """Clip a signal to the replay's surroundings.

    A series may run for centuries, and each of its days is an edition.
    """
    near = list(signal.pieces(begin - HISTORY_DAYS * DAY_SECONDS, end + 5 * _WEEK_SECONDS))
    return Signal.of(signal.kind, signal.unit, near, signal.time_zone) if near else signal


def _shortfall(signal: Signal, begin: float, end: float) -> str | None:
    known = sum(until - since for since, until, _ in signal.pieces(begin, end))
    if not known:
        first, last = (_day(at, signal.time_zone) for at in (signal.starts[0], signal.ends[-1] - 1))
        return f"covers {first} to {last} and none of the log; --shift lays the log on it"
    if known < end - begin - 1:
        return (
            f"has no value for {(end - begin - known) / 3600:,.1f} h of the log. Nothing is billed "
            "by it then, and its rules follow their whenUnknown"
        )
    return None


def _day(at: float, time_zone: str) -> str:
    return f"{datetime.fromtimestamp(min(at, _LAST_DATE), ZoneInfo(time_zone)):%Y-%m-%d}"
