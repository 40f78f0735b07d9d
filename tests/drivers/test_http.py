import asyncio
import hashlib
import logging
import re

import pytest
import yaml
from aiohttp import web

from support.paths import ROOT
from support.power_peers import PASSWORD, USERNAME, Plug, started
from wattnap.api.v1alpha1.drivers import HttpSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DriverError
from wattnap.drivers.http import HttpDriver
from wattnap.drivers.web import MAX_REPLY_BYTES

POLICIES = ROOT / "policies"


@pytest.fixture
async def plug(tmp_path):
    async with started(Plug, tmp_path) as plug:
        yield plug


def driver_with(plug, **fields):
    return plug.driver({"http": plug.spec["http"] | fields})


def always(plug, **reply):
    async def answer(_request):
        return web.Response(**reply)

    plug.quirk = answer


async def shelly_digest(request):
    """RFC 7616 with SHA-256."""
    given = dict(re.findall(r'(\w+)="?([^",]*)', request.headers.get("Authorization", "")))

    def sha(*parts):
        return hashlib.sha256(":".join(map(str, parts)).encode()).hexdigest()

    login, call = sha(USERNAME, "plug", PASSWORD), sha("GET", given.get("uri"))
    if given.get("response") != sha(login, "7", given.get("nc"), given.get("cnonce"), "auth", call):
        challenge = 'Digest qop="auth", realm="plug", nonce="7", algorithm=SHA-256'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})
    return None


async def tasmota_query(request):
    if (request.query.get("user"), request.query.get("password")) != (USERNAME, PASSWORD):
        return web.Response(status=401)
    return None


@pytest.mark.parametrize(("name", "login"), [("shelly", shelly_digest), ("tasmota", tasmota_query)])
async def test_the_examples_log_in_switch_and_meter(plug, name, login):
    text = (POLICIES / f"{name}.yaml").read_text().replace(f"http://{name}.invalid", plug.url)
    plug.quirk = login
    driver = plug.driver({"http": yaml.safe_load(text)["spec"]["http"] | {"secretName": "s"}})
    reading = await driver.read()
    assert (reading.power, reading.watts) == (Power.ON, 61.5)
    await driver.power_off(hard=True)
    assert (await driver.read()).power is Power.OFF
    await driver.power_on()
    assert await plug.commands() == ["cut", "on"]


@pytest.mark.parametrize(
    ("text", "path", "power"),
    [
        ("ON\r\n", None, Power.ON),
        ("0", None, Power.OFF),
        ('{"relays": [{"ison": true}, {"ison": false}]}', "relays.1.ison", Power.OFF),
        ('{"PowerState": "On"}', ".PowerState", Power.ON),
    ],
)
async def test_the_state_is_read_in_its_usual_forms(plug, text, path, power):
    always(plug, text=text)
    assert (await driver_with(plug, statePath=path).read()).power is power


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("<html>", "not JSON with a value at state"),
        ('{"state": "rebooting"}', "a state other than"),
        ('{"state": null}', "a state other than"),
        ("x" * (MAX_REPLY_BYTES + 1), "more than 256 KiB"),
    ],
    ids=["html", "word", "null", "huge"],
)
async def test_an_outlet_whose_state_is_unclear_is_not_switched(plug, text, why):
    always(plug, text=text)
    with pytest.raises(DriverError, match=why):
        await plug.driver().power_off(hard=True)
    assert [request.path for request, _ in plug.requests] == ["/outlet/4"]


@pytest.mark.parametrize("watts", [0, 160_000, float("nan")])
async def test_absurd_watts_are_left_out(plug, watts):
    plug.watts = watts
    reading = await plug.driver().read()
    assert (reading.power, reading.watts) == (Power.ON, None)


async def test_a_command_can_have_a_method_and_a_body(plug):
    await driver_with(plug, method="PUT", powerOffBody='{"on": false}').power_off(hard=True)
    request, body = plug.requests[-1]
    assert (request.method, request.content_type, body) == (
        "PUT",
        "application/json",
        '{"on": false}',
    )


async def test_no_redirect_is_followed(plug, tmp_path):
    async with started(Plug, tmp_path) as other:
        always(plug, status=307, headers={"Location": f"{other.url}/outlet/4"})
        with pytest.raises(DriverError, match="redirects are not followed"):
            await plug.driver().read()
        assert other.requests == []


async def test_a_password_in_the_query_reaches_no_error(plug, caplog):
    async def hang_up(request):
        request.transport.write(b"garbage " + request.raw_path.encode() + b"\r\n\r\n")
        request.transport.close()
        return web.Response()

    caplog.set_level(logging.DEBUG, "aiohttp.client")
    plug.quirk = hang_up
    with pytest.raises(DriverError) as raised:
        await driver_with(plug, auth="Query").read()
    assert "s3cret" in plug.requests[0][0].raw_path
    assert "s3cret" not in f"{raised.value!r} {raised.value.__context__!r} {caplog.text}"


async def test_the_outlets_of_one_pdu_take_turns_and_a_hung_call_ends(plug):
    plug.quirk = lambda _request: asyncio.Event().wait()
    spec = HttpSpec.model_validate(plug.spec["http"])
    slow, quick = HttpDriver(spec, timeout_seconds=30), HttpDriver(spec, timeout_seconds=0.2)
    waiting = asyncio.create_task(slow.read())
    await asyncio.sleep(0)
    with pytest.raises(DriverError, match="did not answer within"):
        await quick.read()
    assert len(plug.requests) <= 1
    waiting.cancel()
    await slow.close()


@pytest.mark.parametrize(
    ("header", "sent"), [(None, ("Authorization", "Bearer t0ken")), ("X-Key", ("X-Key", "t0ken"))]
)
async def test_a_token_goes_in_its_header_and_no_password_goes_with_it(plug, header, sent):
    spec = {"http": plug.spec["http"] | {"auth": "Token", "tokenHeader": header}}
    await plug.driver(spec, token="t0ken").read()
    ((request, _),) = plug.requests
    assert [each for each in request.headers.items() if each[0] in ("Authorization", "X-Key")] == [
        sent
    ]
