"""What the virtual lab does without a guest: its refusals, its archives and its power states."""

import asyncio
import hashlib
import io
import json
import subprocess
import sys
import tarfile

import msgspec
import pytest
import yaml

from wattnap.errors import BadInputError
from wattnap.kube.types.objects import Node
from wattnap_sim.lab.hardware.machine import State
from wattnap_sim.lab.hardware.spec import Faults
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.nodes.fleet import until
from wattnap_sim.lab.processes import Processes
from wattnap_sim.lab.vm import host, images
from wattnap_sim.lab.vm.fleet import guest_spec
from wattnap_sim.lab.vm.machine import VirtualMachine
from wattnap_sim.lab.vm.seed import Membership, seed

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="guests need Linux")


def ready_node(boot_id):
    status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": boot_id}}
    return msgspec.convert({"metadata": {"name": "node-01"}, "status": status}, Node)


def unpack(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


@on_linux
def test_a_missing_qemu_is_named_with_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "search_path", lambda: str(tmp_path))
    wanted = (
        "cannot find qemu-system-x86_64, qemu-img; .* apt-get install qemu-system-x86 qemu-utils"
    )
    with pytest.raises(BadInputError, match=wanted):
        Lab.up(tmp_path / "lab", 1, virtual=True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--machines=vm", "--nodes=17"], "from 0 to 16 virtual machines"),
        (["--image=notes.txt"], "needs --machines vm"),
        (["--machines=vm", "--image=absent.tar"], "absent.tar: No such file"),
        (["--machines=vm", "--image=notes.txt"], "docker save"),
    ],
)
def test_bad_input_exits_2_and_starts_nothing(tmp_path, flags, cause):
    (tmp_path / "notes.txt").write_text("not an image")
    command = [sys.executable, "-m", "wattnap", "lab", "up", "--dir=lab", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, cause in " ".join(result.stderr.split())) == (2, True), result.stderr
    assert not (tmp_path / "lab").exists()


def test_the_images_name_their_layer_by_its_digest(tmp_path):
    (tmp_path / "busybox").write_bytes(b"a program")
    (tmp_path / "images.tar").write_bytes(images.lab_images(tmp_path / "busybox"))
    files = unpack((tmp_path / "images.tar").read_bytes())
    digest = f"sha256:{hashlib.sha256(files['layer.tar']).hexdigest()}"
    configs = [json.loads(files[each["Config"]]) for each in json.loads(files["manifest.json"])]
    assert [config["rootfs"]["diff_ids"] for config in configs] == [[digest]] * 2
    values = images.image_values(tmp_path / "images.tar")
    assert values == {"repository": "localhost/pause", "tag": "lab", "pullPolicy": "Never"}


def test_a_guests_kubelet_admits_only_the_labs_certificates():
    files = unpack(seed(Membership("node-07", 110, "token", b"authority", 20001, 20002), b""))
    config = yaml.safe_load(files["etc/kubernetes/kubelet.yaml"])
    login = config["authentication"]
    assert (config["port"], login["anonymous"]["enabled"]) == (20002, False)
    assert files[login["x509"]["clientCAFile"].lstrip("/")] == b"authority"


@pytest.fixture
async def board(tmp_path):
    """A machine whose QEMU is a shell, which ends with the status that a file comes to hold."""
    processes, status = Processes(tmp_path, tmp_path), tmp_path / "status"
    machine = VirtualMachine(guest_spec("node-01"), [], processes)
    program = f"until [ -s {status} ]; do sleep 0.05; done; exit $(cat {status})"
    running = asyncio.create_task(machine.run(["sh", "-c", program]))
    async with asyncio.timeout(60):
        await until(processes.recorded)
    yield machine, processes, status
    running.cancel()
    await asyncio.wait([running])


async def test_a_boot_ends_when_the_node_is_ready_under_a_new_boot_id(board):
    machine, _, _ = board
    machine.see_node(ready_node("first"))
    machine.cut_power()
    machine.power_on()
    machine.see_node(ready_node("first"))
    assert machine.state is State.BOOTING
    machine.see_node(ready_node("second"))
    assert (machine.state, machine.boot_id) == (State.RUNNING, "second")


@pytest.mark.parametrize(("code", "cuts"), [(0, 0), (1, 1)])
async def test_the_machine_is_off_once_qemu_ends_and_a_crash_is_a_hard_cut(board, code, cuts):
    machine, _, status = board
    status.write_text(str(code))
    await asyncio.wait_for(until(lambda: not machine.powered), 60)
    assert (machine.report().hard_cuts, bool(machine.crash)) == (cuts, bool(cuts))


async def test_a_cut_kills_qemu_even_if_the_power_is_back_at_once(board):
    machine, processes, _ = board
    (first,) = processes.recorded()
    machine.cut_power()
    machine.power_on()
    await asyncio.wait_for(until(lambda: processes.recorded() != [first]), 60)
    assert (first.alive, processes.recorded()[0].alive) == (False, True)


async def test_only_the_faults_of_a_bmc_are_taken(board):
    machine, _, _ = board
    machine.set_faults(Faults(bmc_down=True))
    with pytest.raises(BadInputError, match="never_boots"):
        machine.set_faults(Faults(never_boots=True))
    assert machine.faults == Faults(bmc_down=True)
