"""`--help` speaks of values in plain words, not in Python's types."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from wattnap.cli.main import build


def paths(command, path=()):
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from paths(subcommand, (*path, name))


def help_of(*path):
    result = CliRunner(env={"COLUMNS": "200"}).invoke(build(path[:1] or ["lab"]), [*path, "--help"])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("path", list(paths(get_command(build()))), ids=" ".join)
def test_no_help_shows_a_python_type(path):
    text = help_of(*path)
    assert not re.findall(r"<[\w |\[\],]+>|\b(?:bool|str|int|float|Path)\b|list\[", text)
    assert re.search(r"--help +Show this message", text)


def test_a_flag_shows_nothing_and_a_value_shows_its_placeholder():
    text = " ".join(help_of("simulate").split())
    for row in (
        "trace PATH SWF",
        "--whole-nodes Round each job",
        "--queue --no-queue Whether",
        "--filename -f PATH Policies",
        "--policy TEXT Replay",
        "--nodes INTEGER [x>=1]",
        "--output -o text|json",
        "--report FILE.html",
    ):
        assert row in text
