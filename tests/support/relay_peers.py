"""Plugs behind a real Mosquitto, and a PDU that snmpsim serves. They are as in `power_peers`."""

import asyncio
import getpass
import json
import socket
import subprocess
import sys
from pathlib import Path

import aiomqtt
import psutil
from pysnmp.hlapi.v3arch import asyncio as snmp

from support.certificates import issue
from support.power_peers import LOOPBACK, PASSWORD, USERNAME, Base, free_port, program, until


def _listens(process, port):
    assert process.poll() is None, "the server ended; see the file `output`"
    return any(each.laddr.port == port for each in psutil.Process(process.pid).net_connections())


class Tasmota(Base):
    watts, dialect, topic, hears = 61, "Tasmota", "node", "cmnd/node/+"

    async def start(self):
        broker, port = program("mosquitto", "mosquitto"), free_port(socket.SOCK_STREAM)
        keys, users = issue(self.home / "keys"), self.home / "users"
        subprocess.run(["mosquitto_passwd", "-b", "-c", users, USERNAME, PASSWORD], check=True)
        (self.home / "conf").write_text(
            f"user {getpass.getuser()}\npassword_file {users}\nlistener {port} {LOOPBACK}\n"
            f"certfile {keys}/tls.crt\nkeyfile {keys}/tls.key\n"
        )
        process = self.spawn(broker, "-c", self.home / "conf")
        await until(lambda: _listens(process, port))
        self.on, self.present, self._commands = True, True, []
        self.secret["ca.crt"] = (keys / "ca.crt").read_text()
        self.client = await self.stack.enter_async_context(
            aiomqtt.Client(
                LOOPBACK,
                port,
                username=USERNAME,
                password=PASSWORD,
                tls_params=aiomqtt.TLSParameters(ca_certs=str(keys / "ca.crt")),
            )
        )
        await self.client.subscribe(self.hears)
        self.stack.callback(asyncio.create_task(self._serve()).cancel)
        plug = {"dialect": self.dialect, "topic": self.topic, "metered": True}
        self.spec = {"mqtt": plug | {"host": LOOPBACK, "port": port, "secretName": "s"}}

    async def _serve(self):
        async for message in self.client.messages:
            if self.present:
                verb = message.topic.value.rpartition("/")[2]
                topic, reply = self.answer(verb, message.payload.decode())
                await self.client.publish(topic, json.dumps(reply), retain=True)

    def obey(self, wish):
        if wish:
            self.on = wish == "ON"
            self._commands.append("on" if self.on else "cut")
        return "ON" if self.on else "OFF"

    def answer(self, verb, payload):
        if (verb, payload) == ("STATUS", "10"):
            return "stat/node/STATUS10", {"StatusSNS": {"ENERGY": {"Power": self.watts * self.on}}}
        if verb != "POWER1":
            return "stat/node/RESULT", {"Command": "Unknown"}
        return "stat/node/RESULT", {"POWER": self.obey(payload)}

    async def set_on(self, on):
        self.on = on

    async def commands(self):
        return self._commands


class Zigbee(Tasmota):
    dialect, topic, hears = "Zigbee2MQTT", "zigbee2mqtt/rack/node", "zigbee2mqtt/rack/node/+"

    def answer(self, verb, payload):
        state = self.obey(verb == "set" and json.loads(payload)["state"])
        return self.topic, {"state": state, "power": self.watts * self.on}


class Pdu(Base):
    """Its outlet is one writable integer, of which 1 is on and 2 is off."""

    watts = 61.5
    COMMAND, WATTS = "1.3.6.1.4.1.32473.1.1", "1.3.6.1.4.1.32473.1.2"

    async def start(self):
        self.port, data = free_port(socket.SOCK_DGRAM), self.home / "data"
        data.mkdir()
        # A file is named after its community, and `self` is V3's default context.
        (data / "self.snmprec").write_text(
            f"{self.COMMAND}|2:writecache|value=1\n{self.WATTS}|66|615\n"
        )
        (data / "private.snmprec").write_text(f"{self.COMMAND}|2:writecache|value=1\n")
        process = self.spawn(
            *("env", "SNMPSIM_ALLOW_ROOT=true"),
            Path(sys.executable).with_name("snmpsim-command-responder"),
            *(f"--cache-dir={self.home}", "--v3-engine-id=auto", f"--data-dir={data}"),
            *(f"--v3-user={USERNAME}", f"--v3-auth-key={PASSWORD}", "--v3-auth-proto=SHA"),
            *(f"--v3-priv-key={PASSWORD}", "--v3-priv-proto=AES"),
            f"--agent-udpv4-endpoint={LOOPBACK}:{self.port}",
        )
        await until(lambda: _listens(process, self.port))
        self.engine, self.on, self._commands = snmp.SnmpEngine(), True, []
        self.stack.callback(self.engine.close_dispatcher)
        self.secret |= {"authPassword": PASSWORD, "privPassword": PASSWORD, "community": "private"}
        outlet = {"commandOID": self.COMMAND, "onValue": 1, "offValue": 2}
        outlet |= {"wattsOID": self.WATTS, "wattsPerUnit": 0.1}
        self.spec = {"snmp": outlet | {"host": LOOPBACK, "port": self.port, "secretName": "s"}}
        await self.set_on(True)

    async def _send(self, command, value):
        failure, status, _, values = await command(
            self.engine,
            snmp.UsmUserData(
                USERNAME, PASSWORD, PASSWORD, snmp.USM_AUTH_HMAC96_SHA, snmp.USM_PRIV_CFB128_AES
            ),
            await snmp.UdpTransportTarget.create((LOOPBACK, self.port), timeout=5),
            snmp.ContextData(),
            snmp.ObjectType(snmp.ObjectIdentity(self.COMMAND), value),
        )
        assert not (failure or status)
        return int(values[0][1])

    async def set_on(self, on):
        self.on = on
        await self._send(snmp.set_cmd, snmp.Integer32(1 if on else 2))

    async def commands(self):
        if (on := await self._send(snmp.get_cmd, snmp.Null("")) == 1) != self.on:
            self.on = on
            self._commands.append("on" if on else "cut")
        return self._commands
