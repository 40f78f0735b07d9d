"""An elastic cluster's view of the Dask scheduler, which runs in the same process."""

import time
from collections.abc import Callable
from typing import Any

from distributed import Scheduler, SchedulerPlugin


class SchedulerView(SchedulerPlugin):
    """Reports workers by name as they come and go, and times how long each has been idle."""

    name = "wattnap-elastic"

    def __init__(
        self,
        scheduler: Scheduler,
        on_join: Callable[[str], None],
        on_leave: Callable[[str, bool], None],
    ) -> None:
        self._scheduler, self._on_join, self._on_leave = scheduler, on_join, on_leave
        self._names: dict[str, str] = {}
        self._active_at: dict[str, float] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        """Report a worker that joined, and start its idle timer."""
        self._names[worker] = str(scheduler.workers[worker].name)
        self._active_at[worker] = time.monotonic()
        self._on_join(self._names[worker])

    def log_event(self, topic: str, msg: Any) -> None:
        """Report a worker that left, and whether the scheduler expected that."""
        # Unlike the hook remove_worker, the event tells a worker that retired from one that died.
        if topic == "all" and isinstance(msg, dict) and msg.get("action") == "remove-worker":
            self._active_at.pop(msg["worker"], None)
            self._on_leave(self._names.pop(msg["worker"], ""), msg["expected"])

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        """Restart a worker's idle timer when one of its tasks ends."""
        # Sampling alone would miss tasks that begin and end between two looks.
        if start == "processing" and kwargs.get("worker") in self._active_at:
            self._active_at[kwargs["worker"]] = time.monotonic()

    def waiting_tasks(self) -> int:
        """Count the tasks that lack only a thread, and not a certain worker or resource."""
        scheduler = self._scheduler
        backlog = sum(
            max(len(worker.processing) - len(worker.long_running) - worker.nthreads, 0)
            for worker in scheduler.workers.values()
        )
        homeless = sum(
            task.loose_restrictions
            or not (
                task.worker_restrictions or task.host_restrictions or task.resource_restrictions
            )
            for task in scheduler.unrunnable
        )
        return len(scheduler.queued) + backlog + homeless

    def idle_workers(self, idle_seconds: float) -> list[str]:
        """Return the workers idle for that long, with the least data to move first.

        A worker with an actor is left out, since an actor cannot be moved.
        """
        now, workers = time.monotonic(), self._scheduler.workers.values()
        return [
            str(worker.name)
            for worker in sorted(workers, key=lambda each: each.nbytes)
            if not (worker.processing or worker.actors)
            and now - self._active_at.get(worker.address, now) >= idle_seconds
        ]
