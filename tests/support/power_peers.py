"""One machine behind each protocol, on loopback. None of them can switch anything real.

A peer has `driver()`, `set_on(on)` and `commands()`. Its commands are "on",
"shutdown" and "cut", and each takes effect at once.
"""

import asyncio
import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import asyncssh
import psutil
import pytest
from aiohttp import web

from support import redfish_peer
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.drivers.build import build

LOOPBACK = "127.0.0.1"
USERNAME, PASSWORD = "wattnap", "s3cret+pass&word"
UUID = "4c4c4544-0042-3010-8052-b4c04f4e3432"
BOOT_ID = "6f1c0e7a-52d4-4b0e-9d57-0c8a3f1b2e44"
MAC = "02:00:5E:10:00:01"


def program(name, package):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or pytest.skip(f"{name} is missing; it is in Debian's {package}")


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


class Base:
    watts = None
    api = None

    def __init__(self, stack, home=None):
        self.stack, self.home = stack, home
        self.secret = {"username": USERNAME, "password": PASSWORD}

    def driver(self, spec=None, **secret):
        spec = DeviceSpec.model_validate(spec or self.spec)
        driver = build(spec, {"s": self.secret | secret}, self.api)
        self.stack.push_async_callback(driver.close)
        return driver

    def spawn(self, *command):
        with (self.home / "output").open("a") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def script(self, name, text):
        path = self.home / name
        path.write_text(f"#!/bin/sh\ncd '{self.home}' || exit 1\n{text}")
        path.chmod(0o755)
        return path

    def lines(self, name):
        path = self.home / name
        return path.read_text().splitlines() if path.exists() else []


class Redfish(Base):
    watts = 120

    async def start(self):
        self.bmc = await self.stack.enter_async_context(redfish_peer.Peer())
        self.bmc.quirks["POST", redfish_peer.RESET] = self._reset
        self.secret = {"username": redfish_peer.USERNAME, "password": redfish_peer.PASSWORD}
        self.spec = {"redfish": {"url": self.bmc.url, "secretName": "s"}}

    async def _reset(self, request):
        self.bmc.resets.append(kind := (await request.json())["ResetType"])
        await self.set_on(kind == "On")
        return web.Response(status=204)

    async def set_on(self, on):
        self.bmc.system["PowerState"] = "On" if on else "Off"

    async def commands(self):
        names = {"On": "on", "GracefulShutdown": "shutdown", "ForceOff": "cut"}
        return [names[reset] for reset in self.bmc.resets]


class Ipmi(Base):
    """OpenIPMI's ipmi_sim. Its chassis is a file."""

    watts = 168

    async def start(self):
        simulator, port = program("ipmi_sim", "openipmi"), free_port(socket.SOCK_DGRAM)
        await self.set_on(True)
        chassis = self.script(
            "chassis",
            """case "$*" in
            *"get power") echo "power:$(cat power)";;
            *"set power 1") echo 1 > power; echo on >> commands;;
            *"set power 0") echo 0 > power; echo cut >> commands;;
            *"set shutdown 1") echo 0 > power; echo shutdown >> commands;;
            esac""",
        )
        (self.home / "lan.conf").write_text(f"""name "bmc"
            set_working_mc 0x20
            startlan 1
            addr {LOOPBACK} {port}
            priv_limit admin
            allowed_auths_operator md5
            guid {uuid.UUID(UUID).bytes_le.hex()}
            endlan
            chassis_control "{chassis} 0x20"
            user 2 true "{USERNAME}" "{PASSWORD}" operator 8 md5
            \n""")
        setup = ["mc_setbmc 0x20", "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02"]
        setup += [f"mc_set_guid 0x20 {uuid.UUID(UUID).bytes_le.hex()}"]
        setup += _sensor(1, "PS1 Input Power", unit=6, value=90)
        setup += _sensor(2, "Pwr Consumption", unit=6, value=84, factor=2)
        setup += _sensor(3, "CPU1 Temp", unit=1, value=55)
        setup += _sensor(4, "Inlet Temp", unit=1, value=23)
        (self.home / "bmc.emu").write_text("\n".join([*setup, "mc_enable 0x20", ""]))
        home = self.home
        self.process = self.spawn(
            simulator, "-n", "-c", home / "lan.conf", "-f", home / "bmc.emu", "-s", home
        )
        await until(lambda: _bound(self.process))
        self.spec = {"ipmi": {"host": LOOPBACK, "port": port, "secretName": "s"}}

    async def set_on(self, on):
        (self.home / "power").write_text(f"{on:d}\n")

    async def commands(self):
        return self.lines("commands")


def _bound(process):
    return psutil.Process(process.pid).net_connections()


def _sensor(number, name, *, unit, value, factor=1):
    """A full sensor record, as in table 43-1 of IPMI 2.0."""
    kind = 1 if unit == 1 else 3
    body = [0x20, 0, number, 7, 1, 0x7F, 0x68, kind, 1, *[0] * 7, unit, 0, 0, factor, *[0] * 9]
    body += [0xFF, *[0] * 12, 0xC0 | len(name), *name.encode()]
    record = " ".join(map(hex, [number, 0, 0x51, 1, len(body), *body]))
    none = "0" * 15
    return [
        f"sensor_add 0x20 0 {number} {kind} 1",
        f"sensor_set_event_support 0x20 0 {number} enable scanning per-state" + f" {none}" * 4,
        f"sensor_set_value 0x20 0 {number} {value} 0",
        f"main_sdr_add 0x20 {record}",
    ]


