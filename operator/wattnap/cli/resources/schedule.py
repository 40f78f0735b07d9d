"""`wattnap schedule`: work with price, carbon and temperature signals."""

import math
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import typer

from wattnap.cli.output import (
    ContextOption,
    KubeconfigOption,
    Output,
    OutputOption,
    duration,
    emit,
    read_input,
    stderr,
)
from wattnap.core.energy.signal import SignalKind
from wattnap.errors import BadInputError

app = typer.Typer(help="Work with price, carbon and temperature signals.")

_NO_UNIT = "unspecified"
_SHOWN = 3
_PREVIEW_DAYS = 62
_PREVIEW_YEARS = (1971, 2999)


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A provider's file; - is the standard input.")],
    kind: Annotated[
        SignalKind, typer.Option("--type", case_sensitive=False, help="What to read from it.")
    ],
    column: Annotated[
        str | None, typer.Option(help="Read the column whose title contains this.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(help="The IANA zone of times that name none, and of the days.")
    ] = None,
    resolution: Annotated[
        str | None, typer.Option(help="Of several for one period, this one, as 1h.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(help="Convert to this unit, or name it if the file does not.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--from", help="Leave out what is before this date or time.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", help="Leave out what is from this date or time on.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The resource's. By default its type.")] = None,
    date_order: Annotated[
        Literal["DayFirst", "MonthFirst"] | None,
        typer.Option(case_sensitive=False, help="For a file whose dates are all like 01/02/2026."),
    ] = None,
    decimal_mark: Annotated[
        Literal["Point", "Comma"] | None,
        typer.Option(case_sensitive=False, help="For a file whose numbers are all like 1,234."),
    ] = None,
    times_are: Annotated[
        Literal["Start", "End"] | None,
        typer.Option(case_sensitive=False, help="Whether a row's time starts or ends its period."),
    ] = None,
    start_column: Annotated[
        str | None, typer.Option(help="The column or JSON field that has the times.")
    ] = None,
    end_column: Annotated[
        str | None, typer.Option(help="The column or JSON field that has the periods' ends.")
    ] = None,
    records: Annotated[
        str | None, typer.Option(help="In JSON, the path of the list to read, as data.prices.")
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Print an EnergySchedule with the values of a provider's file."""
    from wattnap.signals.assemble import when
    from wattnap.signals.contents import Request
    from wattnap.signals.manifest import as_yaml, manifest
    from wattnap.signals.read import MAX_FILE_BYTES, read_values

    _check(kind, time_zone, unit)
    request = Request(
        kind,
        column,
        time_zone,
        _step(resolution),
        date_order,
        decimal_mark,
        unit,
        times_are=times_are,
        start_column=start_column,
        end_column=end_column,
        records=records,
    )
    source, data = read_input(file, MAX_FILE_BYTES + 1)
    values = read_values(source, data, request)
    zone = time_zone or values.day_zone
    start, end = _bound("--from", since, zone, -math.inf), _bound("--to", until, zone, math.inf)
    pieces = [piece for piece in values.pieces if piece[1] > start and piece[0] < end]
    if not pieces or start >= end:
        span = f"{when(values.pieces[0][0])} to {when(values.pieces[-1][1])}"
        raise BadInputError(f"{source}: has nothing between --from and --to; it covers {span}")
    spec = {"type": kind.value, "unit": (values.unit or _NO_UNIT)[:32]}
    resource = manifest(name or kind.lower(), spec | ({"timeZone": zone} if zone else {}), pieces)

    notes, zones = list(values.notes), " and ".join(f"in {each}" for each in values.zones)
    if not values.unit:
        notes.append("the file names no unit; give --unit, or money and CO2 cannot be counted")
    if others := [repr(title[:60]) for title in values.left_out]:
        more = f" and {len(others) - _SHOWN:,} more" if others[_SHOWN:] else ""
        notes.append(f"left out {', '.join(others[:_SHOWN])}{more}; --column chooses another")
    for note in notes:
        stderr.print(f"note: {note}", soft_wrap=True)
    stderr.print(
        f"{values.format}, {values.title!r}: {len(pieces):,} values in {spec['unit']}, "
        f"from {when(pieces[0][0])} to {when(pieces[-1][1])}, "
        f"beginning {', '.join(f'{value:g}' for _, _, value in pieces[:_SHOWN])}. "
        f"Its times were read {zones or 'by their own offsets'}.",
        soft_wrap=True,
    )
    emit(output, resource, lambda: as_yaml(resource).rstrip())


@app.command()
def preview(
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="Manifests to read in place of the cluster."),
    ] = None,
    more_files: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="The size of the pool. Needed with -f.")
    ] = None,
    length: Annotated[str, typer.Option("--for", help=f"How far, up to {_PREVIEW_DAYS}d.")] = "3d",
    since: Annotated[
        str | None, typer.Option("--from", help="A date or a time. By default now.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(help="Of the times. By default the pool's, or a schedule's.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Show the next days' values, the rules that will hold, and their caps."""
    from wattnap.cli.cluster import on_cluster
    from wattnap.cli.resources import schedule_inputs, schedule_preview

    _check_zone(time_zone)
    seconds = duration("--for", length, at_least=1)
    if seconds > _PREVIEW_DAYS * 86400:
        raise BadInputError(f"--for: must be at most {_PREVIEW_DAYS}d")
    # A shell expands `-f *.yaml` to one option and some arguments.
    if paths := [*(files or ()), *(more_files or ())]:
        sources = schedule_inputs.from_files(paths, nodes)
    else:
        sources = on_cluster(kubeconfig, context, lambda c: schedule_inputs.from_cluster(c, nodes))
    zone, now = time_zone or schedule_preview.usual_zone(sources), time.time()
    start = _bound("--from", since, zone, now)
    first, last = _PREVIEW_YEARS
    if not first <= time.gmtime(start).tm_year <= last:
        raise BadInputError(f"--from: must be in the years {first} to {last}")
    result = schedule_preview.preview(sources, (start, start + seconds), now, zone)
    emit(output, result, lambda: schedule_preview.render(result))


def _check(kind: SignalKind, time_zone: str | None, unit: str | None) -> None:
    from wattnap.core.energy.units import kind_of

    if unit and (len(unit) > 32 or kind_of(unit) not in (kind, None)):
        raise BadInputError(f"--unit: {unit!r} is not a unit for the type {kind}")
    _check_zone(time_zone)


def _check_zone(time_zone: str | None) -> None:
    from wattnap.api.v1alpha1.weekly import known_zone

    try:
        known_zone(time_zone or "UTC")
    except ValueError as error:
        raise BadInputError(f"--time-zone: {error}") from None


def _step(resolution: str | None) -> float | None:
    from wattnap.signals.formats.entsoe_xml import resolution_seconds

    if resolution is None:
        return None
    return resolution_seconds(resolution) or duration("--resolution", resolution, at_least=1)


def _bound(flag: str, text: str | None, zone: str | None, default: float) -> float:
    if text is None:
        return default
    try:
        stamp = datetime.fromisoformat(text)
        return (
            stamp if stamp.tzinfo else stamp.replace(tzinfo=ZoneInfo(zone or "UTC"))
        ).timestamp()
    except (ValueError, OverflowError):
        raise BadInputError(
            f"{flag}: {text!r} is not like 2026-01-31 or 2026-01-31T14:00"
        ) from None
