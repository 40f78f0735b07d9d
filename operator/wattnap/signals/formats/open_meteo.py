"""Open-Meteo's forecasts and archive, in JSON or CSV.

Its times keep one offset, `utc_offset_seconds`, whatever the clocks of the named zone do.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta, timezone
from functools import partial

from wattnap.api.v1alpha1.weekly import known_zone
from wattnap.signals.clocks import Row, to_points
from wattnap.signals.columns import Columns
from wattnap.signals.contents import Contents, FileError, Request, Series, SeriesPoint
from wattnap.signals.documents import Field
from wattnap.signals.labels import unit_in
from wattnap.signals.stamps import read_stamps
from wattnap.signals.table import Table, cell

_NAME = "Open-Meteo"
_OFFSET = "utc_offset_seconds"
_BLOCKS = ("minutely_15", "hourly", "daily", "current")
_CURRENT_SECONDS = 900


def from_json(document: Field, request: Request) -> Contents | None:
    """Read each variable of each location, or return None if the JSON is not Open-Meteo's."""
    if not any(f"{block}_units" in document.first() for block in _BLOCKS):
        return None
    places = list(document.each())
    series = []
    for number, place in enumerate(places):
        label = f" location {number}" if len(places) > 1 else ""
        for block in _BLOCKS:
            for name in place[block].names():
                if name in ("time", "interval"):
                    continue
                stated = place[f"{block}_units"][name].text()
                one = Series(
                    name + label,
                    unit_in(stated) or stated,
                    partial(_points, place, block, name, request),
                    name + label if sum(name in place[other] for other in _BLOCKS) > 1 else "",
                    _CURRENT_SECONDS if block == "current" else None,
                    aside=block == "daily",
                )
                series.append(one)
    return Contents(_NAME, series, _day_zone(places[0]["timezone"].text()))


def _points(place: Field, block: str, name: str, request: Request) -> list[SeriesPoint]:
    times, values = list(place[block]["time"].each()), list(place[block][name].each())
    if len(times) != len(values):
        raise FileError(f"{block}.{name}: has {len(values):,} values for {len(times):,} times")
    stamps = read_stamps([(time.path, time.text()) for time in times], request)
    rows = [Row(v.path, stamp, None, v.number()) for stamp, v in zip(stamps, values, strict=True)]
    return to_points(rows, _fixed(place[_OFFSET]), request)


def from_csv(table: Table, request: Request) -> Contents | None:
    """Read each variable of each location, or return None if the CSV is not Open-Meteo's."""
    header = next((n for n, cells in enumerate(table.above) if _OFFSET in cells), None)
    if header is None:
        return None
    names, *rows = table.above[header:]
    places = [dict(zip(names, cells, strict=False)) for cells in rows] or [{}]
    series = []
    for block in _blocks(table):
        location = block.find("^location_id$")
        for place in places if location is not None else places[:1]:
            zone = _fixed(Field(place.get(_OFFSET), _OFFSET))
            number = place.get("location_id", "")
            own = [row for row in block.rows if cell(row[1], location) == number]
            label = f"location {number}" if len(places) > 1 else ""
            found = Columns(replace(block, rows=own), request, zone).series(label=label)
            daily = bool(own) and all(len(text) <= 10 for text in own[0][1])
            series += [replace(one, subject=one.title, aside=daily) for one in found]
    return Contents(_NAME, series, _day_zone(places[0].get("timezone", "")))


def _blocks(table: Table) -> Iterator[Table]:
    """Yield a table for each header in the file.

    Current, hourly and daily values follow each other, each under a header of its own.
    """
    titles, first = table.titles, 0
    for index, (_, cells) in enumerate([*table.rows, (0, ["time"])]):
        if "time" in cells[:2]:
            if index > first:
                yield replace(table, titles=titles, rows=table.rows[first:index])
            titles, first = cells, index + 1


def _fixed(offset: Field) -> timezone | None:
    seconds = offset.number()
    if seconds is not None and abs(seconds) >= 86400:
        raise FileError(f"{offset.path}: {seconds:g} is a day or more")
    return None if seconds is None else timezone(timedelta(seconds=round(seconds)))


def _day_zone(name: str) -> str | None:
    with contextlib.suppress(ValueError):
        return known_zone(name)
    return None
