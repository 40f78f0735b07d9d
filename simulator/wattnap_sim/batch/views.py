"""A plan for a script, and for a terminal: a summary, tables and a Gantt chart."""

from typing import Any

from rich.text import Text

from wattnap.api.base.fields import duration_text
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap_sim.batch.lanes import lanes
from wattnap_sim.batch.model import Answer, Batch, Objective, Plan
from wattnap_sim.batch.planner import gap_percent

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_COLOURS = ("blue", "green", "yellow", "magenta", "cyan", "red")
MAX_ROWS = 60

Rows = list[tuple[object, ...]]


def _length(batch: Batch, steps: float) -> str:
    return duration_text(steps * batch.step_seconds)


def _kwh(joules: float) -> str:
    return f"{joules / JOULES_PER_KWH:,.3f} kWh"


def as_json(batch: Batch, answer: Answer, solver: str) -> dict[str, Any]:
    """Return the answer as `wattnap plan -o json` prints it."""
    plan, step, hosts = answer.plan, batch.step_seconds, batch.machines
    energy = answer.objective is Objective.ENERGY
    scale = 1 / JOULES_PER_KWH if energy else step
    return {
        "solver": solver,
        "objective": answer.objective,
        "unit": "kWh" if energy else "seconds",
        "value": answer.value * scale,
        "lowerBound": answer.bound * scale,
        "gapPercent": gap_percent(answer.value, answer.bound),
        "provenOptimal": answer.value <= answer.bound,
        "timedOut": answer.timed_out,
        "stepSeconds": step,
        "sumOfCompletionsSeconds": sum(plan.completions) * step,
        "makespanSeconds": max(plan.completions) * step,
        "energyKwh": plan.joules / JOULES_PER_KWH,
        "jobs": [
            {"name": name, "completionSeconds": end * step}
            for name, end in zip(batch.jobs, plan.completions, strict=True)
        ],
        "tasks": [
            {
                "name": task.name,
                "job": batch.jobs[task.job],
                "type": task.slot.name.lower(),
                "machine": hosts[run.machine].name,
                "startSeconds": run.start * step,
                "endSeconds": (run.start + task.steps) * step,
                "blocks": [batch.blocks[block].name for block in task.blocks],
            }
            for task, run in zip(batch.tasks, plan.runs, strict=True)
        ],
        "copies": [
            {
                "block": batch.blocks[copy.block].name,
                "from": hosts[copy.source].name,
                "to": hosts[copy.target].name,
                "startSeconds": copy.start * step,
                "endSeconds": (copy.start + batch.blocks[copy.block].copy_steps) * step,
                "droppedSeconds": copy.dropped * step,
            }
            for copy in plan.copies
        ],
        "machines": [
            {"name": host.name, "startSeconds": span[0] * step, "endSeconds": span[1] * step}
            for host, span in zip(hosts, plan.awake, strict=True)
            if span
        ],
    }


def summary(batch: Batch, answer: Answer, solver: str) -> list[str]:
    """Describe the answer in a few lines. The first gives the objective and its gap."""
    plan = answer.plan
    if answer.objective is Objective.ENERGY:
        verdict, bound = f"Energy: {_kwh(answer.value)}", _kwh(answer.bound)
        other = f"completion times add up to {_length(batch, sum(plan.completions))}"
    else:
        verdict = f"Sum of completion times: {_length(batch, answer.value)}"
        bound, other = _length(batch, answer.bound), _kwh(plan.joules)
    if answer.value <= answer.bound:
        verdict += ", proven optimal (gap 0%)"
    else:
        gap = gap_percent(answer.value, answer.bound)
        verdict += f", {gap:.2f}% above the lower bound of {bound}"
    used = sum(span is not None for span in plan.awake)
    deadline = "" if batch.deadline is None else f" (deadline {_length(batch, batch.deadline)})"
    lines = [
        verdict,
        f"Done after {_length(batch, max(plan.completions))}{deadline}; {other}.",
        f"Tasks: {len(batch.tasks):,}. Machines: {used} of {len(batch.machines)}. Block copies: "
        f"{len(plan.copies):,}. Solver: {solver}, in steps of {_length(batch, 1)}.",
    ]
    if answer.timed_out:
        lines.append("The time limit ended the search: this is the best plan found by then.")
    if answer.rescued_jobs:
        lines.append(
            f"Jobs that LocFirst left without bandwidth, placed last: {answer.rescued_jobs}."
        )
    return lines


