"""The result that every benchmark and reproduced experiment returns, and how it is shown."""

from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text


@dataclass(frozen=True)
class Target:
    """A bound that one of the figures should stay under. A miss is reported, not an error."""

    figure: str
    below: float


@dataclass(frozen=True)
class Result:
    """A study's settings, figures, table, targets and notes."""

    name: str
    title: str
    settings: dict[str, int | float | str]
    """What it takes to repeat the run, the seed included."""
    figures: dict[str, float]
    """Each name ends in its unit. One that was not measured in this run starts with `published`."""
    table: list[tuple[str, ...]]
    """The figures for a reader: a row of headings, then rows that start with their label."""
    targets: tuple[Target, ...] = ()
    notes: tuple[str, ...] = ()
    """What is simulated, and where published figures come from."""

    def meets(self, target: Target) -> bool:
        """Return whether the target's figure is under its bound."""
        return self.figures[target.figure] < target.below

    def as_json(self) -> dict[str, Any]:
        """Return the result as `-o json` prints it, which leaves out the table."""
        return {
            "name": self.name,
            "settings": self.settings,
            "figures": self.figures,
            "targets": [
                {"figure": target.figure, "below": target.below, "met": self.meets(target)}
                for target in self.targets
            ],
            "notes": list(self.notes),
        }

    def render(self) -> RenderableType:
        """Lay out the table, the targets and the notes for a terminal."""
        (label, *headings), *rows = self.table
        table = Table(label, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in headings:
            table.add_column(heading, justify="right", overflow="fold")
        for row in rows:
            table.add_row(*map(Text, row))
        verdicts = (
            f"Target: {target.figure} below {target.below:g}. "
            f"{'Met' if self.meets(target) else 'Missed'}, at {self.figures[target.figure]:.3g}."
            for target in self.targets
        )
        return Group(
            Text(self.title, style="bold"),
            Text(", ".join(f"{name} {value}" for name, value in self.settings.items())),
            table,
            *map(Text, verdicts),
            *(Text(note, style="dim") for note in self.notes),
        )
