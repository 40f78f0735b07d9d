"""The group that runs the controllers' I/O, in which a task that fails ends no other."""

import asyncio
from collections.abc import Callable
from typing import Any


class GuardedTasks(asyncio.TaskGroup):
    """A TaskGroup that reports a task's error, where a plain one would cancel every task."""

    def __init__(self, on_error: Callable[[str], None]) -> None:
        """`on_error` gets the task's name, and is called while the error is being handled."""
        super().__init__()
        self._report = on_error

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        """Start a task whose error goes to `on_error`."""
        task = super().create_task(self._guarded(coro), **options)
        # A task that is cancelled before its first step never starts the work that it wraps.
        task.add_done_callback(lambda _: coro.close())
        return task

    async def _guarded(self, work: Any) -> Any:
        try:
            return await work
        except Exception:
            self._report(f"the task {work.__qualname__}")
            return None
