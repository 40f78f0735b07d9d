"""Reads a schedule's source once: a ConfigMap, an address, Prometheus or the BMCs' inlets."""

import asyncio
import base64
import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic.alias_generators import to_camel

from wattnap.api.base.fields import seconds
from wattnap.api.base.url_template import expand, is_daily
from wattnap.api.convert import to_selector
from wattnap.api.v1alpha1.schedule import (
    ConfigMapSource,
    FileSource,
    HttpSource,
    InletSource,
    PrometheusSource,
    ScheduleSpec,
    Token,
)
from wattnap.controllers.state.secrets import NO_RIGHT
from wattnap.core.energy.signal import Piece, SignalKind
from wattnap.core.energy.units import convert
from wattnap.core.model.constraints import selects
from wattnap.core.reasons import Reason, Why
from wattnap.errors import BadInputError
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.signals.assemble import overlay
from wattnap.signals.contents import Request
from wattnap.signals.fetch import Credential, FetchError, HostNotAllowedError, fetch
from wattnap.signals.prometheus import instant_query
from wattnap.signals.read import read_values

_MAX_TIMEOUT_SECONDS = 300
_STALE_INTERVALS = 10
_PLAUSIBLE_CELSIUS = (-20, 80)
_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "Max": max,
    "Mean": statistics.fmean,
    "Median": statistics.median,
}


class Inlet(NamedTuple):
    """The last reading of one machine's inlet sensor."""

    labels: Mapping[str, str]
    celsius: float
    read_at: float
    powered: bool


class Batch(NamedTuple):
    """The values from one read of a source, with notes for the status."""

    pieces: Sequence[Piece]
    notes: Sequence[str] = ()


class Postponed(Why, frozen=True):
    """A refusal with which the provider asks for a pause."""

    seconds: float
    """0 if it names no length."""


class _SourceError(Exception):
    def __init__(self, message: str, reason: Reason = Reason.REFRESH_FAILED) -> None:
        super().__init__(message)
        self.reason = reason