class SshAndWakeOnLan(Base, asyncio.DatagramProtocol):
    """OpenSSH's sshd, whose ForceCommand writes down what was asked for and runs none of it.

    The machine is off while sshd is stopped.
    """

    async def start(self):
        self._sshd, self._port = program("sshd", "openssh-server"), free_port(socket.SOCK_STREAM)
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Its service would have made it.
        host_key, key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        host_key.write_private_key(self.home / "host_key")
        (self.home / "host_key").chmod(0o600)
        key.write_public_key(self.home / "authorized")
        recorder = self.script(
            "recorder",
            f"""printf '%s\\n' "$SSH_ORIGINAL_COMMAND" >> asked
            echo {BOOT_ID}; exit "$(cat status 2>/dev/null || echo 0)" """,
        )
        (self.home / "sshd_config").write_text(f"""ListenAddress {LOOPBACK}:{self._port}
            HostKey {self.home}/host_key
            AuthorizedKeysFile {self.home}/authorized
            ForceCommand {recorder}
            SetEnv HOME={self.home}
            AuthenticationMethods publickey
            DisableForwarding yes
            PermitUserRC no
            PidFile none
            StrictModes no
            """)
        self._process, self.packets, self._commands, self._seen = None, [], [], 0
        await self.set_on(True)
        listener, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, local_addr=(LOOPBACK, 0)
        )
        self.stack.callback(listener.close)
        self.secret = {
            "username": getpass.getuser(),
            "ssh-privatekey": key.export_private_key().decode(),
        }
        pinned, port = host_key.export_public_key().decode(), listener.get_extra_info("sockname")[1]
        self.spec = {
            "ssh": {"host": LOOPBACK, "port": self._port, "hostKey": pinned, "secretName": "s"},
            "wakeOnLAN": {"mac": MAC, "host": LOOPBACK, "port": port},
        }

    def datagram_received(self, data, _address):
        self.packets.append(data)

    async def set_on(self, on):
        if on and not self._process:
            self._process = self.spawn(self._sshd, "-D", "-e", "-f", self.home / "sshd_config")
            await until(lambda: _bound(self._process))
        elif self._process and not on:
            self._process.kill()
            self._process.wait()
            self._process = None

    async def commands(self):
        """The machine acts on what it has been sent when it is asked about it."""
        await asyncio.sleep(0.05)
        packets, self.packets = self.packets, []
        if b"\xff" * 6 + bytes([2, 0, 0x5E, 0x10, 0, 1]) * 16 in packets and not self._process:
            self._commands.append("on")
            await self.set_on(True)
        asked, self._seen = self.lines("asked")[self._seen :], len(self.lines("asked"))
        if shutdowns := asked.count("sudo -n systemctl poweroff"):
            self._commands += ["shutdown"] * shutdowns
            await self.set_on(False)
        return self._commands


class Plug(Base):
    """An outlet that speaks a plain PDU's dialect, Shelly's and Tasmota's."""

    watts = 61.5

    async def start(self):
        self.on, self.requests, self._commands, self.quirk = True, [], [], None
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True))
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, 0).start()
        self.url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        outlet = f"{self.url}/outlet/4"
        urls = {"powerOnURL": f"{outlet}/on", "powerOffURL": f"{outlet}/off", "statusURL": outlet}
        self.spec = {"http": urls | {"statePath": "state", "wattsPath": "watts", "secretName": "s"}}

    async def _handle(self, request):
        self.requests.append((request, await request.text()))
        if self.quirk and (reply := await self.quirk(request)) is not None:
            return reply
        command = request.query.get("cmnd", "")
        wish = request.query.get("on") or command.rpartition(" ")[2] or request.url.name
        if wish.lower() in ("on", "true", "off", "false"):
            self.on = wish.lower() in ("on", "true")
            self._commands.append("on" if self.on else "cut")
        word, watts = "on" if self.on else "off", self.watts * self.on
        if command == "Status 10":
            return web.json_response({"StatusSNS": {"ENERGY": {"Power": watts}}})
        if command:
            return web.json_response({"POWER": word.upper()})
        if request.path.startswith("/rpc/"):
            return web.json_response({"id": 0, "output": self.on, "apower": watts})
        return web.json_response({"state": word, "watts": watts})

    async def refuse(self, request):
        return web.Response(status=401, text=f"{request.url} {request.headers}")

    async def set_on(self, on):
        self.on = on

    async def commands(self):
        return self._commands


@contextlib.asynccontextmanager
async def started(kind, home, *args):
    async with contextlib.AsyncExitStack() as stack:
        home.mkdir(exist_ok=True)
        peer = kind(stack, home)
        await peer.start(*args)
        yield peer
