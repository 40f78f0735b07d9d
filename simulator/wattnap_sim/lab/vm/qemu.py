"""QEMU's command line for one guest, and its power button.

Paths are relative to the lab's private directory, since QEMU splits its options at commas and a
socket's path is short.
"""

import asyncio
import contextlib
import json
from pathlib import Path

from wattnap.kube.types.quantity import units
from wattnap_sim.lab.hardware.spec import MachineSpec
from wattnap_sim.lab.vm import host
from wattnap_sim.lab.vm.guest import Guest

_KERNEL_OPTIONS = (
    "console=ttyS0 quiet net.ifnames=0 mitigations=off systemd.mask=serial-getty@ttyS0.service "
    "systemd.mask=getty@tty1.service systemd.log_level=notice systemd.journald.forward_to_console=1"
)
# The least that NumPy runs on, with a source of entropy. Newer vector units are slow to emulate.
_EMULATED = ("-accel", "tcg,tb-size=512", "-cpu", "Westmere,+rdrand")
_NATIVE = ("-accel", "kvm", "-cpu", "host")


def command(spec: MachineSpec, guest: Guest, kubelet_port: int, disks: list[str]) -> list[str]:
    """Return the command that runs a guest until it powers off. `disks` are -drive options."""
    forward = f"tcp:127.0.0.1:{kubelet_port}-:{kubelet_port}"
    return [
        host.QEMU,
        *("-nodefaults", "-no-user-config", "-display", "none", "-machine", "q35"),
        *(_NATIVE if host.has_kvm() else _EMULATED),
        *("-smp", str(spec.cpus), "-m", f"{units(spec.memory) >> 20}M"),
        *("-name", spec.name, "-uuid", spec.uuid),
        *("-kernel", str(guest.kernel), "-initrd", str(guest.initramfs)),
        *("-append", _KERNEL_OPTIONS),
        *(word for disk in disks for word in ("-drive", f"if=virtio,{disk}")),
        *("-netdev", f"user,id=net,ipv6=off,hostfwd={forward}"),
        *("-device", f"virtio-net-pci,netdev=net,mac={spec.mac},romfile="),
        *("-chardev", f"file,id=console,append=on,path=../logs/console-{spec.name}.log"),
        *("-serial", "chardev:console"),
        *("-qmp", f"unix:{_monitor(spec)},server=on,wait=off"),
    ]


async def press_power_button(spec: MachineSpec) -> None:
    """Send the guest an ACPI power-button event. It is lost if QEMU is not up."""
    with contextlib.suppress(OSError, TimeoutError):
        async with asyncio.timeout(10):
            reader, writer = await asyncio.open_unix_connection(_monitor(spec))
            with contextlib.closing(writer):
                for name in ("qmp_capabilities", "system_powerdown"):
                    writer.write(json.dumps({"execute": name}).encode())
                    # A greeting and events come between the replies.
                    while (line := await reader.readline()) and "return" not in json.loads(line):
                        pass


def _monitor(spec: MachineSpec) -> Path:
    return Path(f"{spec.name}.qmp")
