"""The API of Fraunhofer ISE's Energy-Charts: prices, and carbon intensity with its forecast."""

from wattnap.signals.contents import Contents, FileError, Request, Series, SeriesPoint
from wattnap.signals.documents import Field
from wattnap.signals.labels import unit_in


def from_json(document: Field, request: Request) -> Contents | None:
    """Read an answer of the Energy-Charts API, or return None for another document."""
    if "unix_seconds" in document:
        times = list(document["unix_seconds"].each())
        names = [name for name in ("price", "co2eq", "co2eq_forecast") if name in document]
        columns = {name: list(document[name].each()) for name in names if document[name].value}
    elif "schema_version" in document and "values" in document["data"].first():
        entries = list(document["data"].each())
        times = [entry["timestamp"] for entry in entries]
        names = sorted(entries[0]["values"].names())
        columns = {name: [entry["values"][name] for entry in entries] for name in names}
    else:
        return None
    starts, series = [time.instant() for time in times], []
    for name, values in columns.items():
        if len(values) != len(starts):
            raise FileError(f"{name}: has {len(values):,} values for {len(starts):,} times")
        points = [
            SeriesPoint(value.path, start, None, value.number())
            for start, value in zip(starts, values, strict=True)
        ]
        carbon = name.startswith("co2eq")
        stated = document["unit"].text()
        unit = "gCO2eq/kWh" if carbon else unit_in(stated) or stated
        series.append(Series(name, unit, points.copy, "co2eq" if carbon else ""))
    return Contents("Energy-Charts", series, "Europe/Berlin")
