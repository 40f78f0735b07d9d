"""The virtual machines of a lab: their disks, their Nodes, and what the cluster says of them."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.rest import Client, Json
from wattnap_sim.lab.directory import LabDirectory, VirtualRequest
from wattnap_sim.lab.hardware.machine import Entry, State
from wattnap_sim.lab.hardware.spec import CONTROL_PLANE, MachineSpec, numbered
from wattnap_sim.lab.nodes import manifests
from wattnap_sim.lab.nodes.real import Follower
from wattnap_sim.lab.processes import free_port
from wattnap_sim.lab.vm import qemu
from wattnap_sim.lab.vm.guest import Guest
from wattnap_sim.lab.vm.images import lab_images
from wattnap_sim.lab.vm.machine import VirtualMachine
from wattnap_sim.lab.vm.seed import GUEST_ADDRESS, Membership, seed

MAX_GUESTS = 16
PROFILE_TIMES = {"bootTime": "1m", "shutdownTime": "15s"}
"""What the lab's PowerProfile expects of a guest."""

_NODES = "/api/v1/nodes"


def guest_spec(name: str) -> MachineSpec:
    """Return the lab's standard machine, at a size that a laptop can run several of."""
    return replace(MachineSpec(name), cpus=2, memory="2Gi")


def numbered_guests(count: int) -> list[MachineSpec]:
    """Return `count` standard guests, named node-01, node-02 and so on."""
    if not 0 <= count <= MAX_GUESTS:
        raise BadInputError(f"nodes: must be from 0 to {MAX_GUESTS} virtual machines, not {count}")
    return [guest_spec(spec.name) for spec in numbered(count)]


class VirtualFleet:
    """Boots the guests, and follows their Nodes and pods for the hardware's record."""

    def __init__(
        self,
        specs: Sequence[MachineSpec],
        request: VirtualRequest,
        directory: LabDirectory,
        client: Client,
        record: list[Entry],
    ) -> None:
        self.machines = {s.name: VirtualMachine(s, record, directory.processes) for s in specs}
        self._guest = Guest(Path(request.guest))
        self._image = request.image
        self._directory = directory
        self._client = client
        self._follower = Follower(client, self.machines)

    async def start(
        self, api_port: int, tokens: Mapping[str, str], tasks: asyncio.TaskGroup
    ) -> None:
        """Make each machine's disks and Node, and power it on."""
        self._follower.start(tasks)
        images, authority = lab_images(self._guest.busybox), self._directory.ca.read_bytes()
        for name, machine in self.machines.items():
            spec, port = machine.spec, free_port()
            member = Membership(name, spec.max_pods, tokens[name], authority, api_port, port)
            disks = await self._make_disks(name, seed(member, images))
            await self._client.create(_NODES, _node(spec))
            tasks.create_task(machine.run(qemu.command(spec, self._guest, port, disks)))

    def schedulable(self) -> bool:
        """Return whether every guest's Node takes pods, and raise if a guest has ended instead."""
        for name, machine in self.machines.items():
            if not machine.powered:
                ended = self._directory.processes.failure(f"console-{name}", f"{name} powered off")
                raise WattnapError(machine.crash or ended)
        nodes = self._follower.nodes.items
        return all(
            machine.state is State.RUNNING
            and not any(t.key.startswith("node.") for t in nodes[name].spec.taints)
            for name, machine in self.machines.items()
        )

    async def _make_disks(self, name: str, seed_tar: bytes) -> list[str]:
        private, processes = self._directory.private, self._directory.processes
        (private / f"{name}.seed").write_bytes(seed_tar)
        self._directory.processes.log(f"console-{name}").touch()
        overlay: list[str | Path] = ["qemu-img", "create", "-f", "qcow2", "-F", "raw"]
        overlay += ["-b", self._guest.disk, f"{name}.qcow2"]
        async with processes.run("qemu-img", overlay) as child:
            if await child.wait():
                raise WattnapError(processes.failure("qemu-img", f"cannot make {name}'s disk"))
        disks = [f"format=qcow2,file={name}.qcow2"]
        disks += [f"format=raw,readonly=on,file={name}.seed"]
        if name == CONTROL_PLANE:
            (private / "image.tar").symlink_to(self._image)
            disks += ["format=raw,readonly=on,file=image.tar"]
        return disks


def _node(spec: MachineSpec) -> Json:
    node = manifests.node(spec, simulator="")
    del node["metadata"]["annotations"]
    # For logs and exec the API server calls the external address, which QEMU forwards.
    addresses = {"InternalIP": GUEST_ADDRESS, "ExternalIP": "127.0.0.1", "Hostname": spec.name}
    listed = [{"type": kind, "address": address} for kind, address in addresses.items()]
    return node | {"status": {"addresses": listed}}
