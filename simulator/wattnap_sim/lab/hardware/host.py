"""A machine's ways in without a BMC: an SSH server, and a network card for Wake-on-LAN.

The SSH server runs nothing. It looks each command up in a table, and moves the simulated machine.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import asyncssh

from wattnap_sim.lab.hardware.machine import Machine, State

USERNAME = "wattnap"
_LOOPBACK = "127.0.0.1"
_UNIT = "wattnap-throttle.service"


class _Card(asyncio.DatagramProtocol):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def datagram_received(self, data: bytes, addr: object) -> None:
        machine = self._machine
        pattern = b"\xff" * 6 + bytes.fromhex(machine.spec.mac.replace(":", "")) * 16
        if pattern in data and not machine.faults.ignores_wake_on_lan:
            machine.power_on()


class _Sshd(asyncssh.SSHServer):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        # The port stays bound while the machine is down, or something else might take it.
        if self._machine.state is not State.RUNNING:
            conn.abort()


def _run(machine: Machine, command: str) -> tuple[int, str]:
    if command == "cat /proc/sys/kernel/random/boot_id":
        return 0, machine.boot_id
    if command == f"systemctl is-active {_UNIT}":
        return (0, "active") if machine.throttled else (3, "inactive")
    actions: dict[str, Callable[[], None]] = {
        "poweroff": machine.shut_down,
        "hibernate": lambda: machine.shut_down(State.HIBERNATED),
        "suspend": lambda: machine.shut_down(State.SUSPENDED),
        f"start {_UNIT}": lambda: machine.throttle(True),
        f"stop {_UNIT}": lambda: machine.throttle(False),
    }
    verb = command.removeprefix("sudo -n systemctl ")
    machine.note("ssh", verb)
    if verb == command or verb not in actions:
        return 1, ""
    if not machine.faults.ignores_shutdown:
        actions[verb]()
    return 0, ""


async def open_host(
    machine: Machine, client_key: asyncssh.SSHKey, stack: contextlib.AsyncExitStack
) -> dict[str, Any]:
    """Listen on loopback until the stack closes. Return a PowerDevice's `ssh` and `wakeOnLAN`."""

    def session(process: asyncssh.SSHServerProcess[str]) -> None:
        status, output = _run(machine, process.command or "")
        process.stdout.write(output + "\n")
        process.exit(status)

    host_key = asyncssh.generate_private_key("ssh-ed25519")
    sshd = await asyncssh.listen(
        _LOOPBACK,
        0,
        config=None,
        gss_host=None,
        server_factory=lambda: _Sshd(machine),
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys(
            client_key.export_public_key().decode()
        ),
        process_factory=session,
    )
    stack.callback(sshd.close)
    card, _ = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: _Card(machine), local_addr=(_LOOPBACK, 0)
    )
    stack.callback(card.close)
    pinned, port = host_key.export_public_key().decode().strip(), card.get_extra_info("sockname")[1]
    return {
        "ssh": {"host": _LOOPBACK, "port": sshd.get_port(), "hostKey": pinned},
        "wakeOnLAN": {"mac": machine.spec.mac, "host": _LOOPBACK, "port": port},
    }


class Hosts:
    """Opens each machine's servers when they are first asked for, since few labs need them."""

    def __init__(self, stack: contextlib.AsyncExitStack) -> None:
        asyncssh.set_log_level("WARNING")
        self._stack = stack
        self._key = asyncssh.generate_private_key("ssh-ed25519")
        self._open: dict[str, dict[str, Any]] = {}

    async def describe(self, machine: Machine) -> dict[str, Any]:
        """Return the machine's driver settings and SSH secret, opening its servers on first use."""
        name = machine.spec.name
        if name not in self._open:
            self._open[name] = await open_host(machine, self._key, self._stack)
        secret = {"username": USERNAME, "ssh-privatekey": self._key.export_private_key().decode()}
        return self._open[name] | {"secret": secret}
