"""The blocks that a batch's tasks may read: from its own `datasets`, and from Dataset resources."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from wattnap.api.v1alpha1.dataset import DatasetSpec, size_bytes
from wattnap.manifests.yaml_nodes import Location
from wattnap_sim.batch.model import Block, Machine
from wattnap_sim.batch.source import BatchSource
from wattnap_sim.batch.spec import MAX_BLOCKS, DatasetEntry, bytes_per_second


@dataclass(frozen=True)
class _Known:
    size: int
    holders: tuple[int, ...]
    coded: bool = False


class BlockIndex:
    """The blocks of a batch, which are numbered as tasks first refer to them."""

    def __init__(self, source: BatchSource, machines: Sequence[Machine], step_seconds: int) -> None:
        self.blocks: list[Block] = []
        """Those that `read` has been asked for."""
        self._source = source
        self._step_bytes = bytes_per_second(source.spec.copy_bandwidth) * step_seconds
        self._machines = {machine.name: index for index, machine in enumerate(machines)}
        self._known: dict[str, _Known] = {}
        self._numbers: dict[str, int] = {}
        self._sets: dict[str, list[str]] = {}
        """The blocks of each data set, and of each file."""
        entries = source.spec.datasets
        source.numbered(("datasets",), [entry.name for entry in entries])
        if sum(entry.count or len(entry.blocks or ()) for entry in entries) > MAX_BLOCKS:
            raise source.error(("datasets",), f"have more than {MAX_BLOCKS:,} blocks")
        for resource in source.resources:
            if isinstance(resource.spec, DatasetSpec):
                self._add_resource(resource.spec.part_of or resource.name, resource.spec)
        for position, entry in enumerate(entries):
            self._add_entry(("datasets", position), entry)

    def _add(self, dataset: str, block: str, known: _Known) -> None:
        self._known[f"{dataset}/{block}"] = known
        self._sets.setdefault(dataset, []).append(f"{dataset}/{block}")

    def _add_resource(self, name: str, spec: DatasetSpec) -> None:
        """Replicas on nodes outside the batch are left out."""
        for _, block in spec.located():
            holders = {self._machines[node] for node in block.nodes if node in self._machines}
            size = size_bytes(spec.block_size if block.size is None else block.size)
            self._add(
                name, block.name, _Known(size, tuple(sorted(holders)), (block.pieces or 1) > 1)
            )
        for file in spec.files:
            self._sets[name + file.path] = [f"{name}/{block.name}" for block in file.blocks]

    def _add_entry(self, at: Location, entry: DatasetEntry) -> None:
        source, size = self._source, size_bytes(entry.block_size)
        if entry.name in self._sets:
            raise source.error((*at, "name"), f"{entry.name} is also a Dataset resource")
        if (entry.blocks is None) == (entry.count is None):
            raise source.error(at, "give exactly one of blocks and count")
        if entry.blocks and entry.replicas is not None:
            raise source.error((*at, "replicas"), "goes with count; listed blocks name their nodes")
        source.numbered((*at, "blocks"), [block.name for block in entry.blocks or ()])
        for position, block in enumerate(entry.blocks or ()):
            place = (*at, "blocks", position, "nodes")
            if not block.nodes:
                raise source.error(place, f"the block {block.name} has no replica")
            for node in block.nodes:
                if node not in self._machines:
                    raise source.unknown(place, "machine", node, self._machines)
            holders = sorted({self._machines[node] for node in block.nodes})
            self._add(entry.name, block.name, _Known(size, tuple(holders)))
        machines, rng = range(len(self._machines)), random.Random(entry.name)
        replicas = min(3, len(machines)) if entry.replicas is None else entry.replicas
        if not 1 <= replicas <= len(machines):
            cause = (
                "leaves its blocks without a replica" if not replicas else "exceeds the machines"
            )
            raise source.error((*at, "replicas"), cause)
        for number in range(1, (entry.count or 0) + 1):
            holders = sorted(rng.sample(machines, replicas))
            self._add(entry.name, f"block-{number}", _Known(size, tuple(holders)))

    def read(self, at: Location, references: Sequence[str]) -> list[int]:
        """Return the indexes in `blocks` that DATASET, DATASET/BLOCK or DATASET/PATH refer to."""
        numbers: dict[int, None] = {}
        for reference in dict.fromkeys(references):
            if reference not in self._sets and reference not in self._known:
                some = list(self._known)[:1000] if "/" in reference else self._sets
                raise self._source.unknown(at, "data set, file or block", reference, some)
            for name in self._sets.get(reference, [reference]):
                numbers[self._number(at, name)] = None
        return list(numbers)

    def _number(self, at: Location, name: str) -> int:
        if name not in self._numbers:
            known = self._known[name]
            if not known.holders:
                raise self._source.error(at, f"the block {name} has no replica on these machines")
            if known.coded:
                raise self._source.error(at, f"the block {name} is erasure-coded, not replicated")
            steps = max(-(-known.size // self._step_bytes), 1)
            self._numbers[name] = len(self.blocks)
            self.blocks.append(Block(name, known.size, known.holders, steps))
        return self._numbers[name]
