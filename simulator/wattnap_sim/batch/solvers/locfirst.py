"""LocFirst (Jlassi and Martineau, 2016), run whenever resources come free.

Machines are sorted by slots, memory and disk, and each job's tasks by memory and disk, largest
first. Job by job, tasks go where their data is; then, job by job again, to the first machine with
room. The paper is silent on the network. Here a block is copied just before its task, and a job
whose shuffle can never get its bandwidth is taken out, and placed after the others.
"""

import heapq
import math
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from wattnap_sim.batch.model import Plan, Slot
from wattnap_sim.batch.solvers.board import Board
from wattnap_sim.batch.solvers.builder import Builder, longest_first
from wattnap_sim.batch.solvers.shape import BatchShape

# After this many copies could not be made at one moment, other copies wait for the next too. Else,
# with the holders' links full, every waiting task would be tried on every free machine.
_MAX_LATE_COPIES = 64


def locfirst(shape: BatchShape, to_beat: float = math.inf) -> tuple[Plan | None, int]:
    """Return LocFirst's plan, and how many jobs it had to take out and place last.

    The plan is None if none was found, or as soon as its sum of completion times is sure to reach
    `to_beat`.
    """
    hosts = shape.batch.machines
    sizes = [(sum(host.slots), host.memory, host.disk) for host in hosts]
    machines = sorted(range(len(hosts)), key=sizes.__getitem__, reverse=True)
    run = _Run(shape, machines)
    left_out, least = run.finish(), list(shape.alone)
    for job, members in enumerate(shape.by_job):
        if job in left_out or shape.jobs_before[job] & left_out:
            left_out.add(job)
        else:
            least[job] = max(run.board.ends[index] for index in members)
    if sum(least) >= to_beat:
        return None, len(left_out)
    for job in left_out:
        for index in shape.by_job[job]:
            run.board.remove(index)
    builder, total = Builder(run.board, machines), sum(least)
    for job in sorted(left_out):
        end = builder.add(replace(longest_first(shape, job), slack=0, spare=0.25))
        if end is None or (total := total + end - least[job]) >= to_beat:
            return None, len(left_out)
    return run.board.plan(), len(left_out)


