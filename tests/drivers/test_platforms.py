"""What is peculiar to Proxmox, MAAS and AMT. tests/e2e/test_driver_contract.py has the rest."""

import contextlib

import pytest

from support.platform_peers import Amt, HomeAssistant, Maas, ProxmoxGuest, ProxmoxHost
from support.power_peers import UUID, started
from wattnap.core.lifecycle.machine_id import machine_id
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DeclinedError, DriverError


@pytest.fixture
async def peer(request, tmp_path):
    async with started(request.param, tmp_path) as peer:
        yield peer


def against(*kinds):
    return pytest.mark.parametrize("peer", kinds, indirect=True)


@against(ProxmoxGuest, Maas, Amt)
async def test_the_machines_uuid_is_read(peer):
    assert machine_id((await peer.driver().read()).uuid) == machine_id(UUID)


@against(ProxmoxGuest, ProxmoxHost, Maas, Amt, HomeAssistant)
@pytest.mark.parametrize(
    "reply", ["", "[]", "{}", '{"data": [1]}', "<a/>", '<!DOCTYPE a [<!ENTITY b "c">]><a/>']
)
async def test_a_senseless_reply_is_never_taken_for_off(peer, reply):
    peer.garbage, power = reply, Power.UNKNOWN
    with contextlib.suppress(DriverError):
        power = (await peer.driver().read()).power
    assert power is Power.UNKNOWN
    with pytest.raises(DriverError):
        await peer.driver().power_off(hard=True)


@against(ProxmoxGuest)
async def test_a_guest_is_followed_to_another_host(peer):
    driver = peer.driver()
    await driver.read()
    peer.host = "pve3"
    await driver.power_off()
    assert await peer.commands() == ["shutdown"]


@against(ProxmoxGuest)
async def test_a_guest_under_the_ha_manager_may_be_cut_and_its_stop_is_taken_back(peer):
    driver = peer.driver()
    assert not (await driver.read()).may_end_in_cut
    peer.managed = 1
    assert (await driver.read()).may_end_in_cut
    await driver.power_on()
    assert await peer.commands() == ["on"]


@against(ProxmoxHost)
async def test_a_host_with_a_running_guest_is_not_shut_down(peer):
    peer.guest_runs = True
    with pytest.raises(DeclinedError, match="guest"):
        await peer.driver().power_off()
    assert await peer.commands() == []


@against(ProxmoxHost)
async def test_a_host_is_not_shut_down_through_itself(peer):
    with pytest.raises(DriverError, match="could not wake it"):
        await peer.driver({"proxmox": peer.spec["proxmox"] | {"host": "pve1"}}).power_off()


@against(Maas, Amt)
async def test_a_shutdown_that_would_be_a_cut_is_declined(peer):
    peer.power_type, peer.offered = "redfish", (2, 8)
    driver = peer.driver()
    assert not (await driver.read()).can_shut_down
    with pytest.raises(DeclinedError):
        await driver.power_off()
    assert await peer.commands() == []


@against(Maas)
async def test_maas_is_not_asked_to_start_a_machine_that_it_would_install(peer):
    peer.on, peer.status = False, "Allocated"
    with pytest.raises(DriverError, match="Deployed"):
        await peer.driver().power_on()
    assert await peer.commands() == []


@against(Amt)
async def test_a_password_that_amt_refused_is_rested(peer):
    driver = peer.driver(password="wrong")
    for _ in range(3):
        with pytest.raises(DriverError, match="401"):
            await driver.read()
    assert peer.refusals == 1
