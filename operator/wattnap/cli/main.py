"""The entry point. It imports only the subcommand that was asked for, to start quickly."""

import importlib
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from wattnap.cli.metavars import PlainHelpGroup
from wattnap.errors import WattnapError

# Each command is a module in one of these packages. The module has a function `command` or, for a
# group of commands, a Typer `app`.
_PACKAGES = {
    "show": ("estimate", "status", "ui", "explain", "doctor", "top", "report"),
    "operate": ("wake", "release", "book", "dispatch", "retire", "operator"),
    "resources": ("validate", "devices", "profile", "schedule", "dataset", "model"),
    "simulation": ("demo", "simulate", "record", "plan", "lab", "reproduce", "bench"),
}
_SECTIONS = {
    "show": "Look at a cluster",
    "operate": "Act on it",
    "resources": "Make and check resources",
    "simulation": "Try and measure",
}
COMMANDS = {name: package for package, names in _PACKAGES.items() for name in names}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("wattnap"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Power idle Kubernetes nodes off, and wake them for pending pods."""


def build(names: Iterable[str] = COMMANDS) -> typer.Typer:
    """Build the Typer application, importing only the named subcommands."""
    app = typer.Typer(
        cls=PlainHelpGroup, callback=_root, no_args_is_help=True, pretty_exceptions_enable=False
    )
    for name in names:
        module = importlib.import_module(f"wattnap.cli.{COMMANDS[name]}.{name}")
        section = _SECTIONS[COMMANDS[name]]
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, no_args_is_help=True, rich_help_panel=section)
        else:
            app.command(name, rich_help_panel=section)(module.command)
    return app


def main() -> None:
    """Run the command line, and print a WattnapError without a traceback."""
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build(asked or COMMANDS)(prog_name="wattnap")
    except WattnapError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
