"""The options and the output that the subcommands share."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from wattnap.errors import BadInputError


class Output(StrEnum):
    """The values of `--output`."""

    TEXT = "text"
    JSON = "json"


OutputOption = Annotated[Output, typer.Option("--output", "-o", help="The form of the result.")]
KubeconfigOption = Annotated[
    Path | None,
    typer.Option(help="The kubeconfig file. By default KUBECONFIG, then ~/.kube/config."),
]
ContextOption = Annotated[str | None, typer.Option(help="The kubeconfig context.")]

# Markup and emoji codes are off, so that names and messages print as they are.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def emit(output: Output, result: object, render: Callable[[], RenderableType]) -> None:
    """Print the result, and nothing else, on standard output."""
    if output is Output.JSON:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        shown = render()
        stdout.print(shown, soft_wrap=isinstance(shown, str))


def duration(flag: str, text: str, *, at_least: float = 0) -> float:
    """Parse a flag's duration into seconds, or raise an error that names the flag."""
    from wattnap.api.base.fields import seconds

    try:
        length = seconds(text)
    except ValueError as error:
        raise BadInputError(f"{flag}: {error}") from error
    if length < at_least:
        raise BadInputError(f"{flag}: must be at least {at_least:g}s")
    return length


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Build a table in kubectl's style. Cells are plain text, and None shows as a dash."""
    result = Table(box=None, pad_edge=False)
    for title in titles:
        result.add_column(title, overflow="fold")
    for row in rows:
        result.add_row(*(Text("-" if cell is None else str(cell)) for cell in row))
    return result


def read_input(file: Path, most_bytes: int) -> tuple[str, bytes]:
    """Return the name and the first bytes of a file, or for `-` of the standard input."""
    if file == Path("-"):
        return "<stdin>", sys.stdin.buffer.read(most_bytes)
    try:
        with file.open("rb") as stream:
            return str(file), stream.read(most_bytes)
    except OSError as error:
        raise BadInputError(f"{file}: cannot be read: {error.strerror}") from None
