"""A series as a resource holds it: runs of evenly spaced values."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from wattnap.api.base.fields import Duration, duration_text, is_positive, seconds
from wattnap.api.base.model import Model
from wattnap.api.base.status import timestamp
from wattnap.core.energy.signal import Piece

MAX_RUNS = 5000
MAX_VALUES = 200_000
EARLIEST = -62_135_596_800
"""The start of the year 1 in UTC, before which no date can be written."""
_LATEST = 253_402_000_000  # Late in the year 9999, beyond which no date can be written.
_INSTANT = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$"
)


def _check_instant(text: str) -> str:
    datetime.fromisoformat(text)
    return text


Instant = Annotated[
    str,
    Field(max_length=40, pattern=_INSTANT, json_schema_extra={"format": "date-time"}),
    AfterValidator(_check_instant),
]


class Run(Model):
    """A run of values that begins at `start`, one for each `step`."""

    start: Instant = Field(description="When the first value begins, as 2026-01-01T00:00:00Z.")
    step: Duration = Field(description="How long each value lasts.")
    values: list[float] = Field(min_length=1, max_length=MAX_VALUES, description="In order.")

    checks = (is_positive("step"),)

    @property
    def span(self) -> tuple[float, float]:
        """The start of the first value and the end of the last, in seconds since the epoch."""
        start = datetime.fromisoformat(self.start).timestamp()
        return start, start + len(self.values) * seconds(self.step)


def _check_apart(runs: list[Run]) -> list[Run]:
    spans = sorted((run.span, index) for index, run in enumerate(runs))
    for ((_, end), first), ((start, _), second) in pairwise(spans):
        if start < end:
            raise ValueError(f"[{first}] and [{second}] overlap at {runs[second].start}")
    for (start, end), index in spans:
        if start < EARLIEST:
            raise ValueError(f"[{index}] starts before the year 1")
        if end > _LATEST:
            raise ValueError(f"[{index}] ends after the year 9999")
    return runs


Series = Annotated[list[Run], Field(max_length=MAX_RUNS), AfterValidator(_check_apart)]


def pieces_of(
    runs: Iterable[Run], start: float = -math.inf, end: float = math.inf
) -> Iterator[Piece]:
    """Yield each value of the runs between two times, clipped to them."""
    for run in runs:
        origin, step = run.span[0], seconds(run.step)
        for index in range(int(max(start - origin, 0) // step), len(run.values)):
            begins = max(origin + index * step, start)
            if begins >= end:
                break
            yield begins, min(origin + (index + 1) * step, end), run.values[index]


def runs_of(pieces: Iterable[Piece]) -> list[dict[str, Any]]:
    """Turn ordered pieces into runs as a manifest has them.

    A gap or another step begins a new run.
    """
    runs: list[dict[str, Any]] = []
    last_end, step = math.nan, math.nan
    for start, end, value in pieces:
        if start != last_end or end - start != step:
            step = end - start
            since = timestamp(start, "seconds")
            runs.append({"start": since, "step": duration_text(step), "values": []})
        runs[-1]["values"].append(int(value) if value % 1 == 0 and abs(value) < 1e15 else value)
        last_end = end
    return runs
