"""A month's figures for each pool, and the forms that `wattnap report` prints them in."""

import csv
import io
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from wattnap.cli.output import table
from wattnap.importers.inventory.columns import to_cell
from wattnap.kube.client.rest import Json

# A meter is read only some seconds after the operator starts, so no month is measured in full.
_MEASURED_PERCENT = 99
_NOTES = (
    "Savings are modelled: always-on counts each sleeping node at its idle watts.",
    "A wait runs from a pod being unschedulable until it is bound to a node that just woke.",
)
_Table = tuple[tuple[str, ...], list[tuple[str, ...]]]


def row(pool: str, month: Json) -> Json:
    """Flatten one month of a pool's history into a row.

    A figure that is not known is None, so that JSON and CSV have the same columns.
    """
    kwh, waited = month["kwh"], month["waitedPods"]
    percent = round(100 * month["measuredKwh"] / kwh, 1) if kwh else 0.0
    source = "measured" if percent >= _MEASURED_PERCENT else "mixed" if percent else "modelled"
    cost, co2 = month.get("cost", {}), month.get("co2", {})

    def unpriced(bill: Json) -> float:
        return float(max(round(kwh - bill.get("pricedKwh", 0), 6), 0))

    return {
        "pool": pool,
        **{key: month[key] for key in ("month", "hours", "kwh")},
        "source": source,
        "measuredPercent": percent,
        **{key: month[key] for key in ("savedKwh", "wouldSaveKwh")},
        "currency": cost.get("unit"),
        "cost": cost.get("total"),
        "savedCost": cost.get("saved"),
        "kwhWithoutPrice": unpriced(cost),
        "co2Kg": co2.get("total"),
        "savedCo2Kg": co2.get("saved"),
        "kwhWithoutCo2": unpriced(co2),
        **{key: month[key] for key in ("cycles", "failures", "evictions", "waitedPods")},
        "meanWaitSeconds": round(month["waitSeconds"] / waited, 6) if waited else None,
        "longestWaitSeconds": month["longestWaitSeconds"] if waited else None,
    }


def as_csv(result: Json) -> str:
    """Write the pools' rows as CSV, guarding text that a spreadsheet would take for a formula."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return f"{value:z.6f}"
        return to_cell(value) if isinstance(value, str) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(result["pools"][0])
    writer.writerows(map(cell, pool.values()) for pool in result["pools"])
    return text.getvalue()


def as_text(result: Json) -> RenderableType:
    """Lay out the month's tables and notes for a terminal."""
    parts: list[RenderableType] = [Text(f"Wattnap in {result['month']}")]
    for titles, rows in _tables(result["pools"]).values():
        parts += [Text(), table(titles, rows)]
    return Group(*parts, Text(), *map(Text, _notes(result["pools"])))


def as_page(result: Json) -> str:
    """Render the month as one HTML page, which has no script and loads nothing."""
    from wattnap.html_page import render_page

    pools, title = result["pools"], f"Wattnap in {result['month']}"
    sources = {pool["source"] for pool in pools}
    figures = {
        f"used, {sources.pop() if len(sources) == 1 else 'mixed'}": ("kwh", "kWh"),
        "saved against always on, modelled": ("savedKwh", "kWh"),
        "by nodes": ("cycles", "sleeps"),
        "waited for a wake": ("waitedPods", "pods"),
    }
    totals = [
        (_amount(sum(pool[key] for pool in pools), unit), caption)
        for caption, (key, unit) in figures.items()
    ]
    tables, notes = _tables(pools), _notes(pools)
    return render_page(
        "wattnap", "month.html", title=title, totals=totals, tables=tables, notes=notes
    )


def _amount(value: float | None, unit: str = "") -> str:
    if value is None:
        return "-"
    digits = 0 if isinstance(value, int) else 1 if unit == "s" else 2 if abs(value) >= 1 else 3
    return f"{value:z,.{digits}f} {unit}".rstrip()


def _tables(pools: list[Json]) -> dict[str, _Table]:
    def of(columns: dict[str, tuple[str, str]]) -> _Table:
        def cell(pool: Json, key: str, unit: str) -> str:
            value = pool[key]
            return value if isinstance(value, str) else _amount(value, pool.get(unit, unit))

        rows = [(p["pool"], *(cell(p, *each) for each in columns.values())) for p in pools]
        return ("POOL", *columns), rows

    energy = {"HOURS": ("hours", ""), "USED": ("kwh", "kWh"), "SOURCE": ("source", "")}
    energy["SAVED"] = ("savedKwh", "kWh")
    if any(pool["wouldSaveKwh"] for pool in pools):
        energy["WOULD SAVE"] = ("wouldSaveKwh", "kWh")
    bills = {"COST": ("cost", "currency"), "COST SAVED": ("savedCost", "currency")}
    bills |= {"CO2": ("co2Kg", "kg"), "CO2 SAVED": ("savedCo2Kg", "kg")}
    work = {key.upper(): (key, "") for key in ("cycles", "failures", "evictions")}
    work |= {"PODS WAITED": ("waitedPods", ""), "MEAN WAIT": ("meanWaitSeconds", "s")}
    work["LONGEST"] = ("longestWaitSeconds", "s")
    return {"Energy": of(energy), "Money and CO2": of(bills), "Cycles and waits": of(work)}


def _notes(pools: list[Json]) -> Iterator[str]:
    gaps = (("cost", "kwhWithoutPrice", "price"), ("co2Kg", "kwhWithoutCo2", "carbon intensity"))
    for pool in pools:
        name = pool["pool"]
        if pool["source"] == "mixed":
            yield f"{name}: {pool['measuredPercent']:g}% of the energy was measured."
        for amount, gap, what in gaps:
            if pool[amount] is not None and pool[gap] >= 0.001:
                yield f"{name}: this leaves out {pool[gap]:,.3f} kWh, used at an unknown {what}."
    if all(pool["cost"] is None and pool["co2Kg"] is None for pool in pools):
        yield "Money and CO2 need an EnergySchedule of the type Price or Carbon."
    yield from _NOTES
