"""Reads the output of `hdfs fsck PATH -files -blocks -locations`, from Hadoop 1 to 3.

Lines that are neither a file nor a block are passed over, as logs get mixed in. A block that is
lost that way would go unprotected, so each file must have as many as its own line says.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from wattnap.errors import BadInputError

MAX_BLOCKS = 500_000
COMMAND = "hdfs fsck PATH -files -blocks -locations"

_FILE = re.compile(
    r"\.*(?P<path>/.*) [0-9]+ bytes,\s+(?:replicated: replication=[0-9]+,\s+"
    r"|erasure-coded: policy=(?P<policy>[^,\s]+),\s+)?(?P<blocks>[0-9]{1,9}) block\(s\)"
    r"(?P<open>, OPENFORWRITE)?:"
)
_BLOCK = re.compile(
    r"[0-9]+\.\s+(?:\S+:)?(?P<name>blk_-?[0-9]{1,20})(?:_[0-9]+)?\s+len=(?P<size>[0-9]{1,15})"
    r"(?P<missing>\s+MISSING!)?(?:\s+(?:Live_|Expected_)?repl=(?P<live>[0-9]{1,9}))?"
    r"(?:\s+\[(?P<places>.*)\])?"
)
_LIKE_A_BLOCK = re.compile(r"[0-9]+\.\s+\S*blk_")
_CORRUPT = re.compile(r": CORRUPT (?:blockpool \S+ )?block (blk_-?[0-9]+)")
_STORAGE = re.compile(r"DatanodeInfoWithStorage\[([^,]*),[^\]]*\]")
_PLACE = re.compile(
    r"(?:(?P<piece>blk_-?[0-9]+):)?(?:/.*/)?\[?(?P<host>[\w.:%-]+?)\]?:[0-9]+"
    r"(?:\(ud=[^)]*\))?(?:\((?P<state>[A-Z_ ]+)\))?"
)
_POLICY = re.compile(r".*-([1-9][0-9]{0,2})-[0-9]+-([1-9][0-9]{0,8})k")
_BEING_WRITTEN = re.compile(r"Files currently being written: ([0-9]{1,9})")
_FAILED = re.compile(r"Fsck on path .* FAILED|Path '.*' does not exist")
_UNREADABLE_STATES = ("CORRUPT", "DECOMMISSIONED", "EXCESS", "IN MAINTENANCE")
_LONGEST_LINE = 100_000

_NOTES = {
    "twice": "{:,} blocks are in several files, as of snapshots, and are listed under the first",
    "unsure": "{:,} blocks list more replicas than are live; with -replicaDetails in place of "
    "-locations, the others are left out",
    "open": "{:,} files are open for writing, and left out; fsck lists them with -openforwrite",
}


class Stored(Struct, gc=False):
    """One block as fsck lists it, with its file and the hosts that store it."""

    path: str
    name: str
    size_bytes: int
    hosts: list[str]
    pieces: int
    line: int


@dataclass
class FsckReport:
    """The blocks that fsck listed, with notes on what may be missing."""

    blocks: list[Stored] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Reader:
    def __init__(self, source: str) -> None:
        self.source, self.line = source, 0
        self.blocks: dict[str, Stored] = {}
        self.remarks: Counter[str] = Counter()
        self.ended = False
        self._file: re.Match[str] | None = None
        self._file_line = self._listed = 0
        self._corrupt: set[str] = set()

    def error(self, cause: str, line: int | None = None) -> BadInputError:
        return BadInputError(f"{self.source}:{line or self.line}: {cause}")

    def take(self, text: str) -> None:
        if len(text) > _LONGEST_LINE:
            raise self.error(f"is longer than {_LONGEST_LINE:,} characters")
        if _LIKE_A_BLOCK.match(text):
            self._block(text)
        elif file := _FILE.match(text):
            self.end_file()
            self._file, self._file_line, self._listed, self.ended = file, self.line, 0, False
        elif corrupt := _CORRUPT.search(text):
            self._corrupt.add(corrupt[1])
        elif written := _BEING_WRITTEN.search(text):
            self.remarks["open"] += int(written[1])
        elif _FAILED.match(text):
            raise self.error(f"fsck failed: {text[:200]}")
        elif text.lstrip(".").startswith("Status: "):
            self.ended = True

    def end_file(self) -> None:
        # Some releases leave out the block that is being written.
        if (file := self._file) and not (
            0 <= int(file["blocks"]) - self._listed <= bool(file["open"])
        ):
            found = f"{file['path'][:200]} has {file['blocks']} blocks, and {self._listed} follow"
            raise self.error(f"{found}; give all the output of `{COMMAND}`", self._file_line)

    def _block(self, text: str) -> None:
        block = _BLOCK.fullmatch(text)
        if block is None:
            raise self.error("this block's line is cut, wrapped or mixed with other text")
        if self._file is None:
            raise self.error(f"this block follows no file; give all the output of `{COMMAND}`")
        name, size = block["name"], int(block["size"])
        self._listed += 1
        if block["places"] is None and not block["missing"]:
            raise self.error(f"{name} has no locations; run `{COMMAND}`")
        if name in self.blocks:
            self.remarks["twice"] += 1
            return
        if len(self.blocks) == MAX_BLOCKS:
            raise self.error(f"more than {MAX_BLOCKS:,} blocks; run fsck on a narrower path")
        lost = block["missing"] or name in self._corrupt
        hosts = [] if lost else self._hosts(block["places"])
        self.remarks["unsure"] += len(hosts) > int(block["live"] or len(hosts))
        pieces = self._pieces(self._file["policy"], size)
        self.blocks[name] = Stored(self._file["path"], name, size, hosts, pieces, self.line)

    def _hosts(self, places: str) -> list[str]:
        # Two copies of one piece of an erasure-coded block are no better than one.
        hosts: dict[str, str] = {}
        for text in filter(None, map(str.strip, _STORAGE.sub(r"\1", places).split(","))):
            place = _PLACE.fullmatch(text) if len(text) < 1000 else None
            if place is None:
                raise self.error(f"{text[:80]!r} is not a datanode's address and port")
            if place["state"] not in _UNREADABLE_STATES:
                hosts.setdefault(place["piece"] or place["host"], place["host"].lower())
        return list(hosts.values())

    def _pieces(self, policy: str | None, size_bytes: int) -> int:
        if policy is None:
            return 1
        if (match := _POLICY.fullmatch(policy)) is None:
            raise self.error(f"the erasure coding policy {policy[:80]!r} is not like RS-6-3-1024k")
        # A group that is smaller than one stripe has fewer data pieces.
        return max(1, min(int(match[1]), math.ceil(size_bytes / (int(match[2]) * 1024))))


def read_fsck(source: str, lines: Iterable[str]) -> FsckReport:
    """Parse fsck's output, or raise BadInputError if it has no blocks or has lost some."""
    reader = _Reader(source)
    for reader.line, text in enumerate(lines, 1):
        reader.take(text.replace("\xa0", " ").strip() if text[:1] != "/" else text.rstrip())
    reader.end_file()
    if not reader.blocks:
        raise BadInputError(f"{source}: has no blocks; give the output of `{COMMAND}`")
    notes = [_NOTES[key].format(count) for key, count in reader.remarks.items() if count]
    if not reader.ended:
        notes.append("it lacks fsck's closing Status line, so later files may be missing")
    return FsckReport(list(reader.blocks.values()), notes)
