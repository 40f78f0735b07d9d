"""`wattnap profile`: makes a PowerProfile from a SPECpower result."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated

import typer

from wattnap.cli.output import Output, OutputOption, emit, stderr
from wattnap.errors import BadInputError
from wattnap.importers.specpower import Record, read_records

app = typer.Typer(help="Make PowerProfiles.")

_LISTED = 20


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="SPEC's text report, or a table of results.")],
    match: Annotated[
        str | None, typer.Option(help="Words of the result's vendor, model, CPU or year.")
    ] = None,
    row: Annotated[int | None, typer.Option(help="The result's place in a table, from 1.")] = None,
    name: Annotated[str | None, typer.Option(help="By default made from the model.")] = None,
    off_watts: Annotated[float | None, typer.Option(help="The draw when off.")] = None,
    boot_time: Annotated[str | None, typer.Option(help="From power-on until Ready.")] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Print a PowerProfile made from a SPECpower_ssj2008 result."""
    import yaml
    from pydantic import TypeAdapter, ValidationError

    from wattnap.api.base.fields import Name
    from wattnap.api.base.model import API_VERSION
    from wattnap.api.v1alpha1.profile import PROFILE, ProfileSpec

    record = _choose(file, read_records(file), match, row)
    result = record.result()
    given = {"offWatts": off_watts, "bootTime": boot_time}
    spec = {key: value for key, value in given.items() if value is not None} | result.profile_spec()
    plain = unicodedata.normalize("NFKD", result.model).encode("ascii", "ignore").decode().lower()
    name = name or "-".join(re.findall("[a-z0-9]+", plain))[:63].strip("-")
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise BadInputError(f"--name: {name!r} is not lower-case letters, digits and -") from None
    try:
        ProfileSpec.model_validate(spec)
    except ValidationError as error:
        first = error.errors()[0]
        field = first["loc"][0] if first["loc"] else first["ctx"]["field"]
        raise BadInputError(f"{file}: the profile's {field}: {first['msg']}") from error

    source = {"wattnap.io/source": f"SPECpower_ssj2008: {record.title}"}
    manifest = {
        "apiVersion": API_VERSION,
        "kind": PROFILE.name,
        "metadata": {"name": name, "annotations": source},
        "spec": spec,
    }
    if unset := [key for key, value in given.items() if value is None]:
        stderr.print(f"note: SPEC does not measure {' or '.join(unset)}, so defaults apply")
    stderr.print(
        f"{record.title}: {result.curve[0]:g} W idle, {result.curve[-1]:g} W busy, and a speed of "
        f"{result.speed:g} on each of {result.threads} threads",
        soft_wrap=True,
    )
    emit(output, manifest, lambda: yaml.safe_dump(manifest, sort_keys=False, width=200).rstrip())


def _choose(file: Path, records: list[Record], match: str | None, row: int | None) -> Record:
    if row is not None and not 1 <= row <= len(records):
        raise BadInputError(f"--row: {file} has the rows 1 to {len(records)}")
    words = (match or "").casefold().split()
    found = [
        record
        for record in records
        if row in (None, record.row) and all(word in record.title.casefold() for word in words)
    ]
    if not found:
        raise BadInputError(f"--match: no result in {file} has all of {match!r}")
    if len(found) > 1:
        listed = "".join(f"\n  --row {each.row}  {each.title}" for each in found[:_LISTED])
        more = f"\n  and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
        raise BadInputError(
            f"{file}: {len(found)} results fit; choose by --match or --row:{listed}{more}"
        )
    return found[0]
