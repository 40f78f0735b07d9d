"""`wattnap reproduce`: one subcommand for each experiment, which lives in wattnap_sim.studies."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from wattnap.cli.html_report import check_report, write_report
from wattnap.cli.output import Output, OutputOption, duration, emit, stderr
from wattnap.cli.simulation.options import DataOption, SeedOption
from wattnap.errors import BadInputError

app = typer.Typer(help="Run a paper's experiment, beside the paper's figures.")


@app.command()
def wdpm(
    log: Annotated[
        list[str] | None, typer.Option(help="osc, blue, ctc or atlas. By default all four.")
    ] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """WDPM against a plain timeout, on four logs of the Parallel Workloads Archive."""
    from wattnap_sim.studies.papers.wdpm import run_wdpm

    result = run_wdpm(data, log or (), seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def placement(
    seed: SeedOption = 0, data: DataOption = None, output: OutputOption = Output.TEXT
) -> None:
    """Placement by energy, by performance and at random, on twelve nodes of three kinds."""
    from wattnap_sim.studies.papers.placement import run_placement

    result = run_placement(seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def elastic(
    log: Annotated[
        list[str] | None, typer.Option(help="By default blue and atlas, whose nodes have 8 cores.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, help="How much of each log to replay.")] = 14,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Servers and their switches, powered off after delays from 0 to 60 minutes."""
    from wattnap_sim.studies.papers.elastic import run_elastic

    result = run_elastic(data, log or (), days, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def thresholds(
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Twelve nodes under threshold rules, as the cost of energy falls and heat comes and goes."""
    from wattnap_sim.studies.papers.thresholds import summarise, tell_story
    from wattnap_sim.studies.papers.thresholds_chart import page, terminal_chart

    if report:
        check_report(report)
    story = tell_story(seed)
    result = summarise(story, seed)
    emit(output, result.as_json(), lambda: Group(terminal_chart(story), result.render()))
    if report:
        write_report(report, page(story, result))


@app.command()
def search(
    games: Annotated[int, typer.Option(min=1, max=1000, help="How many to draw.")] = 10,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Const, static and dynamic provisioning for a search that is due every two minutes."""
    from wattnap_sim.studies.papers.search import run_search

    result = run_search(seed, games, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def reuse(
    scale: Annotated[
        float, typer.Option(min=0.001, max=4, help="The share of the paper's sizes to run.")
    ] = 1,
    repeats: Annotated[
        int, typer.Option(min=1, max=20, help="Of each timed run. The quickest counts.")
    ] = 3,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """k-means and PageRank on Dask workers, with and without the reuse of blocks' results."""
    if math.isnan(scale):
        raise BadInputError("--scale: nan is not a share")
    if not all(map(find_spec, ("distributed", "sklearn"))):
        raise BadInputError("this needs Dask: in Wattnap's checkout, pip install '.[dask]'")
    from wattnap_sim.studies.papers.reuse import run_reuse

    result = run_reuse(data, scale, repeats, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def locfirst(
    instances: Annotated[int, typer.Option(min=1, max=1000, help="For each scenario.")] = 10,
    time_limit: Annotated[str, typer.Option(help="For each proof, as in the paper.")] = "30m",
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """LocFirst and Wattnap's own heuristic against the optimum, on six MapReduce scenarios."""
    from wattnap_sim.studies.papers.locfirst import run_locfirst

    result = run_locfirst(instances, duration("--time-limit", time_limit), seed, stderr.print)
    emit(output, result.as_json(), result.render)
