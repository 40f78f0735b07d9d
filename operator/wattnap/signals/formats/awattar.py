"""aWATTar's market data, for Austria and Germany."""

from wattnap.signals.contents import Contents, FileError, Request, Series, SeriesPoint, shown
from wattnap.signals.documents import Field
from wattnap.signals.labels import unit_in


def from_json(document: Field, request: Request) -> Contents | None:
    """Read aWATTar's market prices, or return None for another document."""
    entries = list(document["data"].each())
    if not any("marketprice" in entry for entry in entries):
        return Contents("aWATTar", []) if "marketdata" in document["url"].text() else None
    units = {unit_in(text) or text for entry in entries if (text := entry["unit"].text())}
    if len(units) > 1:
        raise FileError(f"has prices in several units: {shown(', '.join(sorted(units)))}")
    points = [
        SeriesPoint(
            entry.path,
            entry["start_timestamp"].instant(),
            entry["end_timestamp"].instant(),
            entry["marketprice"].number(),
        )
        for entry in entries
    ]
    series = Series("marketprice", units.pop() if units else "EUR/MWh", points.copy)
    return Contents("aWATTar", [series], "Europe/Berlin")
