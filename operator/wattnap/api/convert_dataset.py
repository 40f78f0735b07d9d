"""Converts Datasets to the core's. It is apart from the model, as the core's need numpy."""

import sys

from wattnap.api.base.fields import seconds
from wattnap.api.v1alpha1.dataset import DatasetSpec, size_bytes
from wattnap.core.model.catalog import Block, Dataset


def to_dataset(name: str, spec: DatasetSpec) -> Dataset:
    """Convert a Dataset, giving each block without a size the default one."""
    usual = size_bytes(spec.block_size)
    blocks = [
        Block(
            block.name,
            usual if block.size is None else size_bytes(block.size),
            frozenset(map(sys.intern, block.nodes)),
            block.pieces or 1,
        )
        for _, block in spec.located()
    ]
    files, first = {}, len(spec.blocks)
    for file in spec.files:
        files[file.path] = range(first, first + len(file.blocks))
        first += len(file.blocks)
    wait_seconds = seconds(spec.locality_wait)
    return Dataset(name, blocks, spec.awake_replicas, wait_seconds, files, spec.part_of or "")
