"""Electricity Maps: the CSV data sets, and the API's latest, history, forecast and past range."""

from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, Request, Series, SeriesPoint
from wattnap.signals.documents import Field
from wattnap.signals.labels import unit_in
from wattnap.signals.table import Table

_NAME = "Electricity Maps"
_STEP_SECONDS = {"5_minutes": 300, "15_minutes": 900, "hourly": 3600}


def from_csv(table: Table, request: Request) -> Contents | None:
    """Read an Electricity Maps data set, zone by zone, or return None for another table."""
    zone = table.find("^zone.?id$")
    if zone is None or not table.has("^carbon.?intensity"):
        return None
    columns = Columns(table, request)
    zones = columns.by(zone)
    labels = {name: name if len(zones) > 1 else "" for name in zones}
    series = [one for name, rows in zones.items() for one in columns.series(rows, labels[name])]
    return Contents(_NAME, series)


def from_json(document: Field, request: Request) -> Contents | None:
    """Read an answer of the Electricity Maps API, or return None for another document."""
    key = next((key for key in ("history", "forecast", "data") if key in document), None)
    entries = list((document[key] if key else document).each())
    if not entries or "datetime" not in entries[0]:
        return None
    if "carbonIntensity" in entries[0]:
        name, unit = "carbonIntensity", "gCO2eq/kWh"
    elif "zone" in document and "value" in entries[0]:
        stated = entries[0]["unit"].text() or document["unit"].text()
        name, unit = "value", unit_in(stated) or stated
    else:
        return None
    points = [
        SeriesPoint(entry.path or name, entry["datetime"].instant(), None, entry[name].number())
        for entry in entries
    ]
    granularity = document["temporalGranularity"].text() or ("" if key else "hourly")
    title = f"{name} {document['zone'].text()}".strip()
    series = Series(title, unit, points.copy, step_seconds=_STEP_SECONDS.get(granularity))
    return Contents(_NAME, [series])
