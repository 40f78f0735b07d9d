"""The ENTSO-E Transparency Platform's price document (A44), as its API and its export give it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from wattnap.api.v1alpha1.series import MAX_VALUES
from wattnap.signals.contents import Contents, FileError, Request, Series, SeriesPoint, shown
from wattnap.signals.documents import child
from wattnap.signals.labels import unit_in

_SEQUENCE = "classificationSequence_AttributeInstanceComponent.position"
_INTRADAY = "A07"
_UNIT_SECONDS = {"M": 60, "H": 3600, "D": 86400}


def resolution_seconds(text: str) -> int | None:
    """Return the length of a resolution such as PT15M, PT1H or P1D, or None."""
    found = re.fullmatch(r"PT([1-9][0-9]{0,3})([MH])|P([1-9])(D)", text.upper())
    return int(found[1] or found[3]) * _UNIT_SECONDS[found[2] or found[4]] if found else None


def from_xml(root: Element, request: Request) -> Contents | None:
    """Read an A44 price document, raise for ENTSO-E's refusal, and return None for other XML."""
    if root.find("acknowledgement_marketdocument") is not None:
        raise FileError(f"is ENTSO-E's refusal: {shown(child(root, 'text').text())}")
    if root.find("publication_marketdocument") is None:
        return None
    versions: defaultdict[tuple[str, str, str, int], list[SeriesPoint]] = defaultdict(list)
    room = MAX_VALUES
    for number, element in enumerate(root.iter("timeseries"), 1):
        intraday = child(element, "contract_MarketAgreement.type").text() == _INTRADAY
        area = child(element, "in_Domain.mRID").text()
        subject = f"{'Intraday' if intraday else 'Day-ahead'} Price {area}".strip()
        currency, energy = (
            child(element, f"{name}_Unit.name").text() for name in ("currency", "price_Measure")
        )
        unit = unit_in(stated := f"{currency}/{energy}") or stated.strip("/")
        sequence = child(element, _SEQUENCE).text()
        repeats = child(element, "curveType").text() == "A03"
        for count, period in enumerate(element.iter("period"), 1):
            place = f"TimeSeries {number} Period {count}"
            resolution = child(period, "resolution").text()
            if not (step := resolution_seconds(resolution)):
                raise FileError(f"{place}: the resolution {shown(resolution)} is not like PT15M")
            points = list(_points(period, place, step, room, repeats=repeats))
            versions[subject, unit, sequence, step] += points
            room -= len(points)
    series = [
        Series(
            subject + (f" Sequence {sequence}" if sequence else ""),
            unit,
            points.copy,
            subject,
            step,
            aside=subject.startswith("Intraday"),
        )
        for (subject, unit, sequence, step), points in sorted(versions.items())
    ]
    return Contents("ENTSO-E XML", series, "Europe/Brussels")


def _points(
    period: Element, place: str, step: int, room: int, *, repeats: bool
) -> Iterator[SeriesPoint]:
    """With `repeats`, which is the curve type A03, a point is left out if it equals the last."""
    start, end = (child(period, tag, place).instant() for tag in ("start", "end"))
    count = round((end - start) / step)
    if count > room:
        raise FileError(f"{place}: has more than {MAX_VALUES:,} values; ask for a shorter period")
    prices: dict[int, float | None] = {}
    for point in period.iter("point"):
        position = child(point, "position", place).number()
        if position is None or position % 1 or not 1 <= position <= count:
            raise FileError(f"{place}: a position is not from 1 to {count}")
        if position in prices:
            raise FileError(f"{place}: the position {position:g} is given twice")
        prices[int(position)] = child(point, "price.amount", f"{place} Point {position:g}").number()
    price = None
    for index in range(count):
        price = prices.get(index + 1, price if repeats else None)
        yield SeriesPoint(f"{place} Point {index + 1}", start + index * step, None, price)
