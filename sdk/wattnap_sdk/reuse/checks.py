"""Checks of numeric arguments."""

import math
from numbers import Integral, Real

from wattnap_sdk.errors import BadInputError


def check_count(name: str, value: object) -> None:
    """Raise BadInputError unless the value is a whole number, 1 or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise BadInputError(f"{name} must be a whole number, 1 or more, not {value!r}")


def check_number(name: str, value: object) -> None:
    """Raise BadInputError unless the value is a finite number, 0 or more."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise BadInputError(f"{name} must be a finite number, 0 or more, not {value!r}")
