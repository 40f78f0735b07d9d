"""Decides which worker gets which block, and when an idle worker is let go. No I/O, no clock."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass
class _Record:
    threads: int
    tasks: int = 0
    task_seconds: float = 0
    idle_seconds: float = 0
    """Above 0, it sat out the last round, and counts as being on low power."""


class Roster:
    """The workers' speeds and idle times, by which blocks are assigned to them."""

    def __init__(self) -> None:
        self._workers: dict[str, _Record] = {}

    def update(self, threads: Mapping[str, int]) -> None:
        """Replace the set of workers, and keep the records of those that remain."""
        self._workers = {
            worker: self._workers.get(worker) or _Record(count) for worker, count in threads.items()
        }

    def finished(self, worker: str, seconds: float) -> None:
        """Count a finished task towards the worker's speed."""
        if record := self._workers.get(worker):
            record.tasks += 1
            record.task_seconds += seconds

    def round_ended(self, busy: Sequence[str], seconds: float) -> None:
        """Add the round to each idle worker's idle time, and reset that of the busy ones."""
        for worker, record in self._workers.items():
            record.idle_seconds = 0 if worker in busy else record.idle_seconds + seconds

    @property
    def longest_idle_seconds(self) -> float:
        """The longest time that any worker has now been idle."""
        return max((record.idle_seconds for record in self._workers.values()), default=0)

    def priorities(self) -> dict[str, float]:
        """Return each worker's tasks per second of execution, halved while it is idle.

        A new worker gets the mean.
        """
        rates = {
            worker: record.tasks / record.task_seconds
            for worker, record in self._workers.items()
            if record.task_seconds
        }
        mean = fmean(rates.values()) if rates else 1
        return {
            worker: rates.get(worker, mean) / (2 if record.idle_seconds else 1)
            for worker, record in self._workers.items()
        }

    def assign(self, blocks: Sequence[int], homes: Mapping[int, str]) -> dict[str, list[int]]:
        """Assign the blocks to workers.

        A block stays at its home while that worker's share allows.
        """
        shares = self._shares(len(blocks))
        plan: dict[str, list[int]] = {worker: [] for worker in shares}
        moving: list[int] = []
        for block in blocks:
            home = homes.get(block, "")
            stays = home in plan and len(plan[home]) < shares[home]
            (plan[home] if stays else moving).append(block)
        for worker, taken in plan.items():
            taken.extend(moving.pop() for _ in range(shares[worker] - len(taken)))
        return plan

    def _shares(self, tasks: int) -> Counter[str]:
        """Each task goes to the first free thread, and among those to the highest priority."""
        free = [
            (0.0, -priority, worker)
            for worker, priority in self.priorities().items()
            for _ in range(self._workers[worker].threads)
        ]
        heapq.heapify(free)
        shares: Counter[str] = Counter()
        for _ in range(tasks):
            at, rank, worker = free[0]
            heapq.heapreplace(free, (at + 1 / -rank, rank, worker))
            shares[worker] += 1
        return shares

    def spare(
        self, busy: Sequence[str], ahead_seconds: float, break_even_seconds: float
    ) -> list[str]:
        """Return the idle workers whose idle time, past and foreseen, pays for a sleep.

        The lowest priority comes first.
        """
        priorities = self.priorities()
        return [
            worker
            for worker in sorted(priorities, key=priorities.__getitem__)
            if worker not in busy
            and self._workers[worker].idle_seconds + ahead_seconds >= break_even_seconds
        ]
