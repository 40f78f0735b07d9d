"""Places whole jobs on a board, each task where it starts first, filling gaps that others left."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wattnap_sim.batch.model import Slot, Task
from wattnap_sim.batch.solvers.board import Board, Mark
from wattnap_sim.batch.solvers.shape import BatchShape

# Up to this many machines are all asked for each task. Of more, only those likely to have room.
_FEW_MACHINES = 12
# After this many machines had no bandwidth for a task, its job is better off starting later.
_MAX_REFUSALS = 40
# After this many machines could not get a task's blocks in time, their holders are the bottleneck.
_MAX_LATE = 5

State = tuple[Mark, list[list[int]]]


@dataclass(frozen=True, slots=True)
class Recipe:
    """The choices that determine how one job is placed, such as the order of its tasks."""

    order: tuple[int, ...]
    """Its tasks, each after its predecessors."""
    forced: Mapping[int, int] = field(default_factory=dict)
    """The machine that a task tries first, even if it starts later there."""
    waits: Mapping[int, int] = field(default_factory=dict)
    """The steps that a task lets pass once it is ready, to leave room for a later job."""
    slack: float | None = None
    """Maps that end long before their reduces find a slot only hold bandwidth. So the job starts
    just in time for that slot, but for this share of its maps' time. None starts it at once."""
    spare: float = 0
    """The share of its link that a reduce leaves free, for the maps on that machine to send."""
    snug: bool = False
    """A task that would not delay its job takes the slot that comes free last, not first."""


def longest_first(shape: BatchShape, job: int) -> Recipe:
    """Return the recipe that places first the tasks with the longest way to the job's end."""
    tasks, tails = shape.batch.tasks, shape.tails
    members = shape.by_job[job]
    order = sorted(members, key=lambda i: (-tails[i] - tasks[i].steps, i))
    return Recipe(tuple(order))


