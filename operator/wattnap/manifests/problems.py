"""Describes the problems of a manifest in the user's words."""

import difflib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wattnap.manifests.yaml_nodes import Location

_TYPES = {
    "bool_type": "true or false",
    "dict_type": "a map",
    "finite_number": "a finite number",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "a map",
    "string_type": "text",
}
_NAME_RULE = "lower-case letters, digits, '-' and '.', with a letter or digit at each end"
_PATTERNS = {
    "url": "http(s)://HOST[:PORT][/PATH], without a user name, password or query",
    **dict.fromkeys(
        ("powerOnURL", "powerOffURL", "statusURL", "wattsURL"),
        "http(s)://HOST[:PORT][/PATH][?QUERY], without a user name or password; a space is %20",
    ),
    "host": "a name or an IP address, without a scheme or port",
    "mac": "six pairs of hexadecimal digits, as in 02:00:5e:10:00:01",
    "hostKey": "a public key, as in ssh-ed25519 AAAA..., without a host name before it",
    "certificateSha256": "64 hexadecimal digits, with or without colons",
} | dict.fromkeys(("name", "nodeName", "policy", "profile", "secretName"), _NAME_RULE)
_PATTERNS |= dict.fromkeys(("pool", "switch", "uplink"), _NAME_RULE)


@dataclass(frozen=True)
class Problem:
    """One fault in a manifest: where it is, and its cause."""

    file: str
    line: int | None
    cause: str
    field: str | None = None
    resource: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(filter(None, (place, self.resource, self.field, self.cause)))
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def field_path(location: Location) -> str:
    """Write a location as a path such as `spec.rules[0].unit`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:320]}" for step in location)
    return "".join(steps).removeprefix(".")


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the choice most like the word, ignoring case, or None if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:253].lower(), by_lower, 1, cutoff)
    return by_lower[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return "; did you mean X?" for the closest choice, or ""."""
    return f"; did you mean {match}?" if (match := closest(word, choices)) else ""


def causes(
    error: ValidationError, model: type[BaseModel], root: Location
) -> Iterator[tuple[Location, str]]:
    """Yield each of pydantic's errors as a field and a cause. The model stands at `root`."""
    for detail in error.errors(include_url=False):
        location = root + detail["loc"]
        if detail["type"] == "check":
            yield (*location, detail["ctx"]["field"]), detail["msg"]
        elif detail["type"] == "extra_forbidden":
            yield location, _unknown_field(detail["loc"], model, root)
        else:
            yield location, _cause(detail)


def _cause(detail: ErrorDetails) -> str:
    kind, given = detail["type"], detail["input"]
    name = str(detail["loc"][-1]) if detail["loc"] else ""
    if kind == "missing":
        return "is required"
    if kind == "value_error":
        cause = str(detail["ctx"]["error"])
        return f"{cause}, not {_shown(given)}" if "must be a number" in cause else cause
    if kind == "string_pattern_mismatch" and name in _PATTERNS:
        return f"must be {_PATTERNS[name]}"  # Without the value: a URL may hold a password.
    if kind == "literal_error":
        expected = detail["ctx"]["expected"]
        hint = suggestion(str(given), expected.split("'")[1::2])
        return f"must be {expected}, not {_shown(given)}{hint}"
    if kind in _TYPES:
        return f"must be {_TYPES[kind]}, not {_shown(given)}{_type_hint(kind, given)}"
    return detail["msg"].replace("Input should", "must").replace("String should", "must")


def _type_hint(kind: str, given: object) -> str:
    if kind != "string_type" or not isinstance(given, int | float):
        return ""
    if isinstance(given, bool):
        return "; put it in quotes, since YAML reads true, yes, on, y and their opposites so"
    return "; put it in quotes"


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return "a URL" if "://" in value else f"the text {value[:60]!r}"
    if isinstance(value, int) and abs(value) > 10**30:
        return "a huge number"
    return "empty" if value is None else json.dumps(value)


def _unknown_field(location: Location, model: type[BaseModel], root: Location) -> str:
    *around, name = (step for step in location if isinstance(step, str))
    if name.isdecimal():
        return "unknown field; in braces a comma ends a value, so write a decimal point"
    known = list(_fields(model))
    siblings = [path[-1] for path in known if list(path[:-1]) == around]
    for path in known:
        if path[-1] == name:
            return f"unknown field here; it belongs at {field_path(root + path)}"
    return "unknown field" + (suggestion(name, siblings) or f"; known: {', '.join(siblings)}")


def _fields(annotation: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (field.alias or name,)
            yield from ((field.alias or name, *path) for path in _fields(field.annotation))
    for argument in get_args(annotation):
        yield from _fields(argument)
