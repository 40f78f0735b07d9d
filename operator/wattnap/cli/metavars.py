"""Shows plain placeholders in `--help`, such as TEXT and PATH, in place of Python's type names.

Typer labels each parameter with its annotation, as in `<bool>` or `<list[str]>`, and has no
setting for that. `metavar=` is no cure: it renames an argument, and cannot be given to `--help`.
"""

import re
from typing import Any

import typer
from typer.core import TyperGroup

_PLACEHOLDERS = {
    "bool": "",
    "str": "TEXT",
    "int": "INTEGER",
    "float": "NUMBER",
    "path": "PATH",
    "file": "FILE",
    "dir": "DIR",
    "directory": "DIR",
}


class PlainHelpGroup(TyperGroup):
    """The root command, which relabels its own parameters and those of every subcommand."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Relabel the parameters, and parse the command line.

        `__init__` would be too early, because Typer adds the completion options after it.
        """
        _relabel_command(self)
        return super().parse_args(ctx, args)


def _relabel_command(command: Any) -> None:
    for parameter in command.get_params(typer.Context(command)):
        # Older versions of Typer lack the method, and show plain placeholders already.
        if hasattr(parameter, "display_type"):
            _relabel(parameter)
    for subcommand in getattr(command, "commands", {}).values():
        _relabel_command(subcommand)


def _relabel(parameter: Any) -> None:
    typers_label = parameter.display_type
    parameter.display_type = lambda ctx: _placeholder(typers_label(ctx))


def _placeholder(label: str) -> str:
    """Turn `<list[str]>` into TEXT, `<int range>` into INTEGER and `<a|b>` into `a|b`."""
    name = re.sub(r"^list\[(.*)\]$", r"\1", label.strip("<>")).removesuffix(" range")
    return _PLACEHOLDERS.get(name.lower(), name)
