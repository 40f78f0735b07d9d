"""The commands of the how-to for Kueue, from its second step on. The lab does the first."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.cluster import GROUP, eventually
from support.paths import ROOT
from wattnap_sim.lab.lab import Lab, MachineSpec, State
from wattnap_sim.lab.software.kueue import running_kueue

pytestmark = pytest.mark.skipif(not shutil.which("go"), reason="building Kueue needs Go")

NODES = [f"gpu-{number}" for number in range(1, 9)]
GPUS = {"nvidia.com/gpu": 8}


def blocks(language):
    page = (ROOT / "docs/how-to/use-kueue.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def test_the_how_to_runs_its_job_in_one_rack_of_a_sleeping_cluster(tmp_path):
    def run(commands):
        path = os.pathsep.join([str(lab.dir / "bin"), f"{sys.prefix}/bin", os.environ["PATH"]])
        env = os.environ | {"KUBECONFIG": str(lab.kubeconfig), "PATH": path}
        shell = ["bash", "-euc", commands]
        done = subprocess.run(shell, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def powered():
        return sorted(name for name, each in lab.machines().items() if each.state is not State.OFF)

    def homes():
        pods = lab.api("GET", "/api/v1/namespaces/default/pods")["items"]
        return sorted(pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"])

    _, let_sleep, add_queue, submit = blocks("sh")
    (tmp_path / "policies").symlink_to(ROOT / "policies")
    (tmp_path / "train.yaml").write_text(blocks("yaml")[-1])
    machines = [MachineSpec(name, cpus=32, extended_resources=GPUS) for name in NODES]
    with Lab.up(tmp_path / "lab", machines=machines) as lab, running_kueue(lab):
        run(let_sleep)
        quick = {"sleep": {"idleTimeout": "2s", "minAwakeTime": "0s"}}
        lab.api("PATCH", f"{GROUP}/energypolicies/batch", {"spec": quick})
        eventually(powered, [])
        run(add_queue)
        run(submit.replace(" --watch", ""))
        eventually(lambda: len(homes()), 4)
        assert homes() == powered()
        assert homes() in (NODES[:4], NODES[4:])
        lab.kubectl("delete", "job", "train")
        eventually(powered, [])
