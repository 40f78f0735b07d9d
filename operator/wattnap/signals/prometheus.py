"""An instant query to Prometheus, or to anything that speaks its HTTP API."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from wattnap.signals.fetch import Credential, FetchError, Transport, fetch


class QuerySample(NamedTuple):
    """One element of a query's result: its labels and its value."""

    labels: dict[str, str]
    value: float
    """It may be NaN or infinite, as after a division by zero."""


class _Element(msgspec.Struct):
    value: tuple[float, str]
    metric: dict[str, str] = {}


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: Any


class _Reply(msgspec.Struct):
    data: _Data | None = None
    error: str = ""


async def instant_query(
    url: str,
    query: str,
    allows: Callable[[str], bool],
    *,
    credential: Credential | None = None,
    timeout_seconds: float = 10,
    params: Mapping[str, str] | None = None,
    transport: Transport | None = None,
) -> list[QuerySample]:
    """Run the query, and return a vector's elements, or a scalar as one without labels.

    Raises only FetchError.
    """
    try:
        body = await fetch(
            url.rstrip("/") + "/api/v1/query",
            allows,
            credential=credential,
            params={"query": query, **(params or {})},
            transport=transport,
            timeout_seconds=timeout_seconds,
        )
    except FetchError as error:
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            if cause := msgspec.json.decode(error.body, type=_Reply).error:
                raise type(error)(f"{error}: {cause[:300]}", b"", error.retry_seconds) from None
        raise
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        if data := msgspec.json.decode(body, type=_Reply).data:
            return _samples(data)
    raise FetchError("the answer is not that of Prometheus to an instant query of numbers")


def _samples(data: _Data) -> list[QuerySample]:
    if data.result_type not in ("vector", "scalar"):
        raise FetchError(f"the query gives a {data.result_type[:20]}, not a vector or a scalar")
    result = data.result if data.result_type == "vector" else [{"value": data.result}]
    elements = msgspec.convert(result, list[_Element])
    return [QuerySample(element.metric, float(element.value[1])) for element in elements]
