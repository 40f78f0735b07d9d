"""Wattnap's scheduling gate and its annotations. Lifting it is the only write to a pod."""

import asyncio
from datetime import datetime
from typing import NamedTuple

from wattnap.api.base.fields import seconds
from wattnap.errors import WattnapError
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_readable
from wattnap.kube.types.objects import Meta
from wattnap.kube.types.pods import UNFINISHED, Pod, PodSpec

GATE = "wattnap.io/flexible"
DURATION = "wattnap.io/duration"
DEADLINE = "wattnap.io/deadline"
SCHEDULE = "wattnap.io/schedule"
AT_ONCE = 16
"""How many gates are lifted at a time."""

_JSON_PATCH = "application/json-patch+json"
_LONGEST_DAYS = 30
_LONGEST_TEXT = 253
_ROUNDS = 3


class Terms(NamedTuple):
    """A flexible pod's run time, its deadline, and the schedule that it follows."""

    seconds: float
    deadline: float
    schedule: str | None


def is_flexible(spec: PodSpec) -> bool:
    """Return whether the pod has Wattnap's scheduling gate."""
    return any(gate.name == GATE for gate in spec.scheduling_gates)


def read_terms(meta: Meta, now: float) -> Terms:
    """Read a flexible pod's annotations, or raise a ValueError that names the wrong one."""
    created = meta.creation_timestamp.timestamp() if meta.creation_timestamp else now
    schedule = _text(meta, SCHEDULE) if meta.annotations.get(SCHEDULE, "").strip() else None
    return Terms(read_duration(meta), _deadline(_text(meta, DEADLINE), created), schedule)


def read_duration(meta: Meta) -> float:
    """Read the run time that a pod's annotation declares, or raise ValueError."""
    text = _text(meta, DURATION)
    try:
        length = seconds(text)
    except ValueError as error:
        raise ValueError(f"{DURATION}: {error}") from None
    if not 1 <= length <= _LONGEST_DAYS * 86400:
        raise ValueError(f"{DURATION}: {text!r} is not between 1s and {_LONGEST_DAYS}d")
    return length


def _text(meta: Meta, key: str) -> str:
    if not (text := meta.annotations.get(key, "").strip()):
        raise ValueError(f"{key}: the pod has no such annotation")
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"{key}: it is longer than {_LONGEST_TEXT} characters")
    return text


def _deadline(text: str, created: float) -> float:
    try:
        return created + seconds(text)
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        cause = "is neither a time such as 2026-03-01T06:00:00Z nor a duration such as 12h"
        raise ValueError(f"{DEADLINE}: {text!r} {cause}") from None
    if moment.tzinfo is None:
        raise ValueError(f"{DEADLINE}: {text!r} has no zone; end the time with Z or such as +01:00")
    return moment.timestamp()


async def lift(client: Client, pod: Pod) -> None:
    """Remove Wattnap's scheduling gate from a pod.

    The patch's tests keep it from lifting another gate that has moved up, or a namesake's.
    """
    meta = pod.metadata
    index = [gate.name for gate in pod.spec.scheduling_gates].index(GATE)
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": meta.uid},
        {"op": "test", "path": f"/spec/schedulingGates/{index}/name", "value": GATE},
        {"op": "remove", "path": f"/spec/schedulingGates/{index}"},
    ]
    try:
        path = f"/api/v1/namespaces/{meta.namespace}/pods/{meta.name}"
        await client.patch(path, patch, _JSON_PATCH)
    except ApiError as error:
        if error.status != 404:
            raise


async def lift_all(client: Client) -> list[str]:
    """Lift the gate from every pod, and return the pods that had it.

    A pod that is refused does not hold up the others.
    """
    turns, found, refusals = asyncio.Semaphore(AT_ONCE), set[str](), dict[str, ApiError]()

    async def attempt(pod: Pod) -> None:
        async with turns:
            try:
                await lift(client, pod)
            except ApiError as error:
                refusals[pod.metadata.key] = error

    unbound = f"{UNFINISHED},spec.nodeName="
    for _ in range(_ROUNDS):
        refusals.clear()
        pods = await list_readable(client, "/api/v1/pods", Pod, fieldSelector=unbound)
        gated = [pod for pod in pods if is_flexible(pod.spec)]
        found.update(pod.metadata.key for pod in gated)
        await asyncio.gather(*map(attempt, gated))
        if not refusals:
            return sorted(found)
    key, error = next(iter(refusals.items()))
    raise WattnapError(f"{len(refusals)} flexible pods are still gated, such as {key}: {error}")
