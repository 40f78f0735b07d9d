"""Parses Kubernetes' quantities, at a cost that does not depend on their value.

The API server accepts any exponent that fits in 32 bits, such as that of `1e1000000000`.
"""

import decimal
import re
from decimal import Decimal

LARGEST = 2**63 - 1
"""The most that Kubernetes' own components can count. A larger quantity is read as this."""

_QUANTITY = re.compile(r"([+-]?)([0-9]*+)\.?([0-9]*+)(?:[eE]([+-]?[0-9]++)|([KMGTPE]i|[a-zA-Z])?)")
_FACTORS = {
    "": Decimal(1),
    **{unit: Decimal(1000) ** -n for n, unit in enumerate("mun", 1)},
    **{unit: Decimal(1000) ** n for n, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Decimal(1024) ** n for n, unit in enumerate("KMGTPE", 1)},
}
_FURTHEST_EXPONENT = 2**31
_ARITHMETIC = decimal.Context(60, decimal.ROUND_CEILING, decimal.MIN_EMIN, decimal.MAX_EMAX)


def units(quantity: str, per_whole: int = 1) -> int:
    """Return a quantity in units of which `per_whole` make 1, rounded up, or raise ValueError."""
    match = _QUANTITY.fullmatch(quantity)
    if not (quantity and match and (factor := _FACTORS.get(match[5] or ""))):
        raise ValueError(f"{quantity[:40]!r} is not a quantity such as 500m or 2Gi")
    exponent = _within(Decimal(match[4] or 0), _FURTHEST_EXPONENT)
    value = _ARITHMETIC.scaleb(Decimal(f"{match[1]}0{match[2]}.{match[3]}"), exponent)
    value = _ARITHMETIC.multiply(value, _ARITHMETIC.multiply(factor, per_whole))
    return int(_ARITHMETIC.to_integral_value(_within(value, LARGEST)))


def _within(value: Decimal, bound: int) -> Decimal:
    return max(Decimal(-bound), min(value, Decimal(bound)))
