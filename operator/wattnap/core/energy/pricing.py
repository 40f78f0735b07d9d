"""Turns energy into money or CO2, for the operator and the replay alike.

Energy used while the signal has no value is kept apart, and never passes for free.
"""

from collections.abc import Callable, Mapping

from msgspec import Struct

from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.tariffs import Tariffs
from wattnap.core.energy.units import per_kwh


class Bill(Struct, frozen=True):
    """An amount of money or CO2, and the energy for which there was no value."""

    amount: float
    """In the signal's currency, or in kg of CO2."""
    unpriced_kwh: float


def bill_unit(signal: Signal | None) -> str | None:
    """Return the currency or "kg", or None if the signal is not per unit of energy."""
    rate = per_kwh(signal.unit) if signal else None
    return rate[1] if rate else None


def bill(
    signal: Signal | None, start: float, end: float, kwh: Callable[[float, float], float]
) -> Bill:
    """Price the energy of a span by the signal. `kwh` gives the energy between two times."""
    amount, unpriced_kwh, reached = 0.0, 0.0, start
    if signal and (rate := per_kwh(signal.unit)):
        for since, until, value in signal.pieces(start, end):
            if since > reached:
                unpriced_kwh += kwh(reached, since)
            amount += kwh(since, until) * value * rate[0]
            reached = until
    return Bill(amount, unpriced_kwh + (kwh(reached, end) if end > reached else 0))


def obstacle(tariffs: Tariffs, kind: SignalKind, signals: Mapping[str, Signal]) -> str | None:
    """Return why no schedule of this type can be used for billing.

    The result is None if one can, or if there is none of the type and none is named.
    """
    if name := tariffs.schedule(kind, signals):
        unit = signals[name].unit
        usable = bill_unit(signals[name])
        return None if usable else f"the schedule {name} is in {unit}, which is not per kWh or MWh"
    if named := tariffs.price if kind is SignalKind.PRICE else tariffs.carbon:
        return f"there are no {kind} values in a schedule {named}"
    if any(signal.kind is kind for signal in signals.values()):
        return f"several schedules have the type {kind}; name one in {kind.lower()}Schedule"
    return None
