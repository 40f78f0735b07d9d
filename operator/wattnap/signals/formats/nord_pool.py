"""Nord Pool's data portal: a day's prices or price indices in JSON, and its CSV export.

It names the currency alone. Its prices are per MWh.
"""

import re
from collections import defaultdict
from dataclasses import replace

from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, FileError, Request, Series, SeriesPoint
from wattnap.signals.documents import Field
from wattnap.signals.table import Table

_ENTRIES = ("multiAreaEntries", "multiIndexEntries")


def from_json(document: Field, request: Request) -> Contents | None:
    """Read Nord Pool's prices for each area, or return None for another document."""
    if not any(key in document.first() for key in _ENTRIES):
        return None
    areas: defaultdict[tuple[str, str], list[SeriesPoint]] = defaultdict(list)
    for day in document.each():
        if not (currency := day["currency"].text()):
            raise FileError(f"{day['currency'].path}: is missing")
        for entry in (entry for key in _ENTRIES for entry in day[key].each()):
            start, end = entry["deliveryStart"].instant(), entry["deliveryEnd"].instant()
            for area in (prices := entry["entryPerArea"]).names():
                areas[area, currency].append(
                    SeriesPoint(entry.path, start, end, prices[area].number())
                )
    series = [
        Series(area, f"{currency}/MWh", points.copy) for (area, currency), points in areas.items()
    ]
    return Contents("Nord Pool", series, "Europe/Oslo")


def from_csv(table: Table, request: Request) -> Contents | None:
    """Read Nord Pool's CSV export, or return None for another table."""
    if not table.has("^delivery start"):
        return None
    columns = Columns(table, request)
    series = [
        replace(one, unit=f"{found[1].upper()}/MWh")
        if (found := re.search(r"price \(([a-z]{3})\)", one.title, re.IGNORECASE))
        else one
        for one in columns.series()
    ]
    return Contents("Nord Pool", series, columns.day_zone)
