"""The dates in a polled address: `{now}`, `{today}` and `{day}`, each as `{name+1d:FORMAT}`.

`now` is in UTC. `today` is the last midnight in the schedule's zone. `day` is the same, and
makes an address that serves one day at a time, which is fetched for today and for tomorrow.
"""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

from wattnap.api.base.fields import seconds

_BRACES = re.compile(r"\{[^{}]*\}|[{}]")
_PLACEHOLDER = re.compile(r"\{(now|today|day)(?:([-+])([^:]+))?(?::((?:%[YmdHMSz]|[^%])+))?\}")
_MAX_SHIFT_SECONDS = 400 * 86400


def expand(url: str, now: float, zone: str, day: int = 0) -> str:
    """Fill in the URL's date placeholders, or raise ValueError for one that is not understood."""

    def fill(braces: re.Match[str]) -> str:
        if not (found := _PLACEHOLDER.fullmatch(braces[0])):
            raise ValueError(
                f"{braces[0][:40]!r} is not a placeholder such as {{now}}, {{today+1d}} or "
                "{day:%Y%m%d}; a format may have %Y %m %d %H %M %S %z, or be unix or unixms"
            )
        name, sign, shift, form = found.groups()
        if (length := seconds(shift or "0")) > _MAX_SHIFT_SECONDS:
            raise ValueError(f"{braces[0][:40]!r} shifts by more than 400 days")
        time = datetime.fromtimestamp(now, UTC if name == "now" else ZoneInfo(zone))
        if name != "now":
            time = time.replace(hour=0, minute=0, second=0, microsecond=0)
        time += timedelta(days=day * (name == "day"), seconds=-length if sign == "-" else length)
        if form in ("unix", "unixms"):
            return str(int(time.timestamp()) * (1000 if form == "unixms" else 1))
        return quote(
            time.strftime(form or ("%Y-%m-%dT%H:%MZ" if name == "now" else "%Y-%m-%d")), ":/"
        )

    return _BRACES.sub(fill, url)


def is_daily(url: str) -> bool:
    """Return whether the URL has `{day}`, and so serves one day at a time."""
    return "{day" in url


def check_placeholders(url: str) -> str:
    """Return the URL, or raise ValueError if a placeholder in it is not understood."""
    expand(url, 1e9, "UTC")
    return url
