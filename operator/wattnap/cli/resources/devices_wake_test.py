"""Asks the operator for a wake test, and waits for the result. The operator does all the work."""

import asyncio
import time

from pydantic import ValidationError

from wattnap.api.base.status import timestamp
from wattnap.api.v1alpha1.device import DEVICE, DeviceSpec
from wattnap.api.v1alpha1.wake_test import CONFIRMED, REQUEST, digest
from wattnap.cli.cluster import nodes_by_name, require_nodes, resources
from wattnap.cli.output import stderr
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.types.objects import Custom

_ACTIVE = ("Pending", "Running")
_PICK_UP_SECONDS = 60


async def run_test(client: Client, node: str, confirm: bool, wait_seconds: float) -> Json:
    """Request a wake test of the node, wait for it to end, and return its result."""
    nodes = await nodes_by_name(client)
    require_nodes([node], nodes)
    device, spec = await _device_of(client, node)
    if device.status.get("test", {}).get("result") in _ACTIVE:
        raise WattnapError(f"{node} is being tested already; see `wattnap explain {node}`")
    address = digest(spec.switches, nodes[node].status.node_info.system_uuid)
    request = timestamp(time.time())
    stderr.print(f"{node}: {spec.switches}", soft_wrap=True)

    async def annotate(asked: str | None, confirmed: str | None) -> None:
        annotations = {REQUEST: asked, CONFIRMED: confirmed}
        await client.patch(f"{NODES}/{node}", {"metadata": {"annotations": annotations}})

    await annotate(request, address if confirm else None)
    try:
        test = await _result(client, device.metadata.name, request, wait_seconds)
    finally:
        # This withdraws a test that has not begun. One that has goes on, to bring the node back.
        await annotate(None, None)
    figures = {key: test.get(key) for key in ("result", "shutdownSeconds", "bootSeconds")}
    names = {"node": node, "device": device.metadata.name, "switches": spec.switches}
    return names | figures | {"message": test.get("message", "")}


async def run_all_tests(client: Client, wait_seconds: float) -> list[Json]:
    """Test the nodes in turn. Stop at a test that fails or lasts, since its node may be off."""
    named = {device.spec.get("nodeName", "") for device in await resources(client, DEVICE)}
    if not (nodes := sorted(named.intersection(await nodes_by_name(client)))):
        raise BadInputError("no PowerDevice names a node of this cluster")
    results: list[Json] = []
    for node in nodes:
        results.append(await run_test(client, node, False, wait_seconds))
        if results[-1]["result"] not in ("Passed", "Abandoned"):
            stderr.print(f"Stopped. Nodes not tested: {len(nodes) - len(results)}")
            break
    return results


async def _device_of(client: Client, node: str) -> tuple[Custom, DeviceSpec]:
    devices = [d for d in await resources(client, DEVICE) if d.spec.get("nodeName") == node]
    if len(devices) != 1:
        raise BadInputError(f"{len(devices) or 'no'} PowerDevices name the node {node!r}")
    try:
        return devices[0], DeviceSpec.model_validate(devices[0].spec)
    except ValidationError:
        raise WattnapError(
            "this wattnap cannot read the device; use the operator's release"
        ) from None


async def _result(client: Client, device: str, request: str | None, wait_seconds: float) -> Json:
    began, phase = time.monotonic(), None
    while True:
        status = (await client.get(DEVICE.path(device))).get("status", {})
        test: Json = status.get("test", {})
        waited = time.monotonic() - began
        if test.get("request") != request:
            if waited > min(wait_seconds, _PICK_UP_SECONDS):
                raise WattnapError("the operator did not take the request up; is it running?")
        elif test["result"] not in _ACTIVE or waited > wait_seconds:
            return test
        elif test["result"] == "Running" and status["phase"] != phase:
            phase = status["phase"]
            stderr.print(f"{waited:4.0f}s {phase}")
        await asyncio.sleep(0.5)
