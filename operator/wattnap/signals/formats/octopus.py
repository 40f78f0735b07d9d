"""Octopus Energy's British unit rates. They are in pence for a kWh, and do not say so."""

from dataclasses import replace

from wattnap.signals.contents import Contents, Request
from wattnap.signals.documents import Field
from wattnap.signals.formats import plain_json


def from_json(document: Field, request: Request) -> Contents | None:
    """Read the rates, by default those with VAT, or return None for another document."""
    if "value_inc_vat" not in document["results"].first():
        return None
    if document["next"].text():
        request.notes.append("it is one page of several; ask for a larger page_size")
    found = plain_json.from_json(document["results"], request)
    series = [
        replace(one, unit="p/kWh", aside="exc_vat" in one.title)
        for one in (found.series if found else ())
    ]
    return Contents("Octopus Energy", series, "Europe/London")
