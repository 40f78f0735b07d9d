"""`wattnap top`: shows what nodes, pods and namespaces draw and cost."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Group, RenderableType
from rich.text import Text

from wattnap.cli.output import (
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    duration,
    emit,
    stdout,
    table,
)
from wattnap.errors import BadInputError

app = typer.Typer(help="Show what nodes, pods and namespaces draw and cost.")

_LONGEST_PERIOD_SECONDS = 3660 * 86400
# A column's title, and its key and format.
_AMOUNTS = {"WATTS": "watts:.1f", "kWh": "energyKwh:.2f", "COST": "cost:.2f"}
_USE = {"CPUS": "cpus:.2f", "W/CPU": "wattsPerCpu:.1f"}
_COLUMNS = {
    "nodes": {"NODE": "name:", "PHASE": "phase:", "IDLE W": "idleWatts:.1f"}
    | _AMOUNTS
    | _USE
    | {"FULL W/CPU": "fullLoadWattsPerCpu:.1f", "WORK/J": "fullLoadWorkPerJoule:.4g"},
    "pods": {"NAMESPACE": "namespace:", "POD": "name:", "NODE": "node:"}
    | _AMOUNTS
    | _USE
    | {"MOVE SAVES W": "moveSavesWatts:.1f", "TO": "moveTo:", "PINNED": "pinned:"},
    "namespaces": {"NAMESPACE": "name:", "PODS": "pods:"} | _AMOUNTS | _USE,
}
_PARTS = {"pods": "pods", "system": "other work", "idle": "idle", "standby": "off or switching"}
_WATTS_ARE = {
    "Measured": "Watts are measured.",
    "Modelled": "Watts are modelled, not measured.",
    "Mixed": "Watts are measured on some nodes and modelled on others.",
}
_LOAD_IS = {
    "Metrics": "CPU use is from the metrics API.",
    "Requests": "CPU use is taken from requests, for lack of a metrics API.",
    "Mixed": "CPU use is from the metrics API, and from requests on the nodes that it lacks.",
}


class SortOrder(StrEnum):
    """The values of `--sort-by`."""

    WATTS = "watts"
    WATTS_PER_CPU = "watts-per-cpu"
    SAVING = "saving"


_KEYS = {
    SortOrder.WATTS: "watts",
    SortOrder.WATTS_PER_CPU: "wattsPerCpu",
    SortOrder.SAVING: "moveSavesWatts",
}

PriceOption = Annotated[float | None, typer.Option(help="The price of a kWh.")]
ScheduleOption = Annotated[
    str | None, typer.Option(help="The Price EnergySchedule, if there are several.")
]
PeriodOption = Annotated[str, typer.Option(help="The time that energy and cost are shown for.")]


@app.command()
def nodes(
    period: PeriodOption = "1d",
    price: PriceOption = None,
    schedule: ScheduleOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Show each node's watts and efficiency, the hungriest first."""
    result = _result("nodes", period, price, schedule, kubeconfig, context)
    _show("nodes", result, SortOrder.WATTS, output)


@app.command()
def pods(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="By default all.")
    ] = None,
    sort_by: Annotated[
        SortOrder, typer.Option(help="The largest comes first.")
    ] = SortOrder.WATTS_PER_CPU,
    period: PeriodOption = "1d",
    price: PriceOption = None,
    schedule: ScheduleOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Rank pods by their watts for each CPU, or by what moving them would save."""
    result = _result("pods", period, price, schedule, kubeconfig, context)
    result["pods"] = [row for row in result["pods"] if namespace in (None, row["namespace"])]
    _show("pods", result, sort_by, output)


@app.command()
def namespaces(
    period: PeriodOption = "1d",
    price: PriceOption = None,
    schedule: ScheduleOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Show each namespace's share of the watts."""
    result = _result("namespaces", period, price, schedule, kubeconfig, context)
    _show("namespaces", result, SortOrder.WATTS, output)


def _result(
    what: str,
    period: str,
    price: float | None,
    schedule: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> dict[str, Any]:
    from wattnap.cli.cluster import on_cluster
    from wattnap.cli.show.top_data import read
    from wattnap.cli.show.top_rows import Report

    if (seconds := duration("--period", period, at_least=1)) > _LONGEST_PERIOD_SECONDS:
        raise BadInputError("--period: must be at most ten years")
    if price is not None and schedule is not None:
        raise BadInputError("give --price or --schedule, not both")
    if price is not None and not abs(price) < 1e9:
        raise BadInputError(f"--price: {price} is not the price of a kWh")
    report = Report(on_cluster(kubeconfig, context, lambda c: read(c, price, schedule)), seconds)
    return {what: getattr(report, what)(), **report.summary()}


def _show(what: str, result: dict[str, Any], order: SortOrder, output: Output) -> None:
    def rank(row: dict[str, Any]) -> tuple[float, float, str]:
        # Rounded, so that the pods of one node tie, and fall in the order of their watts.
        value = row[_KEYS[order]]
        return math.inf if value is None else -round(value, 6), -row["watts"], row["name"]

    result[what].sort(key=rank)
    # As in kubectl, a row stays one line, so that it can be searched.
    stdout.width = 1000
    emit(output, result, lambda: _render(what, result))


def _render(what: str, result: dict[str, Any]) -> RenderableType:
    from wattnap.api.base.fields import duration_text

    totals = [
        {"name": _PARTS.get(part, part), **amounts} for part, amounts in result["totals"].items()
    ]
    price = result["pricePerKwh"]
    basis = f"Energy is the present draw kept up for {duration_text(result['periodSeconds'])}"
    if price is not None:
        source = f" {result['currency']} ({result['schedule']})" if result["schedule"] else ""
        basis += f", at {price:.4g}{source} a kWh"
    sources = (_WATTS_ARE.get(result["wattsSource"]), _LOAD_IS.get(result["loadSource"]))
    columns = dict(_COLUMNS[what])
    for title, key in (("SOURCE", "wattsSource"), ("USE FROM", "loadSource")):
        if result[key] == "Mixed":
            columns[title] = f"{key}:"
    return Group(
        _table(columns, result[what]) if result[what] else Text(f"There are no {what} to show."),
        Text(),
        _table({"CLUSTER": "name:"} | _AMOUNTS, totals),
        Text(),
        *map(Text, filter(None, (*sources, f"{basis}.", *result["notes"]))),
    )


def _table(columns: dict[str, str], rows: list[dict[str, Any]]) -> RenderableType:
    """Without the columns that are empty."""
    shown = {
        title: (key, form)
        for title, (key, _, form) in ((t, column.partition(":")) for t, column in columns.items())
        if any(row[key] is not None for row in rows)
    }
    cells = (
        [None if row[key] is None else format(row[key], form) for key, form in shown.values()]
        for row in rows
    )
    return table(list(shown), cells)
