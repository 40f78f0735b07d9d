"""The units of prices, carbon intensities and temperatures, as providers and people spell them.

No exchange rate is known. Any other unit, such as `ratio`, compares only with itself.
"""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from wattnap.core.energy.signal import SignalKind

_CENT = Fraction(1, 100)
_SOME_CURRENCY = "currency units"
_KWH = {"wh": Fraction(1, 1000), "kwh": Fraction(1), "mwh": Fraction(1000)}
_KG = {"g": Fraction(1, 1000), "kg": Fraction(1), "t": Fraction(1000)}
_KG |= dict.fromkeys(("lb", "lbs"), Fraction("0.45359237"))
_SYMBOLS = {"€": "EUR", "euro": "EUR", "euros": "EUR", "$": "USD", "£": "GBP"}
_MINOR = {
    **dict.fromkeys(("cent", "cents", "c", "¢"), _SOME_CURRENCY),
    **dict.fromkeys(("p", "pence", "gbx"), "GBP"),
    "ct": "EUR",
    "snt": "EUR",
    "rp": "CHF",
    "öre": "SEK",
    "øre": _SOME_CURRENCY,
}


class _Unit(NamedTuple):
    """A value times `scale`, plus `offset`, is in `base`: a currency or kg per kWh, or Celsius."""

    kind: SignalKind
    base: str
    scale: Fraction = Fraction(1)
    offset: Fraction = Fraction(0)


_CELSIUS = _Unit(SignalKind.TEMPERATURE, "Celsius")
_TEMPERATURES = {
    **dict.fromkeys(("c", "celsius", "cel"), _CELSIUS),
    **dict.fromkeys(
        ("f", "fahrenheit"), _CELSIUS._replace(scale=Fraction(5, 9), offset=Fraction(-160, 9))
    ),
    **dict.fromkeys(("k", "kelvin"), _CELSIUS._replace(offset=Fraction("-273.15"))),
}


def _plain(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower().replace(" per ", "/")
    return re.sub(r"[\s_.-]", "", text)


def _currency(text: str) -> str | None:
    return _SYMBOLS.get(text) or (text.upper() if re.fullmatch("[a-z]{3}", text) else None)


@lru_cache(maxsize=256)
def _parse(unit: str) -> _Unit | None:
    amount, slash, energy = _plain(unit).partition("/")
    if not slash:
        return _TEMPERATURES.get(re.sub("^(°|degrees|degree|deg)", "", amount))
    if energy not in _KWH:
        return None
    per = 1 / _KWH[energy]
    if (mass := re.sub("co2(eq|e)?$", "", amount)) in _KG:
        return _Unit(SignalKind.CARBON, "kg", _KG[mass] * per)
    if amount in _MINOR:
        return _Unit(SignalKind.PRICE, _MINOR[amount], _CENT * per)
    if currency := _currency(amount):
        return _Unit(SignalKind.PRICE, currency, per)
    if currency := _currency(re.sub("(cents|cent|ct|c|øre|öre|ore)$", "", amount)):
        return _Unit(SignalKind.PRICE, currency, _CENT * per)
    return None


def kind_of(unit: str) -> SignalKind | None:
    """Return the quantity that the unit measures, or None if the unit is not known."""
    known = _parse(unit)
    return known.kind if known else None


def convert(value: float, from_unit: str, to_unit: str) -> float:
    """Convert a value between units, or raise a ValueError that says why they do not convert."""
    source, target = _parse(from_unit), _parse(to_unit)
    if _plain(from_unit) == _plain(to_unit) or (source and source == target):
        return value
    refusal = f"cannot convert {from_unit} to {to_unit}"
    if source is None or target is None:
        unknown = to_unit if source else from_unit
        raise ValueError(
            f"{refusal}: {unknown} is not a unit like EUR/MWh, ct/kWh, gCO2/kWh or Celsius"
        )
    if source.kind is not target.kind:
        raise ValueError(f"{refusal}: one is for {source.kind}, the other for {target.kind}")
    if source.base != target.base and _SOME_CURRENCY not in (source.base, target.base):
        raise ValueError(f"{refusal}: the currencies differ, and no exchange rate is known")
    # In decimal, so that 0.07 EUR/kWh is 70 EUR/MWh and not a hair above a threshold of 70.
    exact = Fraction(str(value)) * source.scale + source.offset
    return float((exact - target.offset) / target.scale)


def per_kwh(unit: str) -> tuple[float, str] | None:
    """Return the factor to money or to kg of CO2 per kWh, with the currency or "kg"."""
    known = _parse(unit)
    if known is None or known.kind is SignalKind.TEMPERATURE:
        return None
    return float(known.scale), known.base