def job_rows(batch: Batch, plan: Plan) -> tuple[tuple[str, ...], Rows]:
    """Return the headings and rows of a table of the jobs, in order of completion."""
    members: list[list[int]] = [[] for _ in batch.jobs]
    for index, task in enumerate(batch.tasks):
        members[task.job].append(index)
    rows: Rows = []
    for job in sorted(range(len(members)), key=plan.completions.__getitem__):
        runs = [(batch.tasks[index], plan.runs[index]) for index in members[job]]
        local = [run.machine in batch.blocks[b].holders for task, run in runs for b in task.blocks]
        times = min(run.start for _, run in runs), plan.completions[job]
        reads = f"{sum(local)} of {len(local)}" if local else None
        machines = len({run.machine for _, run in runs})
        rows.append(
            (batch.jobs[job], len(runs), machines, reads, *(_length(batch, t) for t in times))
        )
    return ("JOB", "TASKS", "MACHINES", "LOCAL READS", "START", "END"), rows


def task_rows(batch: Batch, plan: Plan) -> tuple[tuple[str, ...], Rows]:
    """Return the headings and rows of a table of the tasks, in order of start."""
    rows: Rows = []
    for task, run in sorted(zip(batch.tasks, plan.runs, strict=True), key=lambda x: x[1].start):
        copied = sum(run.machine not in batch.blocks[block].holders for block in task.blocks)
        data = None if not task.blocks else f"{copied} copied" if copied else "local"
        times = (_length(batch, time) for time in (run.start, run.start + task.steps))
        rows.append((task.name, batch.machines[run.machine].name, *times, data))
    return ("TASK", "MACHINE", "START", "END", "DATA"), rows


def gantt(batch: Batch, plan: Plan, width: int) -> Text:
    """Draw a Gantt chart for a terminal, with a row for each slot.

    A task is its job's letter, and then a line for as long as it runs.
    """
    rows, total = list(lanes(batch, plan).items()), max(plan.completions)
    labels = [f"{batch.machines[m].name[-30:]} {slot.name.lower()}" for (m, slot, _), _ in rows]
    margin = max(map(len, labels)) + 2
    room = max(width - margin, 20)
    columns = room // total * total or room
    chart = Text(no_wrap=True, overflow="crop")
    for number, (_, members) in enumerate(rows[:MAX_ROWS]):
        repeated = number and labels[number] == labels[number - 1]
        chart.append(("" if repeated else labels[number]).ljust(margin))
        drawn = 0
        for index in members:
            task, start = batch.tasks[index], plan.runs[index].start
            first = max(start * columns // total, drawn)
            last = max((start + task.steps) * columns // total, start * columns // total + 1)
            if last > first:
                chart.append("·" * (first - drawn), style="dim")
                bar = _LETTERS[task.job % len(_LETTERS)].ljust(last - first, "━")
                chart.append(bar, style=_COLOURS[task.job % len(_COLOURS)])
                drawn = last
        chart.append("·" * (columns - drawn) + "\n", style="dim")
    chart.append(" " * margin + "0" + _length(batch, total).rjust(columns - 1) + "\n")
    if len(rows) > MAX_ROWS:
        chart.append(f"{len(rows) - MAX_ROWS:,} more slots are in the page that --report writes.\n")
    line = 0
    for job, name in enumerate(batch.jobs if len(batch.jobs) <= len(_LETTERS) else ()):
        entry = f"{_LETTERS[job]} {name}   "
        if line and line + len(entry) > width:
            chart.append("\n")
            line = 0
        chart.append(entry, style=_COLOURS[job % len(_COLOURS)])
        line += len(entry)
    return chart
