"""`wattnap bench`: one subcommand for each benchmark, which lives in wattnap_sim.studies."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from wattnap.cli.output import Output, OutputOption, duration, emit, stderr
from wattnap.cli.simulation.options import DataOption, SeedOption

app = typer.Typer(help="Measure Wattnap beside a baseline.")

BesideOption = Annotated[
    Path | None, typer.Option(help="A checkout of another commit, to measure in the same run.")
]


@app.command()
def reaction(
    nodes: Annotated[int, typer.Option(min=1, max=999, help="Half are busy, half sleep.")] = 100,
    trials: Annotated[int, typer.Option(min=1, max=1000, help="Pods to wake a node for.")] = 40,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Time from an unschedulable pod to a power-on request, in a lab of its own."""
    from wattnap_sim.studies.benchmarks.reaction import run_reaction

    result = run_reaction(nodes, trials, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def strategies(
    log: Annotated[
        list[str] | None,
        typer.Option(
            help="osc, blue, ctc, atlas, thunder, ricc or philly. By default the first four."
        ),
    ] = None,
    train: Annotated[str, typer.Option(help="The span that is history only.")] = "30d",
    run: Annotated[str, typer.Option(help="The span that is measured.")] = "90d",
    only_adaptive: Annotated[bool, typer.Option(help="Leave out Timeout and WDPM.")] = False,
    hide_queue: Annotated[bool, typer.Option(help="Also run Adaptive without the queue.")] = True,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Each sleep strategy's waste, beside that of the best fixed timeout with fixed spares."""
    from wattnap_sim.studies.benchmarks.strategies import run_strategies

    spans = duration("--train", train), duration("--run", run, at_least=3600)
    result = run_strategies(
        data,
        log or (),
        *spans,
        seed,
        stderr.print,
        only_adaptive=only_adaptive,
        hide_queue=hide_queue,
    )
    emit(output, result.as_json(), result.render)


@app.command()
def placement(
    days: Annotated[int, typer.Option(min=0, help="Of each log. 0 leaves out the replay.")] = 14,
    nodes: Annotated[int, typer.Option(min=0, max=1000, help="0 leaves out the lab.")] = 1000,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """A mixed fleet's energy beside Random and a bound, and the extender beside no extender."""
    from wattnap_sim.studies.benchmarks.placement.run import run_placement

    result = run_placement(data, days, nodes, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def replay(
    jobs: Annotated[int, typer.Option(min=10, max=100_000, help="The smaller log's size.")] = 2000,
    beside: BesideOption = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """How a replay's time and memory grow with its jobs, and with --data, a real log's time."""
    from wattnap_sim.studies.benchmarks.replay_speed import run_replay_speed

    result = run_replay_speed(jobs, data, seed, stderr.print, beside)
    emit(output, result.as_json(), result.render)


@app.command()
def readers(
    seed: SeedOption = 0, data: DataOption = None, output: OutputOption = Output.TEXT
) -> None:
    """How the time and the memory of each reader of files grow with the file."""
    from wattnap_sim.studies.benchmarks.readers import run_readers

    result = run_readers(seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def deferral(
    log: Annotated[
        list[str] | None,
        typer.Option(help="osc, blue, ctc, atlas, thunder or ricc. By default the first two."),
    ] = None,
    slack: Annotated[str, typer.Option(help="How much later a job may start.")] = "12h",
    run: Annotated[str | None, typer.Option(help="By default 90d of osc, 14d of others.")] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """What flexible work saves at day-ahead prices, beside a plan made with hindsight."""
    from wattnap_sim.studies.benchmarks.deferral import run_deferral

    span = None if run is None else duration("--run", run, at_least=86400)
    spans = duration("--slack", slack, at_least=3600), span
    result = run_deferral(data, log or (), *spans, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def chaos(
    faults: Annotated[int, typer.Option(min=1, max=10_000, help="How many, in all.")] = 200,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Labs to share them among.")] = 2,
    soak: Annotated[
        str | None, typer.Option(help="Also watch one operator for leaks, for this long.")
    ] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Kill the operator, restart the API server and break BMCs, and count the harm."""
    from wattnap_sim.studies.benchmarks.chaos.run import run_chaos

    soak_seconds = 0 if soak is None else duration("--soak", soak, at_least=60)
    result = run_chaos(faults, seeds, seed, stderr.print, soak_seconds)
    emit(output, result.as_json(), result.render)


@app.command()
def faults(
    faults: Annotated[int, typer.Option(min=1, max=10_000_000, help="100 for each seed.")] = 2000,
    replay: Annotated[int | None, typer.Option(help="Print this one seed's log instead.")] = None,
    admission: Annotated[bool, typer.Option(help="As the chart's admission.fence.")] = True,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Run the operator against a model of a cluster, on a virtual clock, and inject faults."""
    from wattnap_sim.studies.benchmarks import faults as simulation

    if replay is None:
        say = partial(stderr.print, markup=False)
        result = simulation.run_faults(faults, seed, say, admission=admission)
        emit(output, result.as_json(), result.render)
    else:
        run = simulation.replay(replay, admission=admission)
        emit(output, {"harms": run.harms, "log": run.log}, lambda: Text("\n".join(run.log)))


@app.command()
def scale(
    nodes: Annotated[int, typer.Option(min=0, max=1000, help="0 leaves out the lab.")] = 1000,
    pods: Annotated[int | None, typer.Option(min=0, help="By default 30 for each node.")] = None,
    plan_nodes: Annotated[int, typer.Option(min=100, max=50_000, help="In memory.")] = 5000,
    trials: Annotated[int, typer.Option(min=1, max=300, help="Pods to wake a node for.")] = 40,
    rest: Annotated[str, typer.Option(help="How long the operator is left alone.")] = "2m",
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """A plan's time in memory, and the operator's sync, memory, reaction and rest in a lab."""
    from wattnap_sim.studies.benchmarks.scale.run import run_scale

    rest_seconds = duration("--rest", rest, at_least=10)
    result = run_scale(nodes, pods, plan_nodes, trials, rest_seconds, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def stream(
    nodes: Annotated[int, typer.Option(min=5, max=5000, help="Each has 30 pods.")] = 5000,
    trials: Annotated[int, typer.Option(min=1, max=300, help="Pods to wake a node for.")] = 40,
    rest: Annotated[str, typer.Option(help="How long its CPU at rest is measured.")] = "1m",
    beside: BesideOption = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """The operator's memory, reaction and rest on a generated cluster, without a control plane."""
    from wattnap_sim.studies.benchmarks.stream.run import run_stream

    rest_seconds = duration("--rest", rest, at_least=1)
    result = run_stream(nodes, trials, rest_seconds, beside, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def locality(
    seed: SeedOption = 0, data: DataOption = None, output: OutputOption = Output.TEXT
) -> None:
    """The nodes that replicas keep awake, and the share of pods beside their data."""
    from wattnap_sim.studies.benchmarks.locality import run_locality

    result = run_locality(seed)
    emit(output, result.as_json(), result.render)


@app.command()
def plan(
    tasks: Annotated[int, typer.Option(min=10, max=20_000, help="In each batch.")] = 10_000,
    machines: Annotated[int, typer.Option(min=2, max=1000, help="In racks of 20.")] = 200,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """The default solver of `plan` beside LocFirst, with the gap to a lower bound."""
    from wattnap_sim.studies.benchmarks.plan_speed import run_plan_speed

    result = run_plan_speed(tasks, machines, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def fit(
    cases: Annotated[int, typer.Option(min=1, max=100_000, help="A pod and a node each.")] = 2000,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Whether pods fit nodes, by Wattnap and by the real kube-scheduler, in a lab of its own."""
    from wattnap.controllers.state.node_fit import NodeFit
    from wattnap_sim.studies.benchmarks.fit.run import run_fit

    result = run_fit(cases, seed, NodeFit, lambda text: stderr.print(text, markup=False))
    emit(output, result.as_json(), result.render)


@app.command()
def estimate(
    part: Annotated[
        list[str] | None, typer.Option(help="sites, history, size or page. By default all.")
    ] = None,
    nodes: Annotated[int, typer.Option(min=60, max=5000, help="For size and page.")] = 1000,
    pods: Annotated[int | None, typer.Option(help="For page. By default 30 a node.")] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """The estimate beside what the operator then saves, its speed, and that of the live page."""
    from wattnap_sim.studies.benchmarks.estimate.run import run_estimate

    result = run_estimate(part or (), nodes, pods, seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def resident(
    site: Annotated[
        list[str] | None,
        typer.Option(help="platform, gpu, inference, longhorn, mesh or ci. By default all."),
    ] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """The watts of clusters with resident software under each preset, beside the optimum."""
    from wattnap_sim.studies.benchmarks.resident.run import run_resident

    result = run_resident(site or (), seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def moves(
    site: Annotated[
        list[str] | None,
        typer.Option(help="As for resident. By default all but longhorn."),
    ] = None,
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """The energy of a replay that moves pods, beside the lab's on the same workload."""
    from wattnap_sim.studies.benchmarks.resident.replayed import run_moves

    result = run_moves(site or (), seed, stderr.print)
    emit(output, result.as_json(), result.render)


@app.command()
def queue(
    run: Annotated[str, typer.Option(help="The span of the log that is replayed.")] = "8h",
    seed: SeedOption = 0,
    data: DataOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Energy and added wait of GPU jobs under the real Kueue, beside always on. Needs Go."""
    from wattnap_sim.studies.benchmarks.queue import run_queue

    result = run_queue(data, duration("--run", run, at_least=60), seed, stderr.print)
    emit(output, result.as_json(), result.render)
