"""Generates the reference page of every resource field from the models."""

import json
from collections.abc import Iterator
from typing import Any

from wattnap.api.base.model import API_VERSION, Kind
from wattnap.api.codegen.crds import schema_of
from wattnap.api.v1alpha1.kinds import KINDS

_INTRODUCTION = f"""\
# Resources

The API version is `{API_VERSION}`. `kubectl get wattnap` lists every kind.
[policies/](../../policies) has examples, and
[`wattnap validate`](../how-to/validate-manifests.md) checks your own.

A duration is Go's, plus days: `90s`, `1h30m`, `7d`.
A count is a number of nodes, or a percentage of the pool such as `25%`.
Every status has `observedGeneration` and a `Ready` condition, whose reason says what is wrong.
"""


def _type(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        return "count"
    if "|ms|" in schema.get("pattern", ""):
        return "duration"
    if "maximum" in schema:
        return f"{schema['type']}, {schema.get('minimum', 0):,} to {schema['maximum']:,}"
    if "additionalProperties" in schema:
        return "map"
    return "list" if schema["type"] == "array" else str(schema["type"])


def _rows(schema: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str, str, str]]:
    rules = schema.get("x-kubernetes-validations", ())
    for name, field in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else ""
        if field.get("default", {}) != {}:
            default = "`" + json.dumps(field["default"]).strip('"') + "`"
        checks = [f"It {rule['message']}." for rule in rules if rule["fieldPath"] == f".{name}"]
        yield f"`{prefix}{name}`", _type(field), default, " ".join([field["description"], *checks])
        yield from _rows(field, f"{prefix}{name}.")
        yield from _rows(field.get("items", {}), f"{prefix}{name}[].")


def _section(kind: Kind) -> Iterator[str]:
    scope = "Namespaced" if kind.namespaced else "Cluster-scoped"
    yield f"## {kind.name}\n\n{kind.description} {scope}.\n"
    yield "| `spec` | Type | Default | Meaning |\n|---|---|---|---|"
    yield from (f"| {' | '.join(row)} |" for row in _rows(schema_of(kind.spec)))
    yield "\n| `status` | Type | Meaning |\n|---|---|---|"
    for name, type_name, _, meaning in _rows(schema_of(kind.status)):
        if not name.startswith(("`conditions", "`observedGeneration")):
            yield f"| {name} | {type_name} | {meaning} |"
    yield ""


def page() -> str:
    """Return the page, with a section for each kind."""
    return "\n".join([_INTRODUCTION, *(line for kind in KINDS.values() for line in _section(kind))])