class Sources:
    """Reads each kind of source that an EnergySchedule can have."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        allows: Callable[[str], bool],
        inlets: Callable[[], Iterable[Inlet]],
        *,
        reads_secrets: bool = True,
    ) -> None:
        self._reads_secrets = reads_secrets
        self._client = client
        self._namespace = namespace
        self._allows = allows
        self._inlets = inlets

    async def read(self, spec: ScheduleSpec) -> Batch | Why:
        """Read the schedule's source once, and return its values or why that failed."""
        try:
            if spec.config_map:
                return await self._config_map(spec, spec.config_map)
            if spec.http:
                return await self._http(spec, spec.http)
            if spec.prometheus:
                return await self._prometheus(spec.prometheus)
            return self._inlet(spec, spec.inlet or InletSource())
        except HostNotAllowedError as error:
            return Why(Reason.HOST_NOT_ALLOWED, str(error))
        except _SourceError as error:
            return Why(error.reason, str(error))
        except (FetchError, BadInputError) as error:
            if isinstance(error, FetchError) and error.retry_seconds is not None:
                return Postponed(Reason.REFRESH_FAILED, str(error), error.retry_seconds)
            return Why(Reason.REFRESH_FAILED, str(error))

    async def _config_map(self, spec: ScheduleSpec, source: ConfigMapSource) -> Batch:
        where = f"the ConfigMap {self._namespace}/{source.name}"
        found = await self._get("configmaps", source.name, where, Reason.REFRESH_FAILED)
        # kubectl puts a file that is not UTF-8 into binaryData.
        files = {key: base64.b64decode(data) for key, data in found.get("binaryData", {}).items()}
        files |= {key: text.encode() for key, text in found.get("data", {}).items()}
        key = source.key or (next(iter(files)) if len(files) == 1 else "")
        if key not in files:
            keys = ", ".join(sorted(files)[:10]) or "none"
            raise _SourceError(f"{where} has the keys: {keys}; set spec.configMap.key to one")
        return await _parse(f"{where}, key {key}", files[key], spec, source)

    async def _http(self, spec: ScheduleSpec, source: HttpSource) -> Batch:
        credential, now = await self._credential(source.token), time.time()
        timeout = min(seconds(source.timeout), _MAX_TIMEOUT_SECONDS)

        async def of_day(day: int) -> Batch:
            url = expand(source.url, now, spec.zone, day)
            body = await fetch(url, self._allows, credential=credential, timeout_seconds=timeout)
            return await _parse("the answer", body, spec, source)

        today = await of_day(0)
        if is_daily(source.url):
            # Tomorrow is published around noon, and providers refuse it in many ways until then.
            with contextlib.suppress(FetchError, BadInputError):
                tomorrow = await of_day(1)
                return Batch(overlay(tomorrow.pieces, today.pieces), today.notes)
        return today

    async def _prometheus(self, source: PrometheusSource) -> Batch:
        credential, asked_at = await self._credential(source.token), time.time() // 1
        samples = await instant_query(source.url, source.query, self._allows, credential=credential)
        if len(samples) != 1:
            hint = "; wrap it in max() or avg()" if samples else ""
            raise _SourceError(f"the query gives {len(samples)} series, not one{hint}")
        if not math.isfinite(value := samples[0].value):
            raise _SourceError(f"the query gives {value}")
        lasts = _STALE_INTERVALS * max(seconds(source.interval), 1)
        lasts = seconds(source.stale_after) if source.stale_after else lasts
        return Batch([(asked_at, asked_at + lasts, value)])

    def _inlet(self, spec: ScheduleSpec, source: InletSource) -> Batch:
        selector, lasts = to_selector(source.node_selector), seconds(source.stale_after)
        (lowest, highest), oldest = _PLAUSIBLE_CELSIUS, time.time() - lasts
        inlets = [
            inlet
            for inlet in self._inlets()
            if inlet.read_at > oldest
            and lowest <= inlet.celsius <= highest
            and selects(selector, inlet.labels)
        ]
        # With its fans stopped, a machine reads warmer than the room, and would put more to sleep.
        inlets = [inlet for inlet in inlets if inlet.powered] or inlets
        if not inlets:
            raise _SourceError("no BMC of the selected nodes reports an inlet temperature")
        celsius = round(_AGGREGATES[source.aggregate]([inlet.celsius for inlet in inlets]), 2)
        try:
            value = convert(celsius, "Celsius", spec.unit)
        except ValueError as error:
            raise _SourceError(f"spec.unit: {error}", Reason.INVALID_SPEC) from None
        read_at = max(inlet.read_at for inlet in inlets) // 1
        return Batch([(read_at, read_at + lasts, value)])

    async def _credential(self, token: Token | None) -> Credential | None:
        if token is None:
            return None
        if not self._reads_secrets:
            raise _SourceError(NO_RIGHT.message, NO_RIGHT.reason)
        where = f"the Secret {self._namespace}/{token.secret_name}"
        secret = await self._get("secrets", token.secret_name, where, Reason.SECRET_NOT_FOUND)
        stored = base64.b64decode(secret.get("data", {}).get(token.key, ""))
        # `echo` and most editors leave a line end on a value.
        text = stored.decode(errors="replace").strip()
        if not (text and text.isascii() and text.isprintable()):
            cause = f"{where} has no key {token.key} with one line of text"
            raise _SourceError(cause, Reason.SECRET_NOT_FOUND)
        return Credential(text, token.header, token.query_parameter)

    async def _get(self, plural: str, name: str, where: str, reason: Reason) -> Json:
        try:
            return await self._client.get(f"/api/v1/namespaces/{self._namespace}/{plural}/{name}")
        except ApiError as error:
            raise _SourceError(f"cannot read {where}: {error}", reason) from None


async def _parse(name: str, data: bytes, spec: ScheduleSpec, source: FileSource) -> Batch:
    # In a thread, because a year's file takes a second, which the control loop cannot spare.
    return await asyncio.to_thread(_read_file, name, data, spec, source)


# Most polls find the file unchanged.
@lru_cache(maxsize=8)
def _read_file(name: str, data: bytes, spec: ScheduleSpec, source: FileSource) -> Batch:
    def field(flag: str) -> str:
        within = "" if flag == "time-zone" else f"{spec.source}."
        return f"spec.{within}{to_camel(flag.replace('-', '_'))}"

    request = Request(
        SignalKind(spec.type),
        source.column,
        spec.time_zone,
        seconds(source.resolution) if source.resolution else None,
        source.date_order,
        source.decimal_mark,
        spec.unit,
        field,
        source.times_are,
        source.start_column,
        source.end_column,
        source.records,
    )
    values = read_values(name, data, request)
    return Batch(values.pieces, values.notes)
