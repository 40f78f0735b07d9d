"""An index of which nodes hold which blocks, and of the blocks that a pod's annotation names.

Blocks with the same holders are one *group*, and all counting is by groups, in arrays. A catalog is
built when a Dataset changes, and is then only read.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wattnap.core.model.blocks import INDEX
from wattnap.core.reasons import Why

MOST_NAMES = 1000

Counts = NDArray[np.int32]
_NTH = re.compile(r"(.+)\[([0-9]{1,9})\]")
_MOST_REMEMBERED = 50_000


class Block(Struct, frozen=True, gc=False):
    """A block of data, with its size and the nodes that hold it."""

    name: str
    size_bytes: int
    holders: frozenset[str]
    pieces: int = 1
    """How many holders it takes to read it. More than 1 if it is erasure-coded."""


class Dataset(Struct, frozen=True):
    """A named set of blocks, with the number of replicas that must stay awake."""

    name: str
    blocks: Sequence[Block]
    awake_replicas: int = 1
    wait_seconds: float = 600
    files: Mapping[str, range] = {}
    """The places of each file's blocks."""
    part_of: str = ""

    def need(self, block: Block) -> int:
        """Return how many of the block's holders must stay awake.

        For an erasure-coded block, a spare piece is as good as a copy.
        """
        return self.awake_replicas and block.pieces + self.awake_replicas - 1


@dataclass(slots=True)
class Reads:
    """The data that one annotation names: its size, and how much of it each node holds."""

    size_bytes: int = 0
    bytes_on: dict[str, int] = field(default_factory=dict)
    homes: tuple[str, ...] = ()
    """The nodes on which the pod is beside its data: each holds at least half of it."""
    cold: dict[int, int] = field(default_factory=dict)
    """For each group that might sleep whole, how many holders the pod needs awake."""
    wait_seconds: float = 0
    problem: str = ""
    """The first name that means nothing. The others still count."""


class Catalog:
    """The blocks of all Datasets, grouped by their holders."""

    def __init__(
        self, datasets: Iterable[Dataset], unreadable: Mapping[str, Why] | None = None
    ) -> None:
        """`unreadable` has the nodes that may hold blocks of a Dataset that cannot be read."""
        self.unreadable = unreadable or {}
        # So that part-10 follows part-9.
        self.datasets = {d.name: d for d in sorted(datasets, key=lambda d: (len(d.name), d.name))}
        self.groups: dict[str, Counts] = {}
        """The group of each block, by the Dataset's name."""
        numbers: dict[frozenset[str], int] = {}
        self._parts: defaultdict[str, list[Dataset]] = defaultdict(list)
        for name, each in self.datasets.items():
            groups = [numbers.setdefault(block.holders, len(numbers)) for block in each.blocks]
            self.groups[name] = np.array(groups, np.int32)
            for alias in {name, each.part_of or name}:
                self._parts[alias].append(each)
        self._numbers = numbers
        self.need: Counts = np.zeros(len(numbers), np.int32)
        """How many holders of each group stay awake, whatever the pods read."""
        for name, each in self.datasets.items():
            needs = np.fromiter(map(each.need, each.blocks), np.int32)
            np.maximum.at(self.need, self.groups[name], needs)
        held: defaultdict[str, list[int]] = defaultdict(list)
        for holders, number in numbers.items():
            for holder in holders:
                held[holder].append(number)
        self.held: dict[str, Counts] = {n: np.array(held[n], np.int32) for n in sorted(held)}
        """The groups on each node."""
        self.has_cold = any(not each.awake_replicas for each in self.datasets.values())
        self._places: dict[str, dict[str, list[tuple[Dataset, range]]]] = {}
        self._known: dict[str, Reads] = {}

    def count(self, nodes: Iterable[str]) -> Counts:
        """Return, for each group, how many of these nodes hold it."""
        held = [self.held[name] for name in nodes if name in self.held]
        everything = np.concatenate(held) if held else np.zeros(0, np.int32)
        return np.bincount(everything, minlength=len(self.need)).astype(np.int32)

    def example(self, groups: Counts) -> str:
        """Return one block of these groups, as a pod would name it."""
        for name, each in self.datasets.items():
            if len(found := np.flatnonzero(np.isin(self.groups[name], groups))):
                return f"{name}/{each.blocks[found[0]].name}"
        return ""

    def reads(self, annotation: str) -> Reads:
        """Resolve a pod's annotation to the data that it reads. The result is cached."""
        if (known := self._known.get(annotation)) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            names = list(dict.fromkeys(filter(None, map(str.strip, annotation.split(",")))))
            if not 0 < len(names) <= MOST_NAMES:
                known = Reads(problem=f"it must have from 1 to {MOST_NAMES} names")
            elif names == [annotation]:
                known = self._one(annotation)
            else:
                known = _together([self.reads(name) for name in names])
            most = (name for name, held in known.bytes_on.items() if 2 * held >= known.size_bytes)
            known.homes = tuple(sorted(most))
            self._known[annotation] = known
        return known

    def _one(self, text: str) -> Reads:
        places = self._find(text)
        if isinstance(places, str) and (nth := _NTH.fullmatch(text)):
            places = self._find(nth[1])
            places = places if isinstance(places, str) else _nth(places, int(nth[2]), nth[1])
        if isinstance(places, str):
            hint = f"; {INDEX} works only in an Indexed Job" if INDEX in text else ""
            return Reads(problem=places + hint)
        reads = Reads()
        for dataset, span in places:
            reads.wait_seconds = max(reads.wait_seconds, dataset.wait_seconds)
            for block in dataset.blocks[span.start : span.stop]:
                size = max(block.size_bytes, block.pieces)
                reads.size_bytes += size
                for holder in block.holders:
                    reads.bytes_on[holder] = reads.bytes_on.get(holder, 0) + size // block.pieces
                if not block.holders:
                    reads.problem = f"the block {dataset.name}/{block.name} has no replica"
                elif not dataset.awake_replicas:
                    group = self._numbers[block.holders]
                    reads.cold[group] = max(reads.cold.get(group, 0), block.pieces)
        return reads

    def _find(self, text: str) -> list[tuple[Dataset, range]] | str:
        name, slash, rest = text.partition("/")
        if name not in self._parts:
            return f"there is no Dataset {name[:253]!r}; write DATASET/BLOCK,DATASET/BLOCK"
        if not slash:
            return [(each, range(len(each.blocks))) for each in self._parts[name]]
        if name not in self._places:
            self._places[name] = _index(self._parts[name])
        places = self._places[name]
        missing = f"the Dataset {name} has no block or file {rest[:253]!r}"
        return places.get(rest) or places.get(f"/{rest}") or missing


