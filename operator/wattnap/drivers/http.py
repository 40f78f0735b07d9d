"""Switches and meters one outlet of a PDU or smart plug, through URLs that the user gives.

An outlet cannot ask an operating system to shut down. No redirect is followed.
"""

import asyncio
import base64
import contextlib
import json
import math
from time import monotonic
from urllib.parse import quote, urlencode

from wattnap.api.v1alpha1.drivers import HttpSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import (
    TIMEOUT_SECONDS,
    DeclinedError,
    DriverError,
    DriverInputs,
    Reading,
    plausible_watts,
)
from wattnap.drivers.tls import Trust
from wattnap.drivers.web import Web

_STATES = dict.fromkeys(("on", "true", "1"), Power.ON) | dict.fromkeys(
    ("off", "false", "0"), Power.OFF
)


class HttpDriver:
    """The driver for one outlet that is switched by HTTP requests."""

    def __init__(
        self,
        spec: HttpSpec,
        login: tuple[str, str] | None = None,
        *,
        token: str | None = None,
        ca_pem: str | None = None,
        dark_seconds: float = 0,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        """`dark_seconds` is the least time for which the outlet stays off."""
        self._spec = spec
        self._dark_seconds = dark_seconds
        self._cut_at = -math.inf
        self._login = login
        self._timeout_seconds = timeout_seconds
        self._web = Web(
            spec.status_url,
            Trust(ca_pem, spec.certificate_sha256, spec.legacy_tls),
            headers=_login_headers(spec, login, token),
            digest=login if spec.auth == "Digest" else None,
            advice="check the Secret and `auth`",
        )

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the outlet's state and, if it has a wattsPath, its draw."""
        spec, watts = self._spec, None
        async with self._web.turn(self._timeout_seconds):
            reply = await self._request("GET", spec.status_url)
        power = self._power(reply)
        if spec.watts_path and (meters or spec.standby_watts is not None):
            with contextlib.suppress(DriverError, ValueError):
                if spec.watts_url:
                    async with self._web.turn(self._timeout_seconds / 2):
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
            raise DeclinedError("an outlet offers no way to shut down; it can only cut the power")

    async def close(self) -> None:
        """Close the HTTP connections."""
        await self._web.close()

    async def _switch(self, wanted: Power, url: str, body: str | None) -> None:
        async with self._web.turn(self._timeout_seconds):
            if self._power(await self._request("GET", self._spec.status_url)) is not wanted:
                await self._request(self._spec.method, url, body)

    def _power(self, reply: str) -> Power:
        # The reply is never quoted: it may echo the request, password and all.
        if power := _STATES.get(_value(reply, self._spec.state_path).lower()):
            return power
        raise DriverError(f"{self._web.host} gave a state other than on, off, true, false, 1 or 0")

    async def _request(self, method: str, url: str, body: str | None = None) -> str:
        if self._login and self._spec.auth == "Query":
            login = dict(zip(("user", "password"), self._login, strict=True))
            url += ("&" if "?" in url else "?") + urlencode(login, quote_via=quote)
        headers = {}
        if body:
            form = "json" if body.lstrip().startswith(("{", "[")) else "x-www-form-urlencoded"
            headers["Content-Type"] = f"application/{form}"
        return await self._web.text(method, url, body, headers)


def _login_headers(
    spec: HttpSpec, login: tuple[str, str] | None, token: str | None
) -> dict[str, str]:
    if token is not None:
        return {
            spec.token_header or "Authorization": token if spec.token_header else f"Bearer {token}"
        }
    if login and spec.auth == "Basic":
        pair = ":".join(login).encode(errors="replace")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
    return {}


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
    token = secret["token"] if spec.auth == "Token" else None
    login = (secret["username"], secret["password"]) if secret and token is None else None
    return HttpDriver(
        spec, login, token=token, ca_pem=secret.get("ca.crt"), dark_seconds=inputs.dark_seconds
    )
