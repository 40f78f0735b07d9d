"""An inventory in the terms that all its formats share."""

from collections.abc import Collection
from dataclasses import dataclass, field

from wattnap.errors import BadInputError
from wattnap.manifests.problems import Problem

MAX_DEVICES = 10_000
_LISTED = 20


@dataclass
class Entry:
    """One machine, with its cells by the names in `columns`. They may hold a password."""

    line: int
    cells: dict[str, str] = field(repr=False)

    @property
    def name(self) -> str:
        """What the inventory calls the machine."""
        return self.cells.get("name") or self.cells.get("nodeName", "")


@dataclass
class Inventory:
    """A file's machines, and what the user should know about how it was read."""

    file: str
    format: str
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    native: bool = False
    """Whether it was written for Wattnap, so that each of its rows has to be a device."""

    def add(self, line: int, cells: dict[str, str]) -> None:
        """Add a machine, without its empty cells."""
        if len(self.entries) >= MAX_DEVICES:
            raise self.error(line, f"has more than {MAX_DEVICES:,} devices; split it")
        self.entries.append(Entry(line, {name: cell for name, cell in cells.items() if cell}))

    def note(self, what: str, names: Collection[str]) -> None:
        """Add a note that ends with the first of the names, if there are any."""
        if names:
            more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
            listed = ", ".join(ascii(name[:60]) for name in list(names)[:_LISTED])
            self.notes.append(f"{what} {listed}{more}")

    def error(self, line: int | None, cause: str) -> BadInputError:
        """Return an error that names the file and, if given, the line."""
        return BadInputError(str(Problem(self.file, line, cause)))
