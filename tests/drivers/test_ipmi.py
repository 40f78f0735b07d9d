import asyncio
import contextlib
import signal
import threading
import time
import uuid

import pytest
from pyghmi.ipmi import command, sdr

from support.power_peers import PASSWORD, USERNAME, UUID, Ipmi, started, until
from wattnap.api.v1alpha1.drivers import IpmiSpec
from wattnap.core.lifecycle.machine_id import machine_id, spellings
from wattnap.core.model.profile import Power
from wattnap.drivers.base import DriverError
from wattnap.drivers.ipmi import IpmiDriver, session


@pytest.fixture
async def bmc(tmp_path):
    async with started(Ipmi, tmp_path) as bmc:
        yield bmc


async def test_it_reads_the_uuid_and_the_whole_machines_sensors(bmc):
    reading = await bmc.driver().read()
    assert (reading.uuid, reading.watts, reading.inlet_celsius) == (UUID, 168, 23)


def test_a_guid_in_ipmis_own_byte_order_still_matches():
    on_the_wire = uuid.UUID(UUID).bytes[::-1]
    assert machine_id(UUID) in spellings(str(uuid.UUID(bytes_le=on_the_wire)))


@pytest.mark.parametrize(("state", "watts"), [(0x40, 300), (0, 168)])
async def test_dcmi_comes_before_the_sensors_if_it_is_measuring(bmc, monkeypatch, state, watts):
    """ipmi_sim has no DCMI, so this one reply is made up, after table 6-16 of DCMI 1.5."""
    ask = session.Session._ask

    def with_dcmi(self, request, *data, **options):
        if request == (0x2C, 0x02) and data == (0xDC, 1, 0, 0):
            return bytes([0xDC, 0x2C, 0x01, *[0] * 14, state])
        return ask(self, request, *data, **options)

    monkeypatch.setattr(session.Session, "_ask", with_dcmi)
    assert (await bmc.driver().read()).watts == watts


async def test_a_refused_password_is_rested(bmc, monkeypatch):
    logins, log_in = [], session.Session.__init__
    monkeypatch.setattr(session.Session, "__init__", lambda *a: logins.append(1) or log_in(*a))
    driver = bmc.driver(password="wrong")
    for _ in range(3):
        with pytest.raises(DriverError, match="refused"):
            await driver.read()
    assert len(logins) == 1


async def test_a_hung_bmc_holds_up_no_other_and_gets_no_late_command(bmc, tmp_path):
    hung = IpmiDriver(
        IpmiSpec.model_validate(bmc.spec["ipmi"]), USERNAME, PASSWORD, timeout_seconds=2
    )
    bmc.stack.push_async_callback(hung.close)
    await _once_it_answers(hung)
    async with contextlib.AsyncExitStack() as stack:
        peers = [
            await stack.enter_async_context(started(Ipmi, tmp_path / f"{n}")) for n in range(4)
        ]
        await peers[0].set_on(False)
        bmc.process.send_signal(signal.SIGSTOP)
        refusal, *readings = await asyncio.gather(
            hung.power_off(), *(peer.driver().read() for peer in peers), return_exceptions=True
        )
    assert isinstance(refusal, DriverError)
    assert [reading.power for reading in readings] == [Power.OFF, *[Power.ON] * 3]
    bmc.process.send_signal(signal.SIGCONT)
    assert (await _once_it_answers(hung)).power is Power.ON
    assert await bmc.commands() == []


async def _once_it_answers(driver):
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(DriverError):
                return await driver.read(meters=False)
            await asyncio.sleep(0.2)


async def test_a_call_that_never_returns_does_not_cost_the_bmc(bmc, monkeypatch):
    spec, forever = IpmiSpec.model_validate(bmc.spec["ipmi"]), threading.Event()
    driver = IpmiDriver(spec, USERNAME, PASSWORD, timeout_seconds=2)
    bmc.stack.push_async_callback(driver.close)
    await _once_it_answers(driver)
    monkeypatch.setattr("wattnap.drivers.ipmi.driver._STUCK_SECONDS", 3)
    monkeypatch.setattr(driver._session, "is_on", forever.wait)
    with pytest.raises(DriverError):
        await driver.power_off()
    assert (await _once_it_answers(driver)).power is Power.ON
    forever.set()
    await asyncio.sleep(0.3)
    assert await bmc.commands() == []


@pytest.fixture
def slow_records(monkeypatch):
    """Makes each of the four sensors' records take a second. Lists those that were asked for."""
    asked, send = [], command.Command.raw_command

    def slowly(self, netfn, number, *rest, **named):
        if (netfn, number) == (0x0A, 0x23):
            asked.append(tuple(named["data"][2:]))
            time.sleep(1)
        return send(self, netfn, number, *rest, **named)

    monkeypatch.setattr(sdr, "shared_sdrs", {})
    monkeypatch.setattr(command.Command, "raw_command", slowly)
    return asked


async def test_a_command_does_not_wait_for_the_sensors(bmc, slow_records):
    await bmc.set_on(False)
    driver = bmc.driver()
    reading = asyncio.create_task(driver.read())
    await until(lambda: slow_records)
    await driver.power_on()
    assert await bmc.commands() == ["on"]
    assert len(slow_records) <= 2
    assert (await reading).power is Power.OFF


async def test_a_walk_that_outlasts_a_poll_goes_on_at_the_next(bmc, slow_records):
    spec = IpmiSpec.model_validate(bmc.spec["ipmi"])
    driver = IpmiDriver(spec, USERNAME, PASSWORD, timeout_seconds=5)
    bmc.stack.push_async_callback(driver.close)
    async with asyncio.timeout(60):
        while (await driver.read()).watts is None:
            pass
    assert len(slow_records) == len(set(slow_records)) >= 4
