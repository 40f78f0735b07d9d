"""What every driver promises, put to each through a peer that speaks its protocol."""

import asyncio
import logging

import asyncssh
import pytest

from support.metal3_peer import Metal3, install_metal3
from support.platform_peers import Amt, HomeAssistant, Maas, ProxmoxGuest, ProxmoxHost
from support.power_peers import Ipmi, Plug, Redfish, SshAndWakeOnLan, started
from support.relay_peers import Pdu, Tasmota, Zigbee
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DriverError
from wattnap_sim.lab.lab import Lab

# What a graceful and a hard power-off each do to the machine. None: the driver must refuse.
WAYS = {
    Redfish: ("shutdown", "cut"),
    Ipmi: ("shutdown", "cut"),
    SshAndWakeOnLan: ("shutdown", None),
    Plug: (None, "cut"),
    Metal3: ("shutdown", "shutdown"),
    Amt: ("shutdown", "cut"),
    Maas: ("shutdown", "cut"),
    ProxmoxGuest: ("shutdown", "cut"),
    ProxmoxHost: ("shutdown", None),
    HomeAssistant: (None, "cut"),
    Tasmota: (None, "cut"),
    Zigbee: (None, "cut"),
    Pdu: (None, "cut"),
}
only_metal3 = pytest.mark.parametrize("peer", [Metal3], indirect=True)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("lab"), 0, operator=False) as lab:
        install_metal3(lab)
        yield lab


@pytest.fixture(params=WAYS, ids=lambda kind: kind.__name__)
async def peer(request, tmp_path, lab):
    needs = [lab] if request.param is Metal3 else []
    async with started(request.param, tmp_path, *needs) as peer:
        yield peer


async def test_reading_follows_the_machine_and_switches_nothing(peer):
    driver = peer.driver()
    reading = await driver.read()
    assert (reading.power, reading.watts) == (Power.ON, peer.watts)
    assert reading.can_shut_down is (WAYS[type(peer)][0] is not None)
    await peer.set_on(False)
    assert (await driver.read()).power is Power.OFF
    assert await peer.commands() == []


@pytest.mark.parametrize("hard", [False, True], ids=["graceful", "hard"])
async def test_a_power_off_is_of_the_kind_asked_for_or_is_refused_and_can_be_repeated(peer, hard):
    driver, effect = peer.driver(), WAYS[type(peer)][hard]
    for _ in range(2):
        if effect:
            await driver.power_off(hard=hard)
        else:
            with pytest.raises(DriverError):
                await driver.power_off(hard=hard)
        assert await peer.commands() == ([effect] if effect else [])
    assert (await driver.read()).power is (Power.OFF if effect else Power.ON)


async def test_a_power_on_starts_the_machine_and_can_be_repeated(peer):
    driver = peer.driver()
    await peer.set_on(False)
    for _ in range(2):
        await driver.power_on()
        assert await peer.commands() == ["on"]
    assert (await driver.read()).power is Power.ON


async def test_calls_may_overlap_and_closing_may_be_repeated(peer):
    driver = peer.driver()
    readings = await asyncio.gather(*(driver.read() for _ in range(3)))
    assert {reading.power for reading in readings} == {Power.ON}
    await driver.close()
    await driver.close()


@pytest.mark.parametrize("peer", [kind for kind in WAYS if kind is not Metal3], indirect=True)
async def test_wrong_credentials_switch_nothing_and_reach_no_error_or_log(peer, caplog):
    caplog.set_level(logging.DEBUG)
    key = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()
    if isinstance(peer, Plug):
        peer.quirk = peer.refuse
    driver = peer.driver(
        password="hunter2", token="a:b:hunter2", authPassword="hunter2!", **{"ssh-privatekey": key}
    )
    with pytest.raises(DriverError, match=r"password|Secret") as raised:
        await driver.power_off(hard=WAYS[type(peer)][0] is None)
    assert await peer.commands() == []
    for secret in ("hunter2", key.splitlines()[2]):
        assert secret not in f"{raised.value!r} {raised.value.__cause__!r} {caplog.text}"


@only_metal3
async def test_metal3_writes_only_online_and_may_end_in_a_cut(peer):
    driver = peer.driver()
    assert (await driver.read()).may_end_in_cut
    await driver.power_off()
    assert (await peer.api.get(peer.path))["spec"] == {
        "online": False,
        "description": "not Wattnap's",
    }
    assert (await driver.read()).power is Power.ON
    await driver.power_on()  # Before Metal3 has acted: the wish must still be taken back.
    assert (await peer.api.get(peer.path))["spec"]["online"] is True


@only_metal3
@pytest.mark.parametrize(
    ("subresource", "patch", "why"),
    [
        ("", {"metadata": {"annotations": {"baremetalhost.metal3.io/paused": ""}}}, "is paused"),
        ("", {"metadata": {"annotations": {"baremetalhost.metal3.io/detached": ""}}}, "detached"),
        ("", {"spec": {"disablePowerOff": True}}, "disablePowerOff"),
        ("/status", {"status": {"provisioning": {"state": "inspecting"}}}, "not provisioned"),
    ],
)
async def test_a_host_that_metal3_would_not_switch_now_is_left_alone(peer, subresource, patch, why):
    await peer.api.patch(peer.path + subresource, patch)
    with pytest.raises(DriverError, match=why):
        await peer.driver().power_off()
    assert await peer.commands() == []


@only_metal3
async def test_a_missing_bare_metal_host_is_named(peer):
    with pytest.raises(DriverError, match=r"default/other.*not found"):
        await peer.driver({"metal3": {"namespace": "default", "name": "other"}}).read()
