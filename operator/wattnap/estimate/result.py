"""An estimate, the range around it, and its JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from wattnap.core.energy.rates import HOURS_PER_YEAR, Rates
from wattnap.core.model.profile import Profile
from wattnap.kube.client.rest import Json

Range = tuple[float, float, float]
"""The low, the expected and the high value."""


class Source(StrEnum):
    """Where a node's watts come from."""

    MEASURED = "Measured"
    DECLARED = "Declared"
    GUESSED = "Guessed"


# The true watts are taken to lie between these multiples of those that were used.
_ERRORS = {Source.MEASURED: (0.9, 1.1), Source.DECLARED: (0.8, 1.2), Source.GUESSED: (0.6, 2.0)}
_ORIGINS = {
    Source.MEASURED: "from meters",
    Source.DECLARED: "from PowerProfiles",
    Source.GUESSED: "guessed from size and labels",
}


@dataclass
class Estimate:
    """What the workers draw, what their sleep would save, and what stands in the way."""

    cluster: str
    basis: str
    """Snapshot or History."""
    hardware: Mapping[str, tuple[Profile, Source]]
    """Of each worker."""
    could_sleep: int
    always_on_watts: float
    saved_watts: Range
    """The range allows for the load, and not yet for the error of the watts."""
    assumptions: list[str]
    sleepers: list[str] = field(default_factory=list)
    blockers: list[Json] = field(default_factory=list)
    """Each owner as `doctor` gives it."""
    gaps: list[str] = field(default_factory=list)
    history: Json | None = None

    def as_json(self, rates: Rates) -> Json:
        """Return the estimate as `wattnap estimate -o json` prints it."""
        kwh = dict(zip(("low", "expected", "high"), self._saved_kwh(), strict=True))
        sources = Counter(source for _, source in self.hardware.values())
        counts = [f"{_ORIGINS[each]} for {count:,}" for each, count in sources.most_common()]
        watts = [f"Watts are {', and '.join(counts)} of the workers."] if counts else []
        return {
            "cluster": self.cluster,
            "basis": self.basis,
            "nodes": len(self.hardware),
            "couldSleep": self.could_sleep,
            "sleepers": self.sleepers,
            "alwaysOnWatts": round(self.always_on_watts, 1),
            "savedWatts": round(self.saved_watts[1], 1),
            "savedKwhPerYear": {key: round(each, 1) for key, each in kwh.items()},
            "savedMoneyPerYear": {key: round(rates.money(each), 2) for key, each in kwh.items()},
            "savedCo2KgPerYear": {key: round(rates.co2_kg(each), 1) for key, each in kwh.items()},
            "currency": rates.currency,
            "wattsSources": {source.value: count for source, count in sources.items()},
            "blockers": [_priced(each, rates) for each in self.blockers],
            "history": self.history,
            "assumptions": [*self.assumptions, *watts, rates.assumption],
            "gaps": self.gaps,
        }

    def _saved_kwh(self) -> list[float]:
        """Widen the range by the error of each node's source, weighted by the node's draw."""
        weighted = [(p.idle_watts, *_ERRORS[source]) for p, source in self.hardware.values()]
        total = sum(weight for weight, _, _ in weighted) or 1
        low, high = (sum(each[0] * each[side] for each in weighted) / total for side in (1, 2))
        pairs = zip(self.saved_watts, (low, 1, high), strict=True)
        return [watts * factor * HOURS_PER_YEAR / 1000 for watts, factor in pairs]


def _priced(owner: Json, rates: Rates) -> Json:
    kwh = owner["kwhPerDay"] * HOURS_PER_YEAR / 24
    return owner | {"kwhPerYear": round(kwh, 1), "moneyPerYear": round(rates.money(kwh), 2)}
