"""The server is OpenSSH's, on loopback. It records each command and runs none."""

import asyncssh
import pytest

from support.power_peers import BOOT_ID, SshAndWakeOnLan, started, until
from wattnap.core.model.depths import Depth
from wattnap.drivers.base import DriverError


@pytest.fixture
async def host(tmp_path):
    async with started(SshAndWakeOnLan, tmp_path) as host:
        yield host


async def test_each_depth_is_one_fixed_command(host):
    driver = host.driver(
        host.spec | {"nodeName": "a", "sleepDepths": [depth.value for depth in Depth]}
    )
    for depth in Depth:
        await driver.sleep(depth)
    await driver.wake(Depth.THROTTLE)
    assert (await driver.read()).boot_id == BOOT_ID
    assert host.lines("asked") == [
        "sudo -n systemctl poweroff",
        "sudo -n systemctl hibernate",
        "sudo -n systemctl suspend",
        "sudo -n systemctl start wattnap-throttle.service",
        "sudo -n systemctl stop wattnap-throttle.service",
        "cat /proc/sys/kernel/random/boot_id",
        "systemctl is-active wattnap-throttle.service",
    ]
    assert host.packets == []


@pytest.mark.parametrize("algorithm", ["ssh-ed25519", "ecdsa-sha2-nistp256"])
async def test_a_server_with_another_host_key_is_sent_nothing_and_is_not_taken_for_off(
    host, algorithm
):
    other = asyncssh.generate_private_key(algorithm).export_public_key().decode()
    driver = host.driver(host.spec | {"ssh": host.spec["ssh"] | {"hostKey": other}})
    for call in (driver.read, driver.power_off):
        with pytest.raises(DriverError, match="pinned hostKey"):
            await call()
    assert host.lines("asked") == []


async def test_a_command_that_sudo_refuses_is_an_error(host):
    (host.home / "status").write_text("1")
    with pytest.raises(DriverError, match="poweroff` ended with status 1"):
        await host.driver().power_off()


async def test_a_bad_private_key_is_named_and_not_shown(host):
    with pytest.raises(DriverError, match=r"^ssh-privatekey is not a key without a passphrase$"):
        await host.driver(**{"ssh-privatekey": "hunter2"}).read()


async def test_the_magic_packet_is_six_bytes_of_ones_and_the_mac_sixteen_times(host):
    await host.driver().power_on()
    await until(lambda: host.packets)
    assert host.packets[0].hex() == "ff" * 6 + "02005e100001" * 16
