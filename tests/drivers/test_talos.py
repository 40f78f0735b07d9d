"""Talos' API as imitated on gRPC's own server, which shares no code with the driver's client."""

import asyncio
import socket
import ssl
import subprocess

import grpc
import pytest

from support.certificates import issue
from support.power_peers import BOOT_ID, LOOPBACK, MAC, Base, free_port, program, started
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DeclinedError, DriverError


def files(folder):
    return {name: (folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")}


def device(port):
    talos = {"host": LOOPBACK, "port": port, "secretName": "s"}
    return {"talos": talos, "wakeOnLAN": {"mac": MAC, "host": LOOPBACK}}


class Talos(Base):
    async def start(self):
        self.secret, self.calls = files(issue(self.home)), []
        self.allowed = {"Version", "Shutdown"}
        ca, certificate, key = (text.encode() for text in self.secret.values())
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(self._method(name))
            for name in ("Version", "Shutdown", "Read")
        }
        service = grpc.method_handlers_generic_handler("machine.MachineService", handlers)
        self.server = grpc.aio.server(handlers=[service])
        tls = grpc.ssl_server_credentials([(key, certificate)], ca, require_client_auth=True)
        self.spec = device(self.server.add_secure_port(f"{LOOPBACK}:0", tls))
        await self.server.start()
        self.stack.push_async_callback(self.server.stop, None)

    def _method(self, name):
        async def handle(request, context):
            if name not in self.allowed:
                await context.abort(grpc.StatusCode.PERMISSION_DENIED)
            self.calls.append((name, request))
            return b"\x12\x25" + BOOT_ID.encode() + b"\n" if name == "Read" else b""

        return handle


@pytest.fixture
async def talos(tmp_path):
    async with started(Talos, tmp_path) as peer:
        yield peer


async def test_an_operator_shuts_down_without_a_second_drain_and_never_cuts(talos):
    driver = talos.driver()
    reading = await driver.read()
    assert (reading.power, reading.boot_id) == (Power.ON, None)
    with pytest.raises(DeclinedError):
        await driver.power_off(hard=True)
    await driver.power_off()
    assert talos.calls == [("Version", b""), ("Shutdown", b"\x08\x01")]


async def test_an_admin_also_reads_the_boot_id(talos):
    talos.allowed.add("Read")
    assert (await talos.driver().read()).boot_id == BOOT_ID
    assert talos.calls == [("Read", b"\x0a\x1f/proc/sys/kernel/random/boot_id")]


async def test_a_readers_shutdown_is_declined(talos):
    talos.allowed = {"Version"}
    with pytest.raises(DeclinedError, match="role"):
        await talos.driver().power_off()


async def test_a_machine_that_does_not_answer_is_silent(talos):
    await talos.server.stop(None)
    reading = await talos.driver().read()
    assert (reading.power, reading.silent) == (Power.OFF, True)


@pytest.mark.parametrize(
    ("swapped", "why"),
    [(["ca.crt"], "not trusted"), (["tls.crt", "tls.key"], "accept"), (["tls.key"], "no PEM pair")],
)
async def test_a_refused_certificate_is_reported_and_not_taken_for_off(talos, swapped, why):
    other = files(issue(talos.home / "other"))
    with pytest.raises(DriverError, match=why):
        await talos.driver(**{name: other[name] for name in swapped}).read()


async def test_ed25519_keys_serve_as_talosctl_writes_them(talos):
    certificate, key = talos.home / "ed.crt", talos.home / "ed.key"
    command = [program("openssl", "openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
    command += ["-subj", "/O=os:operator", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode, clients = ssl.CERT_REQUIRED, []

    def hang_up(_reader, writer):
        clients.append(writer.get_extra_info("peercert")["subject"])
        writer.close()

    secret = dict.fromkeys(("ca.crt", "tls.crt"), certificate.read_text())
    secret["tls.key"] = key.read_text().replace("PRIVATE KEY", "ED25519 PRIVATE KEY")
    port = free_port(socket.SOCK_STREAM)
    async with await asyncio.start_server(hang_up, LOOPBACK, port, ssl=context):
        with pytest.raises(DriverError, match="hung up"):
            await talos.driver(device(port), **secret).read()
    assert clients == [((("organizationName", "os:operator"),),)]
