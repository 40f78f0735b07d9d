"""The money and the CO2 in `wattnap status`."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from wattnap.cli.output import table
from wattnap.kube.client.rest import Json

_COLUMNS = {
    "THIS MONTH": "month",
    "TOTAL": "total",
    "SAVED: SLEEP": "savedBySleeping",
    "SAVED: RULES": "savedByRules",
    "WOULD SAVE": "wouldSave",
}
_KINDS = {"cost": ("", "price"), "co2": (" CO2", "carbon intensity")}


def bills(pools: Sequence[Json]) -> Iterator[RenderableType]:
    """Yield the table of the pools' money and CO2, and a warning for each that is not counted."""
    found = [(p["name"], p[key], *_KINDS[key]) for p in pools for key in _KINDS if p.get(key)]
    if found:
        observed = any(bill.get("wouldSave") for _, bill, _, _ in found)
        columns = {t: key for t, key in _COLUMNS.items() if observed or key != "wouldSave"}
        rows = (
            (pool, bill["unit"] + suffix, *(f"{bill.get(k, 0):z,.2f}" for k in columns.values()))
            for pool, bill, suffix, _ in found
        )
        yield from (Text(), table(("POOL", "IN", *columns), rows))
    for pool, bill, _, what in found:
        if (kwh := bill.get("unpricedKwh", 0)) >= 0.001:
            yield Text(f"{pool}: this leaves out {kwh:,.3f} kWh, used at an unknown {what}.")
    for each in pools:
        for problem in each.get("unpriced") or ():
            yield Text(f"pool {each['name']} is not counting {problem}", style="yellow")
