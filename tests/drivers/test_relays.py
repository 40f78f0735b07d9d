"""What is peculiar to Home Assistant, MQTT and SNMP, and a machine behind such an outlet."""

import pytest

from support.certificates import issue
from support.platform_peers import HomeAssistant
from support.power_peers import Redfish, started, until
from support.relay_peers import Pdu, Tasmota, Zigbee
from wattnap.core.model.profile import Power
from wattnap.drivers import outlet
from wattnap.drivers.base import DriverError
from wattnap.drivers.relays import driver as relays


@pytest.fixture
async def peer(request, tmp_path):
    async with started(request.param, tmp_path) as peer:
        yield peer


def against(*kinds):
    return pytest.mark.parametrize("peer", kinds, indirect=True)


def changed(peer, **fields):
    return {name: spec | fields for name, spec in peer.spec.items()}


@against(HomeAssistant)
async def test_an_unavailable_switch_is_not_taken_for_off(peer):
    peer.state = "unavailable"
    with pytest.raises(DriverError, match="neither on nor off"):
        await peer.driver().read()


@against(HomeAssistant)
async def test_the_draw_tells_standby(peer):
    assert (await peer.driver(changed(peer, standbyWatts=70)).read()).standby is True
    assert (await peer.driver(changed(peer, standbyWatts=5)).read()).standby is False


@against(HomeAssistant)
async def test_the_outlet_is_cut_only_after_the_machine_has_shut_down(peer, tmp_path, monkeypatch):
    monkeypatch.setattr(outlet, "WATCH_SECONDS", 0.02)
    async with started(Redfish, tmp_path) as bmc:
        spec = peer.spec | bmc.spec | {"use": {"wake": "homeAssistant"}}
        await peer.driver(spec, **bmc.secret).power_off()
        await until(lambda: not peer.on)
        assert (await bmc.commands(), await peer.commands()) == (["shutdown"], ["cut"])


@against(Tasmota, Zigbee)
async def test_the_retained_state_of_a_plug_that_has_gone_is_not_believed(peer, monkeypatch):
    driver = peer.driver()
    await driver.read()
    peer.present = False
    monkeypatch.setattr(relays, "TIMEOUT_SECONDS", 2)
    with pytest.raises(DriverError, match="did not answer"):
        await driver.read()


@against(Tasmota, Zigbee)
async def test_a_command_is_not_replayed_to_a_plug_that_subscribes_again(peer):
    driver = peer.driver()
    await driver.power_off(hard=True)
    await peer.set_on(True)
    await peer.client.subscribe(peer.hears)
    assert (await driver.read()).power is Power.ON
    assert await peer.commands() == ["cut"]


@against(Tasmota)
async def test_a_broker_under_another_authority_is_refused(peer, tmp_path):
    other = (issue(tmp_path / "other") / "ca.crt").read_text()
    with pytest.raises(DriverError, match="certificate"):
        await peer.driver(**{"ca.crt": other}).read()


@against(Pdu)
async def test_the_older_versions_of_snmp_switch_by_community(peer):
    for version in ("V1", "V2c"):
        driver = peer.driver(changed(peer, version=version))
        await driver.power_off(hard=True)
        assert (await driver.read()).power is Power.OFF
        await driver.power_on()
        assert (await driver.read()).power is Power.ON


@against(Pdu)
async def test_a_wrong_object_is_named_and_a_wrong_meter_costs_only_the_watts(peer):
    missing = "1.3.6.1.4.1.32473.9"
    with pytest.raises(DriverError, match=f"no object {missing}"):
        await peer.driver(changed(peer, stateOID=missing)).read()
    with pytest.raises(DriverError, match="neither on nor off"):
        await peer.driver(changed(peer, stateOID=peer.WATTS)).power_off(hard=True)
    reading = await peer.driver(changed(peer, wattsOID=missing)).read()
    assert (reading.power, reading.watts) == (Power.ON, None)
