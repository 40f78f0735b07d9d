"""Reads the devices' watts from Prometheus, with one request for each distinct query."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable

from wattnap.api.v1alpha1.meter import PrometheusMeter
from wattnap.api.v1alpha1.schedule import Token
from wattnap.controllers.state.device import Device
from wattnap.controllers.state.driver_poller import Access
from wattnap.core.metering.sampling import Sample
from wattnap.core.reasons import Why
from wattnap.signals.fetch import Credential, FetchError
from wattnap.signals.prometheus import instant_query

_PARALLEL_QUERIES = 16


class RemoteMeters:
    """Queries Prometheus for the devices whose wattmeter is there."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._turns = asyncio.Semaphore(_PARALLEL_QUERIES)

    async def read(self, devices: Iterable[Device]) -> None:
        """Store in each device's meter a new reading, or why there is none."""
        sharing: defaultdict[PrometheusMeter, list[Device]] = defaultdict(list)
        for device in devices:
            if device.entry.meter:
                sharing[device.entry.meter].append(device)
        await asyncio.gather(*(self._ask(meter, users) for meter, users in sharing.items()))

    async def _ask(self, meter: PrometheusMeter, devices: list[Device]) -> None:
        try:
            async with self._turns:
                credential, asked_at = await self._credential(meter.token), time.time()
                answer = await instant_query(
                    meter.url, meter.query, self._access.hosts.allows, credential=credential
                )
        except FetchError as error:
            for device in devices:
                device.meter.remote = f"Prometheus cannot be read: {error}"
            return
        values: defaultdict[str | None, list[float]] = defaultdict(list)
        for series in answer:
            values[series.labels.get(meter.label)].append(series.value)
        for device in devices:
            spec = device.entry.spec
            name = (spec and spec.prometheus_series) or device.entry.node or device.name
            found = values[name]
            # Whether several are two power supplies or one meter seen twice, only a query can say.
            device.meter.remote = (
                Sample(asked_at, found[0])
                if len(found) == 1
                else f'the query gives {len(found) or "no"} series with {meter.label}="{name}"'
            )

    async def _credential(self, token: Token | None) -> Credential | None:
        if token is None:
            return None
        secret = await self._access.secrets.get(
            token.secret_name, (token.key,), self._access.poll_seconds
        )
        if isinstance(secret, Why):
            raise FetchError(secret.message)
        text = secret[token.key].strip()
        if not (text and text.isascii() and text.isprintable()):
            raise FetchError(f"the Secret {token.secret_name} has no line of text in {token.key}")
        return Credential(text, token.header, token.query_parameter)
