"""Shows a comparison, and its progress, in a terminal."""

import contextlib
from collections.abc import Iterator, Sequence

from rich import box
from rich import progress as bars
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from wattnap_sim.replay.comparison import HEADINGS, Comparison, Progress
from wattnap_sim.replay.gains import GAIN_HEADINGS


@contextlib.contextmanager
def showing_progress(console: Console, names: Sequence[str]) -> Iterator[Progress]:
    """Yield a progress callback: bars on a terminal, and in a log a line for each policy."""
    if not console.is_terminal:
        yield lambda name, done: None if done else console.print(f"Replaying {name}")
        return
    label = bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(
        label, bars.BarColumn(), bars.TaskProgressColumn(), console=console, transient=True
    ) as shown:
        tasks = {name: shown.add_task(name, total=1) for name in names}
        yield lambda name, done: shown.update(tasks[name], completed=done)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], best: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row), style="bold green" if row[0] == best else "")
    return table


def render(comparison: Comparison) -> RenderableType:
    """Lay out the comparison's tables, verdict and notes for a terminal."""
    best = comparison.best.candidate.name
    return Group(
        Text(comparison.title, style="bold"),
        _table(HEADINGS, comparison.rows(), best),
        *(
            Group(Text(title, style="bold"), _table(GAIN_HEADINGS, rows, best))
            for title, rows in comparison.gain_tables().items()
        ),
        Text(comparison.verdict),
        Text(f"In a year, that is about {', '.join(comparison.yearly)}."),
        *(Text(note, style="dim") for note in (*comparison.notes, *comparison.assumptions)),
    )
