"""The options that put a price and a carbon intensity on energy."""

from typing import Annotated

import typer

from wattnap.core.energy.rates import Rates
from wattnap.errors import BadInputError

_PANEL = "Money and CO2"
PriceOption = Annotated[float, typer.Option(help="The price of a kWh.", rich_help_panel=_PANEL)]
CurrencyOption = Annotated[str, typer.Option(help="The price's.", rich_help_panel=_PANEL)]
CarbonOption = Annotated[
    float, typer.Option(help="The grams of CO2 for a kWh.", rich_help_panel=_PANEL)
]


def rates(price: float, currency: str, carbon: float) -> Rates:
    """Check the three options, and return them as one value."""
    for flag, value in (("--price", price), ("--carbon", carbon)):
        if not 0 <= value < 1e9:
            raise BadInputError(f"{flag}: {value} is not a figure for one kWh")
    return Rates(price, currency, carbon)
