"""A machine whose power states follow a QEMU process. Its watts are still the spec's."""

import asyncio
import logging
from collections.abc import Sequence

from wattnap.errors import BadInputError
from wattnap_sim.lab.hardware.machine import Entry, Machine, State
from wattnap_sim.lab.hardware.spec import Faults, MachineSpec
from wattnap_sim.lab.nodes.fleet import until
from wattnap_sim.lab.processes import Processes
from wattnap_sim.lab.vm import qemu

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.05
_BMC_FAULTS = frozenset(
    {
        "bmc_delay_seconds",
        "bmc_down",
        "bmc_hangs",
        "ignores_shutdown",
        "ignores_wake_on_lan",
        "meter_watts",
        "no_graceful_shutdown",
        "no_uuid",
        "reported_power",
        "reported_uuid",
        "session_limit",
    }
)


class VirtualMachine(Machine):
    """Booting from QEMU's start until its kubelet is Ready, and Off once QEMU has ended."""

    def __init__(self, spec: MachineSpec, record: list[Entry], processes: Processes) -> None:
        super().__init__(spec, record)
        self.state = State.BOOTING
        self.crash = ""
        """Describes the last time that QEMU ended with an error."""
        self._processes = processes
        self._pressed = False
        self._known_boot = ""

    async def run(self, command: Sequence[str]) -> None:
        """Run QEMU for as long as the machine has power, and again at each power-on."""
        while True:
            await until(lambda: self.powered)
            await self._run_once(command)

    def see_ready(self, boot_id: str) -> None:
        """Take note that the Node is Ready, which ends the boot unless it is an earlier boot's."""
        if boot_id != self._known_boot:
            self.boot_id = self._known_boot = boot_id
            if self.state is State.BOOTING:
                self._enter(State.RUNNING)

    def shut_down(self, into: State = State.OFF) -> None:
        """Press the power button, which a guest hears once logind runs. It cannot suspend."""
        if into is State.OFF and self.powered:
            self._pressed = True
            super().shut_down()

    def set_faults(self, faults: Faults) -> None:
        """Replace the BMC's faults, and refuse those that only a simulated machine can have."""
        for name in faults.__struct_fields__:
            if name not in _BMC_FAULTS and getattr(faults, name) != getattr(Faults(), name):
                raise BadInputError(f"{name}: a virtual machine takes only the faults of its BMC")
        super().set_faults(faults)

    def _schedule(self) -> None:
        """Set no timer, since the guest takes the time that it takes."""

    async def _run_once(self, command: Sequence[str]) -> None:
        name, boots = f"qemu-{self.spec.name}", self.boots
        self._pressed = False
        async with self._processes.run(name, command, role="qemu") as child:
            while child.returncode is None:
                if not self.powered or self.boots != boots:
                    return  # The power was cut. Leaving the block kills QEMU.
                if self._pressed:
                    self._pressed = False
                    await qemu.press_power_button(self.spec)
                await asyncio.sleep(_LOOK_SECONDS)
        if not self.powered or self.boots != boots:
            return
        if child.returncode:
            self.crash = self._processes.failure(name, f"QEMU ended with status {child.returncode}")
            log.error("%s", self.crash)
            self.cut_power()
        else:
            self._enter(State.OFF)
