"""A plan as one page without scripts: its figures, and a Gantt chart in SVG."""

from collections.abc import Iterator
from itertools import groupby

from wattnap.api.base.fields import duration_text
from wattnap.html_page import SvgElement, render_page
from wattnap_sim.batch.lanes import lanes
from wattnap_sim.batch.model import Answer, Batch, Plan, Slot
from wattnap_sim.batch.views import summary

_LEFT, _WIDTH, _TOP, _GAP = 170, 940, 26, 8
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MAX_LEGEND = 24


def _colour(job: int, slot: Slot) -> str:
    """Hues a golden angle apart stay distinct for any number of jobs."""
    return f"hsl({(210 + job * 137.5) % 360:.0f},55%,{68 if slot is Slot.MAP else 42}%)"


def page(batch: Batch, answer: Answer, solver: str, title: str) -> str:
    """Render the plan's summary and its Gantt chart as an HTML page."""
    verdict, *lines = summary(batch, answer, solver)
    keys = [(_colour(job, Slot.REDUCE), name) for job, name in enumerate(batch.jobs)]
    keys = keys if len(keys) <= _MAX_LEGEND else []
    keys += [("#18211d", "a block arriving"), ("#e5f4ed", "machine up")]
    drawing = _Drawing(batch, answer.plan)
    # The machines come first, because drawing them sets the height that the axis needs.
    elements = [*drawing.machines(), *drawing.axis()]
    return render_page(
        "wattnap_sim",
        "plan.html",
        title=title,
        verdict=verdict,
        lines=lines,
        legend=keys,
        width=_LEFT + _WIDTH + 24,
        height=drawing.y,
        elements=elements,
    )


class _Drawing:
    def __init__(self, batch: Batch, plan: Plan) -> None:
        self.batch, self.plan, self.y = batch, plan, _TOP
        grouped = groupby(lanes(batch, plan).items(), key=lambda lane: lane[0][0])
        self._lanes = {machine: [members for _, members in own] for machine, own in grouped}
        self._row = max(3, min(16, 900 // sum(map(len, self._lanes.values()))))
        self._total = max(plan.completions)
        if batch.deadline and batch.deadline <= 1.5 * self._total:
            self._total = batch.deadline

    def _x(self, step: float) -> float:
        return _LEFT + _WIDTH * step / self._total

    def _bar(self, start: int, end: int, height: int, fill: str, tip: str) -> SvgElement:
        times = (duration_text(time * self.batch.step_seconds) for time in (start, end))
        width = max(self._x(end) - self._x(start) - 1, 0.5)
        box = {"x": f"{self._x(start):.1f}", "y": str(self.y), "width": f"{width:.1f}"}
        look = {"height": str(height), "rx": "2", "fill": fill}
        return SvgElement("rect", box | look, tooltip=f"{tip}, {' to '.join(times)}")

    def machines(self) -> Iterator[SvgElement]:
        batch, plan = self.batch, self.plan
        for machine, (host, span) in enumerate(zip(batch.machines, plan.awake, strict=True)):
            if span is None:
                continue
            rows = self._lanes.get(machine, [])
            copies = [copy for copy in plan.copies if copy.target == machine]
            top, height = self.y, max(len(rows) * self._row + 4 * bool(copies) + 3, 13)
            yield self._bar(*span, height, "#e5f4ed", f"{host.name} is up")
            name = host.name if len(host.name) <= 24 else f"…{host.name[-23:]}"
            yield SvgElement("text", {"x": _LEFT - 8, "y": top + 11, "text-anchor": "end"}, name)
            self.y += 2
            for members in rows:
                for index in members:
                    yield from self._task(index)
                self.y += self._row
            for copy in copies:
                block = batch.blocks[copy.block]
                tip = f"{block.name} from {batch.machines[copy.source].name}"
                yield self._bar(copy.start, copy.start + block.copy_steps, 3, "#18211d", tip)
            self.y = top + height + _GAP

    def _task(self, index: int) -> Iterator[SvgElement]:
        task, start = self.batch.tasks[index], self.plan.runs[index].start
        end = start + task.steps
        yield self._bar(start, end, self._row - 1, _colour(task.job, task.slot), task.name)
        room = self._x(end) - self._x(start) - 6
        label = next((n for n in (task.name, task.name.split("/")[-1]) if 6 * len(n) < room), "")
        if label and self._row >= 13:
            ink = "#18211d" if task.slot is Slot.MAP else "#fff"
            place = {"x": f"{self._x(start) + 4:.1f}", "y": str(self.y + self._row - 5)}
            look = {"fill": ink, "font-size": "10", "pointer-events": "none"}
            yield SvgElement("text", place | look, label)

    def axis(self) -> Iterator[SvgElement]:
        step = self.batch.step_seconds
        total = self._total * step
        tick = next((t for t in _TICK_SECONDS if total <= 12 * t), (total // 864_000 + 1) * 86400)
        marks = {time: (duration_text(time), "#5d6a64", 0.2) for time in range(0, total + 1, tick)}
        if self._total == self.batch.deadline:
            marks = {time: mark for time, mark in marks.items() if time < 0.95 * total}
            marks[total] = "deadline", "#b3261e", 1
        for time, (label, ink, opacity) in marks.items():
            x = f"{self._x(time / step):.1f}"
            yield SvgElement("text", {"x": x, "y": 12, "text-anchor": "middle", "fill": ink}, label)
            yield SvgElement("path", {"d": f"M{x} 17V{self.y}", "stroke": ink, "opacity": opacity})
