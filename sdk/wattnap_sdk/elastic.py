"""A Dask cluster whose workers run on booked nodes, one on each, and which books as it needs.

The scheduler runs in this process. It runs any code for whoever connects, so it speaks only
TLS, to holders of this cluster's key.
"""

# Much of what Dask offers to the subclasses of Cluster has no annotations.
# mypy: disable-error-code="no-untyped-call"

import asyncio
import atexit
import contextlib
import logging
import math
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, Self

from dask.utils import parse_timedelta
from distributed import Adaptive, Scheduler, Security
from distributed.core import Status, rpc
from distributed.deploy.cluster import Cluster
from distributed.exceptions import WorkerStartTimeoutError
from distributed.utils import NoOpAwaitable, get_ip, silence_logging_cmgr
from tornado.ioloop import IOLoop

from wattnap_sdk import arguments
from wattnap_sdk.booked_worker import BookedWorker
from wattnap_sdk.booking import AsyncBooking
from wattnap_sdk.errors import ApiError, BadInputError, BookingError, BookingLostError, WattnapError
from wattnap_sdk.growth import Growth
from wattnap_sdk.kube import Access, Api, Json
from wattnap_sdk.scheduler_view import SchedulerView
from wattnap_sdk.worker_job import WorkerTemplate, tls_environment

log = logging.getLogger(__name__)

_MOST_NODES = 1000
_ANSWER_SECONDS = 60
_BACK_OFF_SECONDS = 60
_ASSUMED_BREAK_EVEN_SECONDS = 300


