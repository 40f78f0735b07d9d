"""The booking client for code that is not asynchronous. A thread of its own renews the booking."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Self, TypeVar

from wattnap_sdk.booking import AsyncBooking, BookingStatus
from wattnap_sdk.errors import BookingError

T = TypeVar("T")


class Booking:
    """A blocking `AsyncBooking`, for use in `with`. `on_lost` is called in the renewing thread."""

    def __init__(
        self,
        pool: str,
        nodes: int | None = None,
        *,
        devices: Sequence[str] | None = None,
        exclusive: bool = False,
        wait: bool = True,
        timeout_seconds: float | None = 900,
        lease_seconds: float = 120,
        on_lost: Callable[[BookingError], object] | None = None,
        name: str = "sdk",
        namespace: str | None = None,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
    ) -> None:
        self._booking = AsyncBooking(
            pool,
            nodes,
            devices=devices,
            exclusive=exclusive,
            wait=wait,
            timeout_seconds=timeout_seconds,
            lease_seconds=lease_seconds,
            on_lost=on_lost,
            name=name,
            namespace=namespace,
            kubeconfig=kubeconfig,
            context=context,
        )
        self.name = self._booking.name
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name=self.name, daemon=True)

    @property
    def status(self) -> BookingStatus:
        """The booking's status as the operator last reported it."""
        return self._booking.status

    @property
    def error(self) -> BookingError | None:
        """The error that ended the booking, or None."""
        return self._booking.error

    def __enter__(self) -> Self:
        if self._loop:
            raise BookingError(f"booking {self.name} was used before; make a new one")
        self._loop = asyncio.new_event_loop()
        self._thread.start()
        try:
            self._run(self._booking.__aenter__())
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.release()
        if kind is None and self.error:
            raise self.error

    def check(self) -> None:
        """Raise if the booking is not held."""
        self._booking.check()

    def wait(
        self, at_least: int | None = None, *, timeout_seconds: float | None = None
    ) -> BookingStatus:
        """Block until `at_least` nodes are ready, by default all, and return the status."""
        self.check()
        return self._run(self._booking.wait(at_least, timeout_seconds=timeout_seconds))

    def resize(self, nodes: int) -> BookingStatus:
        """Change the number of nodes, and return once the operator has accepted it."""
        self.check()
        return self._run(self._booking.resize(nodes))

    def release(self) -> None:
        """Delete the booking, and stop the thread that renews it."""
        if self._loop and self._thread.is_alive():
            self._run(self._booking.release())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()

    def _serve(self) -> None:
        loop = self._loop
        assert loop
        # On its way out, the runner ends the tasks and threads that the loop has left.
        with asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()

    def _run(self, work: Coroutine[object, object, T]) -> T:
        assert self._loop
        if threading.current_thread() is self._thread:
            work.close()
            raise BookingError("on_lost must not wait for the booking; tell another thread")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            # Ctrl-C interrupts only this thread.
            future.cancel()
