"""`wattnap simulate`: replays a job log under each policy, and compares them."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

import typer

from wattnap.cli.html_report import check_report, write_report
from wattnap.cli.output import Output, OutputOption, duration, emit, stderr
from wattnap.cli.rates import CarbonOption, CurrencyOption, PriceOption, rates
from wattnap.core.energy.rates import Rates
from wattnap.errors import BadInputError


def _option(panel: str, text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **limits)


def command(
    trace: Annotated[
        Path | None,
        typer.Argument(
            help="SWF, sacct output, a CSV or a recording. By default a generated sample."
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        _option(
            "Policies", "Policies, schedules, a profile, a pool, Datasets.", "--filename", "-f"
        ),
    ] = None,
    policy: Annotated[
        list[str] | None, _option("Policies", "Replay only this. Repeatable.")
    ] = None,
    max_wait: Annotated[
        str, _option("Policies", "The added wait that a recommendation may have. By default 60s.")
    ] = "60s",
    nodes: Annotated[int | None, _option("Machine", "By default from the log.", min=1)] = None,
    cpus_per_node: Annotated[
        int | None, _option("Machine", "By default from the log.", min=1, max=10**6)
    ] = None,
    memory_per_node: Annotated[str, _option("Machine", "Pack by memory too, as in 256Gi.")] = "0",
    gpus_per_node: Annotated[int, _option("Machine", "Pack by GPUs too.", min=0, max=10**6)] = 0,
    node_list: Annotated[Path | None, _option("Machine", "A CSV of mixed nodes.")] = None,
    profile: Annotated[str | None, _option("Machine", "Which PowerProfile of several.")] = None,
    whole_nodes: Annotated[
        bool, _option("Machine", "Round each job up to whole, fully busy nodes.", "--whole-nodes")
    ] = False,
    steering: Annotated[
        Literal["extender", "taints"], _option("Machine", "taints models the stock scheduler.")
    ] = "extender",
    seed: Annotated[int, _option("Machine", "For the stock scheduler's ties.", min=0)] = 0,
    train: Annotated[
        str, _option("Log", "How much of its start is history only, as in 30d.")
    ] = "0",
    run: Annotated[str | None, _option("Log", "How much to replay. By default the rest.")] = None,
    arrivals: Annotated[
        Literal["start", "submit"], _option("Log", "The logged time at which a job wants nodes.")
    ] = "start",
    queue: Annotated[bool, _option("Log", "Whether policies see jobs before they arrive.")] = True,
    slack: Annotated[
        str, _option("Log", "Make jobs flexible: each may start this much later, as in 12h.")
    ] = "0",
    shift: Annotated[
        bool, _option("Log", "Lay it on schedules of other dates, weekday on weekday.", "--shift")
    ] = False,
    time_zone: Annotated[str | None, _option("Log", "Its zone, as in Europe/Paris.")] = None,
    day_first: Annotated[
        bool | None, _option("Log", "How to read 01/02/2026.", "--day-first/--month-first")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    output: OutputOption = Output.TEXT,
    price: PriceOption = Rates.price,
    currency: CurrencyOption = Rates.currency,
    carbon: CarbonOption = Rates.grams,
    decimal_mark: Annotated[
        Literal["Point", "Comma"] | None, _option("Log", "How to read 1,234.", case_sensitive=False)
    ] = None,
    workers: Annotated[
        int | None,
        _option("Policies", "How many to replay at once. By default one for each CPU.", min=1),
    ] = None,
) -> None:
    """Replay a job log through the operator's own decisions, and compare policies."""
    from wattnap_sim.replay import comparison, fleet, policies, scenario
    from wattnap_sim.replay.output import terminal
    from wattnap_sim.replay.output.report import report_html
    from wattnap_sim.replay.traces.readers import read_trace
    from wattnap_sim.replay.traces.sample import sample_trace
    from wattnap_sim.replay.traces.source import TraceFile

    settings = scenario.Settings(
        whole_nodes,
        duration("--train", train),
        math.inf if run is None else duration("--run", run, at_least=1),
        scenario.Arrivals(arrivals),
        queue,
        scenario.SteeringMode(steering),
        seed,
        slack_seconds=duration("--slack", slack),
    )
    size = fleet.Size(nodes, cpus_per_node, _memory_bytes(memory_per_node), gpus_per_node)
    max_wait_seconds = duration("--max-wait", max_wait)
    priced = rates(price, currency, carbon)
    if time_zone and time_zone not in available_timezones():
        raise BadInputError(f"--time-zone: {time_zone!r} is not a zone such as Europe/Paris")
    if node_list and not trace:
        raise BadInputError("--node-list needs a trace")
    if report:
        check_report(report)
    resources = policies.read_resources(files or ())
    chosen = policies.choose(resources, policy or ())

    log = (
        read_trace(TraceFile(trace, time_zone, day_first, node_list, decimal_mark))
        if trace
        else sample_trace()
    )
    prepared = scenario.prepare(log, fleet.machines_for(log, size, resources, profile), settings)
    prepared = scenario.with_schedules(prepared, resources, shift=shift)
    prepared = scenario.with_datasets(prepared, resources)
    candidates = [policies.candidate(each, resources, prepared) for each in chosen]
    with terminal.showing_progress(stderr, [each.name for each in candidates]) as progress:
        result = comparison.compare(
            prepared, candidates, max_wait_seconds, progress, workers or os.cpu_count() or 1
        )
    result = replace(result, rates=priced)
    emit(output, result.as_json(), lambda: terminal.render(result))
    if report:
        write_report(report, report_html(result))


def _memory_bytes(text: str) -> int:
    from wattnap_sim.replay.traces.cells import size_bytes

    try:
        return size_bytes(text)
    except ValueError as error:
        raise BadInputError(f"--memory-per-node: {text!r} {error}") from error
