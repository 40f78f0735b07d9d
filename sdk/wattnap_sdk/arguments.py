"""Checks on the arguments of bookings and clusters, made before anything is sent."""

import math
import re
from numbers import Integral, Real

from wattnap_sdk.errors import BadInputError

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def whole(what: str, value: object, least: int, most: int) -> int:
    """Return the value as an int, or raise unless it is whole and within the range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise BadInputError(f"{what}: {value!r} is not a whole number")
    if not least <= int(value) <= most:
        raise BadInputError(f"{what}: {value} is not from {least} to {most}")
    return int(value)


def seconds(what: str, value: object, least: float = 0) -> float:
    """Return the value as a float, or raise unless it is finite and at least `least`."""
    if not isinstance(value, Real) or not least <= float(value) < math.inf:
        raise BadInputError(f"{what}: {value!r} is not a number of seconds, from {least:g} up")
    return float(value)


def label(what: str, value: object, longest: int) -> str:
    """Return the value, or raise unless it is safe in a URL, in a label and on a command line."""
    if not isinstance(value, str) or len(value) > longest or not re.fullmatch(_LABEL, value):
        raise BadInputError(
            f"{what}: {value!r} is not a name of at most {longest} lower-case letters, "
            "digits and inner hyphens"
        )
    return value
