"""`lab attach --machines kind`. A stand-in for docker switches the machines of a lab."""

import json
import os
import subprocess
import sys
from itertools import groupby

import pytest

from support.cluster import GROUP, HOSTNAME, TEST_LABEL, Cluster, eventually
from wattnap_sim.lab.lab import Lab

WORKER, OTHER = "node-01", "node-02"
DOCKER = """#!{python}
import sys
from wattnap_sim.lab.lab import Lab

lab, (verb, *rest) = Lab({lab!r}), sys.argv[1:]
name = rest[0] if verb == "exec" else rest[-1]
if verb == "inspect":
    print(str(lab.machines()[name].state != "Off").lower())
    sys.exit()
with open({calls!r}, "a") as calls:
    print(verb, name, file=calls)
if verb != "exec":
    lab.press_power(name, on=verb == "start", hard=verb == "kill")
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("kind"), 2) as lab:
        lab.api("DELETE", f"{GROUP}/powerdevices")
        yield lab


def attach(lab, path):
    command = [sys.executable, "-m", "wattnap", "lab", "attach", "--machines=kind", "-o", "json"]
    return subprocess.Popen(
        [*command, f"--kubeconfig={lab.kubeconfig}"],
        env=os.environ | {"PATH": str(path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def refusal(lab, path):
    with attach(lab, path) as process:
        complaint = process.communicate(timeout=90)[1]
    assert process.returncode == 2
    return " ".join(complaint.split())


def test_a_worker_sleeps_and_wakes_as_its_container_stops_and_starts(lab, tmp_path):
    assert "no worker of kind's" in refusal(lab, tmp_path)
    for node, engine in ((WORKER, "docker"), ("control-plane", "docker"), (OTHER, "sh")):
        patch = {"metadata": {"labels": {TEST_LABEL: "kind"} if node == WORKER else {}}}
        patch["spec"] = {"providerID": f"kind://{engine}/lab/{node}"}
        lab.api("PATCH", f"/api/v1/nodes/{node}", patch)
    assert "cannot find docker" in refusal(lab, tmp_path)

    docker, calls = tmp_path / "docker", tmp_path / "calls"
    docker.write_text(DOCKER.format(python=sys.executable, lab=str(lab.dir), calls=str(calls)))
    docker.chmod(0o755)
    with attach(lab, tmp_path) as process:
        try:
            cluster = Cluster(lab, "kind", [WORKER])
            cluster.sleeping_pool()
            assert cluster.powered() == []
            cluster.pod("work", nodeSelector={HOSTNAME: WORKER})
            eventually(lambda: cluster.homes("work"), [WORKER])
            cluster.reach("Awake", WORKER)
            # As with `docker kill` by hand.
            lab.press_power(WORKER, on=False, hard=True)
            eventually(lambda: cluster.device(WORKER)["power"] != "Powered")
        finally:
            process.terminate()
        assert json.loads(process.communicate(timeout=90)[0])["nodes"] == 1
    wanted = [f"{verb} {WORKER}" for verb in ("exec", "stop", "start")]
    # The operator repeats a shutdown whose effect it has not seen in time.
    assert [call for call, _ in groupby(calls.read_text().splitlines())][:3] == wanted
