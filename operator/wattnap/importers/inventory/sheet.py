"""Reads a table with a row for each machine: Wattnap's own, NetBox's export, or anyone's."""

import re

from wattnap.importers.inventory.columns import (
    ADDRESS,
    BMC,
    check_ignorable,
    known_column,
    own_column,
)
from wattnap.importers.inventory.entries import Inventory
from wattnap.tables.rows import below, find_sheet, trimmed

_MAX_COLUMNS = 200


def _is_header(cells: list[str]) -> bool:
    known = set(map(known_column, cells[:_MAX_COLUMNS])) - {None}
    return len(known) > 1 and bool(known & {"name", "nodeName"})


def read(inventory: Inventory, text: str) -> bool:
    """Add the table's machines to the inventory, or return False if the text has no such table."""
    # A comment may quote the header, and a header may begin with the title "#".
    uncommented = below(lambda cells: not cells[0].startswith("#") and _is_header(cells))
    if not (sheet := find_sheet(text, uncommented, below(_is_header))):
        return False
    header_line, titles = sheet.above[-1][0], trimmed(sheet.above[-1][1])
    names, comments = _columns(inventory, header_line, titles), []
    inventory.format, inventory.native = (
        "a table",
        any("." in t and known_column(t) for t in titles),
    )
    for line, row in sheet.rows():
        if (cells := trimmed(row)) == titles:
            continue
        numbered = names[0] is None and re.match(r"#\d", cells[0])
        if cells[0].startswith("#") and not numbered:
            comments += [str(line)] * (len(cells) > 1)
            continue
        if len(cells) > len(titles):
            raise inventory.error(line, f"has {len(cells)} cells, but the header has {len(titles)}")
        pairs = list(zip(names, cells, strict=False))
        found = {name: cell for name, cell in pairs if name and cell}
        # Of NetBox's OOB IP and a custom field, a URL says more.
        bmcs = (cell for name, cell in pairs if name == BMC and cell)
        found[BMC] = max(bmcs, key=lambda cell: "://" in cell, default="")
        found[ADDRESS] = " ".join(cell for name, cell in pairs if name == ADDRESS).strip()
        if "nodeName" not in names:
            found["nodeName"] = found.get("name", "")
        inventory.add(line, found)
    inventory.note("left out as comments the lines", comments)
    return True


def _guess(title: str, taken: list[str | None], titles: list[str]) -> str | None:
    """Return the column of a title that people use, unless the table has Wattnap's own for that."""
    column = known_column(title)
    if column in taken and column not in (ADDRESS, BMC):
        return None
    if column == "name" and "nodeName" in taken:
        return None
    # Where the drivers are spelled out, a column such as "BMC IP" must not add another.
    drivers = {
        name.partition(".")[0] for each in titles if "." in each and (name := own_column(each))
    }
    if drivers and column == BMC:
        addressed = "ipmi.host" in taken or "redfish.url" in taken
        return None if addressed or drivers - {"ipmi", "redfish"} else column
    if drivers and column in ("ipmi.host", "redfish.url"):
        return column if column.partition(".")[0] in drivers else None
    return column


def _columns(inventory: Inventory, line: int, titles: list[str]) -> list[str | None]:
    if len(titles) > _MAX_COLUMNS:
        raise inventory.error(line, f"has more than {_MAX_COLUMNS} columns")
    names: list[str | None] = []
    own = list(map(own_column, titles))
    for title, exact in zip(titles, own, strict=True):
        name = exact or _guess(title, [*names, *own], titles)
        try:
            if not known_column(title):
                check_ignorable(title)
            elif name and name in names and name not in (ADDRESS, BMC):
                raise ValueError(f"is a second one for {name}")
        except ValueError as error:
            raise inventory.error(line, f"the column {title[:80]!r} {error}") from None
        names.append(name)
    inventory.note(
        "ignored the columns", [t for t, n in zip(titles, names, strict=True) if t and not n]
    )
    return names
