"""Draws the story of `reproduce thresholds`, in a terminal and as a page."""

from rich.text import Text

from wattnap.html_page import render_page
from wattnap_sim.replay.output.charts import over_time
from wattnap_sim.studies.papers.thresholds import EVENTS, MINUTES, NODES, Story
from wattnap_sim.studies.result import Result

_COLUMN_MINUTES = 5
_AXIS = 4
_SAMPLES = 1200
_AWAKE, _ALLOWED, _OVER = ("█", "green"), ("░", "green"), ("▒", "yellow")


def terminal_chart(story: Story) -> Text:
    """Draw the nodes over time. Each column shows the moment a minute after its start."""
    minutes = range(1, MINUTES, _COLUMN_MINUTES)
    columns = [(story.candidates(minute), story.awake(minute)) for minute in minutes]
    chart = Text(no_wrap=True)
    for level in range(NODES, 0, -1):
        chart.append(f"{level if level % 2 == 0 else '':>2} │")
        for allowed, awake in columns:
            if level <= awake:
                chart.append(*(_AWAKE if level <= allowed else _OVER))
            else:
                chart.append(*(_ALLOWED if level <= allowed else (" ", "")))
        chart.append("\n")
    chart.append("   └" + "".join("┬" if m - 1 in EVENTS else "─" for m in minutes) + "\n")
    for labels in ({minute: f"{minute} min" for minute in EVENTS}, EVENTS):
        line = ""
        for minute, label in labels.items():
            line = line.ljust(_AXIS + minute // _COLUMN_MINUTES) + label.removeprefix("cost ")
        chart.append(line + "\n")
    chart.append(" " * _AXIS)
    legend = {_AWAKE: "awake", _ALLOWED: "candidate, booting", _OVER: "over the cap, finishing"}
    for mark, meaning in legend.items():
        chart.append(*mark).append(f" {meaning}  ")
    return chart.append("\n")


def page(story: Story, result: Result) -> str:
    """Render the charts and the table as an HTML page."""
    minutes = [MINUTES * n / _SAMPLES for n in range(_SAMPLES)]
    span = (0, MINUTES)
    ticks = [(minute, f"{minute} min: {event}") for minute, event in EVENTS.items()]
    nodes: dict[str, list[float]] = {
        "awake": [story.awake(minute) for minute in minutes],
        "behind": [story.candidates(minute) for minute in minutes],
        "busy": [min(story.awake(minute), story.candidates(minute)) for minute in minutes],
    }
    watts = story.timeline.means(story.timeline.watts, 0, MINUTES * 60, _SAMPLES)
    headings, *rows = (tuple(cell.replace("\n", ", ") for cell in row) for row in result.table)
    return render_page(
        "wattnap_sim",
        "thresholds.html",
        title=result.title,
        nodes=over_time("Nodes", span, ticks, NODES, nodes),
        power=over_time("Power", span, ticks, max(watts), {"power": watts}),
        headings=headings,
        rows=rows,
        notes=result.notes,
    )
