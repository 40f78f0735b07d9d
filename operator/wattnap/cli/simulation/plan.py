"""`wattnap plan`: schedules a batch of MapReduce-shaped jobs offline."""

import math
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Group, RenderableType

from wattnap.cli.html_report import check_report, write_report
from wattnap.cli.output import Output, OutputOption, duration, emit, stderr, stdout, table
from wattnap.cli.simulation.options import SeedOption
from wattnap.errors import BadInputError

if TYPE_CHECKING:
    from wattnap_sim.batch.model import Answer, Batch


def command(
    file: Annotated[Path, typer.Argument(help="The batch, in YAML or JSON; - reads stdin.")],
    resources: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="More files, with PowerProfiles and Datasets."),
    ] = None,
    solver: Annotated[
        Literal["best", "exact", "locfirst"],
        typer.Option(help="Our heuristic, an integer program, or the published heuristic."),
    ] = "best",
    objective: Annotated[
        Literal["completion", "energy"],
        typer.Option(help="The sum of the jobs' completion times, or energy within the deadline."),
    ] = "completion",
    deadline: Annotated[str | None, typer.Option(help="In place of the file's, as 2h.")] = None,
    time_limit: Annotated[str, typer.Option(help="Then the best plan so far is given.")] = "60s",
    seed: SeedOption = 0,
    tasks: Annotated[bool, typer.Option("--tasks", help="List the tasks, not the jobs.")] = False,
    gantt: Annotated[bool, typer.Option("--gantt", help="Also draw a Gantt chart.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write the chart as a page.")
    ] = None,
    manifests: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="Also write Jobs and Bookings.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(help="Their time 0, as 2030-01-31T02:00:00Z. By default a boot from now."),
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Plan a batch of MapReduce jobs, and say how far from optimal the plan can be."""
    from wattnap_sim.batch import export, views
    from wattnap_sim.batch.model import Objective
    from wattnap_sim.batch.page import page
    from wattnap_sim.batch.planner import Solver, make_plan
    from wattnap_sim.batch.reading import read_batch

    # Solvers' users are in the habit of giving this one in bare seconds.
    unit = "s" if time_limit.replace(".", "", 1).isdigit() else ""
    seconds = duration("--time-limit", time_limit + unit)
    due = None if deadline is None else duration("--deadline", deadline, at_least=1)
    begins = _instant(start) if start else None
    if report:
        check_report(report)
    read = read_batch(file, resources or (), due)
    if manifests:
        _check_manifests(manifests, [file, *(resources or ())])
        export.exportable(read)
    elif start:
        raise BadInputError("--start: is for --manifests")
    batch = read.batch
    if objective == "energy" and batch.deadline is None:
        raise read.source.error(("deadline",), "is required for --objective energy; or --deadline")
    answer = make_plan(batch, Solver(solver), Objective(objective), seed=seed, seconds=seconds)
    if not all(profile.trusted for profile in read.profiles):
        stderr.print("The energy is a guess: some machines have neither `power` nor `profile`.")
    result = views.as_json(batch, answer, solver)
    emit(output, result, lambda: _render(batch, answer, solver, tasks=tasks, gantt=gantt))
    if report:
        write_report(report, page(batch, answer, solver, file.name))
    if manifests:
        boot = max(profile.boot_seconds for profile in read.profiles)
        begins = begins or 60 * math.ceil((time.time() + boot) / 60 + 1)
        _write(manifests, export.as_yaml(export.manifests(read, answer.plan, begins)))
        target = export.exportable(read)
        stderr.print(
            f"Wrote {manifests}. Apply it, then start its Jobs with: "
            f"wattnap dispatch {target.name} -n {target.namespace}",
            soft_wrap=True,
        )


def _render(
    batch: "Batch", answer: "Answer", solver: str, *, tasks: bool, gantt: bool
) -> RenderableType:
    from wattnap_sim.batch import views

    titles, rows = (views.task_rows if tasks else views.job_rows)(batch, answer.plan)
    shown = rows if tasks else rows[: views.MAX_ROWS]
    parts: list[RenderableType] = [table(titles, shown)]
    if len(shown) < len(rows):
        parts.append(f"and {len(rows) - len(shown):,} more jobs; --tasks or -o json has all")
    if gantt:
        parts += ["", views.gantt(batch, answer.plan, stdout.width)]
    return Group(*parts, "", *views.summary(batch, answer, solver))


def _instant(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 2000 <= moment.year < 3000:
        raise BadInputError(f"--start: {text!r} is not a time such as 2030-01-31T02:00:00+01:00")
    if moment.timestamp() < time.time():
        stderr.print("--start is in the past: Bookings may expire, and Jobs start at once.")
    return moment.timestamp()


def _check_manifests(path: Path, inputs: list[Path]) -> None:
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise BadInputError(f"--manifests: {path} does not end in .yaml")
    if not path.parent.is_dir():
        raise BadInputError(f"--manifests: there is no directory {path.parent}")
    if path.resolve() in (each.resolve() for each in inputs):
        raise BadInputError(f"--manifests: {path} is one of the files being read")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"--manifests: cannot write {path}: {error.strerror}") from error
