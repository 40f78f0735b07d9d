import asyncio
import time
import traceback

import pytest
from aiohttp import web

from support.redfish_peer import PASSWORD, RESET, ROOT, SESSIONS, SYSTEM, Peer, link
from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish import RedfishDriver, session
from wattnap.drivers.redfish.transport import MAX_REPLY_BYTES


async def test_drivers_of_one_bmc_share_a_session_take_turns_and_the_last_logs_out(bmc):
    first, second = bmc.driver(), bmc.driver(SYSTEM)
    assert bmc.requests == []
    await asyncio.gather(*(driver.read() for driver in [first, second] * 4))
    assert (bmc.logins, bmc.most_at_once) == (1, 1)
    await first.close()
    assert len(bmc.tokens) == 1
    await second.close()
    assert not bmc.tokens


async def test_an_expired_session_is_replaced(bmc):
    driver = bmc.driver()
    await driver.read()
    bmc.tokens.clear()
    await driver.power_off()
    assert (bmc.logins, bmc.resets) == (2, ["GracefulShutdown"])


@pytest.mark.parametrize("status", [404, 405, 503])
async def test_basic_auth_serves_where_no_session_is_to_be_had(bmc, status):
    bmc.answer("POST", SESSIONS, status)
    assert (await bmc.driver().read()).watts == 120
    assert bmc.requests.count(("POST", SESSIONS)) == 1


async def test_a_root_that_needs_a_password_gets_it(bmc):
    async def guarded(request):
        return web.json_response(
            bmc.documents[ROOT], status=200 if bmc.authorized(request) else 401
        )

    bmc.quirks["GET", ROOT] = guarded
    assert (await bmc.driver().read()).watts == 120


@pytest.mark.parametrize("sessions", [True, False])
async def test_a_wrong_password_is_tried_ever_more_rarely(bmc, monkeypatch, sessions):
    if not sessions:
        del bmc.documents[ROOT]["Links"]
    driver, tries = bmc.driver(password="wrong"), []
    for later in (0, 0, 0, 61, 122, 182):
        monkeypatch.setattr(session, "monotonic", lambda later=later: time.monotonic() + later)
        with pytest.raises(DriverError, match="refused the user name or password"):
            await driver.read()
        tries.append(bmc.wrong_passwords)
    assert tries == [1, 1, 1, 2, 2, 3]
    assert (await bmc.driver().read()).watts == 120, "a corrected password need not wait"


async def test_a_hung_bmc_ends_the_call_and_the_next_one_works(bmc):
    driver = bmc.driver(timeout_seconds=1.5)
    bmc.hang("GET", SYSTEM)
    with pytest.raises(DriverError, match=r"did not answer within 1\.5s"):
        await driver.power_off()
    bmc.quirks.clear()
    await driver.power_off()
    assert bmc.resets == ["GracefulShutdown"]


@pytest.mark.parametrize("way", ["link", "redirect", "target", "sessions"])
async def test_nothing_is_sent_to_another_server(bmc, way):
    async with Peer() as other:
        if way == "link":
            bmc.documents[f"{ROOT}/Systems"]["Members"] = [link(other.url + SYSTEM)]
        elif way == "redirect":
            bmc.answer("GET", SYSTEM, 307, headers={"Location": other.url + SYSTEM})
        elif way == "target":
            bmc.reset_action["target"] = other.url.removeprefix("http:") + RESET
        else:
            bmc.documents[ROOT]["Links"]["Sessions"] = link(other.url + SESSIONS)
        with pytest.raises(DriverError, match="leads away"):
            await bmc.driver().power_off()
        assert other.requests == []


async def test_a_link_to_a_neighbour_under_another_prefix_is_refused(bmc):
    bmc.prefix, bmc.reset_action["target"] = "/node-1", f"/node-1/../node-10{RESET}"
    with pytest.raises(DriverError, match="leads away"):
        await bmc.driver("/node-1").power_off()


async def test_a_redirect_within_the_bmc_is_followed_but_not_for_ever(bmc):
    bmc.answer("POST", RESET, 308, headers={"Location": f"{SYSTEM}/Reset"})
    await bmc.driver().power_off()
    assert bmc.resets == ["GracefulShutdown"]
    bmc.answer("GET", SYSTEM, 302, headers={"Location": SYSTEM})
    with pytest.raises(DriverError, match="circle"):
        await bmc.driver().read()


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("<html>", "not a JSON"),
        ("[" * 100_000, "not a JSON"),
        (" " * MAX_REPLY_BYTES * 2, "larger"),
    ],
    ids=["html", "deep", "huge"],
)
async def test_an_unusable_reply_is_a_driver_error(bmc, body, why):
    async def compressed(_request):
        response = web.Response(text=body)
        response.enable_compression()
        return response

    bmc.quirks["GET", SYSTEM] = compressed
    with pytest.raises(DriverError, match=why):
        await bmc.driver().read()


async def test_credentials_that_the_bmc_echoes_reach_no_error_or_log(bmc, caplog):
    caplog.set_level("DEBUG")
    bmc.answer("POST", RESET, 400, {"error": {"message": f"bad\n{PASSWORD} token-1"}})
    with pytest.raises(DriverError, match=r"bad \*\*\* \*\*\*") as raised:
        await bmc.driver().power_off()
    shown = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert PASSWORD not in shown
    assert "token-1" not in shown


async def test_bad_settings_are_named_before_anything_is_sent(bmc):
    https = bmc.url.replace("http", "https")
    for url, options, why in [
        (bmc.url.removeprefix("http://"), {}, "URL"),
        (bmc.url.replace("//", f"//root:{PASSWORD}@"), {}, "must not hold"),
        (f"{bmc.url}{ROOT}/Managers/1", {}, "may end in"),
        (bmc.url, {"certificate_sha256": "ab" * 32}, "needs an https"),
        (https, {"certificate_sha256": "ab" * 20}, "64 hexadecimal"),
        (https, {"ca_pem": "é"}, "no PEM"),
    ]:
        with pytest.raises(DriverError, match=why) as raised:
            await RedfishDriver(url, "root", PASSWORD, **options).read()
        assert PASSWORD not in str(raised.value)
    assert bmc.requests == []


@pytest.mark.parametrize("ending", ["hangs up", "stalls"])
@pytest.mark.parametrize("status", [401, 403])
async def test_a_dead_token_is_replaced_though_the_refusal_is_cut_short(bmc, status, ending):
    async def system(request):
        if bmc.authorized(request):
            return web.json_response(bmc.system)
        await (response := web.StreamResponse(status=status)).prepare(request)
        await response.write(b'{"error"')
        if ending == "hangs up":
            request.transport.close()
        return await asyncio.Event().wait()

    driver = bmc.driver()
    await driver.read()
    bmc.tokens.clear()
    bmc.system["PowerState"], bmc.quirks["GET", SYSTEM] = "Off", system
    await driver.power_on()
    assert (bmc.logins, bmc.resets) == (2, ["On"])


async def test_a_right_that_is_lacking_costs_one_more_login_and_leaves_no_session_behind(bmc):
    bmc.answer("POST", RESET, 403)
    driver = bmc.driver()
    for _ in range(3):
        with pytest.raises(DriverError, match="403"):
            await driver.power_off()
    assert (bmc.logins, len(bmc.tokens)) == (2, 1)
