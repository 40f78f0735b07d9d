"""The first tutorial's commands, run in one shell as a reader runs them."""

import os
import re
import subprocess
import sys

from support.lab_checks import processes_in
from support.paths import ROOT
from wattnap_sim.lab.directory import LabDirectory

TUTORIAL = ROOT / "docs/tutorials/first-pool.md"
# What a reader relies on in the output that the tutorial shows. Watts, ages and names vary.
SHOWN = (
    r"Awake +Unmanaged",
    r"under Enforce 3 nodes would sleep",
    r"Asleep +Empty",
    r"node-04 is Awake: the pool needs it for minAwake",
    r"Released node-01, node-02, node-03, node-04",
    r"The lab is down",
)


def blocks(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return "".join(re.findall(pattern, TUTORIAL.read_text("utf-8"), re.MULTILINE | re.DOTALL))


def test_the_first_tutorial_runs_and_prints_what_it_shows(tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "policies").symlink_to(ROOT / "policies")
    lab = LabDirectory(tmp_path / ".lab/one")
    try:
        result = subprocess.run(
            ["bash", "-euxo", "pipefail", "-c", blocks("sh")],
            cwd=tmp_path,
            # Until the tutorial exports the lab's kubeconfig, no command can reach a cluster.
            env=os.environ | {"KUBECONFIG": str(tmp_path / "none"), "COLUMNS": "120"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
    finally:
        if lab.is_lab:
            lab.stop()
    assert result.returncode == 0, result.stdout + result.stderr
    for pattern in SHOWN:
        assert re.search(pattern, blocks("text")), "the tutorial no longer shows this"
        assert re.search(pattern, result.stdout), result.stdout
    assert not processes_in(lab.path)
