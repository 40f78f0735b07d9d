"""Infers the unit and the kind of a column's values from its title."""

import re
import unicodedata

from wattnap.core.energy.signal import SignalKind
from wattnap.core.energy.units import convert, kind_of, per_kwh

# A spreadsheet that saves in a Windows code page turns the subscript of CO2 into a question mark.
_PER_ENERGY = re.compile(
    r"((?:[a-z]{3} |€ ?)?(?:cents?|ct)|(?:k?g|t|lbs?) ?(?:co ?[2?]-? ?(?:eq|e)?)?|[^\W\d]+|[€$£¢])"
    r"(?: ?/ ?| per | )([km] ?wh)\b",
    re.IGNORECASE,
)
_DEGREES = re.compile(r"[°º] ?[cf]\b|\bdeg ?[cf]\b|celsius|fahrenheit|kelvin", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"[(\[](%|[kMG]Wh?|km/h|m/s|mm|hPa)[)\]]")
_WORDS = {
    SignalKind.PRICE: re.compile(r"pri[cxs]|preis|cost|tarif|(?<![a-z])(lb?mp|rrp|spp)(?![a-z])"),
    SignalKind.CARBON: re.compile("carbon|co2|intensity"),
    SignalKind.TEMPERATURE: re.compile("temp(?!s)"),
}


def folded(text: str) -> str:
    """Normalise a title for comparing: no case, no accents and no odd spaces."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return " ".join("".join(c for c in letters if not unicodedata.combining(c)).split())


def words(title: str) -> str:
    """Return a folded title, with a space wherever an underscore or a capital parts two words."""
    return folded(re.sub("_|(?<=[a-z])(?=[A-Z])", " ", title))


def unit_in(title: str) -> str:
    """Return the unit that a title names, in its usual spelling, or ""."""
    text = unicodedata.normalize("NFKC", title[:300].replace("º", "°")).replace("_", " ")
    for found in _PER_ENERGY.finditer(text):
        amount, energy = found[1].replace("?", "2"), "kWh" if found[2][0] in "kK" else "MWh"
        stated = "/" in found[0] or " per " in found[0] or amount.isupper()
        if (stated or amount.lower() in ("eur", "usd", "gbp", "ct")) and (
            known := per_kwh(unit := f"{amount}/{energy}")
        ):
            if known[1] == "kg":
                return f"{amount.lower().replace(' ', '').replace('co2', 'CO2')}/{energy}"
            if amount == "$":  # Many countries have a dollar, and the user may say which.
                return unit
            return plain if per_kwh(plain := f"{known[1]}/{energy}") == known else unit
    if (degrees := _DEGREES.search(text)) and kind_of(degrees[0]):
        names = ("Celsius", "Fahrenheit", "Kelvin")
        return next(name for name in names if convert(0, degrees[0], name) == 0)
    return other[1] if (other := _OTHER_UNIT.search(text)) else ""


def kind_in(title: str) -> SignalKind | None:
    """Return the one kind of signal that a title's words suggest, or None."""
    if re.search("percent|share", folded(title)):
        return None
    kinds = [kind for kind, words in _WORDS.items() if words.search(folded(title))]
    return kinds[0] if len(kinds) == 1 else None
