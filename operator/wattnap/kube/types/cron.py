"""Works out when a CronJob fires.

Kubernetes reads schedules with robfig/cron, and cronsim follows Debian's cron, so a schedule is
translated where the two differ. It is taken to be valid, as the API server has checked it.
"""

import math
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3}
_AMOUNT = re.compile(r"(?<![\d.])(\d++\.?\d*+|\.\d++)(h|ms|m|s)")
_LONGEST_TEXT = 1000
"""More than it takes to list every value of every field. The API server sets no limit."""
_LONGEST_PERIOD = 2**63 / 1e9


def next_time(schedule: str, zone: str | None, after: float, anchor: float = 0) -> float:
    """Return the first firing later than `after`, or infinity. `@every` counts from `anchor`.

    Raises ValueError for a schedule or a zone that it cannot read.
    """
    if len(schedule) > _LONGEST_TEXT:
        raise ValueError(f"its schedule is longer than {_LONGEST_TEXT} characters")
    if schedule.startswith(("TZ=", "CRON_TZ=")):
        # New CronJobs may not have this prefix, but old ones keep it.
        prefix, _, schedule = schedule.partition(" ")
        zone = prefix.partition("=")[2]
    schedule = schedule.strip()
    if schedule.startswith("@every "):
        amounts = [] if "-" in schedule else _AMOUNT.findall(schedule)
        length = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts)
        period = max(1, int(min(length, _LONGEST_PERIOD)))
        return anchor + period * max(1, (after - anchor) // period + 1)
    fields = _MACROS.get(schedule, schedule).split()
    if len(fields) != len(_RANGES):
        raise ValueError(f"{schedule!r} does not have five fields")
    # With a field of seconds cronsim, like robfig/cron, skips a time that a change of the clocks
    # leaves out, and fires twice at one that it repeats.
    translated = ["0", *(_field(text, *ends) for text, ends in zip(fields, _RANGES, strict=True))]
    try:
        start = datetime.fromtimestamp(after, ZoneInfo(zone or "UTC"))
    except (KeyError, OSError) as error:
        raise ValueError(f"{zone!r} is not a known time zone") from error
    try:
        return next(CronSim(" ".join(translated), start)).timestamp()
    except StopIteration:
        return math.inf
    except CronSimError as error:
        if "day-of-month" in str(error):  # The 31st of February is a common way to say never.
            return math.inf
        raise ValueError(f"{schedule!r}: {error}") from error


def _field(text: str, low: int, high: int) -> str:
    """Only a field that is unrestricted comes out with a star, which decides whether the day of
    the month and the day of the week must both match."""
    terms = []
    for term in filter(None, text.replace("+", "").split(",")):
        span, _, step = term.partition("/")
        if span.partition("-")[0] in ("*", "?"):
            if int(step or 1) == 1:
                return "*"
            span = f"{low}-{high}"
        elif step and "-" not in span:
            span = f"{span}-{high}"
        terms.append(f"{span}/{step}" if step else span)
    return ",".join(terms)
