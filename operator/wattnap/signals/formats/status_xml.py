"""The platform status file of the paper on thresholds: samples of temperature and energy cost.

A sample holds until the next one, since scheduled events are added as samples in the future.
"""

from itertools import pairwise
from xml.etree.ElementTree import Element

from wattnap.core.energy.signal import SignalKind
from wattnap.signals.contents import Contents, Request, Series, SeriesPoint
from wattnap.signals.documents import Field, child

_PAPERS_INTERVAL_SECONDS = 600
_TAGS = {
    "energy_cost": ("ratio", SignalKind.PRICE),
    "temperature": ("Celsius", SignalKind.TEMPERATURE),
}


def from_xml(root: Element, request: Request) -> Contents | None:
    """Read the samples of temperature and cost, or return None if the XML has none."""
    samples = [
        (f"timestamp {n}", Field(sample.get("value"), f"timestamp {n} value").instant(), sample)
        for n, sample in enumerate(root.iter("timestamp"), 1)
        if len(sample)
    ]
    series = []
    for tag, (unit, kind) in _TAGS.items():
        found = [(place, time, child(sample, tag, place)) for place, time, sample in samples]
        if found := [entry for entry in found if entry[2].value is not None]:
            times = sorted({time for _, time, _ in found})
            ends = dict(pairwise(times))
            usual = min((b - a for a, b in ends.items()), default=_PAPERS_INTERVAL_SECONDS)
            last_end = times[-1] + (request.resolution_seconds or usual)
            points = [
                SeriesPoint(place, time, ends.get(time, last_end), field.number())
                for place, time, field in found
            ]
            series.append(Series(tag, unit, points.copy, kind=kind))
    return Contents("status XML", series) if samples else None
