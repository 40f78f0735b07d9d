"""The columns of a device inventory: one for each field of the spec, titled by its path."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from wattnap.api.codegen.crds import schema_of
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.manifests.problems import closest

_SYNONYMS = {
    "device": "name",
    "node": "nodeName",
    "hostname": "nodeName",
    "mac": "wakeOnLAN.mac",
    "macaddress": "wakeOnLAN.mac",
    "redfish": "redfish.url",
    "ipmi": "ipmi.host",
}
_CREDENTIAL = re.compile(r"passw|pass$|pwd|^pw$|token$|privatekey|apikey|community")
# Not 1.234 or 1,234, which may have thousands.
_NUMBER = r"[0-9]{1,9}([.,][0-9]{1,2}|\.[0-9]{4,})?|[0-9]([.,][0-9]+)?[eE][-+]?[0-9]{1,2}"
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# A spreadsheet runs a cell that begins so as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def _leaves(schema: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, field in schema["properties"].items():
        if "properties" in field:
            yield from _leaves(field, f"{prefix}{name}.")
        else:
            yield prefix + name, field["type"]


@cache
def columns() -> dict[str, str]:
    """Return the JSON type of each column, by its title."""
    return {"name": "string", **dict(_leaves(schema_of(DeviceSpec))), "labels": "object"}


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold()).removeprefix("spec").removeprefix("metadata")


@cache
def _by_plain_title() -> dict[str, str]:
    return _SYNONYMS | {_plain(column): column for column in columns()}


def known_column(title: str) -> str | None:
    """Return the column that a title stands for, however it is spelled, or None."""
    return _by_plain_title().get(_plain(title))


def check_ignorable(title: str) -> None:
    """Raise ValueError unless an unknown column is plainly about something else."""
    plain = _plain(title)
    if _CREDENTIAL.search(plain):
        raise ValueError("would hold credentials; delete it, and put them in a Secret")
    of_a_driver = any("." in c and plain.startswith(_plain(c.split(".")[0])) for c in columns())
    if near := closest(plain, _by_plain_title(), 0.4 if of_a_driver else 0.85):
        raise ValueError(f"is unknown; did you mean {_by_plain_title()[near]}?")


def to_value(column: str, cell: str) -> object:
    """Convert a cell to its column's type.

    A cell that is not of that type stays text, for the resource's own check to name.
    """
    cell = cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
    words = [word for word in re.split(r"[\s,;|]+", cell) if word]
    match columns()[column]:
        case "integer" if whole := re.fullmatch(r"([0-9]{1,9})([.,]0{1,2})?", cell):
            return int(whole[1])
        case "number" if re.fullmatch(_NUMBER, cell):
            return float(cell.replace(",", "."))
        case "boolean":
            return _FLAGS.get(cell.lower(), cell)
        case "array":
            return words
        case "object":
            return {key: value for key, _, value in (word.partition("=") for word in words)}
    return cell


def to_cell(value: object) -> str:
    """Write a value as a cell that a spreadsheet cannot mistake for a formula or for thousands."""
    if isinstance(value, dict):
        value = [f"{key}={each or ''}" for key, each in value.items()]
    if isinstance(value, list):
        value = " ".join(value)
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if isinstance(value, float) and re.search(r"\.[0-9]{3}$", text):
        text += "0"  # 1.234 could be read as a thousand and more.
    return f"'{text}" if _FORMULA.match(text) else text
