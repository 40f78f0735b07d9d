"""Switches and meters one outlet of a PDU or smart plug, through URLs that the user gives.

An outlet cannot ask an operating system to shut down. No redirect is followed.
"""

import asyncio
import base64
import contextlib
import json
import math
from collections.abc import AsyncIterator
from time import monotonic
from urllib.parse import quote, urlencode
from weakref import WeakValueDictionary

import aiohttp
from yarl import URL

from wattnap.api.v1alpha1.drivers import HttpSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import (
    TIMEOUT_SECONDS,
    DriverError,
    DriverInputs,
    Reading,
    plausible_watts,
)
from wattnap.drivers.tls import describe, trust

MAX_REPLY_BYTES = 256 * 1024
_STATES = dict.fromkeys(("on", "true", "1"), Power.ON) | dict.fromkeys(
    ("off", "false", "0"), Power.OFF
)

# A PDU's small web server is shared by the drivers of all its outlets.
_turns: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()


class HttpDriver:
    """The driver for one outlet that is switched by HTTP requests."""

    def __init__(
        self,
        spec: HttpSpec,
        login: tuple[str, str] | None = None,
        *,
        ca_pem: str | None = None,
        dark_seconds: float = 0,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        """`dark_seconds` is the least time for which the outlet stays off."""
        self._spec = spec
        self._dark_seconds = dark_seconds
        self._cut_at = -math.inf
        self._login = login
        self._ca_pem = ca_pem
        self._timeout_seconds = timeout_seconds
        self._host = spec.status_url.split("/")[2].partition("?")[0]
        self._client: aiohttp.ClientSession | None = None

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the outlet's state and, if it has a wattsPath, its draw."""
        spec, watts = self._spec, None
        async with self._turn(self._timeout_seconds):
            reply = await self._request("GET", spec.status_url)
        power = self._power(reply)
        if spec.watts_path and (meters or spec.standby_watts is not None):
            with contextlib.suppress(DriverError, ValueError):
                if spec.watts_url:
                    async with self._turn(self._timeout_seconds / 2):
                        reply = await self._request("GET", spec.watts_url)
                watts = plausible_watts(float(_value(reply, spec.watts_path)), running=False)
        standby = (
            None if spec.standby_watts is None or watts is None else watts <= spec.standby_watts
        )
        return Reading(
            power,
            watts=plausible_watts(watts, running=power is Power.ON),
            can_shut_down=False,
            standby=standby,
        )

    async def power_on(self) -> None:
        """Switch the outlet on, once it has been off long enough for the machine to notice."""
        await asyncio.sleep(max(self._cut_at + self._dark_seconds - monotonic(), 0))
        await self._switch(Power.ON, self._spec.power_on_url, self._spec.power_on_body)

    async def power_off(self, *, hard: bool = False) -> None:
        """Switch the outlet off if `hard`. Otherwise raise, unless it is off already."""
        if hard:
            self._cut_at = monotonic()
            await self._switch(Power.OFF, self._spec.power_off_url, self._spec.power_off_body)
        elif (await self.read(meters=False)).power is not Power.OFF:
            raise DriverError("an outlet offers no way to shut down; it can only cut the power")

    async def close(self) -> None:
        """Close the HTTP connections."""
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _switch(self, wanted: Power, url: str, body: str | None) -> None:
        async with self._turn(self._timeout_seconds):
            if self._power(await self._request("GET", self._spec.status_url)) is not wanted:
                await self._request(self._spec.method, url, body)

    def _power(self, reply: str) -> Power:
        # The reply is never quoted: it may echo the request, password and all.
        if power := _STATES.get(_value(reply, self._spec.state_path).lower()):
            return power
        raise DriverError(f"{self._host} gave a state other than on, off, true, false, 1 or 0")

    @contextlib.asynccontextmanager
    async def _turn(self, timeout_seconds: float) -> AsyncIterator[None]:
        turn = _turns.setdefault((asyncio.get_running_loop(), self._host), asyncio.Lock())
        try:
            async with asyncio.timeout(timeout_seconds), turn:
                yield
        except TimeoutError:
            raise DriverError(f"{self._host} did not answer within {timeout_seconds:g}s") from None

    async def _request(self, method: str, url: str, body: str | None = None) -> str:
        if self._spec.certificate_sha256 and not url.startswith("https:"):
            raise DriverError("a pinned certificate needs https:// URLs")
        if self._login and self._spec.auth == "Query":
            login = dict(zip(("user", "password"), self._login, strict=True))
            url += ("&" if "?" in url else "?") + urlencode(login, quote_via=quote)
        headers = {}
        if body:
            form = "json" if body.lstrip().startswith(("{", "[")) else "x-www-form-urlencoded"
            headers["Content-Type"] = f"application/{form}"
        try:
            async with self._session().request(
                method, URL(url, encoded=True), data=body, headers=headers, allow_redirects=False
            ) as response:
                return await self._text(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            problem = describe(error)
        # Raised out here, without a cause: aiohttp's errors carry the request's URL and headers.
        raise DriverError(f"{self._host}: {problem}")

    async def _text(self, response: aiohttp.ClientResponse) -> str:
        if (status := response.status) >= 300:
            hint = "; redirects are not followed" if status < 400 else ""
            hint = "; check the Secret and `auth`" if status in (401, 403) else hint
            raise DriverError(f"{self._host} answered HTTP {status}{hint}")
        body = bytearray()
        async for chunk in response.content.iter_chunked(65536):
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise DriverError(f"{self._host} sent more than {MAX_REPLY_BYTES >> 10} KiB")
        return body.decode("utf-8-sig", errors="replace")

    def _session(self) -> aiohttp.ClientSession:
        if self._client is None:
            headers, middlewares = {}, []
            if self._login and self._spec.auth == "Basic":
                pair = ":".join(self._login).encode(errors="replace")
                headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
            elif self._login and self._spec.auth == "Digest":
                middlewares.append(aiohttp.DigestAuthMiddleware(*self._login))
            trusted = trust(self._ca_pem, self._spec.certificate_sha256)
            self._client = aiohttp.ClientSession(
                # A plug has room for only a few connections.
                connector=aiohttp.TCPConnector(ssl=trusted, force_close=True),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=headers,
                middlewares=middlewares,
                timeout=aiohttp.ClientTimeout(),
            )
        return self._client


def _value(reply: str, path: str | None) -> str:
    if path is None:
        return reply.strip().strip('"')
    try:
        value = json.loads(reply)
        for key in path.removeprefix("$").removeprefix(".").split("."):
            value = value[int(key) if isinstance(value, list) else key]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DriverError(f"the reply is not JSON with a value at {path}") from None
    return str(value).strip()


def build(spec: HttpSpec, inputs: DriverInputs) -> HttpDriver:
    """Return the driver for a device's outlet."""
    secret = inputs.secret
    login = (secret["username"], secret["password"]) if secret else None
    return HttpDriver(spec, login, ca_pem=secret.get("ca.crt"), dark_seconds=inputs.dark_seconds)
