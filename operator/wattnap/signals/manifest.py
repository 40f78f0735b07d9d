"""Makes an EnergySchedule out of a file's values, if `kubectl apply` can take it."""

import json
import re
from typing import Any

import yaml

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.api.v1alpha1.series import MAX_RUNS, runs_of
from wattnap.core.energy.signal import Piece
from wattnap.errors import BadInputError
from wattnap.signals.assemble import when

# `kubectl apply` keeps a copy in an annotation, and a resource's annotations may have 256 KiB.
# The rest is left for the annotation's key, and for the labels that GitOps tools add.
MAX_APPLIED_BYTES = 256 * 1024 - 1024
_NAME = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"


def manifest(name: str, spec: dict[str, Any], pieces: list[Piece]) -> dict[str, Any]:
    """Build an EnergySchedule, or raise with a span that fits if there are too many values."""
    if len(name) > 253 or not re.fullmatch(_NAME, name):
        raise BadInputError(f"--name: {name!r} must be lower-case letters, digits, - and .")

    def with_first(count: int) -> dict[str, Any]:
        head = {"apiVersion": API_VERSION, "kind": SCHEDULE.name, "metadata": {"name": name}}
        return head | {"spec": spec | {"series": runs_of(pieces[:count])}}

    if _fits(whole := with_first(len(pieces))):
        return whole
    fitting, too_many = 0, len(pieces)
    while too_many - fitting > max(1, fitting // 100):
        middle = (fitting + too_many) // 2
        fitting, too_many = (middle, too_many) if _fits(with_first(middle)) else (fitting, middle)
    raise BadInputError(
        f"{len(pieces):,} values are more than `kubectl apply` takes in one resource "
        f"(256 KiB, and {MAX_RUNS:,} runs); narrow them with --from and --to, "
        f"as in --from {when(pieces[0][0])} --to {when(pieces[fitting][0])}"
    )


def _fits(resource: dict[str, Any]) -> bool:
    size = len(json.dumps(resource, separators=(",", ":")))
    return size <= MAX_APPLIED_BYTES and len(resource["spec"]["series"]) <= MAX_RUNS


def as_yaml(resource: dict[str, Any]) -> str:
    """Write the resource as YAML with wrapped values, which keeps a year readable in Git."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(resource, Dumper=dumper, sort_keys=False, default_flow_style=None, width=96)
