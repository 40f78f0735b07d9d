"""Starting and ending labs: nothing is left behind, and nothing else is harmed."""

import json
import signal
import subprocess
import sys
import urllib.request

import msgspec
import pytest

from support.cluster import eventually
from support.lab_checks import is_ready, processes_in
from wattnap.errors import BadInputError, WattnapError
from wattnap_sim.lab.directory import LabDirectory
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec
from wattnap_sim.lab.processes import Process

WATTNAP_LAB = [sys.executable, "-m", "wattnap", "lab"]


@pytest.fixture
def home(tmp_path):
    yield tmp_path / "my lab, it's #1"
    LabDirectory(tmp_path / "my lab, it's #1").stop()


def cli(home, *arguments):
    command = [*WATTNAP_LAB, *arguments, "--dir", home.name, "-o", "json"]
    return subprocess.run(command, cwd=home.parent, capture_output=True, text=True)


def test_a_lab_outlives_the_command_runs_the_operator_and_ends_on_down(home):
    started = cli(home, "up", "--nodes=2")
    assert started.returncode == 0, started.stderr
    assert json.loads(started.stdout)["kubeconfig"] == str(home / "kubeconfig")
    again = cli(home, "up")
    assert (again.returncode, "a lab is running" in again.stderr) == (2, True)

    lab = Lab(home)
    lab.kill_operator()

    def restarted():
        (pod,) = lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
        return is_ready(pod) and pod["status"]["containerStatuses"][0]["restartCount"] == 1

    eventually(restarted)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"wattnap_" in direct.open(f"{lab.operator_url}/metrics").read()
    assert lab.operator_log()

    assert [json.loads(cli(home, "down").stdout)["stopped"] for _ in range(2)] == [True, False]
    assert not processes_in(home)
    with pytest.raises(BadInputError, match="no lab is running"):
        Lab(home)


def test_a_failed_start_names_the_log_cleans_up_and_frees_the_directory(home):
    with pytest.raises(WattnapError, match=r"(?s)helm\.log.*replicas"):
        Lab.up(home, 1, values={"replicas": "many"})
    assert not processes_in(home)
    with pytest.raises(WattnapError, match=r"machine 'a'.*no spaces"):
        Lab.up(home, machines=[MachineSpec("a", labels={"no spaces": "x"})], operator=False)
    assert not processes_in(home)


def test_ctrl_c_during_the_start_leaves_no_process(home):
    # Tests that run in the background inherit an ignored SIGINT, which a terminal never gives.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        command = subprocess.Popen([*WATTNAP_LAB, "up", "--dir", home], stderr=subprocess.PIPE)
    finally:
        signal.signal(signal.SIGINT, before)
    with command:
        eventually(lambda: len(processes_in(home)) >= 3, patience_seconds=600)
        command.send_signal(signal.SIGINT)
        assert b"Traceback" not in command.stderr.read()
    assert command.returncode != 0
    assert not processes_in(home)


def test_a_lab_ends_when_the_python_that_started_it_dies(home):
    script = (
        "import os, sys; from wattnap_sim.lab.lab import Lab;"
        "Lab.up(sys.argv[1], 1, operator=False); os._exit(7)"
    )
    assert subprocess.run([sys.executable, "-c", script, home]).returncode == 7
    eventually(lambda: not processes_in(home))


def test_down_ends_the_orphans_of_a_killed_supervisor(home):
    def kill_supervisor(step):
        if "machines" in step:
            LabDirectory(home).processes.recorded("supervisor")[0].send(signal.SIGKILL)
            assert len(processes_in(home)) >= 2

    with pytest.raises(WattnapError, match=r"supervisor\.log"):
        Lab.up(home, 1, operator=False, progress=kill_supervisor)
    assert not processes_in(home)


def test_down_spares_a_process_that_has_only_the_recorded_id(home):
    directory = LabDirectory(home)
    directory.claim().close()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        actual = Process.of(bystander.pid, "supervisor")
        earlier = msgspec.structs.replace(actual, started_at=actual.started_at - 60)
        directory.processes.add("supervisor", earlier)
        assert not directory.stop()
        assert actual.alive
    assert bystander.returncode == 0


@pytest.mark.parametrize("command", ["up", "down"])
def test_a_directory_with_the_users_files_is_left_alone(home, command):
    (home / "private").mkdir(parents=True)
    (home / "private" / "notes").write_text("mine")
    result = cli(home, command)
    assert (result.returncode, "not a lab's" in result.stderr) == (2, True)
    assert ([p.name for p in home.iterdir()], (home / "private" / "notes").read_text()) == (
        ["private"],
        "mine",
    )
