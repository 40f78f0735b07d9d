"""An application's Booking, which lasts for as long as the application keeps renewing it."""

import asyncio
import contextlib
import logging
import math
import re
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from wattnap_sdk import arguments
from wattnap_sdk.errors import (
    ApiError,
    BadInputError,
    BookingError,
    BookingLostError,
    BookingRefusedError,
    BookingTimeoutError,
)
from wattnap_sdk.kube import Access, Api, Json

log = logging.getLogger(__name__)

API_VERSION = "wattnap.io/v1alpha1"
RENEWALS_PER_LEASE = 4
PATIENCE_SECONDS = 10
"""How long a single step, such as a release, waits for an API server that is away."""

_MOST_NODES = 100_000
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class BookingStatus:
    """A Booking's status as the operator last reported it."""

    phase: str = "Unseen"
    reason: str = "Unseen"
    message: str = "the operator has not answered; is it running?"
    nodes: tuple[str, ...] = ()
    ready_nodes: tuple[str, ...] = ()
    ready_devices: tuple[str, ...] = ()
    label: str = ""
    break_even_seconds: float | None = None

    @classmethod
    def read(cls, status: Json) -> Self:
        """Parse the `status` of a Booking resource."""
        ready: Json = next((c for c in status.get("conditions", ()) if c["type"] == "Ready"), {})
        parts = re.findall(r"(\d+)([dhms])", status.get("breakEvenTime", ""))
        return cls(
            status["phase"],
            ready.get("reason", ""),
            ready.get("message", ""),
            tuple(status.get("nodes", ())),
            tuple(status.get("readyNodes", ())),
            tuple(status.get("readyDevices", ())),
            status["label"],
            sum(float(n) * _UNIT_SECONDS[unit] for n, unit in parts) if parts else None,
        )

    @property
    def node_selector(self) -> dict[str, str]:
        """The nodeSelector for a pod that is to run on the booked nodes."""
        return {self.label: "true"}

    @property
    def tolerations(self) -> list[Json]:
        """The tolerations that such a pod needs if the booking is exclusive."""
        return [{"key": self.label, "operator": "Exists", "effect": "NoSchedule"}]


