"""`wattnap book`: creates, changes or releases a Booking."""

import asyncio
import time
from typing import Annotated

import typer
from pydantic import ValidationError

from wattnap.api.base.model import API_VERSION
from wattnap.api.base.status import epoch, ready_condition, timestamp
from wattnap.api.v1alpha1.booking import BOOKING, BookingSpec
from wattnap.cli.cluster import on_cluster
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, duration, emit
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.rest import ApiError, Client, Json

_ANSWER_SECONDS = 5


def command(
    name: Annotated[str, typer.Argument(help="The Booking. One that exists is changed.")],
    pool: Annotated[str | None, typer.Option(help="The PowerPool, for a new booking.")] = None,
    nodes: Annotated[int | None, typer.Option(min=0, help="How many nodes.")] = None,
    device: Annotated[list[str] | None, typer.Option(help="Or a PowerDevice by name.")] = None,
    length: Annotated[
        str | None, typer.Option("--for", help="How long, from now or from its start. Default 1h.")
    ] = None,
    start: Annotated[str | None, typer.Option(help="As 2030-01-31T08:00:00+01:00.")] = None,
    lease: Annotated[
        str | None, typer.Option(help="End it unless booked again this often.")
    ] = None,
    exclusive: Annotated[bool | None, typer.Option(help="Keep other pods off its nodes.")] = None,
    release: Annotated[bool, typer.Option("--release", help="End and delete it.")] = False,
    wait: Annotated[str, typer.Option(help="Wait this long for it to be Ready.")] = "0s",
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The Booking's.")] = "default",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Book nodes or devices; or resize, renew or release a booking."""
    wait_seconds = duration("--wait", wait)
    if length:
        duration("--for", length, at_least=1)
    given = {"pool": pool, "nodes": nodes, "devices": device, "duration": length, "start": start}
    given |= {"leaseDuration": lease, "exclusive": exclusive}
    wishes = {key: value for key, value in given.items() if value is not None}

    async def work(client: Client) -> Json:
        try:
            if release:
                await client.request("DELETE", BOOKING.path(name, namespace))
                return {"phase": "Released"}
            await _write(client, name, namespace, wishes)
        except ApiError as error:
            raise BadInputError(str(error)) if error.status in (400, 404, 422) else error from None
        return await _await(client, BOOKING.path(name, namespace), wait_seconds)

    result = {"name": name, "namespace": namespace} | on_cluster(kubeconfig, context, work)
    emit(output, result, lambda: _render(result))
    if result["phase"] == "Refused":
        raise BadInputError(result["message"])
    if wait_seconds and not release and result["phase"] != "Ready":
        raise WattnapError(f"not Ready after {wait}")


async def _write(client: Client, name: str, namespace: str, wishes: Json) -> None:
    path, now = BOOKING.path(name, namespace), time.time()
    try:
        before: Json = (await client.get(path))["spec"]
    except ApiError as error:
        if error.status != 404:
            raise
        before = {}
    patch = dict(wishes)
    if "nodes" in wishes or "devices" in wishes:
        patch = {"nodes": None, "devices": None} | patch
    if "leaseDuration" in before | wishes:
        patch["renewTime"] = timestamp(now, "seconds")
    if before and "duration" in wishes and epoch(before.get("start")) < now:
        patch.setdefault("start", timestamp(now, "seconds"))
    try:
        BookingSpec.model_validate(before | patch)
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(f"--{part}: " for part in first["loc"][:1])
        raise BadInputError(field + first["msg"].removeprefix("Value error, ")) from error
    if before:
        await client.patch(path, {"spec": patch})
    else:
        head = {"apiVersion": API_VERSION, "kind": BOOKING.name, "metadata": {"name": name}}
        await client.create(BOOKING.path(namespace=namespace), head | {"spec": patch})


async def _await(client: Client, path: str, wait_seconds: float) -> Json:
    began = time.monotonic()
    while True:
        booking = await client.get(path)
        status, waited = booking.get("status", {}), time.monotonic() - began
        if status.get("observedGeneration") != booking["metadata"]["generation"]:
            if waited > max(wait_seconds, _ANSWER_SECONDS):
                return {"phase": "Unseen", "message": "the operator has not answered"}
        elif waited >= wait_seconds or status["phase"] not in ("Scheduled", "Pending"):
            shown = {key: value for key, value in status.items() if key != "conditions"}
            return shown | {"message": ready_condition(status)["message"]}
        await asyncio.sleep(0.25)


def _render(result: Json) -> str:
    cause = f": {result['message']}" if result.get("message") else ""
    details = {
        "Nodes": ", ".join(result.get("nodes", ())),
        "Ready": ", ".join(result.get("readyDevices", ())),
        "Label": result.get("nodes") and result["label"],
        "Ends": result.get("endsAt"),
    }
    lines = (f"\n  {title:<6} {text}" for title, text in details.items() if text)
    return f"{result['namespace']}/{result['name']} is {result['phase']}{cause}." + "".join(lines)
