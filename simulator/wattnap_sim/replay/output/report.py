"""A comparison as one HTML page, which has no script and loads nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from wattnap.html_page import render_page
from wattnap_sim.replay.cluster.timeline import Timeline
from wattnap_sim.replay.comparison import HEADINGS, Comparison, PolicyResult
from wattnap_sim.replay.gains import GAIN_HEADINGS
from wattnap_sim.replay.output.charts import (
    Chart,
    ChartPoint,
    Ticks,
    over_time,
    round_ticks,
    trade_off,
)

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


@dataclass(frozen=True)
class _Tab:
    policy: str
    selected: bool
    power: Chart
    nodes: Chart


def report_html(comparison: Comparison) -> str:
    """Render the comparison as the page of `wattnap simulate --report`."""
    best = comparison.best
    node_days = comparison.days * len(comparison.scenario.machines)
    points = [
        ChartPoint(
            e.candidate.name,
            e.added_wait_seconds,
            e.outcome.energy_kwh,
            "best" if e is best else "dot",
        )
        for e in comparison.entries
    ]
    totals = [
        *((figure, "less in a year") for figure in comparison.yearly),
        (f"{best.added_wait_seconds:z,.0f} s", "added to the mean wait"),
        (f"{best.outcome.wakes / node_days:,.1f}", "wakes for each node and day"),
        *_gain_figures(best),
    ]
    return render_page(
        "wattnap_sim",
        "replay.html",
        title=comparison.title,
        best=best.candidate.name,
        saved_percent=f"{best.saved_percent:z.1f}%",
        totals=totals,
        always_on=comparison.rows()[0][1],
        trade_off=trade_off("Energy against added wait", points, comparison.baseline.ideal_kwh),
        bounded=not comparison.scenario.is_plain,
        headings=HEADINGS,
        rows=comparison.rows(),
        gain_headings=GAIN_HEADINGS,
        gain_tables=comparison.gain_tables(),
        tabs=_tabs(comparison),
        verdict=comparison.verdict,
        manifest=best.candidate.manifest,
        assumptions=[*comparison.notes, *comparison.assumptions],
        policies=[f"{e.candidate.name}: {e.candidate.description}" for e in comparison.entries],
    )


def _gain_figures(best: PolicyResult) -> Iterator[tuple[str, str]]:
    for gain in best.gains:
        if gain.schedule:
            saved = gain.always_on - gain.total
            amount = f"{saved:z,.{0 if abs(saved) >= 100 else 2}f} {gain.unit}"
            what = "less CO2" if gain.measure == "co2" else "less on the bill"
            yield (
                amount,
                f"{what} in the span, by {gain.schedule}"
                + (", where it is known" if gain.unpriced_kwh else ""),
            )


def _tabs(comparison: Comparison) -> Iterator[_Tab]:
    span, ticks = (comparison.scenario.begin, comparison.scenario.end), _time_ticks(comparison)

    def kilowatts(timeline: Timeline) -> list[float]:
        return [watts / 1000 for watts in timeline.means(timeline.watts, *span, _SAMPLES)]

    always_on = kilowatts(comparison.baseline.always_on.timeline)
    for entry in comparison.entries:
        timeline = entry.outcome.timeline
        power = {"behind": always_on, "power": kilowatts(timeline)}
        nodes = {
            "awake": timeline.means(timeline.awake, *span, _SAMPLES),
            "busy": timeline.means(timeline.busy, *span, _SAMPLES),
        }
        yield _Tab(
            entry.candidate.name,
            entry is comparison.best,
            over_time("Power, kW", span, ticks, max(*always_on, *power["power"]), power),
            over_time("Nodes awake", span, ticks, len(comparison.scenario.machines), nodes),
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
