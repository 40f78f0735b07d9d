"""Normalises machines' UUIDs and host names, to tell whether a BMC belongs to a node.

A mistyped address must never switch off another machine.
"""

import uuid
from functools import lru_cache

# What firmware reports when the board's maker set nothing. Many machines share these.
_PLACEHOLDERS = frozenset(
    uuid.UUID(text) for text in ("0" * 32, "f" * 32, "03000200-0400-0500-0006-000700080009")
)


@lru_cache(maxsize=16384)
def machine_id(text: str | None) -> str | None:
    """Return the canonical spelling of a machine's UUID, or None if it identifies nothing.

    SMBIOS stores the first three fields little-endian, and not every BMC swaps them back.
    """
    try:
        written = uuid.UUID((text or "").strip())
    except ValueError:
        return None
    orders = {written, uuid.UUID(bytes=written.bytes_le)}
    return None if orders & _PLACEHOLDERS else str(min(orders))


@lru_cache(maxsize=16384)
def spellings(text: str | None) -> frozenset[str]:
    """Return the machine IDs that a BMC may mean by a UUID.

    IPMI's own order reverses all 16 bytes.
    """
    if text is None or (usual := machine_id(text)) is None:
        return frozenset()
    backwards = uuid.UUID(bytes=uuid.UUID(text.strip()).bytes_le[::-1])
    return frozenset((usual, machine_id(str(backwards)) or usual))


def short_host(host: str) -> str:
    """Return a host name without its domain, and an IPv4 address as it is."""
    return host if host.replace(".", "").isdecimal() else host.partition(".")[0]
