"""The simulated hardware, without a BMC or a cluster."""

import asyncio
import statistics
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.errors import BadInputError
from wattnap_sim.lab.hardware import machine as machine_module
from wattnap_sim.lab.hardware.machine import Machine, State
from wattnap_sim.lab.hardware.spec import Faults, MachineSpec, check_machines, numbered

INSTANT = MachineSpec("m", boot_seconds=0, shutdown_seconds=0)


async def settle():
    await asyncio.sleep(0.01)


async def test_a_cycle_passes_through_every_state_and_gives_a_new_boot_id():
    machine = Machine(INSTANT)
    first = machine.boot_id
    machine.shut_down()
    await settle()
    assert (machine.report().acpi, machine.watts) == ("S5", INSTANT.off_watts)
    machine.power_on()
    await settle()
    assert [e.value for e in machine.record] == ["ShuttingDown", "Off", "Booting", "Running"]
    assert machine.boot_id != first


async def test_a_machine_that_never_boots_arrives_when_the_fault_is_cleared():
    machine = Machine(INSTANT)
    machine.set_faults(Faults(never_boots=True))
    machine.cut_power()
    machine.power_on()
    machine.shut_down()
    await settle()
    assert machine.state is State.BOOTING
    machine.set_faults(Faults())
    await settle()
    assert machine.state is State.RUNNING


async def test_extra_seconds_hold_up_a_shutdown_and_a_boot():
    machine = Machine(INSTANT)
    machine.set_faults(Faults(extra_shutdown_seconds=600, extra_boot_seconds=600))
    machine.shut_down()
    await settle()
    assert machine.state is State.SHUTTING_DOWN
    machine.cut_power()
    machine.power_on()
    await settle()
    assert machine.state is State.BOOTING


async def test_a_pod_that_is_deleted_during_the_shutdown_still_counts_as_harmed():
    machine, pods = Machine(INSTANT), ["default/early"]
    machine.workload = lambda: pods
    machine.shut_down()
    pods[:] = ["default/late"]
    await settle()
    assert machine.record[-1].pods == ("default/early", "default/late")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12_000), st.integers(0, 1000))))
def test_joules_are_the_integral_of_the_draw(stretches):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, time=lambda: clock.now)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine_module, "time", clock)
        machine = Machine(MachineSpec("m", idle_watts=100, busy_watts=180))
        for millicpus, seconds in stretches:
            machine.add_load(millicpus)
            clock.now += seconds
            machine.add_load(-millicpus)
        expected = sum(min(100 + m / 100, 180) * seconds for m, seconds in stretches)
        assert machine.report().joules == pytest.approx(expected)


def test_the_meter_scatters_around_the_truth():
    machine = Machine(MachineSpec("m", idle_watts=100, meter_noise=0.05))
    readings = [machine.read_meter() for _ in range(2000)]
    assert statistics.mean(readings) == pytest.approx(100, abs=0.5)
    assert statistics.stdev(readings) == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("names", [["a", "a"], ["control-plane"], ["Node 1"], ["a/b"]])
def test_a_name_that_no_node_can_have_is_refused(names):
    with pytest.raises(BadInputError, match=names[0]):
        check_machines([MachineSpec(name) for name in names])


@pytest.mark.parametrize("count", [-1, 1001, 10**12])
def test_a_count_past_the_limit_is_refused(count):
    with pytest.raises(BadInputError, match="0 to 1000"):
        numbered(count)
