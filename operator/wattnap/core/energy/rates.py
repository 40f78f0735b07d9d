"""A flat price and carbon intensity, for figures that no EnergySchedule covers."""

from dataclasses import dataclass

HOURS_PER_YEAR = 8766


@dataclass(frozen=True)
class Rates:
    """What a kWh costs and emits. The defaults are round assumptions."""

    price: float = 0.2
    currency: str = "EUR"
    grams: float = 400

    def money(self, kwh: float) -> float:
        """Return the cost of this much energy."""
        return kwh * self.price

    def co2_kg(self, kwh: float) -> float:
        """Return the CO2 of this much energy."""
        return kwh * self.grams / 1000

    @property
    def assumption(self) -> str:
        """One sentence that states the rates, and how to change them."""
        return (
            f"A kWh is taken to cost {self.price:g} {self.currency} and to emit {self.grams:g} g "
            "of CO2 (--price, --currency, --carbon). Cooling is not counted."
        )
