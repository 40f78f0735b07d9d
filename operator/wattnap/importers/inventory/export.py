"""Writes PowerDevices as a CSV inventory, which `devices import` reads back."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.importers.inventory.columns import columns, to_cell


def write_sheet(devices: Iterable[tuple[str, Mapping[str, Any], DeviceSpec]]) -> str:
    """Write a CSV inventory from each device's name, labels and spec.

    Defaults and unused columns are left out.
    """
    rows = []
    for name, labels, spec in devices:
        fields = spec.model_dump(by_alias=True, exclude_defaults=True)
        rows.append(
            dict(_flatten(fields)) | {"name": name} | ({"labels": labels} if labels else {})
        )
    used = {"name", "nodeName"}.union(*rows)
    out = io.StringIO()
    writer = csv.DictWriter(out, [name for name in columns() if name in used], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: to_cell(value) for name, value in row.items()} for row in rows)
    return out.getvalue()


def _flatten(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
