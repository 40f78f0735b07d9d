"""Tells Wattnap about the simulated machines: their Secret, PowerProfile and PowerDevices.

Only objects with the lab's label are ever changed.
"""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Collection
from itertools import islice

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap_sim.lab.hardware.bmc import BmcCredentials
from wattnap_sim.lab.nodes import manifests

_DEVICES = f"{manifests.GROUP}/powerdevices"
_CRD_WAIT_SECONDS = 15
_PARALLEL_REQUESTS = 32


def credentials_in(secret: Json) -> BmcCredentials:
    """Read the BMC credentials from the lab's Secret, and refuse any other Secret."""
    data = secret.get("data", {})
    labelled = manifests.LAB_LABEL in secret["metadata"].get("labels", {})
    if not labelled or not {"username", "password"} <= data.keys():
        raise BadInputError(f"Secret {manifests.SECRET} exists and is not the lab's")
    return BmcCredentials(
        *(base64.b64decode(data[key]).decode() for key in ("username", "password"))
    )


async def ensure_credentials(client: Client, namespace: str) -> BmcCredentials:
    """Return the BMC credentials, which are random on first use and the same after a restart."""
    secrets, fresh = f"/api/v1/namespaces/{namespace}/secrets", BmcCredentials.random()
    try:
        if await _create(client, secrets, manifests.secret(fresh.username, fresh.password)):
            return fresh
    except ApiError as error:
        if error.status == 404:
            raise BadInputError(f"--namespace: the cluster has no {namespace!r}") from error
        raise
    return credentials_in(await client.get(f"{secrets}/{manifests.SECRET}"))


async def existing_devices(client: Client, names: Collection[str]) -> dict[str, Json]:
    """Return the PowerDevices left by an earlier run, and refuse a name that a user's holds."""
    await _wait_for_crds(client)
    existing = {}

    async def look_up(name: str) -> None:
        if device := await _find(client, f"{_DEVICES}/{name}"):
            existing[name] = device

    await _for_each(names, look_up)
    for name, device in existing.items():
        if manifests.LAB_LABEL not in device["metadata"].get("labels", {}):
            raise BadInputError(
                f"PowerDevice {name} exists and is not the lab's; choose other names with --prefix"
            )
    return existing


async def publish_devices(
    client: Client, names: Collection[str], base_url: str, figures: Json | None = None
) -> None:
    """Create the lab's PowerProfile and PowerDevices, and update BMC URLs that have changed.

    `figures` replace those of the profile.
    """
    existing = await existing_devices(client, names)

    async def publish(name: str) -> None:
        device = manifests.device(name, base_url)
        redfish = device["spec"]["redfish"]
        if name not in existing:
            await client.create(_DEVICES, device)
        elif existing[name]["spec"].get("redfish", {}).get("url") != redfish["url"]:
            await client.patch(f"{_DEVICES}/{name}", {"spec": {"redfish": redfish}})

    described = manifests.PROFILE | {"spec": manifests.PROFILE["spec"] | (figures or {})}
    # Together, because the API server holds each create on a new CRD for two seconds.
    profile = _create(client, f"{manifests.GROUP}/powerprofiles", described)
    await asyncio.gather(profile, _for_each(names, publish))


async def _for_each(names: Collection[str], action: Callable[[str], Awaitable[None]]) -> None:
    for start in range(0, len(names), _PARALLEL_REQUESTS):
        await asyncio.gather(*map(action, islice(names, start, start + _PARALLEL_REQUESTS)))


async def _wait_for_crds(client: Client) -> None:
    # A CRD is served only some moments after Helm has created it.
    for _ in range(_CRD_WAIT_SECONDS * 5):
        served = (await _find(client, manifests.GROUP)).get("resources", ())
        if {"powerdevices", "powerprofiles"} <= {resource["name"] for resource in served}:
            return
        await asyncio.sleep(0.2)
    raise BadInputError("the cluster lacks Wattnap's CRDs; install the chart first")


async def _find(client: Client, path: str) -> Json:
    """Empty if it is not there."""
    try:
        return await client.get(path)
    except ApiError as error:
        if error.status != 404:
            raise
        return {}


async def _create(client: Client, path: str, manifest: Json) -> bool:
    """Create an object, and return False if it was there already."""
    try:
        await client.create(path, manifest)
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True
