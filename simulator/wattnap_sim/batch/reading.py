"""Reads a batch file into a Batch, and refuses one that no solver could plan, naming the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wattnap.api.base.fields import seconds
from wattnap.api.v1alpha1.dataset import size_bytes
from wattnap.core.model.profile import Profile
from wattnap.manifests.yaml_nodes import Location
from wattnap_sim.batch.catalog import BlockIndex
from wattnap_sim.batch.hardware import read_hardware
from wattnap_sim.batch.model import Batch, Machine, Slot, Task
from wattnap_sim.batch.source import BatchSource, expand, read_source
from wattnap_sim.batch.spec import (
    MAX_PAIRS,
    MAX_TASK_BLOCKS,
    MAX_TASK_STEPS,
    MAX_TASKS,
    GroupSpec,
    JobEntry,
    bytes_per_second,
)


@dataclass(frozen=True)
class BatchFile:
    """A batch together with the file it came from, which exporting needs."""

    batch: Batch
    source: BatchSource
    profiles: tuple[Profile, ...]
    """By machine."""
    groups: dict[str, tuple[Location, GroupSpec]]
    """By Task.group: where it was written, and what."""


def read_batch(
    path: Path, others: Sequence[Path] = (), deadline_seconds: float | None = None
) -> BatchFile:
    """Read and validate a batch file.

    `others` hold PowerProfiles and Datasets. `deadline_seconds` replaces the file's.
    """
    source = read_source(path, others)
    spec, hardware = source.spec, read_hardware(source)
    durations = (math.ceil(seconds(group.duration)) for job in spec.jobs for group in job.tasks)
    step = seconds(spec.step) if spec.step else math.gcd(*durations)
    if step != int(step):
        raise source.error(("step",), "must be whole seconds")
    jobs = _Jobs(source, hardware.machines, int(step))
    if deadline_seconds is None and spec.deadline:
        deadline_seconds = seconds(spec.deadline)
    batch = Batch(
        hardware.machines,
        tuple(jobs.names),
        tuple(jobs.tasks),
        tuple(jobs.catalog.blocks),
        hardware.links,
        bytes_per_second(spec.copy_bandwidth),
        int(step),
        None if deadline_seconds is None else int(deadline_seconds // step),
    )
    return BatchFile(batch, source, hardware.profiles, jobs.groups)


class _Jobs:
    def __init__(self, source: BatchSource, machines: Sequence[Machine], step_seconds: int) -> None:
        self.names: dict[str, None] = {}
        self.tasks: list[Task] = []
        self.groups: dict[str, tuple[Location, GroupSpec]] = {}
        self.catalog = BlockIndex(source, machines, step_seconds)
        self._source, self._machines, self._step_seconds = source, machines, step_seconds
        self._pairs = 0
        jobs = source.spec.jobs
        last_tasks: dict[str, list[int]] = {}
        names, waits = [job.name for job in jobs], [job.after for job in jobs]
        for position in source.in_order(("jobs",), "after", names, waits):
            job = jobs[position]
            before = tuple(index for name in dict.fromkeys(job.after) for index in last_tasks[name])
            last_tasks[job.name] = []
            for name in expand(job.name, job.count):
                if name in self.names:
                    raise source.error(("jobs", position, "name"), f"{name} is listed twice")
                last_tasks[job.name] += self._add_job(
                    ("jobs", position, "tasks"), job, name, before
                )
                self.names[name] = None

    def _add_job(
        self, at: Location, job: JobEntry, name: str, before: tuple[int, ...]
    ) -> list[int]:
        """Add a job's tasks, and return the ones that no other task of the job waits for."""
        labels = [group.name or group.type for group in job.tasks]
        maps = [label for label, g in zip(labels, job.tasks, strict=True) if g.type == "map"]
        waits = [
            (maps if group.type == "reduce" else []) if group.after is None else group.after
            for group in job.tasks
        ]
        members: dict[str, range] = {}
        for position in self._source.in_order(at, "after", labels, waits):
            group, place = job.tasks[position], (*at, position)
            senders = tuple(i for label in dict.fromkeys(waits[position]) for i in members[label])
            if group.shuffle and not senders:
                raise self._source.error((*place, "shuffle"), "needs tasks that these come after")
            first = len(self.tasks)
            self._add_group(place, group, f"{name}/{labels[position]}", senders or before)
            members[labels[position]] = range(first, len(self.tasks))
        awaited = {label for labels in waits for label in labels}
        return [index for label in members if label not in awaited for index in members[label]]

    def _add_group(self, at: Location, group: GroupSpec, name: str, after: tuple[int, ...]) -> None:
        source, blocks = self._source, self.catalog.read((*at, "reads"), group.reads)
        count = group.count or len(blocks) or 1
        self._pairs += count * len(after) + max(count, len(blocks))
        if len(self.tasks) + count > MAX_TASKS:
            raise source.error(at, f"makes more than {MAX_TASKS:,} tasks in all")
        if self._pairs > MAX_PAIRS:
            cause = f"makes more than {MAX_PAIRS:,} pairs of a task and a predecessor or block"
            raise source.error(at, cause)
        if len(blocks) > count * MAX_TASK_BLOCKS:
            raise source.error((*at, "count"), f"leaves a task over {MAX_TASK_BLOCKS:,} blocks")
        steps = math.ceil(seconds(group.duration) / self._step_seconds)
        if steps > MAX_TASK_STEPS:
            cause = f"is more than {MAX_TASK_STEPS:,} steps; set a longer step"
            raise source.error((*at, "duration"), cause)
        rate = bytes_per_second(group.shuffle) if group.shuffle else 0
        shuffle = tuple((sender, rate) for sender in after) if rate else ()
        needs = Slot[group.type.upper()], steps, size_bytes(group.memory), size_bytes(group.disk)
        self.groups[name] = at, group
        for number in range(count):
            # Blocks are dealt out in turn, and if there are too few, read again.
            reads = tuple(blocks[number % len(blocks) :: count]) if blocks else ()
            label = f"{name}-{number + 1}"
            self.tasks.append(Task(label, name, len(self.names), *needs, reads, after, shuffle))
            if (reads or not number) and (lack := self._lack(self.tasks[-1])):
                raise source.error(at, f"the task {label} fits no machine: {lack}")

    def _lack(self, task: Task) -> str | None:
        blocks = [self.catalog.blocks[block] for block in task.blocks]
        kind = task.slot.name.lower()
        lack = f"none has a {kind} slot"
        for index, host in enumerate(self._machines):
            if not host.slots[task.slot]:
                continue
            if host.memory >= task.memory:
                copied = sum(block.size for block in blocks if index not in block.holders)
                if host.disk >= task.disk + copied:
                    return None
                lack = "none with its slot and memory has the disk for it and its blocks' copies"
            elif "disk" not in lack:
                lack = f"none with a {kind} slot has its memory"
        return lack
