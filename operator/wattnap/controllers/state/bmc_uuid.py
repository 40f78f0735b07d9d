"""Sets aside the UUID of a BMC that is declared to report another than its machine's own."""

from collections.abc import Collection, Mapping

from wattnap.core.lifecycle.machine_id import machine_id, spellings


def telling_uuid(
    reported: str | None, declared: Collection[str], owners: Mapping[str, str]
) -> str | None:
    """Return the UUID that a driver reports, or None if it says nothing about the machine.

    One that is a Node's always counts, so that no declaration can hide a mistyped address.
    """
    if not declared:
        return reported
    ids = spellings(reported)
    foreign = any(machine_id(each) in ids for each in declared) and not ids & owners.keys()
    return None if foreign else reported
