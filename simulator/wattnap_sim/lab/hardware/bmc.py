"""Simulated BMCs: one aiohttp application, with a Redfish service under each machine's name.

It needs no control plane. It serves what switching and metering use, not all of Redfish.
"""

import asyncio
import base64
import itertools
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from wattnap_sim.lab.hardware import redfish
from wattnap_sim.lab.hardware.machine import Machine


@dataclass(frozen=True)
class BmcCredentials:
    """The user name and password that the simulated BMCs and the PDU accept."""

    username: str
    password: str

    @classmethod
    def random(cls) -> "BmcCredentials":
        """Make credentials with a random password."""
        return cls("lab", secrets.token_urlsafe(24))

    @property
    def basic(self) -> str:
        """The value of an Authorization header."""
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()

    def authorize(self, request: web.Request) -> bool:
        """Return whether the request carries these credentials, by Basic authentication."""
        given = request.headers.get("Authorization", "").encode(errors="replace")
        return secrets.compare_digest(given, self.basic.encode())


@dataclass
class _Session:
    path: str
    used_at: float


class Bmc:
    """One machine's Redfish service, with its sessions and its faults."""

    def __init__(self, machine: Machine, credentials: BmcCredentials) -> None:
        self._machine = machine
        self._credentials = credentials
        self._root = f"/{machine.spec.name}/redfish/v1"
        self._sessions: dict[str, _Session] = {}
        self._session_ids = itertools.count(1)

    async def handle(self, request: web.Request, path: str) -> web.Response:
        """Answer one Redfish request, whose `path` is relative to the service root."""
        body = await _json_object(request)
        if not await self._responds():
            if request.transport:
                request.transport.abort()
            return _error(503, "ServiceTemporarilyUnavailable", "The BMC is down.")
        self._expire_sessions()
        if (request.method, path) == ("POST", redfish.SESSIONS):
            return self._log_in(body)
        if path and not self._authorized(request):
            refusal = _error(401, "NoValidSession", "Log in first.")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="BMC"'
            return refusal
        if (request.method, path) == ("POST", redfish.RESET):
            return self._reset(body.get("ResetType"))
        if (request.method, path) == ("PATCH", f"{redfish.CHASSIS}/Power"):
            return self._limit_power(body)
        tokens = {session.path: token for token, session in self._sessions.items()}
        if request.method == "DELETE" and path in tokens:
            del self._sessions[tokens[path]]
            return web.Response(status=204)
        document = redfish.document(self._machine, self._root, path, tokens)
        if document is None:
            return _error(404, "ResourceMissingAtURI", "There is no such resource.")
        if request.method != "GET":
            return _error(405, "OperationNotAllowed", "The resource is read-only.")
        return web.json_response(document, headers={"OData-Version": "4.0"})

    async def _responds(self) -> bool:
        if self._machine.faults.bmc_hangs:
            while self._machine.faults.bmc_hangs:
                await asyncio.sleep(0.1)
            # A hung BMC recovers by restarting, which drops the requests that it held.
            return False
        await asyncio.sleep(self._machine.faults.bmc_delay_seconds)
        return self._machine.mains and not self._machine.faults.bmc_down

    def _expire_sessions(self) -> None:
        oldest = time.monotonic() - redfish.SESSION_TIMEOUT_SECONDS
        self._sessions = {t: s for t, s in self._sessions.items() if s.used_at > oldest}

    def _authorized(self, request: web.Request) -> bool:
        if session := self._sessions.get(request.headers.get("X-Auth-Token", "")):
            session.used_at = time.monotonic()
            return True
        return self._credentials.authorize(request)

    def _log_in(self, body: dict[str, Any]) -> web.Response:
        if BmcCredentials(body.get("UserName", ""), body.get("Password", "")) != self._credentials:
            return _error(401, "ResourceAtUriUnauthorized", "Wrong user name or password.")
        limit = self._machine.faults.session_limit
        if limit is not None and len(self._sessions) >= limit:
            return _error(503, "SessionLimitExceeded", "Too many sessions are open.")
        token, path = secrets.token_hex(16), f"{redfish.SESSIONS}/{next(self._session_ids)}"
        self._sessions[token] = _Session(path, time.monotonic())
        return web.json_response(
            redfish.document(self._machine, self._root, path, [path]),
            status=201,
            headers={"X-Auth-Token": token, "Location": self._root + path},
        )

    def _limit_power(self, body: dict[str, Any]) -> web.Response:
        match body:
            case {"PowerControl": [{"PowerLimit": {"LimitInWatts": int() | None as watts}}]}:
                self._machine.limit_power(watts)
                return web.Response(status=204)
        return _error(400, "PropertyNotWritable", "Only LimitInWatts can be written.")

    def _reset(self, reset_type: object) -> web.Response:
        machine = self._machine
        machine.note("reset", str(reset_type))
        if reset_type not in redfish.reset_types(machine):
            return _error(400, "ActionParameterValueNotInList", "That ResetType is not offered.")
        # Real BMCs differ here. Refusing, as iDRAC does, is the harder case for a client.
        if (reset_type == "On") == machine.powered:
            return _error(409, "ResourceInUse", "The server is already in that power state.")
        if reset_type == "On":
            machine.power_on()
        elif reset_type == "ForceOff":
            machine.cut_power()
        elif not machine.faults.ignores_shutdown:
            machine.shut_down()
        return web.Response(status=204)


def bmc_app(machines: Iterable[Machine], credentials: BmcCredentials) -> web.Application:
    """Build the application that serves each machine's service root at /NAME/redfish/v1/."""
    bmcs = {machine.spec.name: Bmc(machine, credentials) for machine in machines}

    async def handle(request: web.Request) -> web.Response:
        bmc = bmcs.get(request.match_info["machine"])
        if bmc is None:
            raise web.HTTPNotFound
        return await bmc.handle(request, request.match_info["path"].rstrip("/"))

    app = web.Application()
    app.router.add_route("*", "/{machine}/redfish/v1{path:.*}", handle)
    return app


async def _json_object(request: web.Request) -> dict[str, Any]:
    try:
        body = await request.json() if request.can_read_body else {}
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _error(status: int, message_id: str, message: str) -> web.Response:
    code = f"Base.1.16.{message_id}"
    details = [{"MessageId": code, "Message": message}]
    error = {"code": code, "message": message, "@Message.ExtendedInfo": details}
    return web.json_response({"error": error}, status=status)
