"""A comparison as one HTML page, which has no script and loads nothing."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

from wattnap_sim.replay.cluster.timeline import Timeline
from wattnap_sim.replay.comparison import HEADINGS, Comparison, Entry
from wattnap_sim.replay.gains import GAIN_HEADINGS
from wattnap_sim.replay.output.charts import Point, Ticks, over_time, round_ticks, trade_off

_TEMPLATE = Path(__file__).with_name("report.html")
_SAMPLES = 700
_TICK_SECONDS = (
    1,
    10,
    60,
    600,
    3600,
    4 * 3600,
    *(86400 * n for n in (1, 2, 4, 7, 14, 28, 91, 364)),
)


def report_html(comparison: Comparison) -> str:
    best, always_on = comparison.best, comparison.baseline.always_on
    saved_kwh = always_on.energy_kwh - best.outcome.energy_kwh
    node_days = comparison.days * len(comparison.scenario.machines)
    points = [
        Point(
            e.candidate.name,
            e.added_wait_seconds,
            e.outcome.energy_kwh,
            "best" if e is best else "dot",
        )
        for e in comparison.entries
    ]
    page = Template(_TEMPLATE.read_text(encoding="utf-8"))
    texts = {
        "title": comparison.title,
        "best": best.candidate.name,
        "verdict": comparison.verdict,
        "manifest": best.candidate.manifest,
        "saved_percent": f"{best.saved_percent:z.1f}%",
        "saved_kwh": f"{saved_kwh:,.0f} kWh" if abs(saved_kwh) >= 100 else f"{saved_kwh:.3g} kWh",
        "wait": f"{best.added_wait_seconds:z,.0f} s",
        "cycles": f"{best.outcome.wakes / node_days:,.1f}",
        "always_on": comparison.rows()[0][1],
    }
    return page.substitute(
        {key: escape(text) for key, text in texts.items()},
        policies=table_html(HEADINGS, comparison.rows(), best.candidate.name),
        trade_off=trade_off("Energy against added wait", points, comparison.baseline.ideal_kwh),
        gain_figures="".join(_gain_figures(best)),
        gains="".join(_gain_sections(comparison)),
        timelines="".join(_timelines(comparison)),
        notes="".join(f"<li>{escape(note)}</li>" for note in comparison.notes),
    )


def page_head(title: str) -> str:
    """The report's head and style, for other pages."""
    text = _TEMPLATE.read_text(encoding="utf-8")
    style = text[text.index("<style>") : text.index("<h1>")]
    return f"{text[: text.index('<title>')]}<title>{escape(title)}</title>{style}"


def table_html(headings: Sequence[str], rows: Iterable[Sequence[str]], best: str = "") -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    return f"<table><tr>{head}</tr>{''.join(_row(row, row[0] == best) for row in rows)}</table>"


def _row(cells: Sequence[str], best: bool) -> str:
    head = '<tr class="best">' if best else "<tr>"
    return head + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>"


def _gain_figures(best: Entry) -> Iterable[str]:
    for gain in best.gains:
        if gain.schedule:
            saved = gain.always_on - gain.total
            amount = escape(f"{saved:z,.{0 if abs(saved) >= 100 else 2}f} {gain.unit}")
            what = "less CO2" if gain.measure == "co2" else "less on the bill"
            part = ", where it is known" if gain.unpriced_kwh else ""
            yield f"<div><b>{amount}</b>{what}{part}</div>"


def _gain_sections(comparison: Comparison) -> Iterable[str]:
    tables, best = comparison.gain_tables(), comparison.best.candidate.name
    for index, (title, rows) in enumerate(tables.items(), 1):
        alone = ' class="wide"' if index == len(tables) and index % 2 else ""
        table = table_html(GAIN_HEADINGS, rows, best)
        yield f"<section{alone}><h2>{escape(title)}</h2>{table}</section>"


def _timelines(comparison: Comparison) -> Iterable[str]:
    """A tab for each policy, made of a radio button, its label and its panel."""
    span, ticks = (comparison.scenario.begin, comparison.scenario.end), _time_ticks(comparison)

    def kilowatts(timeline: Timeline) -> list[float]:
        return [watts / 1000 for watts in timeline.means(timeline.watts, *span, _SAMPLES)]

    always_on = kilowatts(comparison.baseline.always_on.timeline)

    def panel(entry: Entry) -> str:
        timeline = entry.outcome.timeline
        power = {"behind": always_on, "power": kilowatts(timeline)}
        nodes = {
            "awake": timeline.means(timeline.awake, *span, _SAMPLES),
            "busy": timeline.means(timeline.busy, *span, _SAMPLES),
        }
        return (
            '<h3>Power, kW <i class="power"></i>this policy <i class="behind"></i>always on</h3>'
            + over_time("Power", span, ticks, max(*always_on, *power["power"]), power)
            + '<h3>Nodes awake <i class="busy"></i>with jobs <i class="awake"></i>idle</h3>'
            + over_time("Nodes awake", span, ticks, len(comparison.scenario.machines), nodes)
        )

    for n, entry in enumerate(comparison.entries):
        checked = " checked" if entry is comparison.best else ""
        yield (
            f'<input type="radio" name="policy" id="p{n}"{checked}>'
            f'<label for="p{n}">{escape(entry.candidate.name)}</label><div>{panel(entry)}</div>'
        )


def _time_ticks(comparison: Comparison) -> Ticks:
    begin, end = comparison.scenario.begin, comparison.scenario.end
    if not comparison.scenario.trace.dated:
        unit, seconds = ("d", 86400) if comparison.days >= 2 else ("h", 3600)
        ticks = round_ticks(0, (end - begin) / seconds, 8)
        return [
            (begin + n * seconds, f"{text} {unit}")
            for n, text in ticks
            if begin + n * seconds <= end
        ]
    step = next((each for each in _TICK_SECONDS if end - begin <= 9 * each), (end - begin) / 9)
    form = (
        "%H:%M:%S" if step < 60 else "%H:%M" if step < 86400 else "%d %b" if step < 7e6 else "%b %Y"
    )
    midnight = (
        comparison.moment(begin).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    )
    first = begin + (midnight - begin) % min(step, 86400)
    times = (first + n * step for n in range(10))
    # An hour is added to whole days, lest a change of the clocks show the day before.
    late = 3600 if step >= 86400 else 0
    return [(time, f"{comparison.moment(time + late):{form}}") for time in times if time < end]
