import time

import pytest
from aiohttp import web

from support.redfish_peer import ALLOWED, RESET, ROOT, SYSTEM, link
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish import driver as driver_module

USUAL = ["On", "GracefulShutdown", "ForceOff", "PushPowerButton"]
BUTTON_ONLY = ["ForceOff", "PushPowerButton"]


async def command(driver, name):
    await (driver.power_on() if name == "on" else driver.power_off(hard=name == "cut"))


@pytest.mark.parametrize(
    ("state", "power"),
    [
        ("On", Power.ON),
        ("PoweringOn", Power.ON),
        ("PoweringOff", Power.ON),
        ("Off", Power.OFF),
        (None, Power.UNKNOWN),
        (["Off"], Power.UNKNOWN),
    ],
)
async def test_only_off_counts_as_off(bmc, state, power):
    bmc.system["PowerState"] = state
    assert (await bmc.driver().read()).power is power


@pytest.mark.parametrize(
    ("state", "offered", "name", "sent"),
    [
        ("Off", USUAL, "on", ["On"]),
        ("Off", ["ForceOn"], "on", ["ForceOn"]),
        ("Off", BUTTON_ONLY, "on", ["PushPowerButton"]),
        ("On", USUAL, "on", []),
        ("PoweringOn", USUAL, "on", []),
        (None, USUAL, "on", ["On"]),
        ("On", USUAL, "off", ["GracefulShutdown"]),
        ("On", BUTTON_ONLY, "off", ["PushPowerButton"]),
        ("On", None, "off", ["GracefulShutdown"]),
        ("Off", BUTTON_ONLY, "off", []),
        ("PoweringOff", BUTTON_ONLY, "off", []),
        ("On", USUAL, "cut", ["ForceOff"]),
        ("PoweringOff", USUAL, "cut", ["ForceOff"]),
        ("Off", USUAL, "cut", []),
    ],
)
async def test_a_command_sends_what_the_state_calls_for(bmc, state, offered, name, sent):
    bmc.system["PowerState"], bmc.reset_action[ALLOWED] = state, offered
    await command(bmc.driver(), name)
    assert bmc.resets == sent


@pytest.mark.parametrize(
    ("state", "offered", "name", "why"),
    [
        ("PoweringOff", USUAL, "on", "still powering off"),
        (None, BUTTON_ONLY, "on", "no way to power on"),
        ("On", ["On", "ForceOff"], "off", "no way to shut down.*ForceOff, On"),
        ("PoweringOn", BUTTON_ONLY, "off", "not pushed"),
        (None, USUAL, "off", "does not say"),
        (None, USUAL, "cut", "does not say"),
    ],
)
async def test_an_unsafe_command_is_refused_and_sends_nothing(bmc, state, offered, name, why):
    bmc.system["PowerState"], bmc.reset_action[ALLOWED] = state, offered
    with pytest.raises(DriverError, match=why):
        await command(bmc.driver(), name)
    assert bmc.resets == []


async def test_a_machine_with_only_a_hard_cut_cannot_shut_down(bmc):
    bmc.reset_action[ALLOWED] = ["On", "ForceOff"]
    assert not (await bmc.driver().read()).can_shut_down


async def test_the_button_is_pushed_again_only_after_an_effect_or_a_rest(bmc, monkeypatch):
    bmc.reset_action[ALLOWED] = BUTTON_ONLY
    driver = bmc.driver()
    await driver.power_off()
    await driver.power_off()
    assert len(bmc.resets) == 1
    later = driver_module.BUTTON_REST_SECONDS + 1
    monkeypatch.setattr(driver_module, "monotonic", lambda: time.monotonic() + later)
    await driver.power_off()
    assert len(bmc.resets) == 2
    bmc.system["PowerState"] = "Off"
    await driver.power_on()
    await driver.power_on()
    assert len(bmc.resets) == 3


async def test_a_push_whose_reply_is_lost_is_not_repeated(bmc):
    async def drop(request):
        request.transport.close()
        return web.Response()

    bmc.reset_action[ALLOWED], bmc.quirks["POST", RESET] = BUTTON_ONLY, drop
    driver = bmc.driver()
    with pytest.raises(DriverError, match="connection broke"):
        await driver.power_off()
    await driver.power_off()
    assert bmc.requests.count(("POST", RESET)) == 1


async def test_reset_types_behind_action_info_are_fetched_once(bmc):
    del bmc.reset_action[ALLOWED]
    bmc.reset_action["@Redfish.ActionInfo"] = info = f"{SYSTEM}/ResetActionInfo"
    bmc.documents[info] = {"Parameters": [{"Name": "ResetType", "AllowableValues": ["ForceOn"]}]}
    bmc.system["PowerState"] = "Off"
    driver = bmc.driver()
    assert not (await driver.read()).can_shut_down
    bmc.requests.clear()
    await driver.power_on()
    assert bmc.requests == [("GET", SYSTEM), ("POST", RESET)]
    assert bmc.resets == ["ForceOn"]


async def test_a_refusal_is_an_error_unless_the_machine_got_there_meanwhile(bmc):
    async def already_off(_request):
        bmc.system["PowerState"] = "Off"
        return web.Response(status=409)

    bmc.answer("POST", RESET, 409, {"error": {"@Message.ExtendedInfo": [{"Message": "In POST"}]}})
    driver = bmc.driver()
    with pytest.raises(DriverError, match=r"409.*In POST"):
        await driver.power_off()
    bmc.quirks["POST", RESET] = already_off
    await driver.power_off()


@pytest.mark.parametrize("links_have_prefix", [True, False])
@pytest.mark.parametrize("prefix", ["", "/node-01"])
@pytest.mark.parametrize("path", ["", "/", ROOT, f"{ROOT}/", SYSTEM, f"{SYSTEM}/"])
async def test_every_form_of_url_reaches_the_system(bmc, path, prefix, links_have_prefix):
    bmc.prefix, bmc.links_have_prefix = prefix, links_have_prefix
    assert (await bmc.driver(prefix + path).read()).watts == 120


async def test_one_of_several_systems_must_be_named_even_across_pages(bmc):
    bmc.documents[f"{ROOT}/Systems"]["Members@odata.nextLink"] = f"{ROOT}/More"
    bmc.documents[f"{ROOT}/More"] = {"Members": [link(f"{ROOT}/Systems/2")]}
    bmc.documents[f"{ROOT}/Systems/2"] = {"Id": "blade-2", "PowerState": "Off"}
    for driver, why in [
        (bmc.driver(), "one of: 1, 2"),
        (bmc.driver(system="3"), "no system '3'; it has: 1, 2"),
        (bmc.driver(SYSTEM, system="2"), "the URL names the system '1'"),
    ]:
        with pytest.raises(DriverError, match=why):
            await driver.power_off()
    assert bmc.resets == []
    assert (await bmc.driver(system="blade-2").read()).power is Power.OFF
    assert (await bmc.driver(system="1").read()).power is Power.ON
