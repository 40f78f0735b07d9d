"""Shows the demo as it runs: redrawn in place on a terminal, else a line for each change."""

import contextlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

_COLOURS = {
    "Awake": "green",
    "Draining": "yellow",
    "Stopping": "yellow",
    "Asleep": "blue",
    "Waking": "cyan",
    "Failed": "red",
}
_BAR_WIDTH = 18
_HISTORY_WIDTH = 60
_LEVELS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class NodeRow:
    """One node's row in the live view."""

    name: str
    phase: str
    pods: int
    watts: float
    residents: int = 0


@dataclass(frozen=True)
class Frame:
    """The state of the demo at one moment."""

    seconds: float
    nodes: tuple[NodeRow, ...]
    pending: int
    completed: int
    always_on_watts: float
    saved_percent: float

    @property
    def watts(self) -> float:
        """The draw of all nodes together."""
        return sum(node.watts for node in self.nodes)

    @property
    def pods(self) -> str:
        """The counts of pending, running and completed pods, as text."""
        running = sum(node.pods for node in self.nodes)
        return f"{self.pending} pending, {running} running, {self.completed} completed"


class Dashboard:
    """The live view for a terminal, which remembers the history of the draw."""

    def __init__(self) -> None:
        self._peak_watts = 1.0
        self._second = -1
        self._history: deque[tuple[float, float]] = deque(maxlen=_HISTORY_WIDTH)

    def draw(self, frame: Frame) -> RenderableType:
        """Add the frame to the history, and return the view to show."""
        self._peak_watts = max(self._peak_watts, *(node.watts for node in frame.nodes))
        if int(frame.seconds) > self._second:
            self._second = int(frame.seconds)
            self._history.append((frame.watts, frame.always_on_watts))
        title = f"Simulated machines on a real control plane, {frame.seconds:.0f} s"
        return Group(Text(title, style="bold"), self._nodes(frame), self._totals(frame))

    def _nodes(self, frame: Frame) -> Table:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column("Node")
        table.add_column("Phase", min_width=8)
        table.add_column("Resident pods", min_width=10)
        table.add_column("Jobs")
        table.add_column("Watts", justify="right")
        table.add_column(min_width=_BAR_WIDTH)
        for node in frame.nodes:
            colour = _COLOURS.get(node.phase, "")
            bar = "━" * max(1, round(_BAR_WIDTH * node.watts / self._peak_watts))
            phase, watts = Text(node.phase, colour), f"{node.watts:.0f}"
            pods = "▪" * node.residents, " ".join("●" * node.pods)
            table.add_row(node.name, phase, *pods, watts, Text(bar, colour))
        return table

    def _totals(self, frame: Frame) -> Table:
        actual, always_on = zip(*self._history, strict=True)
        top = max(*actual, *always_on, 1)

        def line(watts: float, history: tuple[float, ...], style: str) -> Text:
            levels = (_LEVELS[round((len(_LEVELS) - 1) * past / top)] for past in history)
            return Text.assemble(f"{watts:4.0f} W ", ("".join(levels), style))

        grid = Table.grid(padding=(0, 1))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_row(" Wattnap", line(frame.watts, actual, "green"))
        grid.add_row(" Always on", line(frame.always_on_watts, always_on, "dim"))
        grid.add_row(" Saved", f"{frame.saved_percent:4.0f} % so far")
        grid.add_row(" Pods", Text(frame.pods, "yellow" if frame.pending else ""))
        return grid


class LineView:
    """The view for a pipe: at most a line a second, and none while nothing changes."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._state = ""
        self._second = -1

    def show(self, frame: Frame) -> None:
        """Print the frame if phases or pod counts changed and this second has no line yet."""
        phases = Counter(node.phase.lower() for node in frame.nodes)
        nodes = ", ".join(f"{count} {phase}" for phase, count in sorted(phases.items()))
        state = f"nodes: {nodes}; pods: {frame.pods}"
        if state != self._state and int(frame.seconds) > self._second:
            self._state, self._second = state, int(frame.seconds)
            watts = f"{frame.watts:4.0f} W (always on: {frame.always_on_watts:4.0f} W)"
            self._console.print(f"{self._second:3} s  {watts}  {state}", soft_wrap=True)


@contextlib.contextmanager
def watching(console: Console) -> Iterator[Callable[[Frame], None]]:
    """Yield the function that shows a frame."""
    if not console.is_interactive:
        yield LineView(console).show
        return
    dashboard = Dashboard()
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        yield lambda frame: live.update(dashboard.draw(frame), refresh=True)
