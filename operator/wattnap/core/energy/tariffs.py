"""Chooses the schedules that give a pool its price and its carbon intensity."""

from collections.abc import Mapping

from msgspec import Struct

from wattnap.core.energy.signal import Signal, SignalKind


class Tariffs(Struct, frozen=True):
    """The schedules that a policy names. None stands for the only schedule of that type."""

    price: str | None = None
    carbon: str | None = None
    prefer: SignalKind = SignalKind.PRICE

    def schedule(self, kind: SignalKind, signals: Mapping[str, Signal]) -> str | None:
        """Return the name of the schedule of this type that applies.

        The result is None if the one named is missing or of another type, or if several could be
        meant.
        """
        named = self.price if kind is SignalKind.PRICE else self.carbon
        found = [n for n, each in signals.items() if each.kind is kind and named in (None, n)]
        return found[0] if len(found) == 1 else None

    def preferred(self, signals: Mapping[str, Signal]) -> str | None:
        """Return the schedule that flexible work follows: of the preferred type, else the other."""
        other = SignalKind.CARBON if self.prefer is SignalKind.PRICE else SignalKind.PRICE
        return self.schedule(self.prefer, signals) or self.schedule(other, signals)
