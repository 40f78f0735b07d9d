"""Stands in for an operator that is down: wakes its machines, and hands each node back as it
returns. It stores that in the device's status, so an operator that starts later agrees."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable

import msgspec
from msgspec.structs import replace

from wattnap.admin.direct_wake import DirectWake, Machine
from wattnap.api.base.model import Kind
from wattnap.api.base.status import store_state
from wattnap.api.convert import to_profile
from wattnap.api.v1alpha1.device import DEVICE, DeviceSpec
from wattnap.api.v1alpha1.profile import PROFILE, ProfileSpec
from wattnap.controllers.state.device import FINALIZER, first_state
from wattnap.controllers.state.inventory import parse
from wattnap.controllers.state.secrets import Secrets
from wattnap.core.lifecycle.equipment import ASSUMED_EQUIPMENT
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import LONG_AGO, RUNNING, DeviceState, Phase
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.core.reasons import Why
from wattnap.drivers.hosts import AllowedHosts
from wattnap.kube.client.node_marks import CLOSED, HOLD, NODES, has_taint, marks_patch
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.client.watch import Watch, list_all
from wattnap.kube.types.objects import Custom, Node

_CONFLICTS = 10


def profile_for(spec: DeviceSpec, declared: object) -> Profile:
    """Return the declared power profile, or else the one assumed for a node or for equipment."""
    if isinstance(declared, ProfileSpec):
        return to_profile(declared)
    return ASSUMED_PROFILE if spec.node_name else ASSUMED_EQUIPMENT


class Takeover:
    """Makes the operator's writes to Nodes and PowerDevices while no operator runs."""

    def __init__(self, client: Client, namespace: str, hosts: Iterable[str]) -> None:
        self.machines: dict[str, Machine] = {}
        self.unreadable: dict[str, str] = {}
        """The devices that are down and whose specs this release cannot read, with the cause."""
        self.abandoned: set[str] = set()
        """The devices that are being deleted, and whose Node has been deleted too."""
        self._client = client
        self._watch = Watch(client, NODES, Node, lambda *_: None)
        self.nodes = self._watch.items
        secrets = Secrets(client, namespace)
        self._direct_wake = DirectWake(
            secrets, AllowedHosts(hosts), client, self.nodes, self._hand_back
        )

    async def read(self) -> None:
        """Read the Nodes, PowerProfiles and PowerDevices into `machines`."""
        await self._watch.read_once()
        declared = await self.resources(PROFILE)
        profiles = {each.metadata.name: parse(ProfileSpec, each.spec) for each in declared}
        for device in await self.resources(DEVICE):
            name, spec = device.metadata.name, parse(DeviceSpec, device.spec)
            node = device.spec.get("nodeName", "")
            state = first_state(device, self.nodes.get(node), time.time())
            if device.metadata.deletion_timestamp and node and node not in self.nodes:
                self.abandoned.add(name)
            if not isinstance(spec, Why):
                profile = profile_for(spec, profiles.get(spec.profile or ""))
                self.machines[name] = Machine(name, spec, profile, state)
            elif state.fenced:
                self.unreadable[name] = spec.message

    async def resources(self, kind: Kind) -> list[Custom]:
        """List the resources of a kind. There are none if its CRD has been deleted."""
        try:
            return (await list_all(self._client, kind.path(), Custom))[0]
        except ApiError as error:
            if error.status != 404:
                raise
            return []

    async def hold(self, machines: Iterable[Machine], reason: str) -> None:
        """Put a hold on the machines' Nodes, so that an operator that returns keeps them awake."""
        patch = {"metadata": {"annotations": {HOLD: reason}}}
        names = {each.spec.node_name for each in machines} & self.nodes.keys()
        await asyncio.gather(*(self._client.patch(f"{NODES}/{name}", patch) for name in names))

    async def reopen(self) -> None:
        """Lift the taint that an unfinished move of pods left on nodes that are running."""

        def change(node: Node) -> Json | None:
            return marks_patch(node, DeviceState()) if has_taint(node, CLOSED) else None

        closed = [name for name, node in self.nodes.items() if has_taint(node, CLOSED)]
        await asyncio.gather(*(self.edit_node(name, change) for name in closed))

    async def wake(self, names: Collection[str], seconds: float) -> list[Machine]:
        """Power on the named devices within a time limit, and return them with their outcomes."""
        chosen = {name: self.machines[name] for name in names}
        watching = asyncio.create_task(self._watch.run())
        try:
            await self._direct_wake.run(chosen, seconds)
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)
        return list(chosen.values())

    async def _hand_back(self, machine: Machine) -> None:
        if machine.state.phase is not Phase.AWAKE:
            status = store_state(_awake(machine.state, time.time()), RUNNING)
            path = f"{DEVICE.path(machine.name)}/status"
            await _despite_conflicts(lambda: self._client.patch(path, {"status": status}))
        if machine.spec.node_name in self.nodes:
            await self.edit_node(
                machine.spec.node_name or "", lambda n: marks_patch(n, DeviceState())
            )
        await self.drop_finalizer(machine.name)

    async def edit_node(self, name: str, change: Callable[[Node], Json | None]) -> None:
        """Patch a Node with what `change` returns for its newest version, retrying on conflicts."""

        async def attempt() -> None:
            node = msgspec.convert(await self._client.get(f"{NODES}/{name}"), Node)
            if patch := change(node):
                await self._client.patch(f"{NODES}/{name}", patch)

        await _despite_conflicts(attempt)

    async def drop_finalizer(self, name: str) -> None:
        """Remove Wattnap's finalizer from a PowerDevice, retrying on conflicts."""

        async def attempt() -> None:
            meta = (await self._client.get(DEVICE.path(name)))["metadata"]
            if FINALIZER in meta.get("finalizers", ()):
                others = [each for each in meta["finalizers"] if each != FINALIZER]
                patch = {"resourceVersion": meta["resourceVersion"], "finalizers": others}
                await self._client.patch(DEVICE.path(name), {"metadata": patch})

        await _despite_conflicts(attempt)


def _awake(state: DeviceState, now: float) -> DeviceState:
    return replace(
        state,
        phase=Phase.AWAKE,
        since=now,
        woke_at=now,
        attempts=0,
        commanded_at=LONG_AGO,
        retry_at=LONG_AGO,
        boot_id=None,
        pending=None,
        draining=frozenset(),
        depth=Depth.POWER_OFF,
        test=None if state.in_test else state.test,
    )


async def _despite_conflicts(attempt: Callable[[], Awaitable[object]]) -> None:
    """Run a write, and retry it after a conflict.

    A node that has just come back is being edited by the node controller too.
    """
    for left in reversed(range(_CONFLICTS)):
        try:
            await attempt()
            return
        except ApiError as error:
            if error.status == 404:
                return
            if error.status != 409 or not left:
                raise
