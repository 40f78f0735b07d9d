"""The power cap of Throttle, on a BMC that shows its limit as iDRAC9 does."""

import pytest
from aiohttp import web

from support.redfish_peer import CHASSIS
from wattnap.drivers.base import DeclinedError

POWER = f"{CHASSIS}/Power"


def idrac(bmc, refuses=lambda fields: None):
    """Returns every state that the limit goes through."""
    limit = {"LimitInWatts": 32767, "LimitException": "HardPowerOff"}
    bmc.documents[POWER]["PowerControl"][0]["PowerLimit"] = limit
    states = []

    async def patch(request):
        fields = (await request.json())["PowerControl"][0]["PowerLimit"]
        if status := refuses(fields):
            return web.Response(status=status)
        limit.update(fields)
        states.append(tuple(limit.values()))
        return web.Response(status=204)

    bmc.quirks["PATCH", POWER] = patch
    return states


@pytest.mark.parametrize("no_cap", [None, 32767])
async def test_the_cap_is_set_only_once_it_cannot_cut_the_power_and_is_lifted(bmc, no_cap):
    states = idrac(bmc, lambda fields: no_cap and None in fields.values() and 400)
    driver = bmc.driver(cap_watts=150)
    await driver.set_throttled(True)
    assert await driver.throttled()
    await driver.set_throttled(False)
    assert not await driver.throttled()
    assert states == [(watts, "LogEventOnly") for watts in (32767, 150, no_cap)]


@pytest.mark.parametrize("status", [400, 200], ids=["refused", "ignored"])
async def test_no_cap_is_set_where_it_could_cut_the_power(bmc, status):
    states = idrac(bmc, lambda fields: "LimitException" in fields and status)
    with pytest.raises(DeclinedError, match="cut the power"):
        await bmc.driver(cap_watts=150).set_throttled(True)
    assert states == []
