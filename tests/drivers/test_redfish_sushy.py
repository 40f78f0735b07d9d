"""The driver against sushy-tools, a Redfish service that others wrote, with TLS and a password."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace

import bcrypt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from wattnap.core.model.profile import Power
from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish import RedfishDriver

PEM = serialization.Encoding.PEM
STATES = {f"00000000-0000-4000-8000-00000000000{n}": s for n, s in enumerate(["Off", "On", "On"])}
FIRST = next(iter(STATES))


def self_signed():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=bmc")
    start, end = now - timedelta(days=1), now + timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    return key, builder.add_extension(names, critical=False).sign(key, hashes.SHA256())


@pytest.fixture(scope="module")
def sushy(tmp_path_factory):
    home = tmp_path_factory.mktemp("sushy")
    key, certificate = self_signed()
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (home / "key").write_bytes(private)
    (home / "crt").write_bytes(certificate.public_bytes(PEM))
    (home / "users").write_bytes(b"admin:" + bcrypt.hashpw(b"right", bcrypt.gensalt(4)))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "LISTEN_IP": "127.0.0.1",
        "LISTEN_PORT": port,
        "SSL_CERT": str(home / "crt"),
        "SSL_KEY": str(home / "key"),
        "AUTH_FILE": str(home / "users"),
        "STATE_DIR": str(home),
        "FAKE_SYSTEMS": [
            {"uuid": uuid, "name": uuid[-1], "power_state": state, "nics": []}
            for uuid, state in STATES.items()
        ],
    }
    (home / "conf").write_text(
        "".join(f"SUSHY_EMULATOR_{k} = {v!r}\n" for k, v in settings.items())
    )
    program = Path(sys.executable).with_name("sushy-emulator")
    command = [program, "--fake", "-i", "127.0.0.1", "--config", home / "conf"]
    with (home / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env={"TMPDIR": str(home)})
    try:
        deadline = time.monotonic() + 90
        while "Running on" not in (home / "log").read_text():
            assert process.poll() is None, (home / "log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield SimpleNamespace(
            url=f"https://127.0.0.1:{port}",
            ca_pem=certificate.public_bytes(PEM).decode(),
            sha256=certificate.fingerprint(hashes.SHA256()).hex(":").upper(),
        )
    finally:
        process.kill()
        process.wait()


@asynccontextmanager
async def connect(sushy, password="right", system=FIRST, **trust):
    driver = RedfishDriver(sushy.url, "admin", password, system=system, timeout_seconds=60, **trust)
    try:
        yield driver
    finally:
        await driver.close()


async def test_machines_start_shut_down_and_are_cut(sushy):
    async def switch(uuid, command, wanted):
        async with connect(sushy, system=uuid, ca_pem=sushy.ca_pem) as driver:
            before = await driver.read()
            assert (before.uuid, before.watts, before.can_shut_down) == (uuid, None, True)
            assert before.power not in (wanted, Power.UNKNOWN)
            await command(driver)
            async with asyncio.timeout(90):
                while (await driver.read(meters=False)).power is not wanted:
                    await asyncio.sleep(0.5)
            await command(driver)
            assert (await driver.read()).power is wanted

    started, stopped, cut = STATES
    await asyncio.gather(
        switch(started, lambda driver: driver.power_on(), Power.ON),
        switch(stopped, lambda driver: driver.power_off(), Power.OFF),
        switch(cut, lambda driver: driver.power_off(hard=True), Power.OFF),
    )


async def test_a_pinned_certificate_is_trusted(sushy):
    async with connect(sushy, certificate_sha256=sushy.sha256) as driver:
        assert (await driver.read()).uuid == FIRST


async def test_what_is_wrong_with_trust_password_or_system_is_named(sushy):
    for options, why in [
        ({}, "not trusted"),
        ({"ca_pem": self_signed()[1].public_bytes(PEM).decode()}, "not trusted"),
        ({"ca_pem": sushy.ca_pem, "certificate_sha256": "0" * 64}, "not the pinned one"),
        ({"ca_pem": sushy.ca_pem, "password": "wrong"}, "refused the user name or password"),
        ({"ca_pem": sushy.ca_pem, "system": None}, f"several systems.*{FIRST}"),
    ]:
        async with connect(sushy, **options) as driver:
            with pytest.raises(DriverError, match=why):
                await driver.read()
