import json
from pathlib import Path

import pytest

from support.paths import SHARED
from support.redfish_peer import CHASSIS, ROOT, SYSTEM, link
from wattnap.core.model.profile import Power
from wattnap.drivers.base import Reading

DUMPS = SHARED / "data/bmc/redfish"
POWER, THERMAL, METRICS = f"{CHASSIS}/Power", f"{CHASSIS}/Thermal", f"{CHASSIS}/Metrics"


@pytest.mark.skipif(not DUMPS.is_dir(), reason="the dumps of real BMCs are absent")
@pytest.mark.parametrize(
    ("dump", "watts", "celsius", "graceful"),
    [
        ("dmtf-public-rackmount1", 344, 25, "GracefulShutdown"),
        ("libredfish-dell", 614, 25, "GracefulShutdown"),
        ("libredfish-lenovo", 708, 19, "GracefulShutdown"),
        ("bmctoolbox-hpegen10", 130, 16, "PushPowerButton"),
    ],
)
async def test_a_vendors_dump_is_read_and_switched_rightly(bmc, dump, watts, celsius, graceful):
    bmc.documents = {
        (Path(ROOT) / file.parent.relative_to(DUMPS / dump)).as_posix(): json.loads(
            file.read_text()
        )
        for file in (DUMPS / dump).rglob("index.json")
    }
    (system,) = (document for document in bmc.documents.values() if "BiosVersion" in document)
    driver = bmc.driver()
    assert await driver.read() == Reading(Power.ON, system["UUID"], watts, celsius, True)
    await driver.power_off()
    await driver.power_off(hard=True)
    system["PowerState"] = "Off"
    await driver.power_on()
    assert bmc.resets == [graceful, "ForceOff", "On"]
    target = system["Actions"]["#ComputerSystem.Reset"]["target"]
    assert bmc.requests[-1] == ("POST", target.rstrip("/"))


@pytest.mark.parametrize(
    ("state", "reported", "believed"),
    [("On", absurd, None) for absurd in (0, -5, 65535, 160_000, float("nan"), True, "n/a", None)]
    + [("Off", 0, 0), ("Off", 5.8, 5.8), ("On", 14_300, 14_300)],
)
async def test_absurd_watts_are_rejected(bmc, state, reported, believed):
    bmc.system["PowerState"] = state
    bmc.documents[POWER]["PowerControl"][0]["PowerConsumedWatts"] = reported
    reading = await bmc.driver().read()
    assert (reading.watts, reading.inlet_celsius) == (believed, 21)


@pytest.mark.parametrize("reported", [0, -128, 255, None])
async def test_an_absurd_temperature_is_rejected(bmc, reported):
    bmc.documents[THERMAL]["Temperatures"][0]["ReadingCelsius"] = reported
    assert (await bmc.driver().read()).inlet_celsius is None


async def test_a_components_figures_are_not_taken_for_the_machines(bmc):
    cpus = {"PhysicalContext": "CPUSubsystem", "PowerConsumedWatts": 40}
    bmc.documents[POWER]["PowerControl"].insert(0, cpus)
    bmc.documents[THERMAL]["Temperatures"].insert(0, {"Name": "P/S 1 Inlet", "ReadingCelsius": 38})
    reading = await bmc.driver().read()
    assert (reading.watts, reading.inlet_celsius) == (120, 21)


@pytest.mark.parametrize(("context", "celsius"), [("Intake", 23), ("CPU", None)])
async def test_environment_metrics_give_a_temperature_only_from_an_inlet(bmc, context, celsius):
    bmc.documents[CHASSIS] = {"EnvironmentMetrics": link(METRICS)}
    bmc.documents[METRICS] = {
        "PowerWatts": {"Reading": 300},
        "TemperatureCelsius": {"Reading": 23, "DataSourceUri": f"{CHASSIS}/Sensors/1"},
    }
    bmc.documents[f"{CHASSIS}/Sensors/1"] = {"PhysicalContext": context}
    reading = await bmc.driver().read()
    assert (reading.watts, reading.inlet_celsius) == (300, celsius)


async def test_an_enclosures_watts_are_not_one_blades(bmc):
    bmc.documents[CHASSIS]["Links"]["ComputerSystems"].append(link(f"{ROOT}/Systems/2"))
    assert (await bmc.driver().read()).watts is None


async def test_a_chassis_is_found_by_its_link_back_to_the_system(bmc):
    del bmc.system["Links"]
    assert (await bmc.driver().read()).watts == 120


async def test_a_broken_or_hung_meter_costs_only_its_own_figure(bmc):
    bmc.answer("GET", POWER, 500)
    assert await bmc.driver().read() == Reading(Power.ON, inlet_celsius=21)
    bmc.quirks.clear()
    bmc.hang("GET", THERMAL)
    assert await bmc.driver(timeout_seconds=3).read() == Reading(Power.ON, watts=120)


async def test_later_reads_ask_only_for_what_changes(bmc):
    driver = bmc.driver()
    await driver.read()
    bmc.requests.clear()
    await driver.read(meters=False)
    await driver.read()
    assert [path for _, path in bmc.requests] == [SYSTEM, SYSTEM, POWER, THERMAL]
