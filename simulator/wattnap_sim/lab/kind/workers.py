"""Finds a kind cluster's workers, and serves a BMC and a PowerDevice for each."""

import asyncio
import math
import re
from collections.abc import Callable

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.types.quantity import units
from wattnap_sim.lab.attach import AttachOptions
from wattnap_sim.lab.hardware.machine import Entry
from wattnap_sim.lab.hardware.server import serve
from wattnap_sim.lab.kind.container import ENGINES, Container
from wattnap_sim.lab.kind.machine import Worker, WorkerSpec
from wattnap_sim.lab.nodes import inventory
from wattnap_sim.lab.nodes.fleet import until
from wattnap_sim.lab.nodes.manifests import CONTROL_PLANE_ROLE, LAB_LABEL
from wattnap_sim.lab.nodes.real import Follower

# kind://ENGINE/CLUSTER/CONTAINER. The engine is run as a program, so only known ones match.
_PROVIDER_ID = re.compile(rf"kind://({'|'.join(ENGINES)})/[^/]+/([a-z0-9][-.a-z0-9]*)")
_PROFILE_TIMES = {"bootTime": "30s", "shutdownTime": "10s"}


async def switch_workers(
    client: Client, wanted: AttachOptions, on_ready: Callable[[str, int], None]
) -> None:
    """Make the workers the lab's machines, until cancelled.

    `on_ready` gets the base URL of the BMCs, and the number of workers.
    """
    record: list[Entry] = []
    nodes = (await client.get("/api/v1/nodes"))["items"]
    workers = {each.spec.name: each for node in nodes if (each := _worker(node, record))}
    if not workers:
        raise BadInputError(
            "--machines kind: the cluster has no worker of kind's; "
            "add `role: worker` nodes to its configuration"
        )
    await inventory.existing_devices(client, workers)
    credentials = await inventory.ensure_credentials(client, wanted.namespace)
    for name, worker in workers.items():
        await worker.prepare()
        await client.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": {LAB_LABEL: "true"}}})

    follower, ready = Follower(client, workers), asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        follower.start(tasks)
        await until(lambda: follower.nodes.synced)
        for worker in workers.values():
            tasks.create_task(worker.run())
        address = (wanted.host, wanted.port)
        async with serve(workers, record, credentials, address, ready.is_set) as port:
            await inventory.publish_devices(client, workers, wanted.url(port), _PROFILE_TIMES)
            ready.set()
            on_ready(wanted.url(port), len(workers))
            await asyncio.Future()


def _worker(node: Json, record: list[Entry]) -> Worker | None:
    name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
    found = _PROVIDER_ID.fullmatch(node["spec"].get("providerID", ""))
    # kind names a Node after its container. No other container is ever touched.
    if not found or found[2] != name or CONTROL_PLANE_ROLE in labels:
        return None
    cpus = math.ceil(units(node["status"].get("capacity", {}).get("cpu", "1"), 1000) / 1000)
    return Worker(WorkerSpec(name, cpus=max(cpus, 1)), record, Container(found[1], name))
