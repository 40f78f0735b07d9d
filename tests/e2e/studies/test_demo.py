"""The demo, as a user runs it, and its arithmetic."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from wattnap_sim.demo.energy import EnergyTotals, MachineReading
from wattnap_sim.lab.hardware.spec import MachineSpec


def start_demo(tmp_path):
    return subprocess.Popen(
        [sys.executable, "-m", "wattnap", "demo", "-o", "json"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_the_demo_completes_every_pod_on_less_energy_and_leaves_nothing(tmp_path):
    with start_demo(tmp_path) as demo:
        output, view = demo.communicate()
    assert demo.returncode == 0, view
    result = json.loads(output)
    assert result["podsCompleted"] == result["podsSubmitted"] > 0
    assert result["residentPodsRunning"] == result["residentPods"] > 0
    assert result["evictions"] > 0
    assert result["sleeps"] >= 5
    assert result["wakes"] >= 2
    assert result["meanWaitSeconds"] > 0
    assert 0 < result["energyKwh"] < result["alwaysOnKwh"]
    machine = MachineSpec("any")
    always_on_watts = result["alwaysOnKwh"] * 3.6e6 / result["durationSeconds"] / result["nodes"]
    assert machine.idle_watts < always_on_watts < machine.busy_watts
    assert "asleep" in view
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_an_interrupted_demo_takes_its_lab_down(tmp_path, number):
    if signal.getsignal(number) is signal.SIG_IGN:
        pytest.skip(f"the tests were started with {number.name} ignored")
    # One signal comes while the lab starts, the other while the workload runs.
    moment = "Installing the chart" if number is signal.SIGINT else "pods:"
    with start_demo(tmp_path) as demo:
        assert any(moment in line for line in demo.stderr)
        lab = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(number)
        output, rest = demo.communicate(timeout=120)
    assert (demo.returncode, output) == (130, "")
    assert "Traceback" not in rest
    assert len(lab) >= 5
    assert not psutil.wait_procs(lab, timeout=30)[1]
    assert not list(tmp_path.iterdir())


def test_always_on_counts_idle_draw_for_the_time_a_machine_was_not_running():
    ledger = EnergyTotals({"busy": 100, "sleeper": 110})
    for seconds in (5, 6, 15):
        ledger.add(
            seconds, {"busy": MachineReading(200, True), "sleeper": MachineReading(10, False)}
        )
    assert (ledger.joules, ledger.always_on_joules) == (2100, 3100)


def test_a_boot_that_draws_more_than_idling_counts_against_the_saving():
    ledger = EnergyTotals({"node": 100})
    ledger.add(0, {"node": MachineReading(100, True)})
    ledger.add(2, {"node": MachineReading(140, False)})
    assert ledger.saved_percent == pytest.approx(-20)
