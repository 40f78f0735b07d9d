"""An event loop on virtual time, in which each simulated process has a clock and can be frozen.

Callbacks run in the order of their times, and of their arrival for equal times, so a run repeats.
"""

import asyncio
import contextlib
import heapq
import itertools
from collections.abc import Callable, Coroutine, Iterator
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeVar
from unittest import mock

T = TypeVar("T")

_EPOCH = 1_800_000_000.0


@dataclass
class ProcessClock:
    """How far a process's wall clock is off, and until when the process does not run."""

    skew_seconds: float = 0
    frozen_until: float = 0


CLOCK: ContextVar[ProcessClock] = ContextVar("clock")
"""Of the running process. A task inherits it from the task that started it."""
_TRUE = ProcessClock()


class _Call:
    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback: Any, arguments: tuple[Any, ...], context: Context) -> None:
        self.callback, self.arguments, self.context = callback, arguments, context

    def cancel(self) -> None:
        self.callback = None


class VirtualLoop:
    """As much of an event loop as tasks, futures and time-outs need."""

    def __init__(self) -> None:
        self._now = 0.0
        self._calls: list[tuple[float, int, _Call]] = []
        self._order = itertools.count()
        self._as_loop: Any = self

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run the coroutine to its end, while `time.time` and `time.monotonic` are virtual."""
        with self._installed():
            task = self.create_task(main)
            while not task.done():
                self._now, _, call = heapq.heappop(self._calls)
                if call.callback is None:
                    continue
                thaw = call.context.get(CLOCK, _TRUE).frozen_until
                if thaw > self._now:
                    heapq.heappush(self._calls, (thaw, next(self._order), call))
                else:
                    call.context.run(call.callback, *call.arguments)
        return task.result()

    @contextlib.contextmanager
    def _installed(self) -> Iterator[None]:
        def wall() -> float:
            return _EPOCH + self._now + CLOCK.get(_TRUE).skew_seconds

        clocks = {"time": wall, "monotonic": self.time, "time_ns": lambda: int(wall() * 1e9)}
        asyncio._set_running_loop(self._as_loop)
        try:
            with mock.patch.multiple("time", **clocks):  # type: ignore[call-overload]
                yield
        finally:
            asyncio._set_running_loop(None)

    def time(self) -> float:
        """Return the seconds since the run began."""
        return self._now

    def call_at(
        self, when: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> _Call:
        """Have the callback called at a virtual time."""
        call = _Call(callback, args, copy_context() if context is None else context)
        heapq.heappush(self._calls, (max(when, self._now), next(self._order), call))
        return call

    def call_later(
        self, delay: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> _Call:
        """Have the callback called after a virtual delay."""
        return self.call_at(self._now + delay, callback, *args, context=context)

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Any = None) -> _Call:
        """Have the callback called before time goes on."""
        return self.call_at(self._now, callback, *args, context=context)

    def create_future(self) -> asyncio.Future[Any]:
        """Return a future of this loop."""
        return asyncio.Future(loop=self._as_loop)

    def create_task(self, work: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:
        """Start a task in this loop."""
        return asyncio.Task(work, loop=self._as_loop, **options)

    def get_debug(self) -> bool:
        """Return False. Futures ask for it."""
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Ignore what asyncio says of the tasks that a killed process leaves behind."""
