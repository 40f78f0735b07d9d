"""The columns of a device inventory: one for each field of the spec, titled by its path.

A few more tell which machine a row is, and how to reach its BMC.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from wattnap.api.codegen.crds import schema_of
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.manifests.problems import closest
from wattnap.tables.numbers import number
from wattnap.tables.rows import plain

BMC, ADDRESS, UUID, STATUS, USERNAME, PASSWORD = (
    "bmc",
    "address",
    "uuid",
    "status",
    "username",
    "password",
)

_SYNONYMS = {
    "device": "name",
    "node": "nodeName",
    "hostname": "nodeName",
    "mac": "wakeOnLAN.mac",
    "macaddress": "wakeOnLAN.mac",
    "redfish": "redfish.url",
    "ipmi": "ipmi.host",
}
_REDFISH = "redfish|idrac|drac|ilo|xcc|irmc|cimc"
_ANY_BMC = f"(ipmi|{_REDFISH}|bmc|oob|outofband|imm|i?lom)"
_PLACE = "(ip|ipv4)?(address|addr|host|hostname|url|uri|fqdn)?"
# The titles that people, NetBox and Ansible's roles use, without case, spaces and punctuation.
_USUAL_TITLES = {
    f"ipmi{_PLACE}": "ipmi.host",
    f"({_REDFISH}){_PLACE}": "redfish.url",
    f"{_ANY_BMC}{_PLACE}": BMC,
    f"{_ANY_BMC}?(user|username|login)": USERNAME,
    f"{_ANY_BMC}?(password|passwd|pass|pwd|pw)": PASSWORD,
    "(primary|host|node|os)?(ip|ipv?[46])(address)?|address|ansiblehost|fqdn": ADDRESS,
    "(system|smbios|product)?uuid": UUID,
    "status": STATUS,
    "(device|server|machine|system)name|server|machine|host": "name",
}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# A spreadsheet runs a cell that begins so as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def _leaves(schema: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, field in schema["properties"].items():
        if "properties" in field:
            yield from _leaves(field, f"{prefix}{name}.")
        else:
            yield prefix + name, field


@cache
def columns() -> dict[str, Mapping[str, Any]]:
    """Return the JSON schema of each column, by its title."""
    fields = dict(_leaves(schema_of(DeviceSpec)))
    return {"name": {"type": "string"}, **fields, "labels": {"type": "object"}}


def _plain(title: str) -> str:
    return re.sub("^(spec|metadata|cf|wattnap)", "", plain(title[:200]))


@cache
def _by_plain_title() -> dict[str, str]:
    return _SYNONYMS | {_plain(column): column for column in columns()}


def own_column(title: str) -> str | None:
    """Return the column of which the title is Wattnap's own name, in any spelling, or None."""
    return _by_plain_title().get(_plain(title))


@lru_cache(maxsize=4096)
def known_column(title: str) -> str | None:
    """Return the column that a title stands for, also by people's usual names, or None."""
    usual = (
        column for pattern, column in _USUAL_TITLES.items() if re.fullmatch(pattern, _plain(title))
    )
    return own_column(title) or next(usual, None)


@lru_cache(maxsize=4096)
def ansible_column(variable: str) -> str | None:
    """Return the column of an Ansible variable. One such as `user` or `pool` is for other uses."""
    ours = re.match(f"wattnap|ansiblehost|{_ANY_BMC}|.*uuid$", plain(variable[:200]))
    return known_column(variable) if ours else None


def check_ignorable(title: str) -> None:
    """Raise ValueError if an unknown column looks like a misspelt field."""
    of_a_driver = any(
        c.lower().startswith(title.lower().partition(".")[0] + ".") for c in columns()
    )
    cutoff = 0.4 if of_a_driver and "." in title else 0.85
    if near := closest(_plain(title), _by_plain_title(), cutoff):
        raise ValueError(f"is unknown; did you mean {_by_plain_title()[near]}?")


def to_value(column: str, cell: str) -> object:
    """Convert a cell to its column's type.

    A cell that is not of that type stays text, for the resource's own check to name.
    """
    cell = cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
    words = [word for word in re.split(r"[\s,;|]+", cell) if word]
    schema = columns()[column]
    spelled = {each.lower(): each for each in schema.get("items", schema).get("enum", ())}
    match schema["type"]:
        case "integer" | "number":
            with contextlib.suppress(ValueError):
                if abs(value := number(cell)) < 1e15:
                    return value if value % 1 else int(value)
        case "boolean":
            return _FLAGS.get(cell.lower(), cell)
        case "array":
            return [spelled.get(word.lower(), word) for word in words]
        case "object":
            return {key: value for key, _, value in (word.partition("=") for word in words)}
    return spelled.get(cell.lower(), cell)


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
