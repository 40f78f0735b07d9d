"""Runs the real Lease, control loop and controllers as a process that can be killed."""

import asyncio
import contextlib
import random
from collections.abc import Iterator, Mapping
from contextvars import Context
from typing import Any, cast
from unittest import mock

from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.secrets import Secrets
from wattnap.drivers.base import DriverInputs
from wattnap.drivers.hosts import AllowedHosts
from wattnap.errors import WattnapError
from wattnap.kube.client.lease import Lease
from wattnap.manager.clock import ClockSetBackError, watch_clock
from wattnap.manager.loop import Loop
from wattnap_sim.faults.api_server import ApiServer
from wattnap_sim.faults.clock import CLOCK, ProcessClock
from wattnap_sim.faults.connection import Connection
from wattnap_sim.faults.machines import Bmc, Machine

NAMESPACE = "wattnap-system"
_POLL_SECONDS = 30


@contextlib.contextmanager
def modelled_bmcs(machines: Mapping[str, Machine]) -> Iterator[None]:
    """Give every device the driver of the machine with which its URL ends."""

    def build(spec: Any, inputs: DriverInputs) -> Bmc:
        return Bmc(machines[spec.url.rpartition("/")[2]], cast(Connection, inputs.api))

    with mock.patch("wattnap.drivers.build.driver_kind", lambda _: build):
        yield


class Replica:
    """One pod of the operator. Its process is started again whenever it ends."""

    def __init__(self, name: str, api: ApiServer, rng: random.Random, *, admission: bool) -> None:
        self.clock = ProcessClock()
        self._name, self._api, self._rng, self._admission = name, api, rng, admission
        self._connect()

    async def keep_running(self) -> None:
        """Run until cancelled. An error that ends the process is raised."""
        while True:
            context = Context()
            context.run(CLOCK.set, self.clock)
            self._process = asyncio.create_task(self._run(), context=context)
            try:
                await asyncio.wait([self._process])
            finally:
                self.kill()
            if not self._process.cancelled():
                self._process.result()
            self._connect()
            await asyncio.sleep(self._rng.uniform(0.5, 5))

    def kill(self) -> None:
        """End the process. Nothing that it still does has an effect."""
        self.connection.closed = True
        self._process.cancel()

    def _connect(self) -> None:
        self.connection = Connection(self._api, random.Random(self._rng.random()), self.kill)
        self.lease = Lease(self.connection, NAMESPACE, self._name)

    async def _run(self) -> None:
        client, lease = self.connection, self.lease
        secrets, hosts = Secrets(client, NAMESPACE), AllowedHosts(["bmc"])
        access = Access(secrets, hosts, _POLL_SECONDS, client, admission_fence=self._admission)
        await lease.acquire()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(lease.keep())
                tasks.create_task(watch_clock())
                tasks.create_task(Loop(client, lease, access, Metrics(), "").run())
        except* ClockSetBackError:
            await lease.release()
        except* WattnapError:
            if not lease.standing_by:
                raise
