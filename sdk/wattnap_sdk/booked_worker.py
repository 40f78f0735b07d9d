"""The life of one node of an elastic cluster: booked, given a worker, and released.

Each has a Booking of its own, since a Booking by count cannot give back one particular node.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import time

from distributed import Scheduler

from wattnap_sdk.booking import PATIENCE_SECONDS, RENEWALS_PER_LEASE, AsyncBooking
from wattnap_sdk.errors import ApiError, BookingError, BookingTimeoutError, WorkerStartError
from wattnap_sdk.kube import Api
from wattnap_sdk.worker_job import WorkerTemplate, describe_pod

log = logging.getLogger(__name__)

_STARTS = 3
_LOOK_SECONDS = 1
_MOVE_SECONDS = 30


class BookedWorker:
    """Books one node, and keeps a Dask worker's Job running on it."""

    def __init__(
        self,
        booking: AsyncBooking,
        api: Api,
        scheduler: Scheduler,
        template: WorkerTemplate,
        scheduler_address: str,
        start_seconds: float,
    ) -> None:
        self.name, self.booking = booking.name, booking
        self.accepted = asyncio.Event()
        """Set once the operator has accepted the booking."""
        self.has_served = False
        self._api, self._scheduler, self._template = api, scheduler, template
        self._scheduler_address, self._start_seconds = scheduler_address, start_seconds
        self._joined = False
        self._gone = asyncio.Event()

    def note_joined(self) -> None:
        """Record that the worker has joined the scheduler."""
        self._joined = self.has_served = True

    def note_died(self) -> None:
        """Record that the worker is gone, so that `run` replaces it."""
        self._gone.set()

    async def run(self) -> None:
        """Keep a worker on the node until cancelled. Raises if the node or the worker is lost."""
        async with self.booking:
            self.accepted.set()
            failures = 0
            for number in itertools.count():
                await self._await_node()
                cause = await self._run_job(f"{self.name}-{number}")
                failures = 0 if self._joined else failures + 1
                if failures == _STARTS:
                    raise WorkerStartError(
                        f"worker {self.name} did not start in {_STARTS} tries: {cause}. Has the "
                        f"image Dask, and can pods reach {self._scheduler_address}?"
                    )
                log.warning("replacing worker %s: %s", self.name, cause)

    async def _await_node(self) -> None:
        """For as long as it takes: a full pool or a rule's cap may give way."""
        while True:
            try:
                await self.booking.wait()
                return
            except BookingTimeoutError as error:
                log.warning("%s", error)

    async def _run_job(self, name: str) -> str:
        """Run one worker's Job, and return why the worker ended."""
        api, patience = self._api, self.booking.lease_seconds
        jobs = api.path("/apis/batch/v1", "jobs")
        self._joined, began = False, time.monotonic()
        self._gone.clear()
        await api.create(
            api.path("/api/v1", "secrets"), self._template.secret(self.booking), patience
        )
        try:
            job = self._template.job(self.booking, name, self._scheduler_address)
            await api.create(jobs, job, patience)
            cause = await self._attend(name, began)
        except BookingError:
            await self._dismiss()
            raise
        else:
            await self._dismiss()
            return cause
        finally:
            # Failing this, the Job goes with its Booking or at its deadline.
            with contextlib.suppress(ApiError):
                await api.delete(f"{jobs}/{name}", PATIENCE_SECONDS)

    async def _attend(self, job: str, began: float) -> str:
        booking, api = self.booking, self._api
        nodes, extended = booking.status.nodes, began
        last_seen = f"Job {job} has no pod; its events say why"
        while not self._gone.is_set():
            booking.check()
            if booking.status.nodes != nodes:
                return f"{nodes[0]} has failed or was taken back"
            now = time.monotonic()
            if not self._joined and now > began + self._start_seconds:
                return f"after {self._start_seconds:g} s, {last_seen}"
            with contextlib.suppress(ApiError):
                if now >= extended + booking.lease_seconds / RENEWALS_PER_LEASE:
                    spec = {"activeDeadlineSeconds": math.ceil(now - began) + booking.lease_seconds}
                    path = api.path("/apis/batch/v1", "jobs", job)
                    await api.request("PATCH", path, {"spec": spec})
                    extended = now
                if not self._joined:
                    query = f"?labelSelector=batch.kubernetes.io/job-name%3D{job}"
                    pods = await api.request("GET", api.path("/api/v1", "pods") + query)
                    for pod in pods["items"]:
                        last_seen = describe_pod(pod)
                        if pod["status"]["phase"] in ("Succeeded", "Failed"):
                            return last_seen
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(_LOOK_SECONDS, booking.lease_seconds / 10)):
                    await self._gone.wait()
        return "it died"

    async def _dismiss(self) -> None:
        """Save the results of a worker that has to go, if it still answers and another has room."""
        scheduler = self._scheduler
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_MOVE_SECONDS):
                await scheduler.retire_workers(names=[self.name], remove=False)
        if address := scheduler.aliases.get(self.name):
            await scheduler.remove_worker(address, stimulus_id=f"dismiss-{self.name}")