class Builder:
    """Places jobs on a board one at a time, and can go back to an earlier state."""

    def __init__(self, board: Board, machines: Sequence[int]) -> None:
        """Of machines that start a task equally soon, the first in `machines` gets it."""
        self.board, self.shape, self.machines = board, board.shape, list(machines)
        self._allowed = set(machines)
        self._many = len(machines) > _FEW_MACHINES
        # By Slot and machine: where the last search for room ended. A guide, never a rule.
        self._busy_until = [[0] * len(board.batch.machines) for _ in Slot]
        self._queues = [list(machines) for _ in Slot]

    def save(self) -> State:
        """Return the current state, for `restore`."""
        lists = [list(each) for each in (*self._busy_until, *self._queues)] if self._many else []
        return self.board.mark(), lists

    def restore(self, state: State) -> None:
        """Undo the jobs that were added since. Placing them again gives the same result."""
        self.board.undo(state[0])
        for own, saved in zip((*self._busy_until, *self._queues), state[1], strict=False):
            own[:] = saved

    def add(self, recipe: Recipe) -> int | None:
        """Place a job, and return its completion; None if no way was found."""
        release = 0 if recipe.slack is None else self._just_in_time(recipe.order, recipe.slack)
        before = self.save()
        if (end := self._attempt(recipe, None, release)) is not None:
            return end
        # The network is full, or too narrow for this job: try on fewer machines, and later.
        self.restore(before)
        plain, best = Recipe(recipe.order), None
        for machines, releases in self._retreats(plain, release):
            for later in releases:
                if best and later >= best[0]:
                    break
                end = self._attempt(plain, machines, later)
                if end is not None and machines is None and (not best or end <= best[0]):
                    return end
                self.restore(before)
                if end is not None:
                    best = best if best and best[0] <= end else (end, machines, later)
                    break
        return self._attempt(plain, *best[1:]) if best else None

    def _just_in_time(self, order: Sequence[int], slack: float) -> int:
        tasks = self.board.batch.tasks
        receiver = next((index for index in order if tasks[index].shuffle), None)
        if receiver is None or not self.board.links:
            return 0
        task, head = tasks[receiver], self.shape.heads[receiver]
        busy_until, soonest = self._busy_until[task.slot], None
        for machine in self._in_turn(task):
            if soonest is not None and soonest <= max(head, busy_until[machine]):
                break
            if self.shape.fits(task, machine):
                start = self._offer(task, machine, head)
                soonest = start if soonest is None else min(soonest, start)
        return max((soonest or 0) - math.ceil(head * (1 + slack)), 0)

    def _retreats(
        self, recipe: Recipe, release: int
    ) -> Iterator[tuple[list[int] | None, list[int]]]:
        """Yield sets of machines, each with the times to try.

        On one machine a job needs no shuffle.
        """
        board, tasks = self.board, [self.board.batch.tasks[i] for i in recipe.order]

        def drained(machine: int) -> int:
            return max(slots[machine].times[-1] for slots in board.slots)

        soonest = sorted(self.machines, key=drained)
        whole = (m for m in soonest if all(self.shape.fits(task, m) for task in tasks))
        home = next(whole, None)
        if home is not None:
            yield [home], [0]
        quiet = max((link.times[-1] for link in board.links), default=0)
        timely = max(release, self._just_in_time(recipe.order, 0))
        pause = max(self.shape.alone[tasks[0].job] // 4, 1)
        later = {timely, timely + pause, timely + 3 * pause, (timely + quiet) // 2, quiet}
        releases = sorted(time for time in later if release < time <= quiet)
        yield None, releases
        hosts = board.batch.machines
        if home is not None:
            # Those behind the same switch, whose uplink the shuffle then avoids.
            rack = [m for m in self.machines if hosts[m].uplinks[1:] == hosts[home].uplinks[1:]]
            if 1 < len(rack) < len(self.machines):
                yield rack, [release, *releases]

    def _attempt(self, recipe: Recipe, only: list[int] | None, release: int) -> int | None:
        board, shape = self.board, self.shape
        opens, completion, foreseen = {0: release}, 0, 0
        for index in recipe.order:
            task, gate = board.batch.tasks[index], shape.gate_of[index]
            if (ready := opens.get(gate)) is None:
                ready = opens[gate] = max(release, *(board.ends[i] for i in task.after))
            ready += recipe.waits.get(index, 0)
            forced, due = recipe.forced.get(index), foreseen - shape.tails[index] - task.steps
            if not (
                (forced is not None and self._place(index, [forced], ready, 0))
                or (recipe.snug and due > ready and self._tuck(index, ready, due, recipe.spare))
                or self._place(index, only or self._candidates(index), ready, recipe.spare)
            ):
                return None
            foreseen = max(foreseen, board.ends[index] + shape.tails[index])
            completion = max(completion, board.ends[index])
        return completion

    def _candidates(self, index: int) -> list[int]:
        """Return the machines, those first that would spare the network."""
        task = self.board.batch.tasks[index]
        near = self.shape.local[index] or [self.board.machines[i] for i, _ in task.shuffle[:4]]
        return [m for m in near if m in self._allowed] + self._in_turn(task)

    def _in_turn(self, task: Task) -> list[int]:
        queue = self._queues[task.slot]
        if self._many:
            queue.sort(key=self._busy_until[task.slot].__getitem__)
            self.board.effort += len(queue) // 16
        return queue

    def _tuck(self, index: int, ready: int, due: int, spare: float) -> bool:
        """Place a task where it starts last, but by `due`, and without a copy."""
        task, machines = self.board.batch.tasks[index], self.shape.local[index]
        if not task.blocks:
            queue, busy_until = self._in_turn(task), self._busy_until[task.slot]
            within = bisect_right(queue, due, key=busy_until.__getitem__)
            machines = tuple(queue[max(within - _FEW_MACHINES // (1 + self._many), 0) : within])
        fitting = (m for m in machines if m in self._allowed and self.shape.fits(task, m))
        offers = sorted((-self._offer(task, machine, ready), machine) for machine in fitting)
        return any(
            self.board.place(index, machine, -start, spare) is not None
            for start, machine in offers
            if -start <= due
        )

    def _place(self, index: int, candidates: list[int], ready: int, spare: float) -> bool:
        board, task = self.board, self.board.batch.tasks[index]
        busy_until = self._busy_until[task.slot]
        ranked_from = len(candidates)
        if self._many and ranked_from >= len(self.machines):
            ranked_from -= len(self.machines)
        offers: list[tuple[int, int, int]] = []
        possible, asked, position, refusals = self._allowed, set(), 0, 0
        late: set[int] = set()
        while refusals < _MAX_REFUSALS:
            while position < len(candidates):
                machine = candidates[position]
                floor = ready if position < ranked_from else max(ready, busy_until[machine])
                if offers and offers[0][0] <= floor:
                    break
                if machine in possible and machine not in asked and self.shape.fits(task, machine):
                    asked.add(machine)
                    start = self._offer(task, machine, ready)
                    heapq.heappush(offers, (start, position, machine))
                position += 1
            if not offers:
                return False
            start, rank, machine = heapq.heappop(offers)
            mark = board.mark()
            actual = board.place(index, machine, start, spare)
            if actual is None:
                if not refusals:
                    possible = board.senders_allow(index, start, possible)
                refusals += 1
                possible = board.still_possible(possible)
                offers = sorted(offer for offer in offers if offer[2] in possible)
            elif actual == start or machine in late or not (offers or position < len(candidates)):
                return True
            else:  # Its blocks come late, so another machine may be sooner after all.
                board.undo(mark)
                heapq.heappush(offers, (actual, rank, machine))
                late.add(machine)
                if len(late) >= _MAX_LATE:
                    offers = sorted(offer for offer in offers if offer[2] in late)
                    position = len(candidates)
        return False

    def _offer(self, task: Task, machine: int, ready: int) -> int:
        if task.blocks:
            ready = max(ready, self.shape.copy_steps(task, machine))
        start = self.board.room(task, machine, ready)
        if start > ready and self._many:
            self._busy_until[task.slot][machine] = start
        return start
