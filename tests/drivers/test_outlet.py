"""A machine that an outlet wakes and another driver shuts down: when is the outlet cut?"""

import asyncio

import pytest

from support.power_peers import Plug, Redfish, SshAndWakeOnLan, started, until
from wattnap.core.model.profile import Power
from wattnap.drivers import build, outlet
from wattnap.drivers.base import DriverError


@pytest.fixture
async def plug(tmp_path, monkeypatch):
    monkeypatch.setattr(outlet, "WATCH_SECONDS", 0.02)
    async with started(Plug, tmp_path) as plug:
        yield plug


@pytest.fixture
async def host(tmp_path, plug):
    async with started(SshAndWakeOnLan, tmp_path) as host:
        yield host


def both(host, plug, **http):
    return host.driver({"ssh": host.spec["ssh"], "http": plug.spec["http"] | http}, password="")


async def polled(plug):
    count = len(plug.requests)
    await until(lambda: len(plug.requests) > count + 3)


async def test_silence_is_not_enough_and_the_cut_waits_for_the_draw_to_fall(host, plug):
    driver = both(host, plug, standbyWatts=3)
    assert not (await driver.read()).may_end_in_cut
    await driver.power_off()
    assert await host.commands() == ["shutdown"]
    await polled(plug)
    assert (plug.on, (await driver.read()).power) == (True, Power.ON)
    plug.watts = 1.5
    await until(lambda: not plug.on)
    assert (await driver.read()).power is Power.OFF


async def test_without_a_confirmation_only_a_hard_power_off_cuts(host, plug):
    driver = both(host, plug)
    assert (await driver.read()).may_end_in_cut
    await driver.power_off()
    assert await host.commands() == ["shutdown"]
    plug.watts = 0
    await driver.power_off()
    await asyncio.sleep(0.2)
    assert plug.on
    await driver.power_off(hard=True)
    assert not plug.on


async def test_an_outlet_that_feeds_too_little_for_a_running_machine_is_not_its_own(host, plug):
    plug.watts = 2
    with pytest.raises(DriverError, match="feeds at most standbyWatts"):
        await both(host, plug, standbyWatts=3).power_off()
    assert (await host.commands(), await plug.commands()) == ([], [])


async def test_a_halted_machine_is_cycled_once_though_its_meter_lags(host, plug):
    await host.set_on(False)
    plug.watts = 1.5
    driver = both(host, plug, standbyWatts=3)
    await driver.power_on()
    await driver.power_on()
    assert await plug.commands() == ["cut", "on"]


async def test_a_bmc_that_says_off_confirms_the_shutdown(plug, tmp_path):
    async with started(Redfish, tmp_path) as bmc:
        driver = bmc.driver(bmc.spec | plug.spec | {"use": {"wake": "http"}})
        await driver.power_off()
        await until(lambda: not plug.on)
        assert await bmc.commands() == ["shutdown"]


async def test_an_outlet_under_a_node_stays_off_long_enough_to_be_noticed(plug, monkeypatch):
    monkeypatch.setattr(build, "DARK_SECONDS", 3600)
    driver = plug.driver(plug.spec | {"nodeName": "a"})
    await driver.power_off(hard=True)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(driver.power_on(), 0.3)
    assert await plug.commands() == ["cut"]
