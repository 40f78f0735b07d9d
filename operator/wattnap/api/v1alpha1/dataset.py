"""Dataset: which nodes hold which blocks, and how many replicas stay awake."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from wattnap.api.base.fields import Duration, Name
from wattnap.api.base.model import Check, Column, Kind, Model, Status

MAX_BLOCKS = 20_000
"""In one list. About as many as fit in the 1.5 MiB that etcd allows an object."""

_SIZE = r"^([0-9]{1,15}(\.[0-9]{1,6})?)([KMGT]i|[kMGT])?$"
_UNITS = {unit: 1000**power for power, unit in enumerate("kMGT", 1)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGT", 1)}
_MAX_BYTES = 2**53


def size_bytes(size: int | str) -> int:
    """Parse a number of bytes or a size such as 128Mi, or raise ValueError."""
    if type(size) is int and 0 <= size <= _MAX_BYTES:
        return size
    if isinstance(size, str) and (match := re.fullmatch(_SIZE, size)):
        return min(int(Decimal(match[1]) * _UNITS.get(match[3], 1)), _MAX_BYTES)
    raise ValueError("must be a number of bytes, or a size such as 128Mi")


def _check_size(size: Any) -> Any:
    size_bytes(size)
    return size


Size = Annotated[
    Any,
    AfterValidator(_check_size),
    WithJsonSchema(
        {"x-kubernetes-int-or-string": True, "pattern": _SIZE, "minimum": 0, "maximum": _MAX_BYTES}
    ),
]


class BlockSpec(Model):
    """One block of a Dataset, and the nodes that hold it."""

    name: str = Field(max_length=253, pattern="^[^,]+$", description="What pods call it.")
    size: Size | None = Field(None, description="In bytes, or as 64Mi. By default blockSize.")
    nodes: list[Name] = Field(max_length=512, description="The nodes that hold a replica.")
    pieces: int | None = Field(
        None, ge=1, le=512, description="If erasure-coded, how many of them it takes to read it."
    )


class FileSpec(Model):
    """A file of a Dataset, so that a pod can name its blocks by its path."""

    path: str = Field(max_length=4096, pattern="^/", description="What pods call it.")
    blocks: list[BlockSpec] = Field(max_length=MAX_BLOCKS, description="Its blocks, in order.")


class DatasetSpec(Model):
    """The blocks of a Dataset, and how many replicas of each stay awake."""

    awake_replicas: int = Field(
        1,
        ge=0,
        le=512,
        description="How many replicas of every block stay awake. With 0 the data is cold: a "
        "holder is awake only while a pod reads the block.",
    )
    locality_wait: Duration = Field(
        "10m", description="Under Locality, how long a pod may wait for a holder to boot."
    )
    block_size: Size = Field("128Mi", description="The size of a block that states none.")
    part_of: Name | None = Field(
        None, description="The name by which pods know a data set that is split over several."
    )
    blocks: list[BlockSpec] = Field([], max_length=MAX_BLOCKS, description="Blocks of no file.")
    files: list[FileSpec] = Field([], max_length=MAX_BLOCKS, description="Blocks, by file.")

    checks = (
        Check(
            "blocks",
            "give blocks or files",
            "(has(self.blocks) && size(self.blocks) > 0) || "
            "(has(self.files) && size(self.files) > 0)",
            lambda self: bool(self["blocks"] or self["files"]),
        ),
    )

    def located(self) -> Iterator[tuple[tuple[str | int, ...], BlockSpec]]:
        """Yield every block, with its place in the spec."""
        yield from ((("blocks", i), block) for i, block in enumerate(self.blocks))
        for number, file in enumerate(self.files):
            yield from ((("files", number, "blocks", i), b) for i, b in enumerate(file.blocks))

    def flaws(self) -> Iterator[tuple[tuple[str | int, ...], str]]:
        """Yield the place and the cause of each flaw in a block, such as having no replica.

        These checks exceed the cost that the API server allows a rule. A flaw spoils only its
        block.
        """
        seen: set[str] = set()
        for place, block in self.located():
            holders = len(set(block.nodes))
            if not holders:
                yield (*place, "nodes"), f"the block {block.name} has no replica"
            elif holders < (block.pieces or 1):
                cause = f"has only {holders} of the {block.pieces} pieces that it takes to read it"
                yield (*place, "nodes"), f"the block {block.name} {cause}"
            if block.name in seen:
                yield (*place, "name"), f"the block {block.name} is listed twice"
            seen.add(block.name)


class DatasetStatus(Status):
    """The counts of a Dataset's blocks and holders, and of those that are awake."""

    blocks: int | None = Field(None, description="How many it has.")
    awake_blocks: int | None = Field(None, description="Those with an awake replica.")
    short_blocks: int | None = Field(None, description="Those with fewer than awakeReplicas.")
    holders: int | None = Field(None, description="The nodes that hold any.")
    awake_holders: int | None = Field(None, description="Those that are awake and Ready.")
    size_bytes: int | None = Field(None, description="Of one replica of every block.")


DATASET = Kind(
    "Dataset",
    "datasets",
    "Says which nodes hold which blocks, so that data stays reachable and pods run beside it.",
    DatasetSpec,
    DatasetStatus,
    (
        Column("Replicas", "integer", ".spec.awakeReplicas"),
        Column("Blocks", "integer", ".status.blocks"),
        Column("Awake", "integer", ".status.awakeBlocks"),
        Column("Holders", "integer", ".status.holders"),
        Column("Up", "integer", ".status.awakeHolders"),
        Column("Part of", "string", ".spec.partOf", wide=True),
    ),
)
