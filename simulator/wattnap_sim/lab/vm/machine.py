"""A machine whose power states follow a QEMU process."""

import asyncio
import logging
from collections.abc import Sequence

from wattnap_sim.lab.hardware.machine import Entry, State
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.nodes.fleet import until
from wattnap_sim.lab.nodes.real import RealMachine
from wattnap_sim.lab.processes import Processes
from wattnap_sim.lab.vm import qemu

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.05


class VirtualMachine(RealMachine):
    """Booting from QEMU's start until its kubelet is Ready, and Off once QEMU has ended."""

    def __init__(self, spec: MachineSpec, record: list[Entry], processes: Processes) -> None:
        super().__init__(spec, record)
        self.crash = ""
        """Describes the last time that QEMU ended with an error."""
        self._processes = processes
        self._pressed = False

    async def run(self, command: Sequence[str]) -> None:
        """Run QEMU for as long as the machine has power, and again at each power-on."""
        while True:
            await until(lambda: self.powered)
            await self._run_once(command)

    def shut_down(self, into: State = State.OFF) -> None:
        """Press the power button, which a guest hears once logind runs. It cannot suspend."""
        if into is State.OFF and self.powered:
            self._pressed = True
            super().shut_down()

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
