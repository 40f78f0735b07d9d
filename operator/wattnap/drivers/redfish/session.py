"""One login to one BMC, shared by the drivers of all the systems behind it.

BMCs have few sessions, cope badly with parallel requests, and lock an account after a few wrong
passwords. So a session is reused, requests take turns, and a refused password is rested.
"""

import asyncio
import base64
import contextlib
import math
from time import monotonic
from weakref import WeakValueDictionary

from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish.documents import Document, link_at, list_at, text_at
from wattnap.drivers.redfish.transport import Address, Reply, Transport
from wattnap.drivers.tls import Trust

FIRST_REST_SECONDS = 60
_LONGEST_REST_SECONDS = 900
_NO_SESSIONS = (404, 405, 501)
_SESSION_RETRY_SECONDS = 300
_DOUBT_SECONDS = 60

_shared: WeakValueDictionary[tuple[object, ...], "Session"] = WeakValueDictionary()


class RefusedError(DriverError):
    """The BMC answered, with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Session:
    """A shared login to a BMC. Hold `turn` around `root`, `get`, `post` and `patch`."""

    def __init__(self, address: Address, transport: Transport, username: str, password: str):
        self.turn = asyncio.Lock()
        self._address = address
        self._transport = transport
        self._username = username
        self._password = password
        self._basic = base64.b64encode(f"{username}:{password}".encode(errors="replace")).decode()
        self._drivers = 0
        self._root: Document | None = None
        self._token: str | None = None
        self._logout_link: str | None = None
        self._basic_until = -math.inf
        self._doubt_from = -math.inf
        self._rest_seconds = 0
        self._rest_until = -math.inf

    @classmethod
    def join(cls, address: Address, username: str, password: str, trust: Trust) -> "Session":
        """Return the session for this BMC and login, creating it if no driver has one yet."""
        key = (asyncio.get_running_loop(), address, username, password, trust)
        session = _shared.get(key)
        if session is None:
            transport = Transport(address, trust)
            session = _shared[key] = cls(address, transport, username, password)
        session._drivers += 1
        return session

    async def leave(self, timeout_seconds: float) -> None:
        """Give up one driver's share of the session.

        The last driver to leave logs out. A BMC that does not answer expires the session.
        """
        self._drivers -= 1
        try:
            with contextlib.suppress(DriverError, TimeoutError):
                async with asyncio.timeout(timeout_seconds), self.turn:
                    if not self._drivers:
                        await self._log_out()
        finally:
            if not self._drivers:
                await self._transport.close()

    async def root(self) -> Document:
        """Return the service root, which is read only once."""
        if self._root is None:
            link = self._address.root
            reply = await self._transport.send("GET", link, {})
            if reply.status == 401:  # The standard leaves the root open, but not every BMC does.
                reply = await self._send("GET", link, None, repeatable=False)
            document = self._document(link, reply)
            if not link_at(document, "Systems"):
                raise DriverError(f"{link} is not the root of a Redfish service with systems")
            self._root = document
        return self._root

    async def get(self, link: str) -> Document:
        """GET a resource, logging in if needed, and return its JSON."""
        await self.root()
        return self._document(link, await self._send("GET", link, None, repeatable=True))

    async def post(self, link: str, body: Document, *, repeatable: bool) -> None:
        """POST to a link, and raise RefusedError if the BMC answers with an error."""
        reply = await self._send("POST", link, body, repeatable=repeatable)
        if not reply.ok:
            raise self._refusal("POST", link, reply)

    async def patch(self, link: str, body: Document, etag: str | None) -> None:
        """PATCH a resource under its ETag, and raise RefusedError for an error status."""
        reply = await self._send("PATCH", link, body, repeatable=True, etag=etag)
        if not reply.ok:
            raise self._refusal("PATCH", link, reply)

    async def _send(
        self,
        method: str,
        link: str,
        body: Document | None,
        *,
        repeatable: bool,
        etag: str | None = None,
    ) -> Reply:
        if (left_seconds := self._rest_until - monotonic()) > 0:
            raise _wrong_password(left_seconds)
        had_token = self._token is not None
        if not had_token and monotonic() >= self._basic_until:
            await self._log_in()
        headers = self._credentials() | ({"If-Match": etag} if etag else {})
        reply = await self._transport.send(method, link, headers, body)
        if reply.status == 403 and had_token and monotonic() >= self._doubt_from:
            # Some BMCs say this of a dead token. It may just as well be a right that is lacking.
            self._doubt_from = monotonic() + _DOUBT_SECONDS
            with contextlib.suppress(DriverError):
                await self._log_out()
        elif reply.status != 401:
            if reply.ok:
                self._rest_seconds = 0
            return reply
        if not had_token:
            with contextlib.suppress(DriverError):
                await self._log_out()
            raise self._rest()
        self._token = None  # It expired, or the BMC restarted.
        return (
            await self._send(method, link, body, repeatable=False, etag=etag)
            if repeatable
            else reply
        )

    def _credentials(self) -> dict[str, str]:
        if self._token:
            return {"X-Auth-Token": self._token}
        return {"Authorization": f"Basic {self._basic}"}

    async def _log_in(self) -> None:
        link = link_at(self._root, "Links", "Sessions")
        if link is None:
            return
        body = {"UserName": self._username, "Password": self._password}
        reply = await self._transport.send("POST", link, {}, body)
        if reply.status == 401:
            raise self._rest()
        if reply.ok and (token := reply.headers.get("X-Auth-Token")):
            self._token = token
            self._logout_link = reply.headers.get("Location") or link_at(reply.document)
        elif reply.ok or reply.status in _NO_SESSIONS:
            self._basic_until = math.inf
        else:
            # Most likely others hold every session. That must not keep a machine from waking.
            self._basic_until = monotonic() + _SESSION_RETRY_SECONDS

    async def _log_out(self) -> None:
        headers, token, self._token = self._credentials(), self._token, None
        if token and self._logout_link:
            await self._transport.send("DELETE", self._logout_link, headers)

    def _rest(self) -> DriverError:
        self._rest_seconds = (
            min(self._rest_seconds * 2, _LONGEST_REST_SECONDS) or FIRST_REST_SECONDS
        )
        self._rest_until = monotonic() + self._rest_seconds
        return _wrong_password(self._rest_seconds)

    def _document(self, link: str, reply: Reply) -> Document:
        if not reply.ok:
            raise self._refusal("GET", link, reply)
        if reply.document is None:
            raise DriverError(f"the reply to GET {self.quote(link)} is not a JSON object")
        return reply.document

    def _refusal(self, method: str, link: str, reply: Reply) -> RefusedError:
        details = list_at(reply.document, "error", "@Message.ExtendedInfo")
        said = [text_at(item, "Message") or text_at(item, "MessageId") for item in details]
        why = next(filter(None, said), None) or text_at(reply.document, "error", "message")
        message = f"the BMC answered {reply.status} to {method} {self.quote(link)}"
        return RefusedError(message + (f": {self.quote(why)}" if why else ""), reply.status)

    def quote(self, text: str) -> str:
        """Make the BMC's own words fit for a log or an Event: one short line, no credential."""
        for secret in filter(None, (self._basic, self._token, self._password)):
            text = text.replace(secret, "***")
        return "".join(c if c.isprintable() else " " for c in text[:300])


def _wrong_password(rest_seconds: float) -> DriverError:
    return DriverError(
        "the BMC refused the user name or password; to avoid a lock-out, "
        f"the next try is in {math.ceil(rest_seconds)}s"
    )
