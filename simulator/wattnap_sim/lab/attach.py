"""Runs the simulated machines against a cluster that exists already, such as kind.

A restart keeps each machine's UUID, boot ID and power. Faults, counters and the record are lost.
"""

import asyncio
import contextlib
import re
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass

from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.types.objects import Node
from wattnap_sim.lab.hardware.machine import State
from wattnap_sim.lab.hardware.server import serve
from wattnap_sim.lab.hardware.spec import MachineSpec, check_machines
from wattnap_sim.lab.nodes import inventory
from wattnap_sim.lab.nodes.fleet import LabFleet, until
from wattnap_sim.lab.nodes.kubelet import KubeletContext
from wattnap_sim.lab.nodes.workload import simulate

_POWERED = "lab.wattnap.io/powered"
_SAVE_SECONDS = 0.2


@dataclass(frozen=True)
class AttachOptions:
    """The machines that `lab attach` adds, and the address on which their BMCs listen."""

    machines: Sequence[MachineSpec]
    namespace: str
    host: str
    port: int
    advertise_url: str | None

    def __post_init__(self) -> None:
        check_machines(self.machines)
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", self.namespace):
            raise BadInputError(f"--namespace: {self.namespace!r} is not a namespace's name")
        if self.advertise_url is None:
            if self.host in ("", "0.0.0.0", "::"):
                raise BadInputError("--advertise-url is needed when --host is every address")
        elif not re.fullmatch(r"http://[-\w.:\[\]]+/?", self.advertise_url):
            raise BadInputError(f"--advertise-url: {self.advertise_url!r} is not http://HOST:PORT")

    def url(self, port: int) -> str:
        """Return the base URL of the BMCs, which listen on that port."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (self.advertise_url or f"http://{host}:{port}").rstrip("/")


async def attach(client: Client, wanted: AttachOptions, on_ready: Callable[[str], None]) -> None:
    """Add the machines to the cluster and run them until SIGTERM or SIGINT.

    `on_ready` gets the base URL of the BMCs.
    """
    await until_signalled(_run(client, wanted, on_ready))


async def until_signalled(work: Coroutine[None, None, None]) -> None:
    """Run the work until SIGTERM or SIGINT, and raise its first error plainly."""
    running = asyncio.create_task(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        await running
    except asyncio.CancelledError:
        return
    except ExceptionGroup as group:
        if isinstance(group.exceptions[0], WattnapError):
            raise group.exceptions[0] from None
        raise


async def _run(client: Client, wanted: AttachOptions, on_ready: Callable[[str], None]) -> None:
    version = (await client.get("/version"))["gitVersion"]
    async with asyncio.TaskGroup() as tasks:
        cluster = KubeletContext(
            client, version, f"attach.{wanted.namespace}", simulate, tasks.create_task
        )
        fleet = LabFleet(wanted.machines, cluster)
        # Every refusal comes before the first write.
        nodes = await fleet.existing_nodes()
        await inventory.existing_devices(client, fleet.machines)
        credentials = await inventory.ensure_credentials(client, wanted.namespace)
        _restore(fleet, nodes)

        ready = asyncio.Event()
        address = (wanted.host, wanted.port)
        async with serve(fleet.machines, fleet.record, credentials, address, ready.is_set) as port:
            url = wanted.url(port)
            await fleet.start()
            await inventory.publish_devices(client, fleet.machines, url)
            await until(fleet.registered)
            ready.set()
            on_ready(url)
            await _save_power(client, fleet)


def _restore(fleet: LabFleet, nodes: Mapping[str, Node]) -> None:
    for name, node in nodes.items():
        machine = fleet.machines[name]
        machine.boot_id = node.status.node_info.boot_id or machine.boot_id
        if node.metadata.annotations.get(_POWERED) == "false":
            machine.state = State.OFF


async def _save_power(client: Client, fleet: LabFleet) -> None:
    """Note on each Node whether its machine is off, or a restart would boot the sleepers."""
    while True:
        for name, machine in fleet.machines.items():
            node = fleet.node(name)
            note = None if machine.state in (State.BOOTING, State.RUNNING) else "false"
            if node and node.metadata.annotations.get(_POWERED) != note:
                metadata = {"uid": node.metadata.uid, "annotations": {_POWERED: note}}
                with contextlib.suppress(ApiError):
                    await client.patch(f"/api/v1/nodes/{name}", {"metadata": metadata})
        await asyncio.sleep(_SAVE_SECONDS)
