"""Any table of times and values, Energy-Charts' download among them. The header may be absent."""

from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, Request
from wattnap.signals.table import Table


def from_csv(table: Table, request: Request) -> Contents:
    """Read every column of numbers, in each area, as a series. This reader accepts any table."""
    columns = Columns(table, request)
    areas = columns.by_area().items()
    series = [one for area, rows in areas for one in columns.series(rows, area)]
    return Contents("CSV", series, columns.day_zone)
