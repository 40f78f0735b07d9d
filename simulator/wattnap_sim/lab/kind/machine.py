"""A machine whose power states follow a container."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from wattnap.errors import WattnapError
from wattnap.kube.types.objects import Node
from wattnap_sim.lab.hardware.machine import Entry, State
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.kind.container import Container
from wattnap_sim.lab.nodes.real import RealMachine

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2


@dataclass(frozen=True)
class WorkerSpec(MachineSpec):
    """The standard machine's draw, with the UUID that a worker's Node has."""

    system_uuid: str = ""

    @property
    def uuid(self) -> str:
        """The Node's system UUID, by which the operator knows that the BMC is this node's."""
        return self.system_uuid


class Worker(RealMachine):
    """Off while its container is stopped, whoever stopped it."""

    spec: WorkerSpec

    def __init__(self, spec: WorkerSpec, record: list[Entry], container: Container) -> None:
        super().__init__(spec, record)
        self._container = container
        self._commands: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._stopping: asyncio.Task[None] | None = None
        self._prepared = False

    async def prepare(self) -> None:
        """Read the container's state for the first time, and raise if its engine fails."""
        if not await self._is_running():
            self.state = State.OFF

    async def run(self) -> None:
        """Carry out the commands in their order, and look at the container in between."""
        try:
            while True:
                command: Callable[[], Awaitable[None]] = self._look
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        command = await self._commands.get()
                await self._attempt(command)
        finally:
            if self._stopping:
                self._stopping.cancel()

    def see_node(self, node: Node) -> None:
        """Follow the Node's boots, and its UUID, which a start may change."""
        self.spec = replace(self.spec, system_uuid=node.status.node_info.system_uuid)
        super().see_node(node)

    def power_on(self) -> None:
        """Start the container, if it is stopped."""
        if not self.powered and self.mains:
            self._commands.put_nowait(self._container.start)
            super().power_on()

    def shut_down(self, into: State = State.OFF) -> None:
        """Stop the container in an orderly way. It cannot suspend."""
        if into is State.OFF and self.powered:
            self._commands.put_nowait(self._begin_stop)
            super().shut_down()

    def cut_power(self) -> None:
        """Kill the container."""
        if self.powered:
            self._commands.put_nowait(self._container.kill)
            super().cut_power()

    async def _begin_stop(self) -> None:
        # Beside the other commands, so that a hard cut need not wait for it.
        if self._stopping is None or self._stopping.done():
            self._stopping = asyncio.create_task(self._attempt(self._container.stop))

    async def _look(self) -> None:
        running = await self._is_running()
        if running == self.powered or not self._commands.empty():
            return
        if running:
            super().power_on()
        else:
            self._enter(State.OFF)

    async def _is_running(self) -> bool:
        running = await self._container.is_running()
        if running and not self._prepared:
            await self._container.renew_boot_id_at_each_start()
            self._prepared = True
        return running

    async def _attempt(self, command: Callable[[], Awaitable[None]]) -> None:
        try:
            await command()
        except WattnapError as error:
            log.warning("%s", error)
