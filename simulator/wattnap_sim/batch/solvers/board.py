"""A plan under construction: what is free of every slot, memory, disk and link, at every time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from wattnap_sim.batch.model import Copy, Plan, Slot, Task
from wattnap_sim.batch.solvers.outcome import to_plan
from wattnap_sim.batch.solvers.shape import BatchShape
from wattnap_sim.batch.solvers.timeline import FreeCapacity

Mark = tuple[int, int]


class Board:
    """A partial plan, which tracks the free capacity over time and can undo placements."""

    def __init__(
        self, shape: BatchShape, up: Collection[int] = (), cover: Collection[int] = ()
    ) -> None:
        """To save energy, a block comes from a machine that is `up` anyway, else from `cover`."""
        self.shape, self.batch, self._up, self._cover = shape, shape.batch, up, cover
        hosts = self.batch.machines
        self.slots = [[FreeCapacity(host.slots[slot]) for host in hosts] for slot in Slot]
        self.memory = [FreeCapacity(host.memory) for host in hosts]
        self.disk = [FreeCapacity(host.disk) for host in hosts]
        self.links = [FreeCapacity(link.bandwidth) for link in self.batch.links]
        self.machines = [-1] * len(self.batch.tasks)
        self.ends = [0] * len(self.batch.tasks)
        self.effort = 0
        """Work done, in units of about a microsecond, by which a search keeps to its budget."""
        self._copies: dict[tuple[int, int], tuple[Copy, ...]] = {}
        self._taken: list[tuple[FreeCapacity, int, int, int]] = []
        self._narrow = 0, 0
        """The link that last refused a shuffle, and the receiver."""
        self._held: dict[int, list[tuple[FreeCapacity, int, int, int]]] = {}
        self._replaced: list[tuple[tuple[int, int], tuple[Copy, ...]]] = []

    def mark(self) -> Mark:
        """Return a position that `undo` can go back to."""
        return len(self._taken), len(self._replaced)

    def undo(self, mark: Mark) -> None:
        """Give back everything taken since the mark. The tasks concerned must be placed again."""
        while len(self._taken) > mark[0]:
            timeline, start, end, amount = self._taken.pop()
            timeline.take(start, end, -amount)
            self.effort += 1
        while len(self._replaced) > mark[1]:
            key, copies = self._replaced.pop()
            self._copies[key] = copies

    def remove(self, index: int) -> None:
        """Take a task off the board for good.

        Its copies stay, since other tasks may have come to read them.
        """
        for timeline, start, end, amount in self._held.pop(index, ()):
            timeline.take(start, end, -amount)

    def plan(self) -> Plan:
        """Return the placements as a Plan, without the copies that no task reads."""
        starts = [end - task.steps for end, task in zip(self.ends, self.batch.tasks, strict=True)]
        read: dict[Copy, None] = {}
        for index, task in enumerate(self.batch.tasks):
            for block in task.blocks:
                for copy in self._copies.get((block, self.machines[index]), ()):
                    if copy.start < starts[index] < copy.dropped:
                        read[copy] = None
        return to_plan(self.batch, self.machines, starts, list(read))

    def room(self, task: Task, machine: int, start: int) -> int:
        """Return the earliest time from `start` at which the machine has a slot, memory and disk.

        The task must fit the machine.
        """
        slots, shape = self.slots[task.slot][machine], self.shape
        self.effort += 1
        while True:
            later = start = slots.earliest(start, task.steps, 1)
            if shape.memory_binds[machine]:
                later = self.memory[machine].earliest(later, task.steps, task.memory)
            if shape.disk_binds[machine]:
                later = self.disk[machine].earliest(later, task.steps, task.disk)
            if later == start:
                return start
            start = later
            self.effort += 2

    def place(self, index: int, machine: int, start: int, spare: float = 0) -> int | None:
        """Place a task at a start that `room` gave, or as soon after as its blocks can be there.

        Returns the start. None, with nothing taken, if its shuffle lacks bandwidth. Waiting does
        not cure that, since the reservation begins when the senders end. `spare` is the share of
        the machine's own link that the shuffle must leave free.
        """
        task, mark = self.batch.tasks[index], self.mark()
        self.effort += 4
        if task.blocks and (missing := self.shape.missing(task, machine)):
            while (later := self._fetch(task, missing, machine, start)) != start:
                self.undo(mark)
                start = self.room(task, machine, later)
        end, own = start + task.steps, len(self._taken)
        if task.shuffle and self.links and not self._shuffle(task, machine, end, spare):
            self.undo(mark)
            return None
        self._take(self.slots[task.slot][machine], start, end, 1)
        if self.shape.memory_binds[machine]:
            self._take(self.memory[machine], start, end, task.memory)
        if self.shape.disk_binds[machine]:
            self._take(self.disk[machine], start, end, task.disk)
        self.machines[index], self.ends[index] = machine, end
        self._held[index] = self._taken[own:]
        return start

    def copies_ready(self, index: int, machine: int, start: int) -> int:
        """Return `start` if the task's blocks can arrive by then, else a later time to try."""
        task, mark = self.batch.tasks[index], self.mark()
        if task.blocks and (missing := self.shape.missing(task, machine)):
            start = self._fetch(task, missing, machine, start)
            self.undo(mark)
        return start

    def still_possible(self, machines: set[int]) -> set[int]:
        """After `place` refused, return the machines that the same full link would not stop."""
        link, receiver = self._narrow
        below = self.shape.below[link]
        self.effort += len(machines) // 50
        return machines - below if receiver in below else machines & below

    def senders_allow(self, index: int, start: int, machines: set[int]) -> set[int]:
        """Return the machines that the senders' own links have bandwidth for.

        This spares trying each machine.
        """
        task, hosts = self.batch.tasks[index], self.batch.machines
        sent: dict[int, tuple[int, int]] = {}
        for sender, bandwidth in task.shuffle:
            for link in hosts[self.machines[sender]].uplinks[:1]:
                since, total = sent.get(link, (0, 0))
                sent[link] = max(since, self.ends[sender]), total + bandwidth
        for link, (since, total) in sent.items():
            if not self.links[link].has(since, start + task.steps, total):
                machines = machines & self.shape.below[link]
        return machines

    def _take(self, timeline: FreeCapacity, start: int, end: int, amount: int) -> None:
        timeline.take(start, end, amount)
        self._taken.append((timeline, start, end, amount))
        self.effort += 1

    def _fetch(self, task: Task, missing: list[int], machine: int, start: int) -> int:
        """Have the blocks there by `start` and return it, or return a later start to try."""
        blocks, end = self.batch.blocks, start + task.steps
        disk, arrival = self.disk[machine], start
        lead = sum(blocks[block].copy_steps for block in missing)
        self.effort += 8 * len(missing)
        for block in missing:
            size, steps = blocks[block].size, blocks[block].copy_steps
            there = self._copies.get((block, machine), ())
            usable = (
                old
                for old in there
                if old.start + steps <= start and disk.has(old.dropped, end, size + task.disk)
            )
            if old := next(usable, None):
                needed_from = old.dropped
                copy = replace(old, dropped=max(end, old.dropped))
            else:
                needed_from, source = self._source(block, machine, max(start - lead, 0), end)
                arrival = max(arrival, needed_from + steps)
                copy = Copy(block, source, machine, needed_from, end)
                for link in self.shape.path(source, machine):
                    self._take(
                        self.links[link], copy.start, copy.start + steps, self.batch.copy_bandwidth
                    )
            if arrival > start:
                continue  # Too late, but go on to learn when the last block would arrive.
            if needed_from < end:
                if not disk.has(needed_from, end, size):
                    return self._next_chance(machine, start, lead)
                self._take(disk, needed_from, end, size)
            self._replaced.append(((block, machine), there))
            self._copies[block, machine] = (*(each for each in there if each is not old), copy)
        if arrival > start or disk.has(start, end, task.disk):
            return arrival
        return self._next_chance(machine, start, lead)

    def _source(self, block: int, machine: int, earliest: int, end: int) -> tuple[int, int]:
        """When the copy can start, and from where."""
        data = self.batch.blocks[block]
        sources = [each for each in data.holders if each in self._up]
        if self._up and not sources:
            sources = [each for each in data.holders if each in self._cover]
            # If the disk can spare it, the source hands its blocks over at once and goes off.
            if self.disk[machine].has(0, end, data.size + self.batch.machines[machine].disk // 2):
                earliest = 0
        options = []
        for source in sources or data.holders:
            path, start, later = self.shape.path(source, machine), -1, earliest
            while later != start:
                start = later
                for link in path:
                    rate = self.batch.copy_bandwidth
                    later = self.links[link].earliest(later, data.copy_steps, rate)
            options.append((start, len(path), source))
        start, _, source = min(options)
        return start, source

    def _shuffle(self, task: Task, machine: int, end: int, spare: float) -> bool:
        machines, ends, path = self.machines, self.ends, self.shape.path
        self.effort += 2 * len(task.shuffle)
        # Most refusals are at the receiver's own link, where that is quickly seen.
        for link in self.batch.machines[machine].uplinks[:1]:
            below, total, since = self.shape.below[link], 0, 0
            for sender, bandwidth in task.shuffle:
                if machines[sender] not in below:
                    total += bandwidth
                    if ends[sender] > since:
                        since = ends[sender]
            if not total and len(below) == 1:
                return True
            wanted = total + int(spare * self.batch.links[link].bandwidth)
            if total and not self.links[link].has(since, end, wanted):
                self._narrow = link, machine
                return False
        flows: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for sender, bandwidth in task.shuffle:
            since = ends[sender]
            for link in path(machines[sender], machine):
                flow = flows[link]
                flow[since] = flow.get(since, 0) + bandwidth
        pieces = []
        for link, flow in flows.items():
            timeline, total, until = self.links[link], sum(flow.values()), end
            self.effort += 2 * len(flow)
            for since in sorted(flow, reverse=True):
                if not timeline.has(since, until, total):
                    self._narrow = link, machine
                    return False
                pieces.append((timeline, since, until, total))
                total, until = total - flow[since], since
        for timeline, since, until, total in pieces:
            timeline.take(since, until, total)
        self._taken += pieces
        self.effort += len(pieces)
        return True

    def _next_chance(self, machine: int, start: int, lead: int) -> int:
        """Return the next start at which the task, or its copies, meet a different free disk."""
        times = self.disk[machine].times
        chances = [
            times[index] + shift
            for shift in (0, lead)
            if (index := bisect_right(times, start - shift)) < len(times)
        ]
        return min(chances, default=start + 1)
