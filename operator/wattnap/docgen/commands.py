"""Generates the reference page of the commands from their Typer definitions."""

import inspect
from collections.abc import Iterator
from enum import Enum
from typing import Any, get_args, get_type_hints

from typer.main import get_command

from wattnap.cli.main import COMMANDS, build
from wattnap.docgen.markdown import table

_INTRODUCTION = """\
# Commands

`wattnap COMMAND --help` prints the same text, and `python -m wattnap` is the same program.
The commands that talk to a cluster share these options:
"""
_SHARED = ("--kubeconfig", "--context")

# Typer keeps the classes of its commands and parameters private.
Command = Any
Parameter = Any


def page() -> str:
    """Return the page, with a section for each command and subcommand."""
    root: Command = get_command(build())
    commands = [each for name in COMMANDS for each in _walk(f"wattnap {name}", root.commands[name])]
    status = root.commands["status"]
    shared = (_row(status, each) for each in status.params if each.opts[0] in _SHARED)
    contents = (
        (f"[`{name}`](#wattnap-{name})", _help(root.commands[name]).partition("\n\n")[0])
        for name in COMMANDS
    )
    return "\n".join(
        [
            _INTRODUCTION,
            table(("Option", "Default", "Meaning"), shared),
            table(("Command", "Purpose"), contents),
            *(part for path, command in commands for part in _section(path, command)),
        ]
    )


def _walk(path: str, command: Command) -> Iterator[tuple[str, Command]]:
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _walk(f"{path} {name}", subcommand)


def _help(command: Command) -> str:
    return inspect.cleandoc(command.help or "")


def _section(path: str, command: Command) -> Iterator[str]:
    yield f"{'#' * len(path.split())} {path}\n\n{_help(command)}\n"
    parameters = [each for each in command.params if not each.hidden]
    if rows := [_row(command, each) for each in parameters if each.opts[0] not in _SHARED]:
        yield table(("Argument or option", "Default", "Meaning"), rows)
    if shared := [f"`{each.opts[0]}`" for each in parameters if each.opts[0] in _SHARED]:
        yield f"It also takes {' and '.join(shared)}.\n"


def _row(command: Command, parameter: Parameter) -> tuple[str, str, str]:
    if parameter.param_type_name == "argument":
        names = [(parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs == -1)]
    else:
        names = [*parameter.opts, *parameter.secondary_opts]
    meaning = parameter.help or ""
    if choices := ", ".join(f"`{each}`" for each in _choices(command, parameter)):
        meaning = f"{meaning.removesuffix('.')} ({choices})."
    return ", ".join(f"`{name}`" for name in names), _default(parameter), meaning


def _choices(command: Command, parameter: Parameter) -> Iterator[str]:
    hint = get_type_hints(command.callback)[parameter.name]
    for each in (hint, *get_args(hint)):
        if isinstance(each, type) and issubclass(each, Enum):
            yield from (member.value for member in each)


def _default(parameter: Parameter) -> str:
    default = parameter.default
    if parameter.required:
        return "required"
    if default is None or default is False or default in ("", (), []):
        return ""
    return f"`{default.value if isinstance(default, Enum) else default}`"
