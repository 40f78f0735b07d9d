"""A model of a server with its BMC and kubelet. It keeps the record by which a run is judged."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field

from wattnap.api.base.status import timestamp
from wattnap.core.model.profile import Power
from wattnap.drivers.base import TIMEOUT_SECONDS, DeclinedError, DriverError, Reading
from wattnap.kube.client.rest import ApiError
from wattnap_sim.faults.api_server import ApiServer
from wattnap_sim.faults.connection import Connection
from wattnap_sim.lab.hardware.machine import State
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.nodes import manifests

BOOT_SECONDS, SHUTDOWN_SECONDS = 15, 8
_NODE_GRACE_SECONDS = 40
_UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}


@dataclass
class Troubles:
    """The faults of a machine and its BMC. Times are by time.monotonic."""

    down_until: float = 0
    hangs_until: float = 0
    lies_until: float = 0
    lie: Power = Power.ON
    boots_from: float = 0
    next_commands: list[Callable[[], tuple[str, float]]] = field(default_factory=list)
    """One for each coming command. It is called then, and returns its fate and a delay."""
    next_shutdown: Callable[[], float] | None = None
    """It is called at the next request to shut down, and returns for how long that is put off."""


class Machine:
    """A server. `on_change` hears of each new state while the Node still tells of the old one."""

    def __init__(self, name: str, api: ApiServer, on_change: Callable[["Machine"], None]) -> None:
        self.name, self.state, self.troubles = name, State.RUNNING, Troubles()
        self._spec, self._api, self._on_change = MachineSpec(name), api, on_change
        self._changes, self._asked = 0, -1
        api.create("nodes", manifests.node(self._spec, "model"))
        self._report()

    def reading(self) -> Reading:
        """Return what the BMC says."""
        truth = Power.OFF if self.state is State.OFF else Power.ON
        lying = time.monotonic() < self.troubles.lies_until
        return Reading(self.troubles.lie if lying else truth, uuid=self._spec.uuid)

    def power_on(self) -> None:
        """Boot, if it is off."""
        if self.state is State.OFF:
            self._enter(State.BOOTING)
            self._after(BOOT_SECONDS, self._finish_boot)

    def shut_down(self) -> None:
        """Ask the operating system to shut down. One that puts this off hears no more requests."""
        if self.state is State.RUNNING and self._asked != self._changes:
            trap, self.troubles.next_shutdown = self.troubles.next_shutdown, None
            self._asked = self._changes
            self._after(trap() if trap else 0, self._begin_shutdown)

    def _begin_shutdown(self) -> None:
        self._enter(State.SHUTTING_DOWN)
        self._after(SHUTDOWN_SECONDS, self.cut_power)

    def cut_power(self) -> None:
        """Go off at once."""
        if self.state is not State.OFF:
            self._enter(State.OFF)
            asyncio.get_running_loop().call_later(_NODE_GRACE_SECONDS, self._miss, self._changes)

    def _finish_boot(self) -> None:
        if time.monotonic() < self.troubles.boots_from:
            self._after(self.troubles.boots_from - time.monotonic() + 0.1, self._finish_boot)
        else:
            self._enter(State.RUNNING)
            self._report()

    def _enter(self, state: State) -> None:
        self.state, self._changes = state, self._changes + 1
        self._on_change(self)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        """Do it later, unless the state has changed by then."""
        changes = self._changes
        asyncio.get_running_loop().call_later(
            seconds, lambda: action() if self._changes == changes else None
        )

    def _report(self) -> None:
        self._booted = self._changes
        status = manifests.node_status(self._spec, f"boot-{self._changes}", "v1", plugins_up=True)
        self._patch(status | {"conditions": self._ready("True")}, unreachable=False)

    def _miss(self, went_off: int) -> None:
        """Act as the node controller does when a kubelet has been silent."""
        if self._booted < went_off:
            self._patch({"conditions": self._ready("Unknown")}, unreachable=True)

    def _ready(self, status: str) -> list[dict[str, str | None]]:
        return [{"type": "Ready", "status": status, "lastTransitionTime": timestamp(time.time())}]

    def _patch(self, status: dict[str, object], *, unreachable: bool) -> None:
        had = self._api.get("nodes", self.name)["spec"].get("taints", ())
        taints = [each for each in had if each != _UNREACHABLE] + [_UNREACHABLE]
        if not unreachable:
            # The node controller also lifts the NoExecute taint, whoever has set it.
            taints = [each for each in had if each["key"] != _UNREACHABLE["key"]]
        self._api.patch("nodes", self.name, {"status": status, "spec": {"taints": taints}})


class Bmc:
    """The Driver through which an operator reaches a modelled machine."""

    def __init__(self, machine: Machine, connection: Connection) -> None:
        self._machine, self._connection = machine, connection

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the power state."""
        await self._reach()
        return self._machine.reading()

    async def power_on(self) -> None:
        """Start the machine."""
        await self._command(self._machine.power_on)

    async def power_off(self, *, hard: bool = False) -> None:
        """Shut the machine down, or cut its power."""
        await self._command(self._machine.cut_power if hard else self._machine.shut_down)

    async def close(self) -> None:
        """Do nothing."""

    async def _reach(self) -> None:
        troubles, began = self._machine.troubles, time.monotonic()
        hangs = began < troubles.hangs_until
        await asyncio.sleep(TIMEOUT_SECONDS if hangs else 0.05)
        # A frozen process finds that its time-out has passed.
        if began < troubles.down_until or hangs or time.monotonic() - began > TIMEOUT_SECONDS:
            raise DriverError("the BMC does not answer")

    async def _command(self, act: Callable[[], None]) -> None:
        await self._reach()
        traps = self._machine.troubles.next_commands
        fate, seconds = traps.pop(0)() if traps else ("", 0)
        if fate == "declined":
            raise DeclinedError("the BMC refused")

        def deliver() -> None:
            # In no process, so that no frozen or skewed clock applies.
            if fate != "lost":
                asyncio.get_running_loop().call_later(seconds, act, context=Context())

        try:
            await self._connection.write(deliver)
        except ApiError as error:
            raise DriverError(str(error)) from None
