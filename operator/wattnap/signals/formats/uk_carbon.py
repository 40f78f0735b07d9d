"""The Carbon Intensity API of Great Britain, national and regional, and its CSV download.

A period has a forecast and, once it is over, an actual value, which then takes its place.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC

from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, Request, Series, SeriesPoint
from wattnap.signals.documents import Field
from wattnap.signals.table import Table

_NAME = "UK Carbon Intensity"
_ZONE = "Europe/London"


def from_json(document: Field, request: Request) -> Contents | None:
    """Read the actual and forecast intensities, or return None for another document."""
    found: defaultdict[tuple[str, str], list[SeriesPoint]] = defaultdict(list)
    for region, period, intensity in _readings(document):
        start, end = period["from"].instant(), period["to"].instant()
        for name in ("actual", "forecast"):
            if name in intensity:
                found[region, name].append(
                    SeriesPoint(period.path, start, end, intensity[name].number())
                )
    series = [
        Series(f"{region} {name}".strip(), "gCO2/kWh", points.copy, region or "intensity")
        for (region, name), points in sorted(found.items())
    ]
    return Contents(_NAME, series, _ZONE) if series else None


def _readings(document: Field) -> Iterator[tuple[str, Field, Field]]:
    """Yield each region, period and intensity.

    The API lists periods, periods with their regions, or regions with their periods.
    """
    for outer in document["data"].each():
        for period in outer["data"].each() if "data" in outer else [outer]:
            for inner in period["regions"].each() if "regions" in period else [period]:
                if "intensity" in inner:
                    region = inner["shortname"].text() or outer["shortname"].text()
                    yield region, period, inner["intensity"]


def from_csv(table: Table, request: Request) -> Contents | None:
    """Read the Carbon Intensity download, or return None for another table."""
    if not table.has("^(actual|forecast) carbon intensity"):
        return None
    series = sorted(Columns(table, request, UTC).series(), key=lambda one: one.title.lower())
    return Contents(_NAME, [replace(one, subject="intensity") for one in series], _ZONE)
