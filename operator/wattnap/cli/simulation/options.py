"""The options that every benchmark and experiment takes."""

from pathlib import Path
from typing import Annotated

import typer

SeedOption = Annotated[int, typer.Option(min=0, help="Seeds every random choice.")]
DataOption = Annotated[
    Path | None,
    typer.Option(file_okay=False, metavar="DIR", help="Public data, for a study that reads any."),
]