class ElasticCluster(Cluster):
    """Starts with `nodes`, grows to `maximum` under a long queue, and shrinks to `minimum`.

    It is ready for a Client as soon as the operator has accepted the first bookings; the workers
    join as their nodes boot. docs/reference/sdk.md describes the arguments.
    """

    def __init__(
        self,
        pool: str,
        *,
        image: str,
        maximum: int,
        nodes: int = 1,
        minimum: int = 0,
        queue_per_node: float = Growth.queue_per_node,
        interval_seconds: float = Growth.interval_seconds,
        idle_seconds: float | None = None,
        break_even_seconds: float | None = None,
        threads: int | None = None,
        container: Json | None = None,
        pod: Json | None = None,
        exclusive: bool = True,
        lease_seconds: float = 120,
        start_seconds: float = 600,
        host: str | None = None,
        port: int = 0,
        contact_address: str | None = None,
        dashboard_address: str | None = None,
        security: Security | None = None,
        silence_logs: int = logging.WARNING,
        name: str = "dask",
        namespace: str | None = None,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        asynchronous: bool = False,
    ) -> None:
        maximum = arguments.whole("maximum", maximum, 1, _MOST_NODES)
        self._minimum = arguments.whole("minimum", minimum, 0, maximum)
        self._hint = max(arguments.whole("nodes", nodes, 0, maximum), self._minimum)
        if not 0 <= queue_per_node < math.inf:
            raise BadInputError(f"queue_per_node: {queue_per_node} is not a number from 0 up")
        interval_seconds = arguments.seconds("interval_seconds", interval_seconds, 0.01)
        self._growth = Growth(maximum, queue_per_node, interval_seconds)
        self._idle_seconds = idle_seconds and arguments.seconds("idle_seconds", idle_seconds)
        self._break_even_seconds = break_even_seconds and arguments.seconds(
            "break_even_seconds", break_even_seconds
        )
        self._start_seconds = arguments.seconds("start_seconds", start_seconds, 1)
        if threads is not None:
            arguments.whole("threads", threads, 1, 10_000)
        self._api = Api(Access(kubeconfig, context, namespace))
        self._new_booking = lambda: AsyncBooking(
            pool,
            1,
            exclusive=exclusive,
            wait=False,
            timeout_seconds=_ANSWER_SECONDS,
            lease_seconds=lease_seconds,
            name=name,
            namespace=namespace,
            api=self._api,
        )
        # It checks the rest of the arguments.
        self._new_booking()
        self.security = security or Security.temporary()
        tls = tls_environment(self.security)
        self._template = WorkerTemplate(image, tls, threads, container or {}, pod or {})
        self._listen = host, port, dashboard_address
        self._contact_address = contact_address

        self.workers: dict[str, BookedWorker] = {}
        """By name, whether or not they have joined yet."""
        self.error: BaseException | None = None
        """Why the last node that was given up could not be had."""
        self._lives: dict[str, asyncio.Task[None]] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._starting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._resizing = asyncio.Lock()
        self._grow_after, self._gave_up = 0.0, False
        self._waiters = 0
        self._log_level, self._exits = silence_logs, contextlib.ExitStack()
        self.scheduler: Scheduler
        super().__init__(asynchronous, loop=IOLoop.current() if asynchronous else None)
        if not asynchronous:
            self._loop_runner.start()
            atexit.register(self.close)
            try:
                self.sync(self._started)
            except BaseException:
                self.close()
                raise

    @property
    def minimum(self) -> int:
        """The number of nodes that the cluster keeps even when they are idle."""
        return self._minimum

    @property
    def break_even_seconds(self) -> float | None:
        """The shortest pause for which releasing a node saves energy."""
        if self._break_even_seconds is not None:
            return self._break_even_seconds
        known = [each.booking.status.break_even_seconds for each in list(self.workers.values())]
        return max((seconds for seconds in known if seconds is not None), default=None)

    def scale(self, n: int) -> Any:
        """Book or release nodes until there are `n`. It does not wait for a boot."""
        n = arguments.whole("n", n, 0, self._growth.maximum)
        if not self._adapts:
            # Only the rules have to back off after a failure.
            self._grow_after = 0
        return self._call(self._scale, n)

    def scale_down(self, workers: Iterable[str]) -> Any:
        """Retire these workers, by name or address, and release their nodes.

        A worker stays if it holds results that no other can take.
        """
        return self._call(self._retire, [workers] if isinstance(workers, str) else list(workers))

    def adapt(self, Adaptive: type[Adaptive] = Adaptive, **kwargs: Any) -> Adaptive:
        """Let Dask's own rule set the size, in place of the queue's length and the idle time."""
        most = min(kwargs.get("maximum", math.inf), self._growth.maximum)
        return super().adapt(Adaptive, **{"minimum": self._minimum} | kwargs | {"maximum": most})

    def close(self, timeout: float | None = None) -> Any:
        """Close the cluster, and release its nodes."""
        closed = super().close(timeout)
        if not self.asynchronous:
            atexit.unregister(self.close)
            self._loop_runner.stop()
        return closed

    def __await__(self) -> Generator[Any, None, Self]:
        return self._started().__await__()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()
        self._raise_if_given_up(kind)

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self._close()
        self._raise_if_given_up(kind)

    @property
    def _adapts(self) -> bool:
        return self._adaptive is not None and self._adaptive.state != "stopped"

    def _raise_if_given_up(self, kind: type[BaseException] | None) -> None:
        """In place of the cancellation that futures then end with, which does not say why."""
        if self._gave_up and self.error and kind not in (KeyboardInterrupt, SystemExit):
            raise self.error

    def _call(self, work: Any, *args: object) -> Any:
        if not self.asynchronous:
            return self.sync(work, *args)
        # As with Dask's own clusters, it happens whether or not the caller awaits it.
        return self._spawn(work(*args)) if self.status == Status.running else NoOpAwaitable()

    def _spawn(self, work: Any) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    async def _started(self) -> Self:
        if self._closing:
            raise self.error or WattnapError("the cluster is closed")
        self._starting = self._starting or asyncio.create_task(self._start())
        try:
            await self._starting
        except BaseException:
            await self._close()
            raise
        return self

    async def _start(self) -> None:
        self.status = Status.starting
        self._exits.enter_context(silence_logging_cmgr(self._log_level))
        await self._api.connect()
        host, port, dashboard_address = self._listen
        self.scheduler = Scheduler(
            # The address by which this machine reaches the cluster, and not all that it has.
            host=host or get_ip(self._api.host),
            port=port,
            protocol="tls",
            security=self.security,
            dashboard=dashboard_address is not None,
            # Dask serves its metrics over plain HTTP even without a dashboard.
            dashboard_address=dashboard_address or "127.0.0.1:0",
        )
        await self.scheduler
        self._view = SchedulerView(self.scheduler, self._note_joined, self._note_left)
        self.scheduler.add_plugin(self._view)
        connection = self.security.get_connection_args("client")
        self.scheduler_comm = rpc(self.scheduler.address, connection_args=connection)
        first = [self._add() for _ in range(self._hint)]
        while not all(worker.accepted.is_set() for worker in first):
            if self.error:
                raise self.error
            await asyncio.sleep(0.05)
        await super()._start()
        self._spawn(self._follow_queue())

    async def _follow_queue(self) -> None:
        while True:
            await asyncio.sleep(self._growth.interval_seconds)
            if self._adapts:
                continue
            booked, waiting = len(self.workers), self._view.waiting_tasks()
            if max(self._growth.nodes(booked, waiting), self._minimum) > booked:
                await self._scale(booked + 1)
            # Whoever waits for several workers would never see them if the first ones left.
            elif not (waiting or self._waiters):
                await self._shrink()

    async def _shrink(self) -> None:
        choices = (self._idle_seconds, self.break_even_seconds, _ASSUMED_BREAK_EVEN_SECONDS)
        idle = self._view.idle_workers(next(each for each in choices if each is not None))
        workers = self.scheduler.workers.values()
        # One has to stay for as long as there are results to hold.
        floor = max(self._minimum, any(worker.has_what for worker in workers))
        await self._retire(idle[: max(len(workers) - floor, 0)])

    async def _scale(self, n: int) -> None:
        async with self._resizing:
            if self.status != Status.running:
                return
            while len(self.workers) < n and time.monotonic() >= self._grow_after:
                self._add()
            if (surplus := len(self.workers) - n) > 0:
                # Those that have not joined go first, the newest before the others.
                names = [w for w in reversed(self.workers) if w not in self.scheduler.aliases]
                if surplus > len(names):
                    names += self.scheduler.workers_to_close(
                        n=surplus - len(names), attribute="name"
                    )
                await self._retire(names[:surplus])

    async def _retire(self, workers: list[str]) -> None:
        known = self.scheduler.workers
        names = [str(known[each].name) if each in known else each for each in workers]
        for name in names:
            if name not in self.scheduler.aliases:
                self._drop(name)
        if joined := [name for name in names if name in self.scheduler.aliases]:
            await self.scheduler.retire_workers(names=joined, close_workers=True)

    def _add(self) -> BookedWorker:
        worker = BookedWorker(
            self._new_booking(),
            self._api,
            self.scheduler,
            self._template,
            self._contact_address or self.scheduler.address,
            self._start_seconds,
        )
        self.workers[worker.name] = worker
        life = self._lives[worker.name] = asyncio.create_task(worker.run())
        life.add_done_callback(lambda _: self._note_ended(worker))
        return worker

    def _drop(self, name: str) -> None:
        if self.workers.pop(name, None):
            self._lives[name].cancel()

    def _note_joined(self, name: str) -> None:
        if name in self.workers:
            self.workers[name].note_joined()

    def _note_left(self, name: str, retired: bool) -> None:
        if retired:
            self._drop(name)
        elif name in self.workers:
            self.workers[name].note_died()

    def _note_ended(self, worker: BookedWorker) -> None:
        life = self._lives.pop(worker.name)
        error = None if life.cancelled() else life.exception()
        if not (self.workers.pop(worker.name, None) and error):
            return
        # A booking that was served, and is refused later, has reached the pool's maxDuration.
        ended = BookingError if worker.has_served else BookingLostError
        lost = isinstance(error, ended) and worker.accepted.is_set()
        outage = isinstance(error, ApiError) and error.passing
        if self.status == Status.running and (lost or outage):
            log.warning("booking another node: %s", error)
            self._add()
            return
        self.error, self._grow_after = error, time.monotonic() + _BACK_OFF_SECONDS
        if self.status == Status.running:
            log.error("giving up a node: %s", error)
            if not self.workers:
                # Futures would else wait for ever.
                self._gave_up = True
                self._closing = asyncio.create_task(self._shut_down())

    async def _wait_for_workers(self, n_workers: int = 0, timeout: float | None = None) -> None:
        """Also behind Client.wait_for_workers. It ends when a node is given up."""
        began = time.monotonic()
        self._waiters += 1
        try:
            while len(self.scheduler.running) < n_workers:
                if self._closing or (self._grow_after > began and len(self.workers) < n_workers):
                    raise self.error or WattnapError("the cluster is closed")
                if timeout and time.monotonic() - began > parse_timedelta(timeout):
                    raise WorkerStartTimeoutError(len(self.scheduler.running), n_workers, timeout)
                await asyncio.sleep(0.05)
        finally:
            self._waiters -= 1

    async def _close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._closing)

    async def _shut_down(self) -> None:
        self.status = Status.closing
        pending = [*self._chores, *filter(None, [self._starting])]
        for task in pending:
            task.cancel()
        for name in list(self.workers):
            self._drop(name)
        pending += self._lives.values()
        with contextlib.suppress(AttributeError):
            await self.scheduler.close()
        await asyncio.gather(*pending, return_exceptions=True)
        await self._api.close()
        await super()._close()
        self._exits.close()
