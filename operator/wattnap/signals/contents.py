"""The values that every format's reader takes and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wattnap.core.energy.signal import SignalKind


class FileError(Exception):
    """The file cannot be read for certain. The message begins with the line or field, if any."""


@dataclass(frozen=True)
class Request:
    """The user's options for reading a file, and the notes that reading it leaves for them."""

    kind: SignalKind
    column: str | None = None
    time_zone: str | None = None
    resolution_seconds: float | None = None
    date_order: Literal["DayFirst", "MonthFirst"] | None = None
    decimal_mark: Literal["Point", "Comma"] | None = None
    unit: str | None = None
    option: Callable[[str], str] = "--{}".format
    """How this user spells an option such as `time-zone`: as a flag, or as a field."""
    times_are: Literal["Start", "End"] | None = None
    start_column: str | None = None
    end_column: str | None = None
    records: str | None = None
    """The path of a JSON document's list of records."""
    notes: list[str] = field(default_factory=list)
    zones: set[str] = field(default_factory=set)
    """Those in which times without an offset were read."""


class SeriesPoint(NamedTuple):
    """One value with its period, and its place in the file for messages."""

    place: str
    start: float
    end: float | None
    """None if it follows from the neighbours."""
    value: float | None


@dataclass(frozen=True)
class Series:
    """One series that a file offers. Its points are read only if it is chosen."""

    title: str
    unit: str
    """Empty if the file does not say."""
    points: Callable[[], Sequence[SeriesPoint]]
    """Called only for the chosen series, so that a fault in another column costs nothing."""
    subject: str = ""
    """Series of one subject are versions of each other: the finest wins, and then the first."""
    step_seconds: float | None = None
    kind: SignalKind | None = None
    """What it measures, if its unit does not tell."""
    aside: bool = False
    """Not what the file is about: read only if it is asked for or alone."""


@dataclass(frozen=True)
class Contents:
    """A recognised file: the name of its format, its series, and the zone of its days."""

    format: str
    series: Sequence[Series]
    day_zone: str | None = None
    """The zone in which the provider counts days."""


def shown(text: object) -> str:
    """Quote text from a file for a message, cut to 80 characters."""
    return repr(text if len(text := str(text)) <= 80 else text[:77] + "...")
