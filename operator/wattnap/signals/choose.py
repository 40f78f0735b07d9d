"""Picks the series that the user means, or lists those that they might."""

import re
from collections.abc import Sequence

from wattnap.core.energy.signal import SignalKind
from wattnap.core.energy.units import kind_of
from wattnap.signals.contents import FileError, Request, Series, shown
from wattnap.signals.labels import folded, words

_LISTED = 25
_SIDE_VALUE = re.compile(
    "dew|taupunkt|wet ?bulb|apparent|feels|soil|congestion|loss|component|adder|imbalance"
)
"""These have the right unit, but are seldom what is wanted."""


def choose(offered: Sequence[Series], request: Request) -> list[Series]:
    """Return all versions of the one series that the request means, or raise with the choices."""
    if not offered:
        raise FileError("has no values")
    option, named = request.option("column"), list(offered)
    if request.column:
        named = [one for one in offered if folded(request.column) in folded(one.title)]
        if not named:
            raise FileError(
                f"has no column with values whose title contains {shown(request.column)}; "
                f"it has {_listed(offered)}"
            )
    fitting = [one for one in named if _kind(one) is request.kind] or [
        one for one in named if not one.unit and (request.column or not one.kind)
    ]
    if not fitting:
        kinds = " or ".join(sorted({kind for one in named if (kind := _kind(one))}))
        hint = f"; is the type {kinds}?" if kinds else ""
        raise FileError(f"has nothing of the type {request.kind} in {_listed(named)}{hint}")
    if request.column:
        # "SE1" is also in "SE10", "temperature_2m" in "temperature_2m_max".
        wanted = folded(request.column)
        word = re.compile(rf"(?<![\w-]){re.escape(wanted)}(?![\w-])")
        exact = [one for one in fitting if folded(one.title) == wanted]
        fitting = exact or [one for one in fitting if word.search(folded(one.title))] or fitting
    fitting = [one for one in fitting if not one.aside] or fitting
    if len(fitting) > 1 and len({(one.subject or id(one), one.unit) for one in fitting}) > 1:
        raise FileError(f"has several columns; choose one with {option}: {_listed(fitting)}")
    others = [one for one in offered if one not in fitting and not (one.unit or one.kind)]
    if others and not request.column and _SIDE_VALUE.search(words(fitting[0].title)):
        raise FileError(
            f"has several columns; choose one with {option}: {_listed([*others, *fitting])}"
        )
    return fitting


def _kind(series: Series) -> SignalKind | None:
    return series.kind or kind_of(series.unit)


def _listed(series: Sequence[Series]) -> str:
    more = f" and {len(series) - _LISTED} more" if len(series) > _LISTED else ""
    return ", ".join(shown(one.title) for one in series[:_LISTED]) + more
