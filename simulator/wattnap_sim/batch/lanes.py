"""Gives each task one of its machine's slots. The solvers only count them."""

from collections import defaultdict

from wattnap_sim.batch.model import Batch, Plan, Slot

Lane = tuple[int, Slot, int]
"""A machine, a kind of slot, and its number there."""


def lanes(batch: Batch, plan: Plan) -> dict[Lane, list[int]]:
    """Assign each task to a slot, and return each used slot's tasks in order of time."""
    free_at: defaultdict[tuple[int, Slot], list[int]] = defaultdict(list)
    found: defaultdict[Lane, list[int]] = defaultdict(list)
    for index in sorted(range(len(batch.tasks)), key=lambda index: plan.runs[index].start):
        run, task = plan.runs[index], batch.tasks[index]
        ends = free_at[run.machine, task.slot]
        number = next((n for n, end in enumerate(ends) if end <= run.start), len(ends))
        ends[number : number + 1] = [run.start + task.steps]
        found[run.machine, task.slot, number].append(index)
    return dict(sorted(found.items()))
