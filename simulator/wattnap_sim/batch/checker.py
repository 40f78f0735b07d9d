"""Checks a plan against every rule of its batch, and against what the plan says of itself.

It shares only the plain values of model.py with the solvers, and is written to be obviously right:
it lists what each task and copy takes of each resource, and adds that up over time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from wattnap_sim.batch.model import Batch, Plan

_Use = tuple[str, int, int, int, int]
"""The resource, its machine or link, the start, the end and the amount."""


def violations(batch: Batch, plan: Plan) -> list[str]:
    """Return a message for each rule that the plan breaks, and none for a valid plan."""
    if malformed := list(_malformed(batch, plan)):
        return malformed
    ends = [run.start + task.steps for run, task in zip(plan.runs, batch.tasks, strict=True)]
    return [
        *_out_of_order(batch, plan, ends),
        *_without_data(batch, plan, ends),
        *_over_capacity(batch, plan, ends),
        *_asleep(batch, plan, ends),
        *_misreported(batch, plan, ends),
    ]


def _malformed(batch: Batch, plan: Plan) -> Iterator[str]:
    machines = range(len(batch.machines))
    if len(plan.runs) != len(batch.tasks):
        yield f"the plan has {len(plan.runs)} runs for {len(batch.tasks)} tasks"
    if len(plan.awake) != len(machines):
        yield "the plan does not say of every machine when it is up"
    for task, run in zip(batch.tasks, plan.runs, strict=False):
        if run.machine not in machines:
            yield f"{task.name} is on no machine"
        if run.start < 0:
            yield f"{task.name} starts before time 0"
    for copy in plan.copies:
        if copy.block not in range(len(batch.blocks)) or copy.target not in machines:
            yield "a copy is of no block, or goes to no machine"
            continue
        block = batch.blocks[copy.block]
        if copy.source not in block.holders:
            yield f"{block.name} is copied from a machine that has no replica"
        if copy.target in block.holders:
            yield f"{block.name} is copied to a machine that has a replica"
        if copy.start < 0 or copy.dropped < copy.start + block.copy_steps:
            yield f"a copy of {block.name} starts before time 0, or is dropped before it arrives"


def _out_of_order(batch: Batch, plan: Plan, ends: list[int]) -> Iterator[str]:
    for task, run, end in zip(batch.tasks, plan.runs, ends, strict=True):
        for before in task.after:
            if ends[before] > run.start:
                yield f"{task.name} starts before {batch.tasks[before].name} ends"
        if batch.deadline is not None and end > batch.deadline:
            yield f"{task.name} ends after the deadline"


def _without_data(batch: Batch, plan: Plan, ends: list[int]) -> Iterator[str]:
    present = defaultdict(list)
    for copy in plan.copies:
        arrival = copy.start + batch.blocks[copy.block].copy_steps
        present[copy.block, copy.target].append((arrival, copy.dropped))
    for task, run, end in zip(batch.tasks, plan.runs, ends, strict=True):
        for block in task.blocks:
            copied = any(a <= run.start and end <= b for a, b in present[block, run.machine])
            if not copied and run.machine not in batch.blocks[block].holders:
                yield f"{task.name} runs without its block {batch.blocks[block].name}"


def _uses(batch: Batch, plan: Plan, ends: list[int]) -> Iterator[_Use]:
    above = [set(machine.uplinks) for machine in batch.machines]
    for task, run, end in zip(batch.tasks, plan.runs, ends, strict=True):
        yield f"{task.slot.name.lower()} slots", run.machine, run.start, end, 1
        yield "memory", run.machine, run.start, end, task.memory
        yield "disk", run.machine, run.start, end, task.disk
        for sender, bandwidth in task.shuffle:
            # In a tree, a link is between two machines if it is above just one of them.
            for link in above[plan.runs[sender].machine] ^ above[run.machine]:
                yield "bandwidth", link, ends[sender], end, bandwidth
    for copy in plan.copies:
        block = batch.blocks[copy.block]
        yield "disk", copy.target, copy.start, copy.dropped, block.size
        for link in above[copy.source] ^ above[copy.target]:
            yield "bandwidth", link, copy.start, copy.start + block.copy_steps, batch.copy_bandwidth


def _over_capacity(batch: Batch, plan: Plan, ends: list[int]) -> Iterator[str]:
    changes: defaultdict[tuple[str, int], defaultdict[int, int]]
    changes = defaultdict(lambda: defaultdict(int))
    for resource, owner, start, end, amount in _uses(batch, plan, ends):
        change = changes[resource, owner]
        change[start] += amount
        change[end] -= amount
    for (resource, owner), change in changes.items():
        if resource == "bandwidth":
            name, capacity = f"the link of {batch.links[owner].name}", batch.links[owner].bandwidth
        else:
            host = batch.machines[owner]
            has = {"map slots": host.slots[0], "reduce slots": host.slots[1]}
            name, capacity = host.name, (has | {"memory": host.memory, "disk": host.disk})[resource]
        used = 0
        for time in sorted(change):
            used += change[time]
            if used > capacity:
                yield f"{name} lacks {resource} at step {time}: {used} of {capacity}"
                break


def _asleep(batch: Batch, plan: Plan, ends: list[int]) -> Iterator[str]:
    needs = set()
    for task, run, end in zip(batch.tasks, plan.runs, ends, strict=True):
        needs.add((run.machine, run.start, end))
        needs.update((plan.runs[sender].machine, ends[sender], end) for sender, _ in task.shuffle)
    for copy in plan.copies:
        arrival = copy.start + batch.blocks[copy.block].copy_steps
        needs.update({(copy.source, copy.start, arrival), (copy.target, copy.start, arrival)})
    for machine, start, end in sorted(needs):
        span = plan.awake[machine]
        if span is None or start < span[0] or end > span[1]:
            yield f"{batch.machines[machine].name} is off while needed, in steps {start} to {end}"


def _misreported(batch: Batch, plan: Plan, ends: list[int]) -> Iterator[str]:
    completions = [0] * len(batch.jobs)
    slot_steps: Counter[int] = Counter()
    for task, run, end in zip(batch.tasks, plan.runs, ends, strict=True):
        completions[task.job] = max(completions[task.job], end)
        slot_steps[run.machine] += task.steps
    if tuple(completions) != plan.completions:
        yield "the completion times are not those of the jobs' last tasks"
    joules = 0.0
    for index, (host, span) in enumerate(zip(batch.machines, plan.awake, strict=True)):
        if span is not None:
            joules += host.cycle_joules + host.idle_watts * (span[1] - span[0]) * batch.step_seconds
        if slot_steps[index] and sum(host.slots):
            full_seconds = slot_steps[index] * batch.step_seconds / sum(host.slots)
            joules += (host.busy_watts - host.idle_watts) * full_seconds
    if not math.isclose(joules, plan.joules, rel_tol=1e-9):
        yield f"the energy is {joules:.1f} J, not {plan.joules:.1f} J"