class AsyncBooking:
    """Books `nodes` of a pool, or `devices` by name. The block begins when all are ready.

    It is renewed on the running loop, so that must never be blocked for `lease_seconds`.
    `on_lost` is called there, once, if the booking ends before it is released.
    """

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
        api: Api | None = None,
    ) -> None:
        if (nodes is None) == (devices is None) or isinstance(devices, str):
            raise BadInputError("give either a number of nodes or a list of devices")
        self.lease_seconds = math.ceil(arguments.seconds("lease_seconds", lease_seconds, 2))
        self._spec: Json = {"pool": pool, "exclusive": exclusive}
        if devices is None:
            self._spec["nodes"] = arguments.whole("nodes", nodes, 0, _MOST_NODES)
        else:
            self._spec["devices"] = list(devices)
        if timeout_seconds is not None:
            arguments.seconds("timeout_seconds", timeout_seconds)
        if namespace is not None:
            arguments.label("namespace", namespace, 63)
        # With a name of its own, it can never take over or delete another's booking.
        self.name = f"{arguments.label('name', name, 40)}-{secrets.token_hex(4)}"
        self.uid = ""
        self.status = BookingStatus()
        self.error: BookingError | None = None
        """Why it was refused or lost. It never comes back."""
        self._api = api or Api(Access(kubeconfig, context, namespace))
        self._shares_api = api is not None
        self._waits, self._timeout_seconds, self._on_lost = wait, timeout_seconds, on_lost
        self._began = self._renewed = 0.0
        self._asked_generation, self._answered_generation = 1, 0
        self._creation: asyncio.Task[Json] | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._releasing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if self._creation or self._releasing:
            raise BookingError(f"booking {self.name} was used before; make a new one")
        try:
            await self._create()
            await self._await(None if self._waits else 0, self._timeout_seconds)
        except BaseException:
            await self.release()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.release()
        if kind is None and self.error:
            raise self.error

    def check(self) -> None:
        """Raise if the booking is not held."""
        if self.error:
            raise self.error
        if self._releasing or not self._keeper:
            raise BookingError(f"booking {self.name} is not held outside its `with` block")

    async def wait(
        self, at_least: int | None = None, *, timeout_seconds: float | None = None
    ) -> BookingStatus:
        """Wait until `at_least` nodes are ready, by default all, and return the status.

        A time-out leaves the booking as it is.
        """
        limit = self._timeout_seconds if timeout_seconds is None else timeout_seconds
        await self._await(at_least, limit)
        return self.status

    async def resize(self, nodes: int) -> BookingStatus:
        """Change the number of nodes, and return once the operator has accepted it.

        A booking that shrinks keeps the first of `status.nodes`.
        """
        self.check()
        if "nodes" not in self._spec:
            raise BadInputError("a booking of devices by name cannot be resized")
        change = {"spec": {"nodes": arguments.whole("nodes", nodes, 0, _MOST_NODES)}}
        booking = await self._api.request(
            "PATCH", self._path, change, patience_seconds=self.lease_seconds
        )
        self._asked_generation = booking["metadata"]["generation"]
        return await self.wait(0)

    async def refresh(self) -> None:
        """Read the status now, if the API server answers. Each renewal reads it too."""
        self.check()
        with contextlib.suppress(ApiError):
            await self._exchange("GET")
        self.check()

    async def release(self) -> None:
        """Delete the booking. The deletion goes on even if the caller is cancelled."""
        self._releasing = self._releasing or asyncio.create_task(self._release())
        await asyncio.shield(self._releasing)

    @property
    def _path(self) -> str:
        return self._api.path(f"/apis/{API_VERSION}", "bookings", self.name)

    async def _create(self) -> None:
        await self._api.connect()
        lease = f"{self.lease_seconds}s"
        manifest = {"apiVersion": API_VERSION, "kind": "Booking", "metadata": {"name": self.name}}
        spec = self._spec | {"duration": lease, "leaseDuration": lease}
        collection = self._path.rpartition("/")[0]
        self._began = self._renewed = time.time()
        self._creation = asyncio.create_task(
            self._api.create(collection, manifest | {"spec": spec}, PATIENCE_SECONDS)
        )
        try:
            # A request that is cut short could still arrive, and after the release.
            await asyncio.shield(self._creation)
        except ApiError as error:
            if error.status in (400, 404, 422):
                hint = "; is Wattnap installed, and does the namespace exist?"
                raise BadInputError(f"{error}{hint if error.status == 404 else ''}") from error
            raise
        self._keeper = asyncio.create_task(self._keep())

    async def _await(self, at_least: int | None, timeout_seconds: float | None) -> None:
        began = time.monotonic()
        while True:
            await self.refresh()
            status, waited = self.status, time.monotonic() - began
            ready = max(len(status.ready_nodes), len(status.ready_devices))
            enough = status.phase == "Ready" if at_least is None else ready >= at_least
            if enough and self._answered_generation >= self._asked_generation:
                return
            if timeout_seconds is not None and waited >= timeout_seconds:
                what = f"booking {self.name} is not ready after {timeout_seconds:g} s"
                raise BookingTimeoutError(f"{what}: {status.message}", status.reason)
            # Quick to see a node that was awake, and light on the API server during a boot.
            await asyncio.sleep(min(0.1 + waited / 10, 2))

    async def _keep(self) -> None:
        period = self.lease_seconds / RENEWALS_PER_LEASE
        pause, trouble = period, ""
        while not self.error:
            await asyncio.sleep(pause)
            # The wall clock, unlike the monotonic one, runs on while a laptop is suspended.
            now = time.time()
            if now >= self._renewed + self.lease_seconds:
                cause = trouble or "this process was stopped, or its event loop blocked"
                what = f"booking {self.name} was not renewed for {self.lease_seconds} s"
                self._lose(BookingLostError(f"{what}: {cause}", "Expired"))
                return
            # The duration grows with its age, so that the pool's maxDuration still bounds it.
            spec = {
                "renewTime": datetime.fromtimestamp(self._api.now(), UTC).isoformat(),
                "duration": f"{math.ceil(max(now - self._began, 0)) + self.lease_seconds}s",
            }
            try:
                await self._exchange("PATCH", {"spec": spec})
            except ApiError as error:
                if not trouble:
                    log.warning("cannot renew booking %s yet: %s", self.name, error)
                pause, trouble = min(period, 1), str(error)
            else:
                self._renewed, pause, trouble = now, period, ""

    async def _exchange(self, method: str, body: Json | None = None) -> None:
        try:
            booking = await self._api.request(method, self._path, body)
        except ApiError as error:
            if error.reason != "NotFound":
                raise
            self._lose(BookingLostError(f"booking {self.name} was deleted", "Deleted"))
            return
        self.uid, status = booking["metadata"]["uid"], booking.get("status", {})
        # The answer to a read may be overtaken by that to a renewal.
        if status.get("observedGeneration", -1) < self._answered_generation:
            return
        self._answered_generation = status["observedGeneration"]
        self.status = seen = BookingStatus.read(status)
        if seen.phase in ("Refused", "Expired"):
            kind = BookingRefusedError if seen.phase == "Refused" else BookingLostError
            self._lose(kind(f"booking {self.name} is {seen.phase}: {seen.message}", seen.reason))

    def _lose(self, error: BookingError) -> None:
        if not (self.error or self._releasing):
            self.error = error
            if self._on_lost:
                asyncio.get_running_loop().call_soon(self._on_lost, error)

    async def _release(self) -> None:
        try:
            if self._keeper:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])
            if self._creation:
                await asyncio.wait([self._creation])
                if not self._creation.exception():
                    await self._api.delete(self._path, PATIENCE_SECONDS)
        except ApiError as error:
            log.warning("cannot release booking %s, which will expire: %s", self.name, error)
        finally:
            if not self._shares_api:
                await self._api.close()