class _Run:
    def __init__(self, shape: BatchShape, machines: list[int]) -> None:
        self.shape, self.board, self.machines = shape, Board(shape), machines
        self.everywhere = set(machines)
        self.tasks = tasks = shape.batch.tasks
        self.todo = set(range(len(tasks)))
        keys = [(task.job, -task.memory, -task.disk) for task in tasks]
        self.by_rank = sorted(range(len(tasks)), key=keys.__getitem__)
        self.rank = {index: rank for rank, index in enumerate(self.by_rank)}
        self.position = {machine: position for position, machine in enumerate(machines)}
        self.waiting: list[list[int]] = [[] for _ in Slot]
        """By Slot: the ranks of the tasks that are ready, in order."""
        self.beside: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
        """By Slot and machine: the ranks of those whose data is there."""
        self.possible: dict[int, set[int]] = {}
        """For a task that was refused bandwidth: the machines that may still have it."""
        self.unplaced = [len(gate) for gate in shape.gates]
        self.feeds: defaultdict[int, list[int]] = defaultdict(list)
        self.behind: defaultdict[int, list[int]] = defaultdict(list)
        for gate, members in enumerate(shape.gates):
            for index in members:
                self.feeds[index].append(gate)
        for index in self.todo:
            self.behind[shape.gate_of[index]].append(index)
        self.events: list[tuple[int, int]] = [(0, 0)]
        """Times, each with the gate that opens then, or -1."""
        self.late_copies = 0
        self.largest = max(task.memory for task in tasks)
        self.smallest = [
            min((task.memory for task in tasks if task.slot is slot), default=0) for slot in Slot
        ]

    def finish(self) -> set[int]:
        """Place all that can be, and return the jobs that are not whole."""
        while self.events:
            now = self.events[0][0]
            while self.events and self.events[0][0] == now:
                for index in self.behind.pop(heapq.heappop(self.events)[1], ()):
                    slot, rank = self.tasks[index].slot, self.rank[index]
                    insort(self.waiting[slot], rank)
                    for machine in self.shape.local[index]:
                        self.beside[slot, machine].add(rank)
            self._dispatch(now)
        return {self.tasks[index].job for index in self.todo}

    def _has_room(self, slot: Slot, machine: int, now: int) -> bool:
        board = self.board
        if not board.slots[slot][machine].at(now):
            return False
        return board.memory[machine].at(now) >= self.smallest[slot]

    def _dispatch(self, now: int) -> None:
        self.late_copies = 0
        free = [
            [m for m in self.machines if self._has_room(slot, m, now)] if self.waiting[slot] else []
            for slot in Slot
        ]
        near = {rank for slot in Slot for m in free[slot] for rank in self.beside[slot, m]}
        for rank in sorted(near):
            index = self.by_rank[rank]
            if open_now := free[self.tasks[index].slot]:
                holders = [machine for machine in self.shape.local[index] if machine in open_now]
                self._try(index, sorted(holders, key=self.position.__getitem__), now, open_now)

        def while_free(slot: Slot) -> Iterator[int]:
            for rank in self.waiting[slot][:]:
                reads = self.tasks[self.by_rank[rank]].blocks
                if not free[slot] or (reads and self.late_copies >= _MAX_LATE_COPIES):
                    return
                yield rank

        most_memory = [self._most_memory(machines, now) for machines in free]
        for rank in heapq.merge(*map(while_free, Slot)):
            task = self.tasks[index := self.by_rank[rank]]
            open_now = free[task.slot]
            if task.memory <= most_memory[task.slot] and self._try(index, open_now, now, open_now):
                most_memory[task.slot] = self._most_memory(open_now, now)

    def _most_memory(self, machines: list[int], now: int) -> int:
        """Return the most memory that any of the machines has free.

        This saves asking every machine about every task, where memory is what the tasks wait for.
        """
        if machines and not self.shape.memory_binds[machines[0]]:
            return self.largest
        return max((self.board.memory[machine].at(now) for machine in machines), default=-1)

    def _try(self, index: int, machines: list[int], now: int, open_now: list[int]) -> bool:
        board, task = self.board, self.tasks[index]
        possible = self.possible.get(index, self.everywhere)
        for machine in machines:
            if machine not in possible:
                continue
            if not self.shape.fits(task, machine) or board.room(task, machine, now) != now:
                continue
            if (later := board.copies_ready(index, machine, now)) > now:
                heapq.heappush(self.events, (later, -1))
                self.late_copies += len(task.blocks)
                if self.late_copies >= _MAX_LATE_COPIES:
                    break
                continue
            if board.place(index, machine, now) is not None:
                self._placed(index)
                if not self._has_room(task.slot, machine, now):
                    open_now.remove(machine)
                return True
            if possible is self.everywhere:
                possible = board.senders_allow(index, now, possible)
            possible = self.possible[index] = board.still_possible(possible)
            if not possible:
                self._stop_waiting(index)
                break
        return False

    def _stop_waiting(self, index: int) -> None:
        slot, rank = self.tasks[index].slot, self.rank[index]
        self.waiting[slot].remove(rank)
        for machine in self.shape.local[index]:
            self.beside[slot, machine].discard(rank)

    def _placed(self, index: int) -> None:
        ends = self.board.ends
        self._stop_waiting(index)
        self.todo.discard(index)
        heapq.heappush(self.events, (ends[index], -1))
        for gate in self.feeds.get(index, ()):
            self.unplaced[gate] -= 1
            if not self.unplaced[gate]:
                heapq.heappush(self.events, (max(ends[i] for i in self.shape.gates[gate]), gate))
