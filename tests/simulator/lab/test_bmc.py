"""The simulated BMCs over HTTP, in this process."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest

from wattnap.core.model.profile import Power
from wattnap.drivers.base import Reading
from wattnap.drivers.redfish.driver import RedfishDriver
from wattnap_sim.lab.hardware.bmc import BmcCredentials
from wattnap_sim.lab.hardware.machine import Machine, State
from wattnap_sim.lab.hardware.server import serve
from wattnap_sim.lab.hardware.spec import Faults, MachineSpec

ROOT = "/a/redfish/v1"
SYSTEM = f"{ROOT}/Systems/1"
SESSIONS = f"{ROOT}/SessionService/Sessions"


@pytest.fixture
async def rack():
    record, credentials = [], BmcCredentials.random()
    specs = [MachineSpec(name, meter_noise=0, shutdown_seconds=600) for name in "ab"]
    machines = {spec.name: Machine(spec, record) for spec in specs}
    async with serve(machines, record, credentials, ("127.0.0.1", 0), lambda: True) as port:
        url = f"http://127.0.0.1:{port}"
        async with (
            aiohttp.ClientSession(url) as guest,
            aiohttp.ClientSession(url, headers={"Authorization": credentials.basic}) as admin,
        ):
            login = {"UserName": credentials.username, "Password": credentials.password}
            yield SimpleNamespace(url=url, guest=guest, admin=admin, login=login, **machines)


async def read(rack, path):
    return await (await rack.admin.get(path, raise_for_status=True)).json()


async def reset(rack, kind):
    target = (await read(rack, SYSTEM))["Actions"]["#ComputerSystem.Reset"]["target"]
    return (await rack.admin.post(target, json={"ResetType": kind})).status


def links(value):
    if isinstance(value, dict):
        yield from [value["@odata.id"].partition("#")[0]] if "@odata.id" in value else []
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from links(item)


async def test_links_from_the_root_lead_to_the_identity_the_meter_and_the_inlet(rack):
    found, waiting = {}, {f"{ROOT}/"}
    while waiting:
        path = waiting.pop()
        found[path] = await read(rack, path)
        assert found[path]["@odata.id"] == path
        waiting |= set(links(found[path])) - found.keys()
    assert found[SYSTEM]["UUID"] == rack.a.spec.uuid != rack.b.spec.uuid
    assert found[f"{ROOT}/Chassis/1/Power"]["PowerControl"][0]["PowerConsumedWatts"] == rack.a.watts
    inlet = found[f"{ROOT}/Chassis/1/Thermal"]["Temperatures"][0]
    assert (inlet["PhysicalContext"], inlet["ReadingCelsius"]) == ("Intake", 22)


async def test_only_the_service_root_is_open_without_credentials(rack):
    assert (await rack.guest.get(f"{ROOT}/")).status == 200
    assert (await rack.guest.get(SYSTEM)).status == 401
    assert (await rack.guest.post(SESSIONS, json=rack.login | {"Password": "x"})).status == 401
    assert (await rack.guest.put("/_lab/machines/a/faults", json={"bmc_down": True})).status == 401
    assert rack.a.faults == Faults()


async def test_a_session_serves_one_bmc_and_holds_a_slot_until_it_is_deleted(rack):
    rack.a.set_faults(Faults(session_limit=1))
    session = await rack.guest.post(SESSIONS, json=rack.login)
    token = {"X-Auth-Token": session.headers["X-Auth-Token"]}
    assert (await rack.guest.get(SYSTEM, headers=token)).status == 200
    assert (await rack.guest.get("/b/redfish/v1/Systems/1", headers=token)).status == 401
    assert (await rack.guest.post(SESSIONS, json=rack.login)).status == 503
    await rack.guest.delete(session.headers["Location"], headers=token)
    assert (await rack.guest.get(SYSTEM, headers=token)).status == 401
    assert (await rack.guest.post(SESSIONS, json=rack.login)).status == 201


async def test_resets_switch_one_machine_and_are_recorded_even_when_refused(rack):
    kinds = ["On", "GracefulShutdown", "ForceOff", "ForceOff", "Nmi", "On"]
    assert [await reset(rack, kind) for kind in kinds] == [409, 204, 204, 409, 400, 204]
    assert [entry.value for entry in rack.a.record if entry.kind == "reset"] == kinds
    assert (rack.a.report().hard_cuts, rack.a.boots, rack.b.boots) == (1, 1, 0)


@pytest.mark.parametrize(
    ("faults", "status"),
    [(Faults(ignores_shutdown=True), 204), (Faults(no_graceful_shutdown=True), 400)],
)
async def test_a_graceful_shutdown_can_be_ignored_or_not_offered(rack, faults, status):
    rack.a.set_faults(faults)
    assert await reset(rack, "GracefulShutdown") == status
    assert rack.a.state is State.RUNNING


async def test_a_bmc_can_lie_while_the_truth_stays(rack):
    lies = {"reported_power": "Off", "reported_uuid": rack.b.spec.uuid, "meter_watts": 0}
    await rack.admin.put("/_lab/machines/a/faults", json=lies)
    system, power = await read(rack, SYSTEM), await read(rack, f"{ROOT}/Chassis/1/Power")
    assert (system["PowerState"], system["UUID"]) == ("Off", rack.b.spec.uuid)
    assert power["PowerControl"][0]["PowerConsumedWatts"] == 0
    assert (await read(rack, "/_lab/machines"))["a"]["watts"] == rack.a.spec.idle_watts
    rack.a.set_faults(Faults(no_uuid=True))
    assert (await read(rack, SYSTEM))["UUID"] is None


@pytest.mark.parametrize(
    ("faults", "error"),
    [
        (Faults(bmc_down=True), aiohttp.ClientConnectionError),
        (Faults(bmc_hangs=True), TimeoutError),
        (Faults(bmc_delay_seconds=600), TimeoutError),
    ],
)
async def test_a_broken_bmc_does_not_answer_and_leaves_its_neighbour_alone(rack, faults, error):
    rack.a.set_faults(faults)
    with pytest.raises(error):
        await asyncio.wait_for(read(rack, SYSTEM), 0.3 if error is TimeoutError else 30)
    assert (await read(rack, "/b/redfish/v1/Systems/1"))["PowerState"] == "On"
    rack.a.set_faults(Faults())
    assert (await read(rack, SYSTEM))["PowerState"] == "On"


async def test_a_misspelt_fault_is_refused_by_name(rack):
    response = await rack.admin.put("/_lab/machines/a/faults", json={"never_boot": True})
    assert response.status == 400
    assert "never_boot" in await response.text()


async def test_wattnaps_driver_reads_and_switches_a_machine_and_returns_its_session(rack):
    driver = RedfishDriver(f"{rack.url}/a", *rack.login.values())
    assert await driver.read() == Reading(Power.ON, rack.a.spec.uuid, rack.a.watts, 22)
    await driver.power_off()
    assert rack.a.state is State.SHUTTING_DOWN
    assert len((await read(rack, SESSIONS))["Members"]) == 1
    await driver.close()
    assert (await read(rack, SESSIONS))["Members"] == []
