"""Facts that follow from a batch before anything is placed: where tasks fit, and how early."""

from functools import cached_property

from wattnap_sim.batch.model import Batch, Slot, Task


class BatchShape:
    """A batch with the derived tables and bounds that all solvers share."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.by_job: list[list[int]] = [[] for _ in batch.jobs]
        for index, task in enumerate(batch.tasks):
            self.by_job[task.job].append(index)
        self.slots = [sum(machine.slots[slot] for machine in batch.machines) for slot in Slot]
        # Tasks with the same predecessors share a gate, so that those are looked at once.
        numbers: dict[tuple[int, ...], int] = {(): 0}
        self.gate_of = [numbers.setdefault(task.after, len(numbers)) for task in batch.tasks]
        self.gates = list(numbers)
        self.memory_binds = self._binding([(t.memory, 0) for t in batch.tasks], "memory")
        sizes = [(t.disk, sum(batch.blocks[b].size for b in t.blocks)) for t in batch.tasks]
        self.disk_binds = self._binding(sizes, "disk")
        self.local = [self._local(task) for task in batch.tasks]
        """By task: the machines that fit it and hold all its blocks."""
        self.below: list[set[int]] = [set() for _ in batch.links]
        """By link: the machines on its lower side."""
        for index, machine in enumerate(batch.machines):
            for link in machine.uplinks:
                self.below[link].add(index)
        self._paths: dict[tuple[int, int], tuple[int, ...]] = {}

    def _local(self, task: Task) -> tuple[int, ...]:
        if not task.blocks:
            return ()
        holders = set.intersection(*(set(self.batch.blocks[b].holders) for b in task.blocks))
        return tuple(sorted(machine for machine in holders if self.fits(task, machine)))

    def _binding(self, demands: list[tuple[int, int]], resource: str) -> list[bool]:
        """By machine: whether the resource can run out. A demand is for the run, and for copies."""
        most = max(running for running, _ in demands)
        copies = sum(copied for _, copied in demands)
        machines = self.batch.machines
        return [most * sum(each.slots) + copies > getattr(each, resource) for each in machines]

    def missing(self, task: Task, machine: int) -> list[int]:
        """Return the task's blocks that the machine does not hold."""
        return [b for b in task.blocks if machine not in self.batch.blocks[b].holders]

    def fits(self, task: Task, machine: int) -> bool:
        """Return whether the empty machine has room for the task and the blocks it must copy."""
        host = self.batch.machines[machine]
        if not host.slots[task.slot] or task.memory > host.memory:
            return False
        if not self.disk_binds[machine]:
            return True
        copied = sum(self.batch.blocks[b].size for b in self.missing(task, machine))
        return task.disk + copied <= host.disk

    def copy_steps(self, task: Task, machine: int) -> int:
        """Return the least time that it takes to bring the task's blocks to the machine."""
        steps = 0
        for number in task.blocks:
            block = self.batch.blocks[number]
            if block.copy_steps > steps and machine not in block.holders:
                steps = block.copy_steps
        return steps

    def path(self, one: int, other: int) -> tuple[int, ...]:
        """Return the links between two machines."""
        if (links := self._paths.get((one, other))) is None:
            ups = (set(self.batch.machines[end].uplinks) for end in (one, other))
            links = self._paths[one, other] = tuple(sorted(set.symmetric_difference(*ups)))
        return links

    def _least_steps(self, members: tuple[int, ...], offsets: list[int]) -> int:
        """Return the least span of these tasks, if each keeps its offset from one end of it."""
        tasks = self.batch.tasks
        span = max((offsets[i] + tasks[i].steps for i in members), default=0)
        for slot in Slot:
            if own := [i for i in members if tasks[i].slot is slot]:
                rounds = -(-sum(tasks[i].steps for i in own) // self.slots[slot])
                span = max(span, min(offsets[i] for i in own) + rounds)
        return span

    @cached_property
    def heads(self) -> list[int]:
        """For each task, a lower bound on its start."""
        heads: list[int] = []
        opens: dict[int, int] = {}
        for index, task in enumerate(self.batch.tasks):
            gate = self.gate_of[index]
            if gate not in opens:
                opens[gate] = self._least_steps(task.after, heads)
            copying = 0
            if task.blocks and not self.local[index]:
                copying = min(self.batch.blocks[block].copy_steps for block in task.blocks)
            heads.append(max(opens[gate], copying))
        return heads

    @cached_property
    def tails(self) -> list[int]:
        """For each task, a lower bound on the time from its end to its job's completion."""
        tasks = self.batch.tasks
        tails = [0] * len(tasks)
        waiting: dict[tuple[int, int], list[int]] = {}
        for index, task in enumerate(tasks):
            waiting.setdefault((self.gate_of[index], task.job), []).append(index)
        # In order of their first members, which follow all that they wait for.
        for (gate, job), members in reversed(waiting.items()):
            span = self._least_steps(tuple(members), tails)
            for before in self.gates[gate]:
                if tasks[before].job == job:
                    tails[before] = max(tails[before], span)
        return tails

    @cached_property
    def alone(self) -> list[int]:
        """For each job, a lower bound on its completion."""
        tasks, heads, tails = self.batch.tasks, self.heads, self.tails
        return [
            max(
                self._least_steps(tuple(members), heads),
                *(heads[i] + tasks[i].steps + tails[i] for i in members),
            )
            for members in self.by_job
        ]

    @cached_property
    def work(self) -> list[list[int]]:
        """The slot-steps that each job takes, indexed by Slot and then by job."""
        work = [[0] * len(self.by_job) for _ in Slot]
        for task in self.batch.tasks:
            work[task.slot][task.job] += task.steps
        return work

    @cached_property
    def jobs_before(self) -> list[set[int]]:
        """For each job, the other jobs that it waits for."""
        owners = [{self.batch.tasks[i].job for i in gate} for gate in self.gates]
        return [
            set().union(*(owners[gate] for gate in {self.gate_of[i] for i in members})) - {job}
            for job, members in enumerate(self.by_job)
        ]
