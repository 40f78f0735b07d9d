"""Turns placements into a Plan, and scores it."""

from collections.abc import Sequence

from wattnap_sim.batch.model import Batch, Copy, Objective, Plan, TaskRun


def to_plan(
    batch: Batch, machines: Sequence[int], starts: Sequence[int], copies: Sequence[Copy]
) -> Plan:
    """Build a Plan from placements, adding awake spans, completion times and energy."""
    first, last = [-1] * len(batch.machines), [0] * len(batch.machines)
    work, completions = [0] * len(batch.machines), [0] * len(batch.jobs)

    def needed(machine: int, start: int, end: int) -> None:
        if not 0 <= first[machine] <= start:
            first[machine] = start
        last[machine] = max(last[machine], end)

    for task, machine, start in zip(batch.tasks, machines, starts, strict=True):
        end = start + task.steps
        needed(machine, start, end)
        work[machine] += task.steps
        completions[task.job] = max(completions[task.job], end)
        for sender, _ in task.shuffle:
            if last[machines[sender]] < end:
                last[machines[sender]] = end
    for copy in copies:
        for machine in (copy.source, copy.target):
            needed(machine, copy.start, copy.start + batch.blocks[copy.block].copy_steps)
    awake = tuple(None if a < 0 else (a, b) for a, b in zip(first, last, strict=True))
    joules = 0.0
    for host, span, steps in zip(batch.machines, awake, work, strict=True):
        if span:
            busy = (host.busy_watts - host.idle_watts) * steps / max(sum(host.slots), 1)
            idle = host.idle_watts * (span[1] - span[0])
            joules += host.cycle_joules + (idle + busy) * batch.step_seconds
    return Plan(
        tuple(map(TaskRun, machines, starts)), tuple(copies), awake, tuple(completions), joules
    )


def value(plan: Plan, objective: Objective) -> float:
    """Return the plan's joules or its sum of completion times, as the objective asks."""
    return plan.joules if objective is Objective.ENERGY else sum(plan.completions)


def overrun(batch: Batch, completions: Sequence[int]) -> int:
    """Return the total number of steps by which the jobs miss the deadline."""
    deadline = batch.deadline
    return 0 if deadline is None else sum(end - deadline for end in completions if end > deadline)