def _index(parts: Iterable[Dataset]) -> dict[str, list[tuple[Dataset, range]]]:
    places: dict[str, list[tuple[Dataset, range]]] = {}
    for part in parts:
        for place, block in enumerate(part.blocks):
            places.setdefault(block.name, []).append((part, range(place, place + 1)))
        for path, span in part.files.items():
            places.setdefault(path, []).append((part, span))
    return places


def _nth(
    places: list[tuple[Dataset, range]], number: int, name: str
) -> list[tuple[Dataset, range]] | str:
    left = number
    for dataset, span in places:
        if left < len(span):
            return [(dataset, span[left : left + 1])]
        left -= len(span)
    return f"{name[:253]} has {number - left} blocks, counted from 0, so none is number {number}"


def _together(parts: Iterable[Reads]) -> Reads:
    whole = Reads()
    for part in parts:
        whole.size_bytes += part.size_bytes
        whole.wait_seconds = max(whole.wait_seconds, part.wait_seconds)
        whole.problem = whole.problem or part.problem
        for holder, size in part.bytes_on.items():
            whole.bytes_on[holder] = whole.bytes_on.get(holder, 0) + size
        for group, pieces in part.cold.items():
            whole.cold[group] = max(whole.cold.get(group, 0), pieces)
    return whole


@dataclass(frozen=True, eq=False)
class Cover:
    """The holders that should be awake, with the inputs that this choice rested on.

    Keeping the inputs spares the next decision from making the same choice again.
    """

    catalog: Catalog
    cold_reads: frozenset[str]
    """The annotations of the pods that read cold blocks."""
    need: Counts
    offers: Mapping[str, bool]
    """The holders that are up or can be woken, and whether each is awake anyway."""
    members: frozenset[str]
    review_at: float
    up: frozenset[str] = frozenset()
    draining: frozenset[str] = frozenset()
    kept: Mapping[str, Why] = field(default_factory=dict)
    """The members, and the bridge."""
