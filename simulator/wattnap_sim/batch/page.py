"""A plan as one page without scripts: its figures, and a Gantt chart in SVG."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from wattnap.api.base.fields import duration_text
from wattnap_sim.batch.lanes import lanes
from wattnap_sim.batch.model import Answer, Batch, Plan, Slot
from wattnap_sim.batch.views import summary

_LEFT, _WIDTH, _TOP, _GAP = 170, 940, 26, 8
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MAX_LEGEND = 24
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { margin: 0 auto; padding: 28px 24px; max-width: 1180px; background: #f5f6f4; color: #18211d;
  font: 14px/1.5 system-ui, sans-serif; overflow-wrap: break-word }
h1 { margin: 0; font-size: 24px; line-height: 1.25; letter-spacing: -.02em }
p { margin: 4px 0; color: #5d6a64 }
section { margin: 20px 0; padding: 16px 20px; background: #fff; border: 1px solid #e0e5e1;
  border-radius: 12px }
svg { display: block; width: 100%; margin-top: 8px }
span { margin-right: 14px; white-space: nowrap }
i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px }
</style>
"""


def _colour(job: int, slot: Slot) -> str:
    """Hues a golden angle apart stay distinct for any number of jobs."""
    return f"hsl({(210 + job * 137.5) % 360:.0f},55%,{68 if slot is Slot.MAP else 42}%)"


def page(batch: Batch, answer: Answer, solver: str, title: str) -> str:
    verdict, *lines = map(escape, summary(batch, answer, solver))
    keys = [(_colour(job, Slot.REDUCE), name) for job, name in enumerate(batch.jobs)]
    keys = keys if len(keys) <= _MAX_LEGEND else []
    keys += [("#18211d", "a block arriving"), ("#e5f4ed", "machine up")]
    legend = " ".join(f'<span><i style="background:{c}"></i>{escape(n)}</span>' for c, n in keys)
    return (
        f"{_HEAD}<title>Wattnap plan of {escape(title)}</title>\n"
        f"<p>{escape(title)}</p><h1>{verdict}</h1>{''.join(f'<p>{line}</p>' for line in lines)}\n"
        f"<section><p>{legend}</p><p>A row is a slot. Maps are light and reduces dark. "
        f"Point at a bar for its task.</p>\n{chart(batch, answer.plan)}</section>\n</html>\n"
    )


def chart(batch: Batch, plan: Plan) -> str:
    drawing = _Drawing(batch, plan)
    body = "\n".join(drawing.machines())
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_LEFT + _WIDTH + 24} {drawing.y}" '
        f'font-family="system-ui, sans-serif" font-size="11" role="img" aria-label="Gantt chart">\n'
        f"{body}\n{''.join(drawing.axis())}</svg>"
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

    def _bar(self, start: int, end: int, height: int, fill: str, tip: str) -> str:
        times = (duration_text(time * self.batch.step_seconds) for time in (start, end))
        width = max(self._x(end) - self._x(start) - 1, 0.5)
        return (
            f'<rect x="{self._x(start):.1f}" y="{self.y}" width="{width:.1f}" height="{height}" '
            f'rx="2" fill="{fill}"><title>{escape(tip)}, {" to ".join(times)}</title></rect>'
        )

    def machines(self) -> Iterator[str]:
        batch, plan = self.batch, self.plan
        for machine, (host, span) in enumerate(zip(batch.machines, plan.awake, strict=True)):
            if span is None:
                continue
            rows = self._lanes.get(machine, [])
            copies = [copy for copy in plan.copies if copy.target == machine]
            top, height = self.y, max(len(rows) * self._row + 4 * bool(copies) + 3, 13)
            yield self._bar(*span, height, "#e5f4ed", f"{host.name} is up")
            name = escape(host.name if len(host.name) <= 24 else f"…{host.name[-23:]}")
            yield f'<text x="{_LEFT - 8}" y="{top + 11}" text-anchor="end">{name}</text>'
            self.y += 2
            for members in rows:
                yield from map(self._task, members)
                self.y += self._row
            for copy in copies:
                block = batch.blocks[copy.block]
                tip = f"{block.name} from {batch.machines[copy.source].name}"
                yield self._bar(copy.start, copy.start + block.copy_steps, 3, "#18211d", tip)
            self.y = top + height + _GAP

    def _task(self, index: int) -> str:
        task, start = self.batch.tasks[index], self.plan.runs[index].start
        end = start + task.steps
        bar = self._bar(start, end, self._row - 1, _colour(task.job, task.slot), task.name)
        room = self._x(end) - self._x(start) - 6
        label = next((n for n in (task.name, task.name.split("/")[-1]) if 6 * len(n) < room), "")
        if label and self._row >= 13:
            ink = "#18211d" if task.slot is Slot.MAP else "#fff"
            bar += (
                f'<text x="{self._x(start) + 4:.1f}" y="{self.y + self._row - 5}" fill="{ink}" '
                f'font-size="10" pointer-events="none">{escape(label)}</text>'
            )
        return bar

    def axis(self) -> Iterator[str]:
        step = self.batch.step_seconds
        total = self._total * step
        tick = next((t for t in _TICK_SECONDS if total <= 12 * t), (total // 864_000 + 1) * 86400)
        marks = {time: (duration_text(time), "#5d6a64", 0.2) for time in range(0, total + 1, tick)}
        if self._total == self.batch.deadline:
            marks = {time: mark for time, mark in marks.items() if time < 0.95 * total}
            marks[total] = "deadline", "#b3261e", 1
        for time, (label, ink, opacity) in marks.items():
            x = f"{self._x(time / step):.1f}"
            yield f'<text x="{x}" y="12" text-anchor="middle" fill="{ink}">{label}</text>'
            yield f'<path d="M{x} 17V{self.y}" stroke="{ink}" opacity="{opacity}"/>'
