"""The latest result of each block, with the inputs that it was computed from."""

from dataclasses import dataclass
from typing import Any

from dask.sizeof import sizeof

from wattnap_sdk.reuse.checks import check_number


@dataclass(frozen=True)
class StoredResult:
    """A block's result, with the inputs and the CPU time that it took."""

    inputs: Any
    result: Any
    cpu_seconds: float


class ResultStore:
    """Holds each block's latest result, up to `max_bytes`.

    It lives in the caller's process, so that it outlasts the workers. It serves one run at once.

    A full store turns newcomers away. Rounds visit the blocks in a cycle, so evicting the oldest
    would drop every result just before its use. Sizes are `dask.sizeof`'s, which sees into arrays,
    tuples, lists and dicts, but not into other objects.
    """

    def __init__(self, max_bytes: int = 2**30) -> None:
        check_number("max_bytes", max_bytes)
        self.max_bytes = max_bytes
        self.used_bytes = 0
        self._entries: dict[int, tuple[StoredResult, int]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, block: int) -> StoredResult | None:
        """Return the block's stored result, or None."""
        return self._entries.get(block, (None, 0))[0]

    def put(self, block: int, stored: StoredResult) -> None:
        """Replace the block's result, or just drop the old one if the new one does not fit."""
        self.used_bytes -= self._entries.pop(block, (None, 0))[1]
        size = sizeof(stored.inputs) + sizeof(stored.result)
        if self.used_bytes + size <= self.max_bytes:
            self._entries[block] = stored, size
            self.used_bytes += size

    def clear(self) -> None:
        """Drop every result, so that the next round computes every block."""
        self._entries.clear()
        self.used_bytes = 0
