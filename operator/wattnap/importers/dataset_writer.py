"""Writes imported blocks as Datasets, each small enough for a plain `kubectl apply`."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.dataset import DATASET
from wattnap.importers.hdfs_fsck import Stored

LABEL = "wattnap.io/dataset"
PART_BYTES = 240 * 1024
"""`kubectl apply` keeps a copy of the object in an annotation, which holds 256 KiB."""

Json = dict[str, Any]


class _Line(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    pass


_Dumper.add_representer(
    _Line, lambda dumper, line: dumper.represent_mapping("tag:yaml.org,2002:map", line, True)
)
# Kubernetes reads more names as booleans and numbers than PyYAML does. These get quotes.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile("[yn]$|[0-9]"), None)


def datasets(name: str, blocks: Sequence[Stored], awake_replicas: int) -> list[Json]:
    """Split the blocks into Dataset manifests. Their hosts must be node names already."""
    usual = Counter(block.size_bytes for block in blocks).most_common(1)[0][0]
    return [
        {
            "apiVersion": API_VERSION,
            "kind": DATASET.name,
            "metadata": {"name": f"{name}-{n}" if n > 1 else name, "labels": {LABEL: name}},
            "spec": ({"partOf": name} if n > 1 else {})
            | {"awakeReplicas": awake_replicas, "blockSize": usual, "files": files},
        }
        for n, files in enumerate(_parts(blocks, usual), 1)
    ]


def _parts(blocks: Sequence[Stored], usual_bytes: int) -> Iterator[list[Json]]:
    files: list[Json] = []
    used = 0
    for block in blocks:
        line = _Line(name=block.name, nodes=block.hosts)
        if block.size_bytes != usual_bytes:
            line["size"] = block.size_bytes
        if block.pieces > 1:
            line["pieces"] = block.pieces
        file: Json = {"path": block.path, "blocks": []}
        if used + _length(line) + _length(file) > PART_BYTES and files:
            yield files
            files, used = [], 0
        if not files or files[-1]["path"] != block.path:
            files.append(file)
            used += _length(file)
        files[-1]["blocks"].append(line)
        used += _length(line)
    yield files


def _length(value: Json) -> int:
    """As kubectl writes it, which takes six bytes for each of three characters."""
    text = json.dumps(value, separators=(",", ":"))
    return len(text) + 1 + 5 * sum(map(text.count, "<>&"))


def as_yaml(manifests: Sequence[Json]) -> str:
    """Write the Datasets as YAML documents, without wrapping lines."""
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, width=10**6)
