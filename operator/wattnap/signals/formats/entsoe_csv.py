"""The ENTSO-E Transparency Platform's CSV exports of prices, in the old and the new layout.

The old one names its area in the header. The new one has columns for the area and the auction's
sequence, where 1 is the coupled day-ahead auction.
"""

import re
from collections import defaultdict
from dataclasses import replace

from wattnap.core.energy.signal import SignalKind
from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, FileError, Request, Series
from wattnap.signals.table import Table, cell, halves
from wattnap.tables.rows import Row

_MINUTE = re.compile(r":([0-9]{2})")


def from_csv(table: Table, request: Request) -> Contents | None:
    """Read the prices of each area and auction, or return None for another table."""
    period, sequence = table.find(r"^mtu\b"), table.find("^sequence$")
    if period is None:
        return None
    # A spreadsheet leaves "A - B" as text, so such dates are still as the platform wrote them.
    if halves(cell(table.rows[0][1], period))[1] and not request.date_order:
        request = replace(request, date_order="DayFirst")
    columns = Columns(table, request)
    series = []
    for area, rows in columns.by(table.find("^area$")).items():
        area = area or cell(table.titles, table.find(r"^bzn\|"))
        versions: defaultdict[tuple[str, float], list[Row]] = defaultdict(list)
        for row in rows:
            number = re.sub(r"\D", "", cell(row[1], sequence))
            versions[number, _step_seconds(cell(row[1], period))].append(row)
        for (number, step), own in sorted(versions.items()):
            for one in columns.series(own, area):
                version = replace(
                    _in_currency(one, table, own),
                    title=one.title + (f" Sequence {number}" if number else ""),
                    subject=one.title if len(versions) > 1 else "",
                    step_seconds=step or None,
                    aside="intraday" in one.title.lower(),
                )
                series.append(version)
    return Contents("ENTSO-E CSV", series, columns.day_zone)


def _step_seconds(period: str) -> float:
    """From the minutes alone, which a change of the clocks leaves as they are."""
    start, end = (_MINUTE.search(text) for text in halves(period))
    return 60 * ((int(end[1]) - int(start[1])) % 60 or 60) if start and end else 0


def _in_currency(series: Series, table: Table, rows: list[Row]) -> Series:
    """Give a price series the currency that a column names.

    Some exports say "[Currency/MWh]", and have the currency in a column.
    """
    if series.kind is not SignalKind.PRICE:
        return series
    column = table.find("^currency$")
    currencies = sorted({cell(cells, column).upper() for _, cells in rows} - {""})
    if len(currencies) > 1:
        raise FileError(f"has prices in {' and '.join(currencies[:5])}; export one of them")
    return replace(series, unit=f"{currencies[0]}/MWh") if currencies else series
