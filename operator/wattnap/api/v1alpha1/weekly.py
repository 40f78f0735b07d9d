"""A tariff that repeats each week, by the wall clock of a time zone.

An hour that the clocks repeat has its value twice, and one that they skip has none.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, field_validator

from wattnap.api.base.model import Model
from wattnap.core.energy.signal import Piece

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_DAYS: tuple[Day, ...] = get_args(Day)
_DAY = 86400
_WEEK = 7 * _DAY
_FIRST_MONDAY = 4 * _DAY
_CLOCK = "([01]?[0-9]|2[0-3]):[0-5][0-9]"


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def known_zone(name: str) -> str:
    """Return the name, or raise ValueError unless it is that of an IANA time zone."""
    if name == "UTC" or _zones().get(name.lower()) == name:
        return name
    city = name.rpartition("/")[2].lower().replace(" ", "_")
    near = sorted(zone for key, zone in _zones().items() if key.rpartition("/")[2] == city)
    hint = f"; did you mean {near[0]}?" if near else ", such as Europe/Berlin or UTC"
    raise ValueError(f"{name!r} is not an IANA time zone{hint}")


Zone = Annotated[str, Field(max_length=64), AfterValidator(known_zone)]


class Window(Model):
    """A span of the day, on some days of the week."""

    days: list[Day] = Field([], max_length=7, description="The days it begins on. By default all.")
    from_: str = Field(alias="from", pattern=f"^{_CLOCK}$", description='Its start, as "08:00".')
    to: str = Field(
        pattern=f"^({_CLOCK}|24:00)$",
        description="Its end, which is on the next day unless it is after the start.",
    )


class Period(Window):
    """A window of the week in which a tariff has one value."""

    value: float = Field(description="The value in this period.")


class WeeklySpec(Model):
    """A weekly tariff: a default value, and periods that differ from it."""

    time_zone: Zone = Field(description="The IANA zone of its clock times, as Europe/Paris.")
    default: float | None = Field(
        None, description="The value outside the periods. Without one, it is unknown there."
    )
    periods: list[Period] = Field([], max_length=336, description="They must not overlap.")

    @field_validator("periods")
    @classmethod
    def _apart(cls, periods: list[Period]) -> list[Period]:
        for (_, end, first), (start, _, second) in pairwise(_spans(periods)):
            if start < end:
                day, minutes = _DAYS[start // _DAY], start % _DAY // 60
                when = f"{day} {minutes // 60:02}:{minutes % 60:02}"
                raise ValueError(f"[{first}] and [{second}] overlap on {when}")
        return periods

    def pieces(self, start: float, end: float) -> Iterator[Piece]:
        """Yield the tariff's values between two times."""
        return _repeated(list(self._week()), self.time_zone, start, end)

    def _week(self) -> Iterator[Piece]:
        covered = 0
        for start, end, index in _spans(self.periods):
            if self.default is not None and covered < start:
                yield covered, start, self.default
            yield start, end, self.periods[index].value
            covered = end
        if self.default is not None and covered < _WEEK:
            yield covered, _WEEK, self.default


def open_times(
    windows: Sequence[Window], zone: str, start: float, end: float
) -> list[tuple[float, float]]:
    """Return the times between `start` and `end` that lie in any of the windows, in order.

    Windows may overlap. Those that overlap or touch are joined.
    """
    week = [(since, until, 1.0) for since, until, _ in _spans(windows)]
    joined: list[tuple[float, float]] = []
    for since, until, _ in sorted(_repeated(week, zone, start, end)):
        if joined and since <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], until)
        else:
            joined.append((since, until))
    return joined


def _repeated(week: Sequence[Piece], zone: str, start: float, end: float) -> Iterator[Piece]:
    for begins, ends, offset in _stretches(ZoneInfo(zone), start, end):
        monday = math.floor((begins + offset - _FIRST_MONDAY) / _WEEK) * _WEEK
        for origin in range(monday + _FIRST_MONDAY - offset, math.ceil(ends), _WEEK):
            for since, until, value in week:
                if origin + until > begins and origin + since < ends:
                    yield max(origin + since, begins), min(origin + until, ends), value


def _spans(periods: Sequence[Window]) -> list[tuple[int, int, int]]:
    """Each start and end in seconds from Monday's midnight, with the period's index."""
    spans = []
    for index, period in enumerate(periods):
        since = _clock_seconds(period.from_)
        length = (_clock_seconds(period.to) - since) % _DAY or _DAY
        for day in set(period.days or _DAYS):
            start = _DAYS.index(day) * _DAY + since
            spans.append((start, min(start + length, _WEEK), index))
            if start + length > _WEEK:
                spans.append((0, start + length - _WEEK, index))
    return sorted(spans)


def _clock_seconds(clock: str) -> int:
    hours, minutes = clock.split(":")
    return int(hours) * 3600 + int(minutes) * 60


def _stretches(zone: ZoneInfo, start: float, end: float) -> Iterator[tuple[float, float, int]]:
    """Yield the times between changes of the clocks, each with its offset from UTC."""

    def offset(t: float) -> int:
        shift = datetime.fromtimestamp(t, zone).utcoffset()
        return round(shift.total_seconds()) if shift else 0

    for day in range(math.floor(start), math.ceil(end), _DAY):
        low, high = day, day + _DAY
        if offset(low) != offset(high):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == offset(low) else (low, middle)
            if high < end:
                yield start, high, offset(low)
                start = high
    if start < end:
        yield start, end, offset(start)
