"""Generates the reference page of the chart's values from the comments in values.yaml."""

import json
from collections.abc import Iterator
from itertools import takewhile

import yaml

from wattnap.assets import asset_dir
from wattnap.docgen.markdown import table

_INTRODUCTION = """\
# Chart values

Helm refuses a misspelt key or a malformed value before it [installs](../how-to/install.md)
anything. A value without a description here means what it does in a Deployment.
`allowedHosts` takes [these patterns](drivers.md#allowed-hosts).
"""


def page() -> str:
    """Return the page, with a row for each value and for each group that has a comment."""
    text = (asset_dir("charts") / "wattnap/values.yaml").read_text("utf-8")
    root = yaml.compose(text)
    assert root is not None
    rows = _rows(root, text.splitlines())
    return "\n".join([_INTRODUCTION, table(("Value", "Default", "Meaning"), rows)])


def _rows(mapping: yaml.Node, lines: list[str], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for key, value in mapping.value:
        name, comment = prefix + key.value, _comment_above(lines, key.start_mark.line)
        if isinstance(value, yaml.MappingNode) and value.value:
            if comment:
                yield f"`{name}`", "", comment
            yield from _rows(value, lines, f"{name}.")
        else:
            default = yaml.safe_load(yaml.serialize(value))
            shown = default if default and isinstance(default, str) else json.dumps(default)
            yield f"`{name}`", f"`{shown}`", comment


def _comment_above(lines: list[str], index: int) -> str:
    above = (line.strip() for line in reversed(lines[:index]))
    comment = [line.removeprefix("# ") for line in takewhile(lambda x: x.startswith("#"), above)]
    # An indented line of a comment is an example.
    return " ".join(f"`{line.strip()}`" if line[0] == " " else line for line in reversed(comment))
