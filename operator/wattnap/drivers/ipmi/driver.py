"""Runs a session's blocking calls on a thread, one at a time, so that the loop never waits."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from time import monotonic
from typing import TypeVar

from pyghmi.exceptions import PyghmiException

from wattnap.api.v1alpha1.drivers import IpmiSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import (
    TIMEOUT_SECONDS,
    DriverError,
    DriverInputs,
    Reading,
    plausible_celsius,
    plausible_watts,
)
from wattnap.drivers.ipmi.repository import PausedError, Walk
from wattnap.drivers.ipmi.session import POWER_DOWN, POWER_UP, SOFT_SHUTDOWN, RefusedError, Session

T = TypeVar("T")

_IDLE_SECONDS = 50  # A BMC ends a session after 60 s, give or take 3.
_STUCK_SECONDS = 15
_FIRST_REST_SECONDS = 60
_LONGEST_REST_SECONDS = 900
_REFUSED_LOGIN = ("password", "unauthorized", "role", "privilege", "user")


class IpmiDriver:
    """The driver for a BMC that speaks IPMI. It logs in on first use."""

    def __init__(
        self,
        spec: IpmiSpec,
        username: str,
        password: str,
        *,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self._spec = spec
        self._login = (username, password)
        self._timeout_seconds = timeout_seconds
        self._turn = asyncio.Lock()
        self._session: Session | None = None
        self._used_at = -math.inf
        self._own = threading.local()
        self._waiting = 0
        self._walk = Walk(lambda: self._waiting > 0 or monotonic() >= self._own.deadline)
        self._rest_seconds = 0
        self._rest_until = -math.inf

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the chassis's power and GUID and, with `meters`, its watts and inlet temperature."""
        running, guid = await self._call(lambda: (self._open().is_on(), self._open().guid()))
        reading = Reading(Power.ON if running else Power.OFF, uuid=guid)
        if meters:
            with contextlib.suppress(DriverError):
                watts = await self._call(lambda: self._open().watts(), share=0.5)
                reading = replace(reading, watts=plausible_watts(watts, running))
                celsius = await self._call(lambda: self._open().inlet_celsius(), share=0.5)
                reading = replace(reading, inlet_celsius=plausible_celsius(celsius))
        return reading

    async def power_on(self) -> None:
        """Send the chassis a power-up."""
        await self._call(lambda: self._switch(POWER_UP))

    async def power_off(self, *, hard: bool = False) -> None:
        """Send the chassis a soft shutdown, or with `hard` a power-down."""
        await self._call(lambda: self._switch(POWER_DOWN if hard else SOFT_SHUTDOWN))

    async def close(self) -> None:
        """Log out, if there is a session."""
        if self._session:
            with contextlib.suppress(DriverError):
                await self._call(self._hang_up, share=0.3)

    def _switch(self, action: int) -> None:
        session, wanted_on = self._open(), action == POWER_UP
        # A thread cannot be cancelled. Once the caller has given up, the command is out of date.
        if session.is_on() != wanted_on and monotonic() < self._own.deadline:
            try:
                session.control(action)
            except RefusedError:
                if session.is_on() != wanted_on:
                    raise

    def _open(self) -> Session:
        if monotonic() - self._used_at > _IDLE_SECONDS:
            self._hang_up()
        self._session = self._session or self._log_in()
        self._used_at = monotonic()
        return self._session

    def _log_in(self) -> Session:
        username, password = self._login
        if len(username.encode()) > 16 or len(password.encode()) > 20:
            raise DriverError("IPMI takes a username of up to 16 bytes, and a password of up to 20")
        if monotonic() >= self._rest_until:
            try:
                session = Session(self._spec.host, self._spec.port, username, password, self._walk)
            except PyghmiException as error:
                if not any(word in str(error).lower() for word in _REFUSED_LOGIN):
                    raise
                # BMCs lock an account after a few wrong passwords.
                rest = 2 * self._rest_seconds or _FIRST_REST_SECONDS
                self._rest_seconds = min(rest, _LONGEST_REST_SECONDS)
                self._rest_until = monotonic() + self._rest_seconds
            else:
                self._rest_seconds = 0
                return session
        raise DriverError("the BMC refused the username, the password or the Operator role")

    def _hang_up(self) -> None:
        session, self._session = self._session, None
        if session:
            with contextlib.suppress(Exception):
                session.close()

    async def _call(self, work: Callable[[], T], share: float = 1) -> T:
        seconds = self._timeout_seconds * share
        deadline, outcome = monotonic() + seconds, Future[T]()
        try:
            async with asyncio.timeout(seconds):
                await self._take_turn()
                # The turn ends when the thread does, which may be after this call.
                done = asyncio.wrap_future(outcome)
                done.add_done_callback(self._end_turn)
                threading.Thread(
                    target=self._work, args=(work, outcome, deadline), daemon=True
                ).start()
                limit = asyncio.get_running_loop().call_later(
                    seconds + _STUCK_SECONDS, self._abandon, done
                )
                done.add_done_callback(lambda _: limit.cancel())
                await asyncio.wait([done])
                return done.result()
        except TimeoutError:
            raise DriverError(f"the BMC did not answer within {seconds:g}s") from None

    async def _take_turn(self) -> None:
        self._waiting += 1
        try:
            await self._turn.acquire()
        finally:
            self._waiting -= 1

    def _end_turn(self, done: asyncio.Future[T]) -> None:
        done.exception()  # Or asyncio would log the error of a call that was given up.
        self._turn.release()

    def _abandon(self, done: asyncio.Future[T]) -> None:
        """pyghmi can block for ever after lost replies, and the BMC must not be lost with it."""
        if done.remove_done_callback(self._end_turn):
            session, self._session = self._session, None
            if session:
                threading.Thread(target=session.discard, daemon=True).start()
            self._turn.release()

    def _work(self, work: Callable[[], T], outcome: Future[T], deadline: float) -> None:
        self._own.deadline = deadline
        try:
            outcome.set_result(work())
        except (RefusedError, PausedError) as error:
            outcome.set_exception(error)
        # pyghmi reports a reply that it cannot parse by whatever exception it runs into.
        except Exception as error:
            self._hang_up()
            told = isinstance(error, DriverError | PyghmiException | OSError)
            cause = str(error) if told else f"a reply was not IPMI ({type(error).__name__})"
            outcome.set_exception(DriverError(f"{self._spec.host}: {cause}"))


def build(spec: IpmiSpec, inputs: DriverInputs) -> IpmiDriver:
    """Return the driver for a device's BMC."""
    secret = inputs.secret
    return IpmiDriver(spec, secret["username"], secret["password"])
