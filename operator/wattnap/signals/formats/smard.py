"""SMARD, of the Bundesnetzagentur: the download in German or English, and the charts' JSON.

The download is in German local time and does not say so.
"""

from zoneinfo import ZoneInfo

from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, FileError, Request, Series, SeriesPoint
from wattnap.signals.documents import Field
from wattnap.signals.table import Table

_ZONE = "Europe/Berlin"
_ITS_TITLES = (
    r"\] ?(original|berechnete|calculated) ?(aufl|resol)|^datum von$"
    r"|(deutschland/luxemburg|germany/luxembourg|de/at/lu) ?\["
)


def from_csv(table: Table, request: Request) -> Contents | None:
    """Read SMARD's download, or return None for another table."""
    if not table.has(_ITS_TITLES):
        return None
    return Contents("SMARD", list(Columns(table, request, ZoneInfo(_ZONE)).series()), _ZONE)


def from_json(document: Field, request: Request) -> Contents | None:
    """Read the JSON behind SMARD's charts, or return None for another document."""
    if "meta_data" not in document or "series" not in document:
        return None
    points = []
    for entry in document["series"].each():
        pair = list(entry.each())
        if len(pair) != 2:
            raise FileError(f"{entry.path}: is not a time and a value")
        points.append(SeriesPoint(entry.path, pair[0].instant(), None, pair[1].number()))
    # Prices and generation come in the same shape, and neither names its unit.
    return Contents("SMARD", [Series("series", "", points.copy)], _ZONE)
